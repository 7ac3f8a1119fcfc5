package rbac

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var ana = User{Username: "oidc:ana", Groups: []string{"oidc:devs", "system:authenticated"}}

func rule(verb, group, resource string, names ...string) rbacv1.PolicyRule {
	if strings.HasPrefix(resource, "/") {
		return rbacv1.PolicyRule{Verbs: []string{verb}, NonResourceURLs: []string{resource}}
	}
	return rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}
}

// bound is a policy, read in full, that binds the ClusterRole "r" cluster-wide.
func bound(subject rbacv1.Subject, rules ...rbacv1.PolicyRule) *Policy {
	p := NewPolicy()
	p.AddClusterRole(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Rules: rules})
	p.AddClusterRoleBinding(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "b"}, RoleRef: rbacv1.RoleRef{Kind: KindClusterRole, Name: "r"}, Subjects: []rbacv1.Subject{subject},
	})
	p.MarkListed(KindClusterRole, "")
	return p
}

func missesOf(p *Policy, user User, typed string) string {
	var kinds []string
	for _, miss := range (Denial{User: user, Question: ask(typed).Question, API: testAPI(), Policy: p}).NearMisses() {
		kinds = append(kinds, string(miss.Miss))
	}
	return strings.Join(kinds, " ")
}

var devs = rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "oidc:devs"}

func TestNearMissesOfRules(t *testing.T) {
	for _, c := range []struct {
		typed string
		rule  rbacv1.PolicyRule
		want  Miss
	}{
		{"get deploy", rule("get", "extensions", "deployments"), OtherAPIGroup},
		{"get deploy", rule("get", "apps/v1", "deployments"), OtherAPIGroup},
		{"get deploy", rule("*", "", "*"), OtherAPIGroup},
		{"get secrets", rule("*", "batch", "*"), ""},
		{"get deploy", rule("get", "apps", "deployment"), Misspelt},
		{"get deploy", rule("get", "apps", "deployments.apps"), Misspelt},
		{"get pods log", rule("get", "", "pods/*"), OtherSubresource},
		{"get pods log", rule("get", "", "pods/exec"), ""},
		{"list secrets", rule("list", "", "secrets", "db"), OtherNames},
		{"list secrets", rule("get", "", "secrets"), OtherVerb},
		{"list secrets", rule("get", "", "pods"), ""},
		{"get /readyz/etcd", rule("get", "", "/readyz"), OtherURL},
		{"get /readyzz", rule("get", "", "/readyz"), ""},
		{"get pods", rule("get", "", "/readyz"), ""},
	} {
		if got := missesOf(bound(devs, c.rule), ana, c.typed); got != string(c.want) {
			t.Errorf("%s with %v: want %q, got %q", c.typed, c.rule, c.want, got)
		}
	}
}

func TestNearMissesOfSubjects(t *testing.T) {
	account := User{Username: "system:serviceaccount:shop:api"}
	for _, c := range []struct {
		user    User
		subject rbacv1.Subject
		want    Miss
	}{
		{ana, rbacv1.Subject{Kind: "User", Name: "ana"}, OtherSubject},
		{ana, rbacv1.Subject{Kind: "User", Name: "oidc:Ana"}, OtherSubject},
		{ana, rbacv1.Subject{Kind: "User", Name: "oidc:devs"}, OtherSubject},
		{ana, rbacv1.Subject{Kind: "Group", Name: "devs"}, OtherSubject},
		{ana, rbacv1.Subject{Kind: "User", Name: "diana"}, ""},
		{account, rbacv1.Subject{Kind: "User", Name: "api"}, OtherSubject},
		{account, rbacv1.Subject{Kind: "User", Name: "system:serviceaccount:qa:api"}, OtherSubject},
		{account, rbacv1.Subject{Kind: "ServiceAccount", Name: "web", Namespace: "shop"}, ""},
	} {
		if got := missesOf(bound(c.subject, rule("get", "", "pods")), c.user, "get pods"); got != string(c.want) {
			t.Errorf("%s bound as %v: want %q, got %q", c.user.Username, c.subject, c.want, got)
		}
	}
}

