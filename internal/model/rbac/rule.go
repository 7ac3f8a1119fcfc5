package rbac

import (
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// mismatch is the set of a rule's fields that keep it from allowing a question.
type mismatch uint8

const (
	wrongVerb mismatch = 1 << iota
	wrongGroup
	wrongResource
	wrongName
	wrongURL
)

// mismatches compares as the server's RBAC authorizer does. The library's Covers
// says only yes or no, and near misses need to know which field differs.
func mismatches(rule *rbacv1.PolicyRule, q Question) (wrong mismatch) {
	if !hasOrStar(rule.Verbs, q.Verb) {
		wrong |= wrongVerb
	}
	if q.URL != "" {
		if !slices.ContainsFunc(rule.NonResourceURLs, func(pattern string) bool { return coversURL(pattern, q.URL) }) {
			wrong |= wrongURL
		}
		return wrong
	}
	if !hasOrStar(rule.APIGroups, q.APIGroup) {
		wrong |= wrongGroup
	}
	if !slices.ContainsFunc(rule.Resources, q.coveredBy) {
		wrong |= wrongResource
	}
	if len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, q.Name) {
		wrong |= wrongName
	}
	return wrong
}

func hasOrStar(list []string, word string) bool {
	return slices.Contains(list, word) || slices.Contains(list, "*")
}

// coveredBy takes "*" and "*/scale" as wildcards, and "pods/*" as none.
func (t Target) coveredBy(entry string) bool {
	if t.Subresource == "" {
		return entry == t.Resource || entry == rbacv1.ResourceAll
	}
	return entry == rbacv1.ResourceAll || entry == t.ruleResource() || entry == "*/"+t.Subresource
}

func coversURL(pattern, url string) bool {
	return pattern == url || strings.HasSuffix(pattern, "*") && strings.HasPrefix(url, strings.TrimRight(pattern, "*"))
}

// Rules is a list of RBAC rules, which allows what any of them allows.
type Rules []rbacv1.PolicyRule

// ReviewedRules converts the answer to a rules review.
func ReviewedRules(status authorizationv1.SubjectRulesReviewStatus) Rules {
	var rules Rules
	for _, r := range status.ResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
	}
	for _, r := range status.NonResourceRules {
		rules = append(rules, rbacv1.PolicyRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
	}
	// Many bindings to one role repeat its rules, in an order that changes from call to call.
	slices.SortFunc(rules, orderRules)
	return slices.CompactFunc(rules, sameRule)
}

func orderRules(a, b rbacv1.PolicyRule) int {
	fields := func(r *rbacv1.PolicyRule) [5][]string {
		return [5][]string{r.APIGroups, r.Resources, r.ResourceNames, r.NonResourceURLs, r.Verbs}
	}
	left, right := fields(&a), fields(&b)
	return slices.CompareFunc(left[:], right[:], slices.Compare)
}

func sameRule(a, b rbacv1.PolicyRule) bool { return orderRules(a, b) == 0 }

// Everything is what system:masters holds, whatever a rules review says.
func Everything() Rules {
	all := []string{"*"}
	return Rules{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
}

// Anything is every verb on every resource, cluster-wide.
var Anything = Question{Verb: "*", Target: Target{APIGroup: "*", Resource: "*"}}

// Unrestricted reports whether the rules allow every verb on every resource and URL.
func (r Rules) Unrestricted() bool {
	return r.Allow(Anything) && r.Allow(Question{Verb: "*", Target: Target{URL: "*"}})
}

// Allow reports whether a rule allows the question, wherever it is asked.
func (r Rules) Allow(q Question) bool { return r.first(q) != nil }

func (r Rules) first(questions ...Question) *rbacv1.PolicyRule {
	for _, q := range questions {
		for i := range r {
			if mismatches(&r[i], q) == 0 {
				return &r[i]
			}
		}
	}
	return nil
}
