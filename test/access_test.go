package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// shopLab is a control plane with testdata/access.yaml, and the kubeconfigs of two of its users.
type shopLab struct {
	*lab.Lab
	admin, ana string
}

func TestAccess(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	l.StartControllers("clusterrole-aggregation")
	manifests, err := os.ReadFile("testdata/access.yaml")
	l.Must(err)
	l.Apply(string(manifests))
	shop := shopLab{l, l.Kubeconfig(l.Client), l.Kubeconfig(l.User("ana", "devs"))}
	l.Eventually("the admin role has aggregated widgets", func(context.Context) bool {
		return reqpath(t, shop.ana, "whoami-can", "get", "widgets", "-n", "qa").code == 0
	})

	for _, part := range []struct {
		name string
		test func(shopLab, *testing.T)
	}{
		{"questions", shopLab.questions}, {"identity", shopLab.identity}, {"matrix", shopLab.matrix},
		{"all namespaces", shopLab.allNamespaces}, {"who-can", shopLab.whoCan}, {"completion", shopLab.completion},
		{"suggestion", shopLab.suggestion}, {"dry run", shopLab.dryRun}, {"foreign text", shopLab.foreignText},
		{"exec by get", shopLab.execByGet}, {"constrained impersonation", shopLab.constrainedImpersonation},
		{"random RBAC", shopLab.randomRBAC}, {"paging", shopLab.paging},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(shopLab{l.With(t), shop.admin, shop.ana}, t) })
	}
}

// says checks the exit code, and that the output has each phrase however it was wrapped. A leading "!" forbids one.
func (r result) says(t *testing.T, code int, phrases ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(r.stdout+r.stderr), " ")
	if r.code != code {
		t.Errorf("want exit %d, got %s", code, r)
	}
	for _, phrase := range phrases {
		if text, forbidden := strings.CutPrefix(phrase, "!"); strings.Contains(flat, text) == forbidden {
			t.Errorf("want %q, got %s", phrase, r)
		}
	}
}

func (s shopLab) questions(t *testing.T) {
	const asAna = " --as ana --as-group devs"
	for _, c := range []struct {
		kubeconfig, args string
		code             int
		want             []string
	}{
		{s.admin, "create wd -n qa" + asAna, 0, []string{
			"YES ana may create widgets.example.com in qa",
			"Group devs -> RoleBinding qa/devs -> ClusterRole admin -> aggregates ClusterRole edit -> " +
				"aggregates ClusterRole widget-editor -> rule: * on widgets",
		}},
		{
			s.ana, "get secrets/db -n shop", 0,
			[]string{"User ana -> RoleBinding shop/support -> ClusterRole shop-support -> rule: get on secrets named db", "could not read"},
		},
		{s.ana, "patch deployments.v1.apps --subresource scale -n shop", 0, []string{"*/scale"}},
		{s.ana, "get /debug/pprof", 0, []string{"ClusterRoleBinding node-debuggers"}},
		{s.ana, "get ns/shop", 0, []string{"RoleBinding shop/support"}},
		{s.ana, "impersonate users/bot", 0, []string{"!hint"}},
		{s.ana, "list pods.metrics.k8s.io -n shop", 0, []string{"discovery could not confirm"}},
		{s.admin, "* *", 0, []string{"Group system:masters -> built in"}},

		{s.admin, "list secrets -n default" + asAna, 1, []string{"allowed in namespace qa, not in default", "and the same in staging"}},
		{s.ana, "create deploy -n shop", 1, []string{`the rule is for API group "", but deployments are in "apps"`}},
		{s.ana, "create pods --subresource exec -n shop", 1, []string{"covers pods, but not the subresource pods/exec"}},
		{s.ana, "get secrets/tls -n shop", 1, []string{"limited by resourceNames to db"}},
		{s.ana, "create jobs -n shop", 1, []string{"Role shop/job-runner, which does not exist"}},
		{
			s.ana, "get nodes -n shop", 1, []string{"asked without a namespace", "only a ClusterRoleBinding can grant nodes",
				"kind: ClusterRoleBinding"},
		},
		{s.ana, "get /metrics -n shop", 1, []string{"only a ClusterRoleBinding can grant /metrics"}},
		{s.admin, "list pods -n shop --as system:serviceaccount:shop:api", 1, []string{"service account api of namespace default, not of shop"}},
		{s.admin, "list pods -A" + asAna, 1, []string{"in all namespaces, only in qa, shop, staging"}},

		{s.ana, "create pods/exec -n shop", 0, []string{"create pods --subresource exec", "!Dry run"}},
		{s.ana, "lsit pdos", 1, []string{"did you mean list?", "did you mean pods?"}},
		{s.admin, "frobnicate gadgets", 0, []string{`no resource "gadgets"`}},
		{s.ana, "get", 2, []string{"a verb and a resource"}},
		{s.ana, "get pods web", 2, []string{"get pods/web"}},
		{s.ana, "get /metrics --subresource x", 2, []string{"cannot be used with a URL"}},
		{s.ana, "get pods --as root", 2, []string{"--as is refused"}},
	} {
		t.Run(c.args, func(t *testing.T) {
			reqpath(t, c.kubeconfig, append([]string{"whoami-can"}, strings.Fields(c.args)...)...).says(t, c.code, c.want...)
		})
	}
}