func TestUnreadRoleIsNotMissing(t *testing.T) {
	p := NewPolicy()
	p.AddRoleBinding(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "b", Namespace: "shop"}, RoleRef: rbacv1.RoleRef{Kind: KindRole, Name: "r"}, Subjects: []rbacv1.Subject{devs},
	})
	undecided := func() int { return len(p.WhoCan(ask("get pods").Question, false, 0).Undecided) }
	if got := missesOf(p, ana, "get pods"); got != "" || undecided() != 1 {
		t.Errorf("before roles are listed: near misses %q, %d undecided", got, undecided())
	}
	p.MarkListed(KindRole, "shop")
	if got := missesOf(p, ana, "get pods"); got != string(MissingRole) || undecided() != 0 {
		t.Errorf("after roles are listed: near misses %q, %d undecided", got, undecided())
	}
}

func TestAggregation(t *testing.T) {
	readPods := []rbacv1.PolicyRule{rule("get", "", "pods")}
	ring := func(p *Policy, name string, rules []rbacv1.PolicyRule) {
		labels := map[string]string{"ring": "yes"}
		p.AddClusterRole(&rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Rules: rules,
			AggregationRule: &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: labels}}},
		})
	}
	p := bound(devs)
	ring(p, "r", nil)
	ring(p, "s", readPods)
	if got := missesOf(p, ana, "get pods"); got != string(NotAggregated) {
		t.Errorf("before the controller has copied the rule: %q", got)
	}
	ring(p, "r", readPods)
	if grants := p.Grants(ana, ask("get pods").Question); len(grants) != 1 || !slices.Equal(grants[0].AggregatedFrom, []string{"s"}) {
		t.Errorf("roles that select each other: %+v", grants)
	}
}

func TestGrantInReason(t *testing.T) {
	const reason = `rbac: RBAC: allowed by RoleBinding "say \"hi\"/shop" of Role "r" to ServiceAccount "api/qa"`
	one, two := Rules{rule("get", "", "pods"), rule("get", "", "secrets")}, Rules{rule("get", "", "pods"), rule("*", "", "pods")}
	grant, ok := GrantInReason(reason, ask("get pods").Question, one)
	if got := fmt.Sprint(grant.Subject, grant.Binding, grant.Role); !ok || got != `ServiceAccount qa/api RoleBinding shop/say "hi" Role shop/r` || grant.Rule == nil {
		t.Errorf("got %s, rule %v", got, grant.Rule)
	}
	if grant, _ = GrantInReason(reason, ask("get pods").Question, two); grant.Rule != nil {
		t.Errorf("guessed between two rules: %v", grant.Rule)
	}
}

func TestSuggestionNamesAnObjectOnlyWhereThatWorks(t *testing.T) {
	for typed, want := range map[string]bool{"get pods/web": true, "create pods/web exec": true, "create pods/web": false, "get pods": false} {
		if yaml, err := Suggest(ana, ask(typed).Question); err != nil || strings.Contains(yaml, "resourceNames") != want {
			t.Errorf("%s: %v\n%s", typed, err, yaml)
		}
	}
}

func TestPowers(t *testing.T) {
	everywhere := Rules{rule("get", "", "secrets", "a", "b"), rule("get", "", "pods")}
	inShop := append(Rules{rule("list", "", "secrets"), rule("get", "", "nodes/proxy"), rule("*", rbacv1.GroupName, "clusterroles")}, everywhere...)
	var got []string
	for _, p := range Powers(Survey{API: testAPI(), Namespace: "shop", Rules: inShop, Decide: DecideByRules(everywhere, "shop", inShop)}.Rows(), streamsNeedCreate) {
		got = append(got, fmt.Sprintf("%v %s %v %s", p.Verbs, p.Resource, p.Names, p.Reach))
	}
	// Of the cluster-scoped rules, a RoleBinding grants only bind.
	if want := []string{"[bind] clusterroles [] namespace", "[list] secrets [] namespace", "[get] secrets [a b] cluster"}; !slices.Equal(got, want) {
		t.Errorf("want %q, got %q", want, got)
	}
}
