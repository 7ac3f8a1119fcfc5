package test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// manifestReport is the JSON of diagnose -f, as a runbook would read it.
type manifestReport struct {
	Status  string
	Cause   *struct{ ID, Stage, Culprit, Summary string }
	Stages  []struct{ ID, Status string }
	Objects []struct {
		manifestWrite
		Source, Kind, Name, Action string
		Status, Stage, Culprit     string
		Conflicts                  []struct{ Field, Manager, LastWrite, Live, Sent string }
		Pod                        *manifestWrite
	}
}

type manifestWrite struct {
	Admission, Skipped []struct {
		Name, Phase, Reason, FailurePolicy string
		TimeoutSeconds, Seconds            float64
	}
	Changes []struct{ Path, Sent, Stored, By string }
}

// TestManifest shares one control plane, with real controllers, between all of its cases.
func TestManifest(t *testing.T) {
	l := lab.New(t)
	// envtest would turn the ServiceAccount plugin off.
	l.Flag("disable-admission-plugins", "TaintNodesByCondition")
	l.EnablePolicies()
	l.Start().StartControllers("deployment", "replicaset", "statefulset", "daemonset", "job")
	l.Apply(`{apiVersion: v1, kind: Node, metadata: {name: node}}`)
	l.Apply(widgetDefinition("widgets", "Widget", ""))

	for name, run := range map[string]func(*testing.T, *lab.Lab){
		"verdicts": testVerdicts, "chain": testChain, "changes": testChanges, "conflicts": testConflicts,
		"secrets": testSecrets, "input": testInput, "slow": testSlowObjects,
		"env values": testEnvValues, "long": testLongInput, "deadline": testDeadline, "gate": testGate,
	} {
		t.Run(name, func(t *testing.T) { run(t, l.With(t)) })
	}
}

// stand is a namespace of its own for one case, and a user who applies manifests to it.
type stand struct {
	*lab.Lab
	t                     *testing.T
	namespace, kubeconfig string
}

func newStand(t *testing.T, l *lab.Lab, namespace string) stand {
	client := l.Client
	client.Namespace = namespace
	s := stand{Lab: l.With(t), t: t, namespace: namespace}
	s.kubeconfig = s.Kubeconfig(client)
	core := l.Admin.CoreV1()
	_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	s.Must(err)
	_, err = core.ServiceAccounts(namespace).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}},
		metav1.CreateOptions{})
	s.Must(err)
	return s
}

// fill puts the stand's namespace in place of $NS.
func (s stand) fill(text string) string { return strings.ReplaceAll(text, "$NS", s.namespace) }

// yamlStart keeps an older kubectl from taking a file that begins with a brace for JSON.
const yamlStart = "---\n"

func (s stand) file(content string) string { return s.File("app-*.yaml", yamlStart+s.fill(content)) }

func (s stand) kubectl(args ...string) result { return kubectl(s.t, s.Lab, s.kubeconfig, args...) }

func (s stand) must(args ...string) {
	s.t.Helper()
	if r := s.kubectl(args...); r.code != 0 {
		s.t.Fatal(r)
	}
}

// apply is a real kubectl apply, without the download of the server's OpenAPI that validation costs.
func (s stand) apply(content string, flags ...string) {
	s.t.Helper()
	s.must(append([]string{"apply", "--validate=false", "-f", s.file(content)}, flags...)...)
}

func (s stand) diagnose(file string, flags ...string) result {
	// The thresholds keep a busy test machine from being the finding.
	return reqpath(s.t, s.kubeconfig, append([]string{"diagnose", "-f", file, "--warn-after=10s", "--slow-after=20s"}, flags...)...)
}

func (s stand) report(file string, flags ...string) (manifestReport, result) {
	s.t.Helper()
	r := s.diagnose(file, append(flags, "-o", "json")...)
	return decode[manifestReport](s.t, r), r
}

func (s stand) only() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}}
}

func (s stand) label(key, value string) {
	_, err := s.Admin.CoreV1().Namespaces().Patch(s.t.Context(), s.namespace, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, key, value), metav1.PatchOptions{})
	s.Must(err)
}

// quota limits one resource. It writes the status itself: admission then keeps it up to date.
func (s stand) quota(resource string, hard, used int) {
	var quota corev1.ResourceQuota
	s.Must(json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"name": "budget"}, "spec": {"hard": {%[1]q: %[2]d}},
		"status": {"hard": {%[1]q: %[2]d}, "used": {%[1]q: %[3]d}}}`, resource, hard, used), &quota))
	quotas := s.Admin.CoreV1().ResourceQuotas(s.namespace)
	created, err := quotas.Create(s.t.Context(), &quota, metav1.CreateOptions{})
	s.Must(err)
	created.Status = quota.Status
	_, err = quotas.UpdateStatus(s.t.Context(), created, metav1.UpdateOptions{})
	s.Must(err)
}

// podsCome waits until the controllers have either created that many Pods or been refused one.
func (s stand) podsCome(count int) (came bool) {
	s.Eventually("the controllers act in "+s.namespace, func(ctx context.Context) bool {
		refusals, err := s.Admin.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
		s.Must(err)
		pods, err := s.Admin.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{})
		s.Must(err)
		came = len(refusals.Items) == 0
		return !came || len(pods.Items) >= count
	})
	return came
}

func mustContain(t *testing.T, r result, wanted ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(r.stdout+r.stderr), " ")
	for _, want := range wanted {
		if !strings.Contains(flat, want) {
			t.Errorf("missing %q in\n%.6000s", want, r)
		}
	}
}

func inputOf(documents ...string) string { return strings.Join(documents, "\n---\n") }

func configMapOf(name, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, %s}", name, rest)
}

const webContainer = `containers: [{name: web, image: "web:1"}]`

func podOf(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {" + spec + "}}"
}

func workloadOf(kind, spec, podSpec string) string {
	const shape = "{apiVersion: %s, kind: %s, metadata: {name: web}, spec: {%s %s}}"
	template := "template: {metadata: {labels: {app: web}}, spec: {" + podSpec + "}}"
	jobTemplate := strings.Replace(template, "spec: {", "spec: {restartPolicy: Never, ", 1)
	switch kind {
	case "Job":
		return fmt.Sprintf(shape, "batch/v1", kind, spec, jobTemplate)
	case "CronJob":
		return fmt.Sprintf(shape, "batch/v1", kind, spec, "schedule: '@daily', jobTemplate: {spec: {"+jobTemplate+"}}")
	default:
		return fmt.Sprintf(shape, "apps/v1", kind, spec, "selector: {matchLabels: {app: web}}, "+template)
	}
}

func widgetDefinition(plural, kind, more string) string {
	const schema = `served: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object,
    x-kubernetes-validations: [{rule: "!has(self.size) || self.size < 10", message: "size must be under 10"}],
    properties: {size: {type: integer}, notes: {type: string}, colour: {type: string, default: red}}}}}}`
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.example.com}
spec: {group: example.com, scope: Namespaced, names: {plural: %[1]s, kind: %[2]s}, %[3]s
  versions: [{name: v1, storage: true, %[4]s}, {name: v2, storage: false, %[4]s}]}`, plural, kind, more, schema)
}

func widgetOf(kind, version, spec string) string {
	return fmt.Sprintf("{apiVersion: example.com/%s, kind: %s, metadata: {name: w}, spec: {%s}}", version, kind, spec)
}