func (s shopLab) identity(t *testing.T) {
	s.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: api, namespace: shop}}`)
	issued, err := s.Admin.CoreV1().ServiceAccounts("shop").CreateToken(t.Context(), "api", &authenticationv1.TokenRequest{},
		metav1.CreateOptions{})
	s.Must(err)
	token, bare := issued.Status.Token, lab.Client{Server: s.Client.Server, CA: s.Client.CA}
	with := func(change func(*lab.Client)) string {
		client := bare
		change(&client)
		return s.Kubeconfig(client)
	}

	byToken := reqpath(t, with(func(c *lab.Client) { c.Token = token }), "whoami-can")
	byToken.says(t, 0, "system:serviceaccounts:shop", "uid ", "service account token, expires in 59 minutes", "!"+token)
	script := s.File("plugin-*", "#!/bin/sh\necho '"+
		`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"`+token+`"}}'`)
	s.Must(os.Chmod(script, 0o700))
	reqpath(t, with(func(c *lab.Client) { c.Plugin = script }), "whoami-can").says(t, 0, "from the credential plugin "+script, "!"+token)
	reqpath(t, with(func(c *lab.Client) { c.Plugin = "false" }), "whoami-can").says(t, 2, "credential plugin false")
	reqpath(t, s.Kubeconfig(bare), "whoami-can").says(t, 2, "user system:anonymous", "method anonymous")
	reqpath(t, with(func(c *lab.Client) { c.Pair = s.NewAuthority("other-ca").Issue(lab.Validity{}, "eve") }), "whoami-can").
		says(t, 2, "401", "a CA that the server does not ask for")
	reqpath(t, with(func(c *lab.Client) { c.Server = "https://" + lab.ClosedPort }), "who-can", "get", "pods").says(t, 2, "connection refused")
	silent := with(func(c *lab.Client) { c.Server = "https://" + s.Listen().Addr().String() })
	reqpath(t, silent, "whoami-can", "--timeout", "200ms").says(t, 2, "no answer after")

	reqpath(t, s.admin, "whoami-can", "get", "/version", "--as", "system:anonymous").says(t, 0, "Group system:unauthenticated")
	id := decode[access.Access](t, reqpath(t, s.admin, "whoami-can", "--as", "system:serviceaccount:shop:api", "-o", "json")).Identity
	if id.ImpersonatedBy == nil || id.ImpersonatedBy.Username != "lab-admin" || !slices.Contains(id.Groups, "system:serviceaccounts:shop") {
		t.Errorf("want both identities and the account's groups, got %+v", id)
	}
}

