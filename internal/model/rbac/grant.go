package rbac

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Masters is the group that the server allows everything before it asks any authorizer.
const Masters = "system:masters"

// Source is how a chain came to be known.
type Source string

// The sources of a chain.
const (
	FromObjects    Source = "rbac"
	FromAuthorizer Source = "authorizer"
	BuiltIn        Source = "built-in"
)

// Grant is a chain from a subject to a rule. Links that could not be read are absent.
type Grant struct {
	Subject Ref `json:"subject,omitzero"`
	Binding Ref `json:"binding,omitzero"`
	Role    Ref `json:"role,omitzero"`
	// AggregatedFrom leads from Role to the ClusterRole in which the rule is written.
	AggregatedFrom []string           `json:"aggregatedFrom,omitempty"`
	Rule           *rbacv1.PolicyRule `json:"rule,omitempty"`
	Source         Source             `json:"source"`
}

var mastersGrant = Grant{Subject: Ref{Kind: rbacv1.GroupKind, Name: Masters}, Source: BuiltIn}

func (p *Policy) grant(subject Ref, b *binding, rule *rbacv1.PolicyRule) Grant {
	grant := Grant{Subject: subject, Binding: b.Ref, Role: b.role, Rule: rule, Source: FromObjects}
	if rule != nil {
		grant.AggregatedFrom = p.origin(b.role, *rule, nil)
	}
	return grant
}

// Grants lists every chain by which RBAC allows the user the question.
func (p *Policy) Grants(user User, q Question) []Grant {
	grants := []Grant{}
	if user.IsMaster() {
		grants = append(grants, mastersGrant)
	}
	for _, b := range p.sortedBindings() {
		if subject, bound := user.among(b.subjects); bound && b.holdsIn(q.Namespace) {
			if rule := p.roles[b.role].rules.first(q); rule != nil {
				grants = append(grants, p.grant(subject, b, rule))
			}
		}
	}
	return grants
}

// Subject is a user, group or service account, and the chains that allow it.
type Subject struct {
	Ref
	Grants []Grant `json:"grants"`
}

// Holders is who RBAC allows a question.
type Holders struct {
	Subjects []Subject `json:"subjects"`
	// NamedOnly are allowed some objects by name, when the question names none.
	NamedOnly []Subject `json:"namedOnly"`
	// Undecided are bound to a role that could not be read.
	Undecided []Subject `json:"undecided"`
}

// WhoCan lists the subjects allowed the question, or with anyNamespace those allowed it in at least one.
// Those who hold the release's Substitute are among them.
func (p *Policy) WhoCan(q Question, anyNamespace bool, release Release) Holders {
	allowed, named, undecided := map[Ref][]Grant{mastersGrant.Subject: {mastersGrant}}, map[Ref][]Grant{}, map[Ref][]Grant{}
	questions := []Question{q}
	if substitute, exists := release.Substitute(q); exists {
		questions = append(questions, substitute.Question)
	}
	for _, b := range p.sortedBindings() {
		if !anyNamespace && !b.holdsIn(q.Namespace) {
			continue
		}
		add := func(to map[Ref][]Grant, rule *rbacv1.PolicyRule) {
			grant := p.grant(Ref{}, b, rule)
			for _, subject := range b.subjects {
				grant.Subject = subject
				to[subject] = append(to[subject], grant)
			}
		}
		role, found := p.roles[b.role]
		switch rule := role.rules.first(questions...); {
		case rule != nil:
			add(allowed, rule)
		case !found && !p.missing(b.role):
			add(undecided, nil)
		default:
			for _, limited := range role.rules.byNameOnly(questions) {
				add(named, limited)
			}
		}
	}
	return Holders{Subjects: sortedSubjects(allowed), NamedOnly: sortedSubjects(named), Undecided: sortedSubjects(undecided)}
}

// byNameOnly returns the rules that would allow a question without a name if it had the right one.
func (r Rules) byNameOnly(questions []Question) (limited []*rbacv1.PolicyRule) {
	for i := range r {
		if slices.ContainsFunc(questions, func(q Question) bool { return q.Name == "" && mismatches(&r[i], q) == wrongName }) {
			limited = append(limited, &r[i])
		}
	}
	return limited
}

func sortedSubjects(grants map[Ref][]Grant) []Subject {
	// Service accounts are the most numerous, so people come first.
	rank := map[string]int{rbacv1.UserKind: 0, rbacv1.GroupKind: 1, rbacv1.ServiceAccountKind: 2}
	subjects := make([]Subject, 0, len(grants))
	for ref, chains := range grants {
		subjects = append(subjects, Subject{ref, chains})
	}
	slices.SortFunc(subjects, func(a, b Subject) int { return cmp.Or(rank[a.Kind]-rank[b.Kind], orderRefs(a.Ref, b.Ref)) })
	return subjects
}

const quoted = `("(?:[^"\\]|\\.)*")`

var allowedBy = regexp.MustCompile(`RBAC: allowed by (\w+) ` + quoted + ` of (\w+) ` + quoted + ` to (\w+) ` + quoted)

// GrantInReason reads the chain that the RBAC authorizer names in its reason.
// The rule is taken from the user's own rules, where only one can be meant.
func GrantInReason(reason string, q Question, own Rules) (Grant, bool) {
	parts := allowedBy.FindStringSubmatch(reason)
	if parts == nil {
		return Grant{}, false
	}
	grant := Grant{Binding: reasonRef(parts[1], parts[2]), Subject: reasonRef(parts[5], parts[6]), Source: FromAuthorizer}
	grant.Role = roleRef(parts[3], unquote(parts[4]), grant.Binding.Namespace)
	allowing := slices.DeleteFunc(slices.Clone(own), func(r rbacv1.PolicyRule) bool { return mismatches(&r, q) != 0 })
	if len(allowing) == 1 {
		grant.Rule = &allowing[0]
	}
	return grant, true
}

// reasonRef reads a name as the authorizer writes it, with the namespace last.
func reasonRef(kind, quotedName string) Ref {
	ref := Ref{Kind: kind, Name: unquote(quotedName)}
	if kind == KindRoleBinding || kind == rbacv1.ServiceAccountKind {
		ref.Name, ref.Namespace, _ = strings.Cut(ref.Name, "/")
	}
	return ref
}

func unquote(s string) string {
	plain, _ := strconv.Unquote(s)
	return cmp.Or(plain, s)
}
