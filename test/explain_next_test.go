package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// explainRealErrors explains what the real kubectl prints, and pastes each suggestion into a shell.
func explainRealErrors(t *testing.T, l *lab.Lab) {
	admin := l.Kubeconfig(l.Client)
	l.Apply(`
apiVersion: v1
kind: Namespace
metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}
`)
	l.Mutating(lab.Webhook{Name: "patch.shop.test", Resources: []string{"services"}, Patch: `[{"op":"add","path":"/spec/a/b","value":1}]`})
	l.Validating(lab.Webhook{Name: "no.shop.test", Resources: []string{"serviceaccounts"}, Deny: "first line\netcdserver: request timed out"})
	wrongType := l.File("secret-*.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {a: tellnobody}\ntype: 7")

	pasted := map[string]bool{}
	for args, want := range map[string]stage.ID{
		"get pods --as bob":                               stage.Authz,
		"create service clusterip a --tcp=80":             stage.Mutating,
		"-n nowhere create configmap a":                   stage.Mutating,
		"create serviceaccount b":                         stage.Validating,
		"-n strict run a --image=a":                       stage.Validating,
		"create deployment a --image=a --replicas=-1":     stage.Schema,
		"create -f " + wrongType:                          stage.Schema,
		"apply --server-side -f " + wrongType:             stage.Schema,
		`patch secret a -p {"data":{"b":"tellnobody!"}}`:  stage.Schema,
		"create namespace strict":                         stage.Concurrency,
		"label namespace strict a=b --resource-version=1": stage.Concurrency,
	} {
		stderr := kubectl(t, l, admin, strings.Fields(args)...).stderr
		r := reqpathReading(t, "", stderr, "explain", "-o", "json")
		got := decode[explain.Report](t, r).Explanations
		if len(got) != 1 || got[0].Stage != want && !slices.Contains(got[0].Candidates, want) || strings.Contains(r.stdout, "tellnobody") {
			t.Errorf("kubectl %s: want %s for\n%s\ngot %s", args, want, stderr, r)
			continue
		}
		for _, next := range got[0].Next {
			if pasted[next] || strings.HasPrefix(next, "kubectl reqpath") {
				continue
			}
			pasted[next] = true
			if r := finish(t, command(t, admin, "sh", "-c", `PATH="$0:$PATH"; `+next, l.Binary(""))); r.code != 0 || r.stdout == "" {
				t.Errorf("%s: %s", next, r)
			}
		}
	}
}

// explainPolicies has a webhook deny in Gatekeeper's words, and pastes the command that shows each constraint.
func explainPolicies(t *testing.T, l *lab.Lab) {
	admin := l.Kubeconfig(l.Client)
	for _, kind := range []string{"Owner", "Limit"} {
		name := strings.ToLower(kind)
		l.Apply(fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.constraints.gatekeeper.sh}
spec:
  group: constraints.gatekeeper.sh
  scope: Cluster
  names: {kind: %[2]s, plural: %[1]ss, categories: [constraint, constraints]}
  versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, name, kind))
		l.Apply(fmt.Sprintf(`{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: %s, metadata: {name: need-%s}}`, kind, name))
	}
	l.Validating(lab.Webhook{
		Name: "validation.gatekeeper.sh", Resources: []string{"resourcequotas"}, Deny: "[need-owner] no owner\n[need-limit] no limit",
	})
	denial := kubectl(t, l, admin, "create", "quota", "a").stderr
	r := reqpathReading(t, "", denial, "explain", "-o", "json")
	policies := decode[explain.Report](t, r).Explanations[0].Policies
	if len(policies) != 2 {
		t.Fatal(r)
	}
	for _, policy := range policies {
		// A cache of its own, since an earlier kubectl has stored discovery without these kinds.
		shown := kubectl(t, l, admin, append(strings.Fields(policy.Command)[1:], "--cache-dir", t.TempDir())...)
		if shown.code != 0 || strings.Count(shown.stdout, " name: need-") != 1 || !strings.Contains(shown.stdout, "name: "+policy.Name) {
			t.Errorf("%s: %s", policy.Command, shown)
		}
	}
	reqpathReading(t, "", denial, "explain").says(t, 0, "said: need-owner: no owner said: need-limit: no limit")
}