func (s shopLab) matrix(t *testing.T) {
	table := reqpath(t, s.ana, "whoami-can", "-n", "shop")
	table.says(t, 0, "pods ns ns - ns ns ns ns -", "secrets [db] ns - -", "deployments.apps/scale - - ns", "nodes/proxy all -",
		"namespaces [shop] ns", "pods.metrics.k8s.io - ns", "/debug/*", "get nodes/proxy cluster-wide", "impersonate users [bot]",
		"discovery is failing for metrics.k8s.io", "!/metrics", "!nodes ns", "!daemonsets")
	reqpath(t, s.ana, "whoami-can", "-n", "shop", "-o", "wide").says(t, 0, "daemonsets.apps - - -", "deployments (not served)")
	team := reqpath(t, s.ana, "whoami-can", "-n", "qa")
	team.says(t, 0, "pods/exec ns ns", "widgets.example.com ns", "get, list, watch secrets in qa")
	for line := range strings.Lines(table.stdout + team.stdout) {
		if len(line) > 81 && len(strings.Fields(line)) > 1 {
			t.Errorf("wider than 80 columns: %q", line)
		}
	}
	reqpath(t, s.admin, "whoami-can").says(t, 0, "lab-admin may do everything")
	reqpath(t, s.ana, "whoami-can", "-o", "json").says(t, 0, `"kind": "Access"`, "!null", `!"allowed"`)

	logged := reqpath(t, s.ana, "whoami-can", "-v=6").stderr
	if strings.Contains(logged, "selfsubjectaccessreviews") || strings.Count(logged, "selfsubjectrulesreviews") != 2 {
		t.Errorf("want two rules reviews and no access review, got\n%s", logged)
	}
}

func (s shopLab) allNamespaces(t *testing.T) {
	answer := decode[access.Access](t, reqpath(t, s.admin, "whoami-can", "-A", "--as", "ana", "--as-group", "devs", "-o", "json"))
	var groups []string
	for _, difference := range answer.Differences {
		groups = append(groups, strings.Join(difference.Namespaces, "+"))
	}
	if want := []string{"qa+staging", "shop"}; !slices.Equal(groups, want) {
		t.Errorf("want differences in %v, got %v", want, groups)
	}
	reqpath(t, s.ana, "whoami-can", "-A", "-n", "shop").says(t, 0, "Different in shop", "only these were examined: default, shop")
}

func (s shopLab) whoCan(t *testing.T) {
	reqpath(t, s.admin, "who-can", "get", "secrets", "-A").says(t, 0, "Group system:masters - built in",
		"Group devs - RoleBinding qa/devs -> ClusterRole admin",
		"ServiceAccount kube-system/token-cleaner", "only for objects that the rule names User ana", "other authorizers", "!INCOMPLETE")
	reqpath(t, s.admin, "who-can", "get", "secrets", "-n", "shop").says(t, 0, "!Group devs", "!token-cleaner")
	reqpath(t, s.admin, "who-can", "get", "nodes", "-A").says(t, 0, "!User ana")
	reqpath(t, s.admin, "who-can", "get", "/debug/vars", "-o", "json").says(t, 0, `"kind": "Subjects"`, `"name": "devs"`, "!null")
	reqpath(t, s.ana, "who-can", "get", "secrets", "-A", "-n", "qa").
		says(t, 0, "INCOMPLETE", "role that could not be read Group devs", "rolebindings outside qa")
	reqpath(t, s.ana, "who-can", "get", "secrets").says(t, 2, "INCOMPLETE", "no list of bindings could be read")
}

func (s shopLab) paging(t *testing.T) {
	const moreThanAPage = 2100
	s.Must(inParallel(moreThanAPage, func(i int) error { return bindMember(s.Lab, "staging", "admin", i) }))
	reqpath(t, s.admin, "who-can", "get", "secrets", "-n", "staging").says(t, 0, "User user-0 ", "User user-999 ", "User user-2099 ",
		"!INCOMPLETE")
}

// bindMember gives the user of this number a ClusterRole in a namespace.
func bindMember(l *lab.Lab, namespace, clusterRole string, number int) error {
	_, err := l.Admin.RbacV1().RoleBindings(namespace).Create(context.Background(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("member-", number)},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: fmt.Sprint("user-", number)}},
	}, metav1.CreateOptions{})
	return err
}

func (s shopLab) completion(t *testing.T) {
	for line, want := range map[string]string{
		"whoami-can del": "delete deletecollection", "who-can get wid": "widgets.example.com", "who-can get /me": "/metrics",
		"whoami-can -n s": "shop staging", "who-can --context l": "lab", "whoami-can get po --subresource e": "eviction exec",
	} {
		reqpath(t, s.admin, append([]string{"__complete"}, strings.Fields(line)...)...).says(t, 0, want+" :4")
	}
	reqpath(t, "", "__complete", "whoami-can", "get", "").says(t, 0, ":4", "!error")
}

