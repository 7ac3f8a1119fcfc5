package rbac

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestPowersFollowTheRelease(t *testing.T) {
	rule := func(verb, group, resource string) Rules {
		return Rules{{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}}}
	}
	for _, c := range []struct {
		rules   Rules
		release Release
		want    string
	}{
		{rule("get", "", "pods/exec"), 34, "[get] pods/exec"},
		{rule("get", "", "pods/portforward"), 0, "[get] pods/portforward"},
		{rule("get", "", "pods/exec"), 35, ""},
		{rule("create", "", "pods/attach"), 35, "[create] pods/attach"},
		{rule(asServiceAccount, "authentication.k8s.io", "serviceaccounts"), 35, "[impersonate:serviceaccount] serviceaccounts"},
		{rule(asAnyNode, "*", "*"), 36, "[impersonate:arbitrary-node] nodes"},
		{rule(asAnyNode, "*", "*"), 34, ""},
		{rule("patch", admissionGroup, "mutatingadmissionpolicies"), 36, "[patch] mutatingadmissionpolicies"},
	} {
		api := testAPI()
		api.AddRelease(c.release)
		var got []string
		for _, p := range Powers(Survey{API: api, Rules: c.rules, Decide: DecideByRules(c.rules, "", nil)}.Rows(), c.release) {
			got = append(got, fmt.Sprint(p.Verbs, " ", p.Resource))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%v at 1.%d: got %q, want %q", c.rules, c.release, got, c.want)
		}
	}
}

func TestWhoCanListsTheHoldersOfASubstitute(t *testing.T) {
	p := NewPolicy()
	for user, rule := range map[string]rbacv1.PolicyRule{
		"reader": {Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"*"}},
		"deputy": {Verbs: []string{asUser}, APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"users"}},
	} {
		role, binding := &rbacv1.ClusterRole{Rules: Rules{rule}}, &rbacv1.ClusterRoleBinding{Subjects: []rbacv1.Subject{{Kind: "User", Name: user}}}
		role.Name, binding.Name, binding.RoleRef = user, user, rbacv1.RoleRef{Kind: KindClusterRole, Name: user}
		p.AddClusterRole(role)
		p.AddClusterRoleBinding(binding)
	}
	for _, c := range []struct {
		typed, user string
		release     Release
		listed      bool
	}{
		{"create pods exec", "reader", 34, true}, {"create pods exec", "reader", 35, false}, {"create pods", "reader", 34, false},
		{"impersonate users", "deputy", 36, true}, {"impersonate users", "deputy", 35, false}, {asUser + " users", "deputy", 0, true},
	} {
		resolved := ask(c.typed)
		listed := slices.ContainsFunc(p.WhoCan(resolved.Question, false, c.release).Subjects, func(s Subject) bool { return s.Name == c.user })
		if listed != c.listed || len(resolved.Hints) > 0 {
			t.Errorf("%+v: listed is %t, hints %q", c, listed, resolved.Hints)
		}
	}
}
