package manifest

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// parse is nil for the empty string.
func parse(t *testing.T, content string) *unstructured.Unstructured {
	t.Helper()
	if content == "" {
		return nil
	}
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(content), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestDiff(t *testing.T) {
	pod := func(spec string) string { return "{kind: Pod, spec: {" + spec + "}}" }
	for name, c := range map[string]struct{ sent, live, stored, want string }{
		"defaults, zero values and spellings": {
			sent:   pod(`hostNetwork: false, containers: [{name: a, image: "a:1", env: [], resources: {limits: {cpu: 0.5}}}]`),
			stored: pod(`dnsPolicy: ClusterFirst, containers: [{name: a, image: "a:1", imagePullPolicy: IfNotPresent, resources: {limits: {cpu: 500m}, requests: {cpu: 500m}}}]`),
		},
		"another value than the default": {
			sent: pod(`containers: [{name: a, image: "a:1"}]`), stored: pod(`containers: [{name: a, image: "a:1", imagePullPolicy: Always}]`),
			want: `spec.containers[name=a].imagePullPolicy: >"Always"`,
		},
		"a sidecar put first": {
			sent: pod(`containers: [{name: a}]`), stored: pod(`containers: [{name: mesh, resources: {}, terminationMessagePolicy: File}, {name: a}]`),
			want: `spec.containers[name=mesh]: >{"name":"mesh"}`,
		},
		"a sidecar that is already there": {
			sent: pod(`containers: [{name: a}]`), live: pod(`containers: [{name: mesh}, {name: a}]`), stored: pod(`containers: [{name: mesh}, {name: a}]`),
		},
		"changed and removed": {
			sent: pod(`nodeSelector: {a.io/b: x, c: z}, automountServiceAccountToken: false`), stored: pod(`nodeSelector: {a.io/b: w}, automountServiceAccountToken: true`),
			want: `spec.automountServiceAccountToken: false>true spec.nodeSelector["a.io/b"]: "x">"w" spec.nodeSelector.c: "z">`,
		},
		"an argument": {
			sent: pod(`containers: [{name: a, args: [x]}]`), stored: pod(`containers: [{name: a, args: [x, z]}]`), want: `spec.containers[name=a].args[]: >"z"`,
		},
		"a Secret": {
			sent: "{kind: Secret, stringData: {a: one, b: two}}", stored: "{kind: Secret, type: Opaque, data: {a: b25l, b: eA==}}", want: "data.b: [redacted]>[redacted]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			sent, stored := parse(t, c.sent), parse(t, c.stored)
			var got []string
			for _, change := range Diff(sent, parse(t, c.live), stored, redact.New().For(sent.Object, stored.Object)) {
				got = append(got, change.Path+": "+change.Sent+">"+change.Stored)
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestWorkloadCountsPods(t *testing.T) {
	workload := func(kind, spec, image, status string) string {
		version := map[bool]string{true: "batch/v1", false: "apps/v1"}[strings.HasSuffix(kind, "Job")]
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: w}, spec: {%s template: {spec: {containers: [{image: %s}]}}}, status: {%s}}", version, kind, spec, image, status)
	}
	deployment := func(replicas int, image, status string) string {
		return workload("Deployment", fmt.Sprintf("replicas: %d, strategy: {rollingUpdate: {maxSurge: 25%%, maxUnavailable: 25%%}},", replicas), image, status)
	}
	for name, c := range map[string]struct {
		live, stored string
		want         evidence.Pods
	}{
		"new":              {"", deployment(3, "a", ""), evidence.Pods{Wanted: 3, Added: 3}},
		"unchanged":        {deployment(3, "a", ""), deployment(3, "a", ""), evidence.Pods{Wanted: 3}},
		"short of Pods":    {deployment(3, "a", "observedGeneration: 1, replicas: 1, updatedReplicas: 1"), deployment(3, "a", ""), evidence.Pods{Wanted: 3, Added: 2}},
		"scaled down":      {deployment(3, "a", ""), deployment(1, "a", ""), evidence.Pods{Wanted: 1, Added: -2}},
		"must surge":       {deployment(3, "a", ""), deployment(3, "b", ""), evidence.Pods{Wanted: 3, Rollout: evidence.CreateFirst}},
		"may delete first": {deployment(4, "a", ""), deployment(4, "b", ""), evidence.Pods{Wanted: 4, Rollout: evidence.DeleteFirst}},
		"StatefulSet":      {workload("StatefulSet", "replicas: 1,", "a", ""), workload("StatefulSet", "replicas: 1,", "b", ""), evidence.Pods{Wanted: 1, Rollout: evidence.DeleteFirst}},
		"ReplicaSet":       {workload("ReplicaSet", "replicas: 1,", "a", ""), workload("ReplicaSet", "replicas: 1,", "b", ""), evidence.Pods{Wanted: 1}},
		"Job":              {"", workload("Job", "parallelism: 5, completions: 2,", "a", ""), evidence.Pods{Wanted: 2, Added: 2}},
		"suspended Job":    {"", workload("Job", "suspend: true,", "a", ""), evidence.Pods{}},
	} {
		t.Run(name, func(t *testing.T) {
			got, ok := WorkloadOf(parse(t, c.stored), parse(t, c.live))
			if n := got.Count; !ok || n.Wanted != c.want.Wanted || n.Added != c.want.Added || n.Rollout != c.want.Rollout {
				t.Errorf("got wanted %d, added %d, rollout %q", n.Wanted, n.Added, n.Rollout)
			}
		})
	}
}

func TestUsageOfAPod(t *testing.T) {
	usage := Usage(schema.GroupResource{Resource: "pods"}, parse(t, `{spec: {
  initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 100m}}}, {resources: {limits: {memory: 2Gi}}}],
  containers: [{resources: {requests: {cpu: 1}, limits: {memory: 1Gi}}}, {}]}}`))
	for name, want := range map[corev1.ResourceName]string{"pods": "1", "count/pods": "1", "cpu": "1100m", "requests.cpu": "1100m", "limits.memory": "2Gi"} {
		if got := usage[name]; got.String() != want {
			t.Errorf("%s: got %s, want %s", name, &got, want)
		}
	}
}

func secretWith(v string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: fields{"kind": "Secret", "metadata": fields{"name": "db"}, "stringData": fields{"password": v}}}
}

func TestNoEchoOfASecretSurvives(t *testing.T) {
	for seed := range 100 {
		const core = "Zq7"
		password := rapid.StringMatching(`[a-z"\\<&é\n ]{0,12}` + core + `[a-z"\\<&é\n ]{0,12}`).Example(seed)
		secret, encoded := secretWith(password), base64.StdEncoding.EncodeToString([]byte(password))
		whole := string(Creation(secret))
		for _, echo := range []string{password, encoded, fmt.Sprintf("%q", password), whole, fmt.Sprintf("%q", whole), fmt.Sprint(secret.Object)} {
			if got := redact.New().For(secret.Object).Text("bad value: " + echo + "."); strings.Contains(got, core) || strings.Contains(got, encoded) {
				t.Fatalf("%q survives in %q", password, got)
			}
		}
	}
}

func TestRedactionSparesWhoRefused(t *testing.T) {
	const message = `admission webhook "vault.example.com" denied the request: example.com is weak`
	if got := redact.New().For(secretWith("example.com").Object).Text(message); got != `admission webhook "vault.example.com" denied the request: [redacted] is weak` {
		t.Error(got)
	}
	if got := redact.New().For(secretWith("a").Object).Text("a bad value"); got != "[redacted] bad value" {
		t.Error(got)
	}
}

func TestMistyped(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{name: a}, {%s}]}}"
	for content, want := range map[string]string{
		fmt.Sprintf(pod, "env: [{name: A, value: 1}]"):         "spec.containers[1].env[0].value must be a string: put it in quotes",
		fmt.Sprintf(pod, "env: {A: b}"):                        "spec.containers[1].env must be a list",
		fmt.Sprintf(pod, "resources: [a]"):                     "spec.containers[1].resources must be a map",
		fmt.Sprintf(pod, "resources: {limits: {memory: 1GB}}"): "spec.containers[1].resources.limits.memory must be a quantity, such as 500m or 1Gi",
		fmt.Sprintf(pod, "ports: [{containerPort: '80'}]"):     "spec.containers[1].ports[0].containerPort must be a whole number, without quotes",
		fmt.Sprintf(pod, "tty: 'true'"):                        "spec.containers[1].tty must be true or false, without quotes",
		"{apiVersion: v1, kind: Secret, data: {a.b: plain!}}":  `data["a.b"] must be base64`,
	} {
		if flaw := Mistyped(parse(t, content)); flaw == nil || flaw.Field+" "+flaw.Message != want {
			t.Errorf("got %+v, want %s", flaw, want)
		}
	}
}
