package test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// testChain compares the predicted chain with the webhooks that the server really called.
func testChain(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "chain")
	var mu sync.Mutex
	var called []string
	hook := func(name string, w lab.Webhook) lab.Webhook {
		w.Name, w.NamespaceSelector = name+".example.com", cmp.Or(w.NamespaceSelector, s.only())
		if w.Resources == nil {
			w.Resources = []string{"widgets.example.com"}
		}
		w.Observe = func(context.Context, *admissionv1.AdmissionRequest) {
			mu.Lock()
			defer mu.Unlock()
			called = append(called, name)
		}
		return w
	}
	when := func(expression string) []registration.MatchCondition {
		return []registration.MatchCondition{{Name: "when", Expression: expression}}
	}
	labelled := func(key string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: "on"}}
	}
	inV2 := []registration.RuleWithOperations{{
		Operations: []registration.OperationType{"*"},
		Rule:       registration.Rule{APIGroups: []string{"example.com"}, APIVersions: []string{"v2"}, Resources: []string{"*"}},
	}}
	s.Mutating(
		hook("m2", lab.Webhook{ObjectSelector: labelled("marked"), FailOpen: true, Timeout: 7}),
		hook("m1", lab.Webhook{Delay: 100 * time.Millisecond, Patch: `[{"op": "add", "path": "/metadata/labels", "value": {"marked": "on"}}]`}))
	s.Validating(
		hook("equivalent", lab.Webhook{Rules: inV2}),
		hook("exact", lab.Webhook{Rules: inV2, MatchPolicy: new(registration.Exact)}),
		hook("pods", lab.Webhook{Resources: []string{"pods"}}),
		hook("updates", lab.Webhook{Operations: []registration.OperationType{registration.Update}}),
		hook("elsewhere", lab.Webhook{NamespaceSelector: labelled("mesh")}),
		hook("unlabelled", lab.Webhook{ObjectSelector: labelled("absent")}),
		hook("defaulted", lab.Webhook{Conditions: when(`object.spec.colour == "red"`)}),
		hook("big", lab.Webhook{Conditions: when(`object.spec.size > 5`)}),
		hook("others", lab.Webhook{Conditions: when(`request.userInfo.username != "lab-admin"`)}))

	agree := func(size string) (manifestWrite, string) {
		called = nil
		file := s.file(widgetOf("Widget", "v1", "size: "+size))
		report, r := s.report(file)
		var predicted []string
		for _, link := range report.Objects[0].Admission {
			predicted = append(predicted, strings.TrimSuffix(link.Name, ".example.com"))
		}
		mu.Lock()
		defer mu.Unlock()
		// Validating webhooks run at once, so only the mutating ones have an order.
		if slices.Sort(called[2:]); !slices.Equal(predicted, called) {
			t.Fatalf("predicted %v, but the server called %v\n%s", predicted, called, r)
		}
		return report.Objects[0].manifestWrite, file
	}
	created, file := agree("1")
	if m1, m2 := created.Admission[0], created.Admission[1]; m1.Seconds < 0.1 || m1.FailurePolicy != "Fail" ||
		m2.FailurePolicy != "Ignore" || m2.TimeoutSeconds != 7 {
		t.Errorf("%+v", created.Admission)
	}
	mustContain(t, s.diagnose(file, "-o", "wide"), "matchPolicy is Exact", "no rule covers CREATE of widgets.example.com",
		"namespaceSelector mesh=on", "objectSelector absent=on", "matchCondition when is false")
	s.must("apply", "-f", file)
	agree("6")
}

