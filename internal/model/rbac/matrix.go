package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// Verdict is the authorizer's answer to one question, if it has given one.
type Verdict uint8

// The verdicts.
const (
	Unanswered Verdict = iota
	Denied
	Allowed
)

// Reach is where a verb is allowed.
type Reach string

// The cells of the matrix.
const (
	ClusterWide Reach = "cluster"
	InNamespace Reach = "namespace"
	Nowhere     Reach = "no"
	Unknown     Reach = "unknown"
)

// Allowed reports whether the cell is a yes of either kind.
func (r Reach) Allowed() bool { return r == ClusterWide || r == InNamespace }

// Row is one line of the matrix. A row with a name holds for that object only.
type Row struct {
	Target
	// Unserved is true for a resource that rules name and the server does not serve.
	Unserved bool `json:"unserved,omitempty"`
	// Unique is true when no other API group serves a resource of this name.
	Unique bool `json:"-"`
	// Verbs holds only those that the target supports.
	Verbs map[string]Reach `json:"verbs"`
}

// Empty reports whether the row denies every verb.
func (r Row) Empty() bool {
	for _, reach := range r.Verbs {
		if reach != Nowhere {
			return false
		}
	}
	return true
}

// Survey describes the matrix to draw for one namespace, or for none: then it holds cluster-wide access only.
type Survey struct {
	API       *API
	Namespace string
	// Rules name the objects, URLs and unlisted resources worth asking about; they decide nothing.
	Rules Rules
	// Decide gives the verdicts. A question that depends on an unanswered one is not asked.
	Decide func(Question) Verdict
}

// DecideByRules answers from two complete rules reviews. The namespace's review alone
// would mislead: it includes cluster-scoped resources and URLs, which no RoleBinding can grant.
func DecideByRules(clusterWide Rules, namespace string, inNamespace Rules) func(Question) Verdict {
	return func(q Question) Verdict {
		rules := clusterWide
		if q.Namespace != "" && q.Namespace == namespace {
			rules = inNamespace
		}
		if rules.Allow(q) {
			return Allowed
		}
		return Denied
	}
}

// Rows draws the whole matrix, empty rows included.
func (s Survey) Rows() []Row {
	var rows []Row
	for _, line := range s.lines() {
		general := s.fill(line, nil)
		rows = append(rows, general)
		for _, name := range s.names(line.Target) {
			line.Name = name
			if named := s.fill(line, general.Verbs); named.adds(general) {
				rows = append(rows, named)
			}
		}
	}
	return rows
}

func (r Row) adds(general Row) bool {
	for verb, reach := range r.Verbs {
		if reach.Allowed() && reach != general.Verbs[verb] {
			return true
		}
	}
	return false
}

// line is a row before its verdicts.
type line struct {
	Target
	verbs    []string
	unserved bool
}

func (s Survey) fill(l line, general map[string]Reach) Row {
	_, known := s.API.Resource(l.GroupResource())
	row := Row{Target: l.Target, Unserved: l.unserved, Verbs: make(map[string]Reach, len(l.verbs))}
	row.Unique = known && s.API.groupsServing[l.Resource] == 1
	for _, verb := range l.verbs {
		q := Question{Verb: verb, Target: l.Target}.scopedFor(s.Namespace)
		if q.Namespace != s.Namespace {
			// The bindings inside another Namespace belong to that one's matrix.
			q.Namespace = ""
		}
		if inherited := general[verb]; inherited == ClusterWide || inherited == Unknown {
			row.Verbs[verb] = inherited
		} else {
			row.Verbs[verb] = s.reach(q)
		}
	}
	return row
}

func (s Survey) reach(q Question) Reach {
	switch verdict := s.Decide(q); {
	case verdict == Unanswered:
		return Unknown
	case verdict == Denied:
		return Nowhere
	case q.Namespace == "" || s.Decide(q.In("")) == Allowed:
		return ClusterWide
	default:
		return InNamespace
	}
}

// names lists the objects of a resource that may have access of their own.
func (s Survey) names(target Target) []string {
	var names []string
	for _, rule := range s.Rules {
		if target.URL == "" && len(rule.ResourceNames) > 0 && mismatches(&rule, Question{Target: target})&(wrongGroup|wrongResource) == 0 {
			names = append(names, rule.ResourceNames...)
		}
	}
	if target.GroupResource() == (schema.GroupResource{Resource: "namespaces"}) {
		names = append(names, s.Namespace)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// lines lists what discovery serves and what only the rules name.
func (s Survey) lines() []line {
	lines := map[Target]line{}
	for _, resource := range s.API.Resources {
		target := Target{APIGroup: resource.Group, Resource: resource.Resource, Namespaced: resource.Namespaced}
		lines[target] = line{Target: target, verbs: resource.Verbs}
		for _, sub := range resource.Subresources {
			target.Subresource = sub.Name
			lines[target] = line{Target: target, verbs: sub.Verbs}
		}
	}
	for _, url := range WellKnownURLs {
		lines[Target{URL: url}] = s.urlLine(url)
	}
	for _, rule := range s.Rules {
		for _, url := range rule.NonResourceURLs {
			lines[Target{URL: url}] = s.urlLine(url)
		}
		custom := slices.DeleteFunc(slices.Clone(rule.Verbs), func(v string) bool { return v == "*" || slices.Contains(catalog.Verbs, v) })
		for _, group := range rule.APIGroups {
			for _, entry := range rule.Resources {
				s.addNamedByRule(lines, group, entry, custom)
			}
		}
	}
	return slices.SortedFunc(maps.Values(lines), func(a, b line) int { return orderTargets(a.Target, b.Target) })
}

func (s Survey) addNamedByRule(lines map[Target]line, group, entry string, customVerbs []string) {
	target := Target{APIGroup: group, Namespaced: true}
	target.Resource, target.Subresource, _ = strings.Cut(entry, "/")
	// A wildcard is already drawn through the resources that it covers, if those are known.
	if target.Resource == "" || (group == "*" || target.Resource == "*") && !s.API.undiscovered(group) {
		return
	}
	resource, served := s.API.Resource(target.GroupResource())
	if served {
		target.Namespaced = resource.Namespaced
	}
	l, drawn := lines[target]
	if !drawn {
		exists := served && knownSubresource(resource, target.Subresource)
		l = line{Target: target, verbs: catalog.Verbs, unserved: !exists && !s.API.undiscovered(group)}
	}
	l.verbs = slices.Concat(l.verbs, customVerbs)
	lines[target] = l
}

func (s Survey) urlLine(url string) line {
	l := line{Target: Target{URL: url}, verbs: []string{"get"}}
	for i, rule := range s.Rules {
		if mismatches(&s.Rules[i], Question{Target: l.Target})&wrongURL == 0 {
			l.verbs = append(l.verbs, rule.Verbs...)
		}
	}
	return l
}

// orderTargets puts namespaced resources first, then cluster-scoped ones, then URLs.
func orderTargets(a, b Target) int {
	section := func(t Target) int {
		if t.Namespaced {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.URL, b.URL), section(a)-section(b), cmp.Compare(a.APIGroup, b.APIGroup),
		cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Subresource, b.Subresource), cmp.Compare(a.Name, b.Name))
}
