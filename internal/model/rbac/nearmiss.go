package rbac

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Miss is the one thing that keeps a chain from allowing a question.
type Miss string

// The kinds of near miss, the likeliest mistakes first.
const (
	OtherSubject     Miss = "other-subject"
	OtherAPIGroup    Miss = "api-group"
	Misspelt         Miss = "resource-spelling"
	OtherSubresource Miss = "subresource"
	OtherNames       Miss = "resource-names"
	OtherURL         Miss = "url"
	NotAggregated    Miss = "not-aggregated"
	OtherNamespace   Miss = "other-namespace"
	MissingRole      Miss = "missing-role"
	OtherVerb        Miss = "verb"
)

var missOrder = []Miss{
	OtherSubject, OtherAPIGroup, Misspelt, OtherSubresource, OtherNames, OtherURL, NotAggregated, OtherNamespace, MissingRole, OtherVerb,
}

// NearMiss is a chain that would allow the question but for one thing.
type NearMiss struct {
	Miss    Miss   `json:"miss"`
	Summary string `json:"summary"`
	Grant
}

// Denial is what is known about a question that the authorizer refused.
type Denial struct {
	User     User
	Question Question
	API      *API
	Policy   *Policy
	// The rest stands in for RBAC objects that could not be read: the authorizer's reason,
	// the user's rules review in one namespace, and the namespaces that allow the question.
	Reason       string
	Own          Rules
	OwnNamespace string
	Elsewhere    []Allowance
}

// Allowance is a namespace in which the authorizer allows a question, and its reason.
type Allowance struct{ Namespace, Reason string }

// NearMisses lists what almost allows the question.
func (d Denial) NearMisses() []NearMiss {
	misses := []NearMiss{}
	for _, b := range d.Policy.sortedBindings() {
		misses = append(misses, d.missesOf(b)...)
	}
	misses = d.addUnread(misses)
	slices.SortStableFunc(misses, func(a, b NearMiss) int { return slices.Index(missOrder, a.Miss) - slices.Index(missOrder, b.Miss) })
	return misses
}

func (d Denial) missesOf(b *binding) (misses []NearMiss) {
	p, q := d.Policy, d.Question
	subject, bound := d.User.among(b.subjects)
	if !bound && !b.holdsIn(q.Namespace) {
		return nil
	}
	rules := p.roles[b.role].rules
	allowing := rules.first(q)
	switch {
	case !bound && allowing != nil:
		for _, other := range b.subjects {
			if summary := mistakenFor(d.User, other); summary != "" {
				misses = append(misses, NearMiss{OtherSubject, summary, p.grant(other, b, allowing)})
			}
		}
	case bound && !b.holdsIn(q.Namespace) && allowing != nil:
		misses = append(misses, NearMiss{OtherNamespace, confinedTo(b.Namespace, q), p.grant(subject, b, allowing)})
	case !bound || !b.holdsIn(q.Namespace) || allowing != nil:
	case p.missing(b.role):
		misses = append(misses, NearMiss{MissingRole, p.describeMissing(b.role, q), p.grant(subject, b, nil)})
	default:
		for i := range rules {
			if miss, summary := d.ruleMiss(&rules[i]); miss != "" {
				misses = append(misses, NearMiss{miss, summary, p.grant(subject, b, &rules[i])})
			}
		}
		for _, member := range p.selected(b.role) {
			if rule := p.roles[member].rules.first(q); rule != nil {
				summary := fmt.Sprintf("%s selects %s, whose rule has not been copied into it: is kube-controller-manager running?", b.role, member)
				misses = append(misses, NearMiss{NotAggregated, summary, p.grant(subject, b, rule)})
			}
		}
	}
	return misses
}

func confinedTo(namespace string, q Question) string {
	switch {
	case q.Namespace != "":
		return fmt.Sprintf("allowed in namespace %s, not in %s", namespace, q.Namespace)
	case q.Namespaced || q.bindsClusterRole():
		return fmt.Sprintf("allowed in namespace %s only", namespace)
	default:
		return fmt.Sprintf("bound in namespace %s, but only a ClusterRoleBinding can grant %s", namespace, q.Label())
	}
}

// mistakenFor says how a subject that is not the user resembles them, or nothing.
func mistakenFor(user User, subject Ref) string {
	self := user.Subject()
	isAccount := self.Kind == rbacv1.ServiceAccountKind
	if subject.Kind == rbacv1.UserKind {
		subject = User{Username: subject.Name}.Subject()
	}
	switch {
	case isAccount && subject.Kind == self.Kind && subject.Name == self.Name:
		return fmt.Sprintf("the binding is for the service account %s of namespace %s, not of %s", self.Name, subject.Namespace, self.Namespace)
	case subject.Kind != self.Kind && subject.Name == self.Name:
		return fmt.Sprintf("the binding is for a %s called %s, not the %s", subject.Kind, subject.Name, self.Kind)
	case subject.Kind == rbacv1.UserKind && slices.Contains(user.Groups, subject.Name):
		return fmt.Sprintf("the binding is for a User called %s, not the Group", subject.Name)
	case subject.Kind == rbacv1.UserKind && !isAccount && similarNames(subject.Name, user.Username):
		return fmt.Sprintf("the binding is for %s, but the server knows this user as %s", subject.Name, user.Username)
	case subject.Kind == rbacv1.GroupKind:
		if at := slices.IndexFunc(user.Groups, func(group string) bool { return similarNames(subject.Name, group) }); at >= 0 {
			return fmt.Sprintf("the binding is for the group %s, but the server knows it as %s", subject.Name, user.Groups[at])
		}
	}
	return ""
}

