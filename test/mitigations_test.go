package test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// mitigationCase is a fault, and the kubectl command that it refuses.
type mitigationCase struct {
	name  string
	stage func(*lab.Lab)
	// manifest is given to diagnose -f --as=ci.
	manifest string
	refused  string
	// change is part of the mitigation to apply, and says of the report.
	change, says string
}

const (
	hookName  = "check.example.com"
	createPod = "kubectl run web --image=web:1 --dry-run=server"
	// A Service whose ReplicaSet is refused by the webhook behind that Service, as its controller would report it.
	selfRefusing = `
apiVersion: v1
kind: Service
metadata: {name: hook}
spec: {selector: {app: hook}, ports: [{port: 443}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: hook, labels: {app: hook}}
spec: {selector: {matchLabels: {app: hook}}, template: {metadata: {labels: {app: hook}}, spec: {containers: [{name: hook, image: hook}]}}}`
	selfRefusal = `{"status": {"replicas": 0, "conditions": [{"type": "ReplicaFailure", "status": "True",
		"message": "Internal error occurred: failed calling webhook \"check.example.com\": no endpoints available for service \"hook\""}]}}`
	freeze = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: freeze, validationActions: [Deny]}`
)

func mitigationCases() []mitigationCase {
	service := &registration.ServiceReference{Namespace: "default", Name: "hook"}
	validating := func(w lab.Webhook) func(*lab.Lab) {
		w.Name = hookName
		return func(l *lab.Lab) { l.Start().Validating(scenario.Tidy(w)) }
	}
	return []mitigationCase{
		{
			name: "fail open", stage: validating(lab.Webhook{URL: "https://" + lab.ClosedPort}), refused: createPod,
			change: `"failurePolicy":"Ignore"`, says: "last changed",
		},
		{
			name: "fail open sooner", stage: validating(lab.Webhook{Delay: time.Hour, Timeout: 2}), refused: createPod,
			change: `"timeoutSeconds":1`, says: "times out",
		},
		{
			name: "delete leftovers", refused: createPod, change: " delete -f ", says: "the next helm upgrade puts it back",
			stage: func(l *lab.Lab) {
				validating(lab.Webhook{Service: service})(l)
				l.Mutating(scenario.Tidy(lab.Webhook{Name: "inject.example.com", Service: service}))
				l.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
					metadata: {name: inject, annotations: {meta.helm.sh/release-name: mesh}}}`)
			},
		},
		{
			name: "exempt its own namespace", refused: createPod, change: "values:\n      - default", says: "its own Pods must pass it",
			stage: func(l *lab.Lab) {
				l.Start().Apply(selfRefusing)
				_, err := l.Admin.AppsV1().ReplicaSets("default").Patch(context.Background(), "hook", types.MergePatchType, []byte(selfRefusal),
					metav1.PatchOptions{}, "status")
				l.Must(err)
				l.Validating(lab.Webhook{Name: hookName, Service: service})
			},
		},
		{
			name: "exempt the heartbeats", stage: validating(lab.Webhook{Resources: []string{"*"}, Deny: "frozen"}),
			refused: "kubectl -n kube-node-lease create configmap a --dry-run=server", change: "kube-node-lease", says: "node Leases",
		},
		{
			name: "delete a binding", refused: createPod, change: "validatingadmissionpolicybinding/everywhere", says: "policy freeze denies every",
			stage: func(l *lab.Lab) {
				version := l.EnablePolicies()
				l.Start().Apply(strings.ReplaceAll(freeze, "k8s.io/v1", "k8s.io/"+version))
			},
		},
		{
			name: "grant a role", refused: "kubectl apply --as=ci --validate=false --dry-run=server -f app.yaml", change: "create role",
			stage: func(l *lab.Lab) { l.Start().Grant("ci", "default", lab.Rule("get", "", "configmaps")) },
			manifest: inputOf(configMapOf("a", ""), workloadOf("Deployment", "", webContainer),
				"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 1}"),
			says: "missing in namespace default: create, patch on configmaps",
		},
	}
}

// TestMitigations pastes each kind of mitigation into a shell, and then its undo.
func TestMitigations(t *testing.T) {
	t.Parallel()
	for _, c := range mitigationCases() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(t, planes.New(t))
		})
	}
}

// paste runs a line in a shell that has the lab's kubectl.
func paste(t *testing.T, l *lab.Lab, kubeconfig, line string) result {
	cmd := command(t, kubeconfig, "sh", "-c", line)
	cmd.Dir = l.Dir
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(l.Binary("kubectl"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	return finish(t, cmd)
}

func (c mitigationCase) run(t *testing.T, l *lab.Lab) {
	c.stage(l)
	kubeconfig := l.Kubeconfig(l.Client)
	shell := func(line string) result { return paste(t, l, kubeconfig, line) }
	await := func(what string, code int) {
		l.Eventually(what, func(context.Context) bool { return shell(c.refused).code == code })
	}
	var args []string
	if c.manifest != "" {
		file := filepath.Join(l.Dir, "app.yaml")
		l.Must(os.WriteFile(file, []byte(yamlStart+c.manifest), 0o600))
		args = []string{"-f", file, "--as=ci"}
	}
	await("the write is refused", 1)
	const showWebhooks = "kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o jsonpath='{.items[*].webhooks}'"
	before := shell(showWebhooks)

	report, r := diagnoseJSON(t, kubeconfig, args...)
	if report.Cause == nil || len(report.Cause.Mitigations) == 0 || !strings.Contains(report.Cause.Mitigations[0].Command, c.change) {
		t.Fatalf("no mitigation with %s:\n%s", c.change, r)
	}
	mustContain(t, r, c.says)
	mitigation := report.Cause.Mitigations[0]
	if r := shell(mitigation.Command); r.code != 0 {
		t.Fatalf("%s\n%s", mitigation.Command, r)
	}
	await("the write passes", 0)
	// Pasted twice, it must not spoil the undo.
	shell(mitigation.Command)
	if r := shell(mitigation.Undo); r.code != 0 {
		t.Fatalf("%s\n%s", mitigation.Undo, r)
	}
	await("the write is refused again", 1)
	if after := shell(showWebhooks); after != before {
		t.Errorf("the undo leaves the webhooks changed:\n%s\n%s", before, after)
	}
}
