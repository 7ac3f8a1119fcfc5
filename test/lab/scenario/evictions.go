package scenario

import (
	"fmt"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const node = "node-1"

// podOnNode has a controller, and goes at once when it is deleted, since no kubelet would confirm that.
func podOnNode(name string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: %s
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: web, image: nginx}]}`, name, node)
}

// WebPods runs Pods web-1, web-2 and so on, all on one node. Those past the first ready ones are not Ready.
func WebPods(ready, all int) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.AddNode(node, l.Kubelet(0))
		for i := range all {
			name, status := fmt.Sprint("web-", i+1), metav1.ConditionTrue
			if i >= ready {
				status = metav1.ConditionFalse
			}
			l.Apply(podOnNode(name))
			l.RunPod(name, status)
		}
	}
}

// Budgets covers the WebPods, and waits until the real disruption controller has counted them.
func Budgets(minAvailable int, names ...string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.StartControllers("disruption")
		for _, name := range names {
			l.Apply(fmt.Sprintf(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %s}
spec: {minAvailable: %d, selector: {matchLabels: {app: web}}}`, name, minAvailable))
			l.AwaitText("/apis/policy/v1/namespaces/default/poddisruptionbudgets/"+name, `"observedGeneration":1`)
		}
	}
}

func onEvictions(w lab.Webhook) func(*lab.Lab) {
	return install(only(registration.Create, w, "pods/eviction"))
}

var (
	drainNode = words("drain " + node)
	evictWeb  = words("evict pod/web-1")
	// kubectl has no evict command.
	realEviction = words("create --raw /api/v1/namespaces/default/pods/web-1/eviction -f testdata/eviction.json")

	loner = strings.ReplaceAll(`
apiVersion: v1
kind: Pod
metadata: {name: loner}
spec: {nodeName: NODE, containers: [{name: web, image: nginx}], volumes: [{name: cache, emptyDir: {}}]}`, "NODE", node)
)

var evictions = []Scenario{
	{
		Name: "drain-passes", Core: true, Args: drainNode, Passes: drainNode,
		Says:  []string{"dry-run evictions pass for 2 Pods on node/node-1"},
		Stage: then(start, WebPods(2, 2)),
	},
	{
		Name: "drain-blocked-by-a-budget", Core: true, Args: drainNode, Hangs: drainNode,
		Cause: Finding{"budget-blocks", stage.Validating, "web"}, Says: []string{"minAvailable 2 of 2 Pods never allows one"},
		Stage: then(start, WebPods(2, 2), Budgets(2, "web")),
	},
	{
		Name: "eviction-of-the-last-healthy-pod", Args: evictWeb, Refused: realEviction,
		Cause: Finding{"budget-blocks", stage.Validating, "web"}, Says: []string{"only 1 of its 2 Pods healthy"},
		Stage: then(start, WebPods(1, 2), Budgets(1, "web")),
	},
	{
		Name: "eviction-under-two-budgets", Args: evictWeb, Refused: realEviction,
		Cause: Finding{"budgets-overlap", stage.Validating, "shop, web"},
		Stage: then(start, WebPods(2, 2), Budgets(1, "shop", "web")),
	},
	{
		Name: "drain-of-pods-that-share-a-budget", Args: drainNode, Hangs: drainNode,
		Also: []Finding{{"budget-too-small", stage.Validating, "web"}}, Says: []string{"lets 1 go at a time"},
		Stage: then(start, WebPods(3, 3), Budgets(2, "web")),
	},
	{
		Name: "drain-needs-flags", Args: drainNode, Fails: drainNode,
		Also:  []Finding{{"drain-needs-flag", stage.Client, "--force"}, {"drain-needs-flag", stage.Client, "--delete-emptydir-data"}},
		Stage: then(start, WebPods(1, 1), apply(loner)),
	},
	{
		Name: "drain-refused-by-a-webhook", Args: drainNode, Refused: drainNode, Cause: Finding{"request-refused", stage.Validating, policy},
		Stage: then(start, WebPods(2, 2), onEvictions(lab.Webhook{Deny: "a backup is running"})),
	},
	{
		// kubectl drain and kubectl cordon print this refusal, but exit 0.
		Name: "drain-whose-cordon-is-refused", Args: drainNode, Refused: words(`patch node node-1 -p {"spec":{"unschedulable":true}}`),
		Cause: Finding{"request-refused", stage.Validating, policy},
		Says:  []string{"a cordon of node/node-1 is refused"}, Also: []Finding{{"webhook-lockout", stage.Validating, policy}},
		Stage: then(start, WebPods(1, 1), install(on(lab.Webhook{Deny: "outside the maintenance window"}, "nodes"))),
	},
	{
		Name: "drain-slowed-by-a-webhook", Args: drainNode, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Stage: then(start, WebPods(6, 6), onEvictions(lab.Webhook{Delay: slow})),
	},
}
