package test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

const hostNetworkDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {hostNetwork: true, containers: [{name: web, image: nginx}]}
`

const stuckObjects = `
apiVersion: v1
kind: ConfigMap
metadata: {namespace: shop, name: settings, labels: {keep: always}}
---
apiVersion: v1
kind: Namespace
metadata: {name: old-shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: old-shop, name: held, finalizers: [example.com/backup]}
`

const cartPod = `
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: cart}
spec: {nodeName: node-2, containers: [{name: cart, image: nginx}]}
`

// Each runbook meets its incident, and each of its commands must say something of it.
var runbooks = map[string]struct {
	incident func(*lab.Lab)
	says     []string
}{
	"Writes are slow": {
		func(l *lab.Lab) { l.Mutating(lab.Webhook{Name: "inject.example.com", Delay: 1100 * time.Millisecond}) },
		[]string{"webhook inject.example.com takes", "Other clients", "6 canary writes", "webhook-slow"},
	},
	"The apiserver is overloaded": {
		func(l *lab.Lab) {
			scenario.StockInventory(l)
			scenario.ListSlowly(l, l.User(scenario.Exporter), 6, scenario.FromCache, 1400*time.Millisecond)
		},
		[]string{scenario.Exporter + " takes", "list-storm"},
	},
	"My apply is refused": {
		func(l *lab.Lab) {
			l.Validating(lab.Webhook{Name: "owners.example.com", Resources: []string{"deployments.apps"}, Deny: "an owner label is required"})
		},
		[]string{"owners.example.com", "stage 7, validating admission", "stage 3, authz"},
	},
	"My change is being reverted": {
		func(l *lab.Lab) {
			l.Apply(strings.NewReplacer("name: web}", "name: api}", "hostNetwork: true, ", "").Replace(hostNetworkDeployment))
			scenario.RevertEdits("/apis/apps/v1/namespaces/shop/deployments/api", 3)(l)
		},
		[]string{"back to 1 by " + scenario.Reverter, "spec.replicas: 5 -> 1", "field-fight"},
	},
	"A Helm upgrade fails": {func(*lab.Lab) {}, []string{"PodSecurity", "stage 3, authz"}},
	"401 or 403":           {func(*lab.Lab) {}, []string{"lab-admin", "kind: RoleBinding", "system:masters"}},
	"I applied it and nothing happened": {
		func(l *lab.Lab) {
			l.StartControllers("deployment", "replicaset")
			l.Apply(hostNetworkDeployment)
			l.Eventually("the controller has failed", func(ctx context.Context) bool {
				events, err := l.Admin.CoreV1().Events("shop").List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
				return err == nil && len(events.Items) > 0
			})
		},
		[]string{"child-missing", "cannot create its Pods: PodSecurity"},
	},
	"A delete or namespace is stuck": {
		func(l *lab.Lab) {
			l.Apply(stuckObjects)
			l.Validating(lab.Webhook{
				Name: "keep.example.com", Resources: []string{"configmaps"}, Deny: "it is protected",
				Operations:     []registration.OperationType{registration.Delete},
				ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"keep": "always"}},
			})
			l.StartControllers("namespace")
			l.Delete("/api/v1/namespaces/old-shop")
			l.AwaitText("/api/v1/namespaces/old-shop", "finalizers remaining")
		},
		[]string{"webhook keep.example.com denied the request", "because of configmap/held"},
	},
	"A drain hangs": {
		func(l *lab.Lab) {
			scenario.WebPods(2, 2)(l)
			scenario.Budgets(2, "web")(l)
		},
		[]string{"PodDisruptionBudget web refuses", "never allows one"},
	},
	"Before a cluster upgrade": {
		func(l *lab.Lab) {
			scenario.WebPods(2, 2)(l)
			for _, node := range []string{"node-1", "node-3"} {
				l.Apply("apiVersion: v1\nkind: Node\nmetadata: {name: " + node + ", labels: {kubernetes.io/os: linux}}")
			}
			scenario.Budgets(2, "web")(l)
		},
		[]string{"it holds node-1"},
	},
	"It was broken earlier": {
		func(*lab.Lab) {},
		[]string{"etcd does not answer", "webhook inject.example.com takes", "```promql"},
	},
	"Logs or exec fail": {
		func(l *lab.Lab) {
			l.AddNode("node-2", lab.ClosedPort)
			l.Apply(cartPod)
		},
		[]string{"the kubelet of node node-2 cannot be reached", "may not create pods/exec"},
	},
}

func TestRunbooks(t *testing.T) {
	t.Parallel()
	shared := lab.Start(t)
	shared.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: baseline}}")
	manual, err := os.ReadFile("../docs/runbooks.md")
	shared.Must(err)
	for _, section := range strings.Split(string(manual), "\n## ")[1:] {
		title, _, _ := strings.Cut(section, "\n")
		t.Run(title, func(t *testing.T) {
			l, runbook, folder := shared.With(t), runbooks[title], t.TempDir()
			commands := regexp.MustCompile(`(?m)^kubectl .*$`).FindAllString(section, -1)
			if len(commands) != len(runbook.says) {
				t.Fatalf("%d commands, and expectations for %d", len(commands), len(runbook.says))
			}
			runbook.incident(l)
			if strings.Contains(section, manualsPrometheus) {
				commands = againstLastNight(t, l, commands)
			}
			l.Must(os.WriteFile(filepath.Join(folder, "app.yaml"), []byte(hostNetworkDeployment), 0o600))
			l.Must(os.CopyFS(filepath.Join(folder, "chart"), fstest.MapFS{
				"Chart.yaml":         {Data: []byte("{apiVersion: v2, name: web, version: 1.0.0}")},
				"templates/app.yaml": {Data: []byte(hostNetworkDeployment)},
			}))
			path := l.Binary("") + ":" + filepath.Dir(l.Helm(lab.HelmReleases[0]))
			for i, line := range commands {
				cmd := command(t, l.Kubeconfig(l.Client), "sh", "-c", "PATH="+path+":$PATH; "+line)
				cmd.Dir = folder
				if r := finish(t, cmd); r.code > 1 || r.stderr != "" || !strings.Contains(strings.ReplaceAll(r.stdout, `\`, ""), runbook.says[i]) {
					t.Errorf("%s should say %q:\n%s", line, runbook.says[i], r)
				}
			}
		})
	}
}
