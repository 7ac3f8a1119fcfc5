package test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var (
	rbacNamespaces = []string{"r0", "r1", "r2"}
	rbacGroups     = []string{"g0", "g1", "g2", "g3"}
	rbacNames      = []string{"a", "b", "*"}
	rbacVerbs      = []string{"get", "list", "create", "update", "patch", "delete"}
	rbacURLs       = []string{"/metrics", "/logs", "/logs/*", "/logs/a", "/lo*", "*"}
	rbacTargets    = []rbac.Target{
		{Resource: "pods", Namespaced: true}, {Resource: "secrets", Namespaced: true}, {Resource: "nodes"},
		{Resource: "pods", Subresource: "exec", Namespaced: true}, {Resource: "nodes", Subresource: "status"},
		{Resource: "events", Namespaced: true}, {APIGroup: "events.k8s.io", Resource: "events", Namespaced: true},
		{APIGroup: "apps", Resource: "deployments", Namespaced: true},
		{APIGroup: "apps", Resource: "deployments", Subresource: "scale", Namespaced: true},
		{Resource: "replicationcontrollers", Subresource: "scale", Namespaced: true},
		{APIGroup: "example.com", Resource: "widgets", Namespaced: true},
		{URL: "/metrics"}, {URL: "/logs"},
	}
)

// rbacWorld is random RBAC on a real apiserver.
type rbacWorld struct {
	*lab.Lab
	random *rand.Rand
	users  []rest.ImpersonationConfig
	// written holds the rules that each role was created with.
	written map[rbac.Ref][]rbacv1.PolicyRule
	settled int
}

func oneOf[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (w *rbacWorld) some(most int, from ...string) (picked []string) {
	for range 1 + w.random.IntN(most) {
		picked = append(picked, oneOf(w.random, from...))
	}
	return picked
}

func newRBACWorld(l *lab.Lab, random *rand.Rand) *rbacWorld {
	w := &rbacWorld{Lab: l, random: random, written: map[rbac.Ref][]rbacv1.PolicyRule{}}
	for i := range 6 {
		w.users = append(w.users, rest.ImpersonationConfig{UserName: fmt.Sprint("u", i), Groups: w.some(2, rbacGroups...)})
	}
	for _, account := range []string{"r0:s0", "r0:s1", "r1:s0", "r2:s1"} {
		w.users = append(w.users, rest.ImpersonationConfig{UserName: "system:serviceaccount:" + account})
	}
	w.createClusterRoles()
	ctx, create, client := context.Background(), metav1.CreateOptions{}, l.Admin.RbacV1()
	// One subject each, or a single broad role would answer most questions.
	for i := range 8 {
		_, err := client.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("random-", i)}, RoleRef: w.roleRef("ClusterRole"), Subjects: w.subjects(false)[:1],
		}, create)
		l.Must(err)
	}
	for _, namespace := range rbacNamespaces {
		_, err := l.Admin.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, create)
		l.Must(err)
		for i := range 10 {
			meta, rules := metav1.ObjectMeta{Name: fmt.Sprint("random-", i)}, w.rules(false)
			w.written[rbac.Ref{Kind: "Role", Name: meta.Name, Namespace: namespace}] = rules
			_, err = client.Roles(namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: rules}, create)
			l.Must(err)
			_, err = client.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
				ObjectMeta: meta, RoleRef: w.roleRef(oneOf(random, "Role", "ClusterRole")), Subjects: w.subjects(true),
			}, create)
			l.Must(err)
		}
	}
	w.settle()
	return w
}

// createClusterRoles makes nine plain ones, and three that aggregate: the last of them through another.
func (w *rbacWorld) createClusterRoles() {
	roles := w.Admin.RbacV1().ClusterRoles()
	for i := range 12 {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("random-", i),
			Labels: map[string]string{"into": fmt.Sprint(9 + i%4)}}}
		if i < 9 {
			role.Rules = w.rules(true)
		} else {
			role.Labels["into"] = fmt.Sprint(11 + i%2)
			selector := metav1.LabelSelector{MatchLabels: map[string]string{"into": fmt.Sprint(i)}}
			role.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{selector}}
		}
		w.written[rbac.Ref{Kind: "ClusterRole", Name: role.Name}] = role.Rules
		_, err := roles.Create(context.Background(), role, metav1.CreateOptions{})
		w.Must(err)
	}
	for aggregate, sources := range map[int][]int{9: {0, 4, 8}, 10: {1, 5}, 11: {2, 6, 1, 5}} {
		w.Eventually("the controller has aggregated", func(ctx context.Context) bool {
			role, err := roles.Get(ctx, fmt.Sprint("random-", aggregate), metav1.GetOptions{})
			return err == nil && !slices.ContainsFunc(sources, func(i int) bool {
				return !holdsRule(role.Rules, w.written[rbac.Ref{Kind: "ClusterRole", Name: fmt.Sprint("random-", i)}][0])
			})
		})
	}
}