func testChanges(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "changes")
	everyday, err := os.ReadFile("testdata/everyday.yaml")
	s.Must(err)
	file := s.file(inputOf(string(everyday), widgetOf("Widget", "v1", "size: 1")))
	for _, flags := range [][]string{nil, serverSide} {
		report, r := s.report(file, flags...)
		for _, object := range report.Objects {
			if object.Status != "ok" || len(object.Changes) > 0 || (object.Pod != nil && len(object.Pod.Changes) > 0) {
				t.Errorf("%v: nothing mutates, yet %s is %s with %+v and %+v", flags, object.Kind, object.Status, object.Changes, object.Pod)
			}
		}
		if r.code != 0 {
			t.Errorf("%.3000s", r)
		}
	}
	s.must("apply", "-f", file)
	report, _ := s.report(file)
	real := strings.Split(s.kubectl("apply", "-f", file, "--dry-run=server").stdout, "\n")
	for i, object := range report.Objects {
		if strings.Contains(real[i], "unchanged") && object.Action != "unchanged" {
			t.Errorf("kubectl says %q, and we say %s", real[i], object.Action)
		}
	}

	s.Mutating(lab.Webhook{Name: "inject.example.com", NamespaceSelector: s.only(),
		Patch: `[{"op": "add", "path": "/spec/containers/0", "value": {"name": "sidecar", "image": "mesh:1"}}]`})
	file = s.file(workloadOf("Deployment", "", webContainer))
	report, r := s.report(file)
	if changes := report.Objects[0].Pod.Changes; len(changes) != 1 || changes[0].Path != "spec.containers[name=sidecar]" ||
		changes[0].By != "inject.example.com" {
		t.Error(r)
	}
	mustContain(t, s.diagnose(file), "+ spec.containers[name=sidecar]", "mesh:1", "inject.example.com")
}

func testConflicts(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "conflicts")
	mine := workloadOf("Deployment", "replicas: 2, paused: true,", webContainer)
	s.apply(inputOf(mine, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web-scaler},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`), "--server-side", "--field-manager=ci")
	s.must("patch", "deployment", "web", "--subresource=scale", "--type=merge", "--field-manager=kube-controller-manager",
		`-p={"spec": {"replicas": 7}}`)
	s.must("set", "image", "deployment/web", "web=web:hotfix")

	file, flags := s.file(mine), []string{"--server-side", "--field-manager=ci"}
	report, r := s.report(file, flags...)
	conflicts := report.Objects[0].Conflicts
	if r.code != 1 || report.Cause.Stage != "concurrency" || len(conflicts) != 2 {
		t.Fatal(r)
	}
	if c := conflicts[0]; c.Field != "spec.replicas" || c.Manager != "kube-controller-manager" || c.Live != "7" || c.Sent != "2" {
		t.Errorf("%+v", c)
	}
	if c := conflicts[1]; c.Manager != "kubectl-set" || c.Live != `"web:hotfix"` || c.Sent != `"web:1"` || c.LastWrite == "" {
		t.Errorf("%+v", c)
	}
	mustContain(t, s.diagnose(file, flags...), "HorizontalPodAutoscaler web-scaler", "--force-conflicts", "drop")
	mustContain(t, s.kubectl(append([]string{"apply", "-f", file}, flags...)...), "Apply failed with 2 conflicts")

	flags = append(flags, "--force-conflicts")
	for _, passing := range [][]string{nil, flags} {
		if report, r = s.report(file, passing...); r.code != 0 || report.Objects[0].Status != "warn" {
			t.Error(r)
		}
		mustContain(t, r, "from 7 to 2")
	}
	s.must(append([]string{"apply", "-f", file}, flags...)...)
}

func testSecrets(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "secrets")
	const old, fresh, injected = "old-pa55word", `fresh<"pa55word`, "injected-pa55word"
	encoded := func(v string) string { return base64.StdEncoding.EncodeToString([]byte(v)) }
	secret := func(name, password, rest string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {case: %[1]s}}, stringData: {password: %q}, %s}",
			name, password, rest)
	}
	for _, name := range []string{"typo", "conflict"} {
		s.apply(secret(name, old, ""), "--field-manager=other")
	}
	s.must("patch", "secret", "conflict", `-p={"data": {"password": "`+encoded(old+"2")+`"}}`)
	on := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"case": name}}
	}
	s.Validating(lab.Webhook{Name: "echo.example.com", Resources: []string{"secrets"}, ObjectSelector: on("echo"),
		Deny: "weak: " + fresh + " or " + encoded(fresh)})
	s.Mutating(lab.Webhook{Name: "vault.example.com", Resources: []string{"secrets"}, ObjectSelector: on("changed"),
		Patch: `[{"op": "replace", "path": "/data/password", "value": "` + encoded(injected) + `"}]`})

	file := s.file(inputOf(secret("typo", fresh, "typo: 1"), secret("conflict", fresh, ""), secret("echo", fresh, ""),
		secret("changed", fresh, ""),
		"{apiVersion: v1, kind: Secret, metadata: {name: number}, stringData: {pin: 73914628}}"))
	saved := filepath.Join(t.TempDir(), "run.json")
	for _, mode := range []string{"--server-side=false", "--server-side"} {
		r := s.diagnose(file, mode, "-o", "wide", "-v=9", "--save", saved)
		mustContain(t, r, "[redacted]", "echo.example.com", "data.password")
		evidence, err := os.ReadFile(saved)
		s.Must(err)
		for _, value := range []string{"pa55word", encoded(old), encoded(old + "2"), encoded(fresh), encoded(injected), "73914628"} {
			if strings.Contains(r.String()+string(evidence), value) {
				t.Errorf("%s: %q leaked\n%s", mode, value, r.stdout)
			}
		}
		if again := reqpath(t, "", "diagnose", "--from", saved, "-o", "wide"); !sameReport(r, again) {
			t.Errorf("the saved run reads otherwise:\n%s\n%s", r.stdout, again)
		}
	}
}

