package rbac

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// DescribeRule words a rule. Unless whole, long lists shrink to the entries that concern the question.
func DescribeRule(rule rbacv1.PolicyRule, q Question, whole bool) string {
	list := func(entries []string, concerns func(string) bool) string {
		const short = 3
		if whole || len(entries) <= short {
			return strings.Join(entries, ", ")
		}
		kept := slices.DeleteFunc(slices.Clone(entries), func(e string) bool { return e != "*" && !concerns(e) })
		if len(kept) == 0 {
			kept = entries
		}
		kept = kept[:min(len(kept), short)]
		return fmt.Sprintf("%s (+%d more)", strings.Join(kept, ", "), len(entries)-len(kept))
	}
	verbs := list(rule.Verbs, func(verb string) bool { return verb == q.Verb })
	if len(rule.NonResourceURLs) > 0 {
		return verbs + " on " + list(rule.NonResourceURLs, func(pattern string) bool { return coversURL(pattern, q.URL) })
	}
	described := verbs + " on " + list(rule.Resources, func(entry string) bool { return q.coveredBy(entry) || entry == q.Resource })
	if len(rule.ResourceNames) > 0 {
		described += " named " + list(rule.ResourceNames, func(name string) bool { return name == q.Name })
	}
	groups := make([]string, len(rule.APIGroups))
	for i, group := range rule.APIGroups {
		groups[i] = groupName(group)
	}
	return described + " in API group " + list(groups, func(group string) bool { return group == groupName(q.APIGroup) })
}

func groupName(group string) string { return cmp.Or(group, `""`) }