// suggestion applies the YAML as a user would: cut from the table output.
func (s shopLab) suggestion(t *testing.T) {
	for _, c := range [][]string{
		{"--as", "oidc:Bo  B: #1", "get", "secrets/true", "-n", "shop"},
		{"--as", "system:serviceaccount:qa:ci", "update", "nodes", "--subresource", "status"},
		{"--as", "bo", "get", "/metrics"},
	} {
		ask := append([]string{"whoami-can"}, c...)
		before := reqpath(t, s.admin, ask...)
		before.says(t, 1)
		_, yaml, _ := strings.Cut(before.stdout, "\n---\n")
		kubectl(t, s.Lab, s.admin, "apply", "-f", s.File("fix-*.yaml", yaml)).says(t, 0)
		s.Eventually("the suggestion holds", func(context.Context) bool { return reqpath(t, s.admin, ask...).code == 0 })
	}
}

func (s shopLab) dryRun(t *testing.T) {
	s.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen, namespace: qa}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: qa}, stringData: {password: hunter2}}`)
	s.Validating(
		lab.Webhook{Name: "freeze.example.com", Resources: []string{"configmaps"}, Deny: "change freeze until Monday"},
		lab.Webhook{Name: "dead.example.com", Resources: []string{"services"}, URL: "https://" + lab.ClosedPort},
	)
	for args, want := range map[string]string{
		"create pods":       "passed: admission accepts it",
		"create secrets/db": "an object of that name exists",
		"create cm":         "YES ana may create configmaps in qa, but a dry run is refused: webhook freeze.example.com denied",
		"patch cm/frozen":   "change freeze until Monday",
		"update cm/frozen":  "change freeze until Monday",
		"create svc":        "cannot reach webhook dead.example.com",
		"patch cm/absent":   "inconclusive: there is no such object",
		"patch secrets/db":  "not tried: it would read the Secret",
		"delete cm/frozen":  "passed: admission accepts it",
		"delete cm":         "not tried: it needs an object",
		"create roles":      "add --deep",

		"create roles --deep": "passed",
		"deletecollection cm": "not tried: a collection is never deleted",
	} {
		reqpath(t, s.ana, append([]string{"whoami-can", "-n", "qa"}, strings.Fields(args)...)...).says(t, 0, want, "!hunter2")
	}
	reqpath(t, s.admin, "whoami-can", "create", "pods", "-n", "absent").says(t, 0, "namespace absent does not exist")

	answer := decode[access.Access](t, reqpath(t, s.ana, "whoami-can", "-n", "qa", "create", "cm", "-o", "json"))
	if !*answer.Allowed || answer.DryRun.Outcome != access.Refused || answer.DryRun.Culprit != "freeze.example.com" {
		t.Errorf("want allowed, and refused by the webhook, got %+v", answer.DryRun)
	}
	kubectl(t, s.Lab, s.admin, "get", "pods,roles", "-n", "qa").says(t, 0, "No resources found")
}

func (s shopLab) foreignText(t *testing.T) {
	s.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "\e[2Jrole", namespace: shop}
rules: [{apiGroups: [""], resources: [endpoints], resourceNames: ["\e[2Jname"], verbs: [get, "\e[2Jverb"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "\e[2Jbinding", namespace: shop}
roleRef: {kind: Role, name: "\e[2Jrole"}
subjects: [{kind: User, name: mal}, {kind: User, name: "\e[2Juser"}]`)
	s.Grant("mal", "qa", lab.Rule("get", "", "pods"))
	reqpath(t, s.admin, "whoami-can", "-n", "shop", "--as", "mal").says(t, 0, "[2Jname", "[2Jverb", "!\x1b")
	reqpath(t, s.admin, "whoami-can", "-n", "shop", "--as", "mal", "get", "ep/\u202ex").says(t, 1, "[2Jbinding", "!\x1b", "!\u202e")
	reqpath(t, s.admin, "who-can", "-n", "shop", "get", "ep").says(t, 0, "[2Juser", "!\x1b")
}