// similarNames reports names that differ in case, or by the prefix that an OIDC authenticator adds.
func similarNames(a, b string) bool {
	a, b = strings.ToLower(a), strings.ToLower(b)
	if len(a) > len(b) {
		a, b = b, a
	}
	return a == b || !strings.HasPrefix(b, "system:") && (strings.HasSuffix(b, ":"+a) || strings.HasSuffix(b, "#"+a))
}

func (p *Policy) describeMissing(ref Ref, q Question) string {
	var namesakes []Ref
	for other, role := range p.roles {
		if other.Name == ref.Name && role.rules.Allow(q) {
			namesakes = append(namesakes, other)
		}
	}
	summary := fmt.Sprintf("the binding refers to %s, which does not exist", ref)
	if len(namesakes) == 0 {
		return summary
	}
	return fmt.Sprintf("%s; %s does, and has the rule", summary, slices.MinFunc(namesakes, orderRefs))
}

// ruleMiss judges a rule that holds for the user in the right place.
func (d Denial) ruleMiss(rule *rbacv1.PolicyRule) (Miss, string) {
	q := d.Question
	switch mismatches(rule, q) {
	case wrongVerb:
		return OtherVerb, fmt.Sprintf("the rule allows %s, but not %s", text.List(rule.Verbs, len(catalog.Verbs)), q.Verb)
	case wrongName:
		names := text.List(rule.ResourceNames, mostListed)
		if q.Name == "" {
			return OtherNames, "the rule is limited by resourceNames to " + names + ", and the request names no object"
		}
		return OtherNames, fmt.Sprintf("the rule is limited by resourceNames to %s, not %s", names, q.Name)
	case wrongGroup:
		// "Everything in batch" was never meant for Secrets, but "everything in the core group" is often meant as everything.
		if slices.Contains(rule.Resources, q.ruleResource()) || slices.Contains(rule.APIGroups, "") {
			groups := strings.Join(rule.APIGroups, ", ")
			return OtherAPIGroup, fmt.Sprintf("the rule is for API group %q, but %s are in %q", groups, q.Resource, q.APIGroup)
		}
	case wrongResource:
		resource, _ := d.API.Resource(q.GroupResource())
		return resourceMiss(rule.Resources, q, resource)
	case wrongURL:
		for _, url := range rule.NonResourceURLs {
			parent := strings.TrimSuffix(url, "/")
			if parent != "" && strings.HasPrefix(q.URL+"/", parent+"/") || url == q.URL+"/*" {
				return OtherURL, fmt.Sprintf("the rule covers %s, which does not include %s", url, q.URL)
			}
		}
	}
	return "", ""
}

func resourceMiss(entries []string, q Question, asked catalog.Resource) (Miss, string) {
	for _, entry := range entries {
		resource, subresource, _ := strings.Cut(entry, "/")
		word, _, _ := strings.Cut(resource, ".")
		switch {
		case resource != q.Resource:
			if subresource == q.Subresource && asked.IsCalled(word) {
				return Misspelt, fmt.Sprintf("the rule says %s, but RBAC knows only the lower-case plural, %s", entry, q.ruleResource())
			}
		case subresource == "*":
			return OtherSubresource, fmt.Sprintf("%s is not a wildcard in RBAC: the rule must list %s", entry, q.ruleResource())
		case subresource == "":
			return OtherSubresource, fmt.Sprintf("the rule covers %s, but not the subresource %s", entry, q.ruleResource())
		case q.Subresource == "":
			return OtherSubresource, fmt.Sprintf("the rule covers the subresource %s, but not %s", entry, q.Resource)
		}
	}
	return "", ""
}

var roleNotFound = regexp.MustCompile(`(cluster)?role\.rbac\.authorization\.k8s\.io ` + quoted + ` not found`)

// addUnread adds what the server's own answers reveal beyond the objects that were read.
func (d Denial) addUnread(misses []NearMiss) []NearMiss {
	for i, rule := range d.Own {
		miss, summary := d.ruleMiss(&rule)
		if d.Question.Namespace == "" && !d.Question.Namespaced && mismatches(&rule, d.Question) == 0 {
			miss, summary = OtherNamespace, confinedTo(d.OwnNamespace, d.Question)
		}
		if miss != "" && !slices.ContainsFunc(misses, func(m NearMiss) bool { return m.Rule != nil && sameRule(*m.Rule, rule) }) {
			misses = append(misses, NearMiss{miss, summary, Grant{Rule: &d.Own[i], Source: FromAuthorizer}})
		}
	}
	for _, parts := range roleNotFound.FindAllStringSubmatch(d.Reason, -1) {
		ref := Ref{KindRole, unquote(parts[2]), d.Question.Namespace}
		if parts[1] != "" {
			ref = Ref{Kind: KindClusterRole, Name: ref.Name}
		}
		if !slices.ContainsFunc(misses, func(m NearMiss) bool { return m.Miss == MissingRole && m.Role == ref }) {
			summary := fmt.Sprintf("a binding refers to %s, which does not exist", ref)
			misses = append(misses, NearMiss{MissingRole, summary, Grant{Role: ref, Source: FromAuthorizer}})
		}
	}
	explained := map[string]bool{}
	for _, miss := range misses {
		explained[miss.Binding.Namespace] = explained[miss.Binding.Namespace] || miss.Miss == OtherNamespace
	}
	for _, allowed := range d.Elsewhere {
		if !explained[allowed.Namespace] {
			grant, _ := GrantInReason(allowed.Reason, d.Question, nil)
			grant.Source = FromAuthorizer
			misses = append(misses, NearMiss{OtherNamespace, confinedTo(allowed.Namespace, d.Question), grant})
		}
	}
	return misses
}