func testInput(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "input")
	mixed := inputOf(configMapOf("good", ""), widgetOf("Widget", "v1", "size: 99"), configMapOf("typo", "dta: {}"), configMapOf("last", ""))
	r := reqpathReading(t, s.kubeconfig, mixed, "diagnose", "-f", "-", "-o", "json")
	report, got := decode[manifestReport](t, r), map[string]bool{}
	for _, object := range report.Objects {
		got[object.Source] = object.Status == "fail"
	}
	if !maps.Equal(got, map[string]bool{"stdin:1": false, "stdin:3": true, "stdin:5": true, "stdin:7": false}) ||
		!strings.Contains(report.Cause.Summary, "Widget/w") {
		t.Error(r)
	}
	if left, err := s.Admin.CoreV1().ConfigMaps(s.namespace).List(t.Context(), metav1.ListOptions{}); err != nil || len(left.Items) > 0 {
		t.Errorf("something was written: %v, %v", left, err)
	}

	folder := t.TempDir()
	s.Must(os.WriteFile(filepath.Join(folder, "kustomization.yaml"), []byte("configMapGenerator: [{name: made, literals: [a=b]}]"), 0o600))
	mustContain(t, reqpath(t, s.kubeconfig, "diagnose", "-k", folder), "ConfigMap/made-")

	broken := s.file(inputOf(configMapOf("a", ""), "a: b\n  c: d"))
	for want, args := range map[string][]string{
		broken + ":5: ":                  {"-f", broken},
		"only works with --server-side":  {"-f", broken, "--force-conflicts"},
		"--server-side needs -f or -k":   {"--server-side"},
		"-k cannot be combined with -f ": {"-f", broken, "-k", folder},
	} {
		r := reqpath(t, s.kubeconfig, append([]string{"diagnose"}, args...)...)
		if mustContain(t, r, want); r.code != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 {
			t.Error(r)
		}
	}
}

func testSlowObjects(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "slow")
	s.Mutating(lab.Webhook{Name: "quick.example.com", NamespaceSelector: s.only(), Resources: []string{"configmaps", "services"}})
	s.Validating(
		lab.Webhook{Name: "slow.example.com", NamespaceSelector: s.only(), Resources: []string{"configmaps"}, Delay: 1200 * time.Millisecond},
		lab.Webhook{Name: "hung.example.com", NamespaceSelector: s.only(), Resources: []string{"serviceaccounts"}, Delay: time.Minute,
			Timeout: 30})
	for input, culprit := range map[string]string{
		configMapOf("a", ""): "slow.example.com",
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}": "hung.example.com",
	} {
		report, r := s.report(s.file(input), "--warn-after=500ms", "--slow-after=1s", "--timeout=4s")
		if r.code != 1 || report.Cause.Culprit != culprit || report.Cause.Stage != "validating-admission" ||
			report.Objects[0].Culprit != culprit {
			t.Error(r)
		}
	}
}