func holdsRule(rules []rbacv1.PolicyRule, rule rbacv1.PolicyRule) bool {
	return slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return reflect.DeepEqual(r, rule) })
}

// writtenIn reports whether a chain ends at a role that was created with its rule.
func (w *rbacWorld) writtenIn(grant rbac.Grant) bool {
	end := grant.Role
	for _, end.Name = range grant.AggregatedFrom {
	}
	return grant.Rule != nil && holdsRule(w.written[end], *grant.Rule)
}

// roleRef may name a role that does not exist.
func (w *rbacWorld) roleRef(kind string) rbacv1.RoleRef {
	return rbacv1.RoleRef{Kind: kind, Name: fmt.Sprint("random-", w.random.IntN(13))}
}

func (w *rbacWorld) rules(withURLs bool) (rules []rbacv1.PolicyRule) {
	for range 1 + w.random.IntN(4) {
		rule := rbacv1.PolicyRule{Verbs: w.some(4, append([]string{"*"}, rbacVerbs...)...)}
		if withURLs && w.random.IntN(5) == 0 {
			rule.NonResourceURLs = w.some(2, rbacURLs...)
		} else {
			rule.APIGroups = w.some(2, "", "", "apps", "events.k8s.io", "example.com", "*")
			rule.Resources = w.some(4, "pods", "pods/exec", "pods/*", "secrets", "nodes", "nodes/status", "events",
				"deployments", "deployments/scale", "widgets", "*", "*/scale", "*/status", "*/*")
			if w.random.IntN(4) == 0 {
				rule.ResourceNames = w.some(2, rbacNames...)
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

func (w *rbacWorld) subjects(inNamespace bool) (subjects []rbacv1.Subject) {
	for range 1 + w.random.IntN(3) {
		account := rbacv1.Subject{Kind: "ServiceAccount", Name: oneOf(w.random, "s0", "s1"), Namespace: oneOf(w.random, rbacNamespaces...)}
		if inNamespace && w.random.IntN(2) == 0 {
			account.Namespace = ""
		}
		subjects = append(subjects, oneOf(w.random, account,
			rbacv1.Subject{Kind: "User", Name: oneOf(w.random, w.users...).UserName},
			rbacv1.Subject{Kind: "Group", Name: oneOf(w.random, append([]string{"system:serviceaccounts:r0", "u0"}, rbacGroups...)...)}))
	}
	return subjects
}

// rbacRequest is a question from somebody who works in namespace.
type rbacRequest struct {
	verb, namespace string
	rbac.Target
}

// request draws only verbs that the target supports, since the matrix has no other cells.
func (w *rbacWorld) request() rbacRequest {
	r := rbacRequest{oneOf(w.random, rbacVerbs...), oneOf(w.random, rbacNamespaces...), oneOf(w.random, rbacTargets...)}
	switch {
	case r.URL != "":
		r.verb = "get"
		return r
	case r.Subresource == "exec":
		r.verb = oneOf(w.random, "get", "create")
	case r.Subresource != "":
		r.verb = oneOf(w.random, "get", "update", "patch")
	}
	r.Name = oneOf(w.random, "", "", "a", "b", "c")
	return r
}

func (r rbacRequest) typed() rbac.Typed {
	resource := strings.TrimSuffix(r.Resource+"."+r.APIGroup, ".")
	return rbac.Typed{Verb: r.verb, Target: cmp.Or(r.URL, path.Join(resource, r.Name)), Subresource: r.Subresource}
}

func (r rbacRequest) allowedBy(matrix []rbac.Row) bool {
	general := r.Target
	general.Name = ""
	return slices.ContainsFunc(matrix, func(row rbac.Row) bool {
		return (row.Target == r.Target || row.Target == general) && row.Verbs[r.verb].Allowed()
	})
}
