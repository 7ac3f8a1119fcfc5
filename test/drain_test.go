package test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// drainCase has the Nodes $NS-1 and $NS-2, both labelled pool=$NS.
type drainCase struct {
	name    string
	prepare func(stand)
	// args follow "drain" for us and for kubectl. The default is the first Node.
	args   string
	exit   int
	says   []string
	drains bool
}

const (
	ofReplicaSet = "apiVersion: apps/v1, kind: ReplicaSet, name: web-abc"
	ofDaemonSet  = "apiVersion: apps/v1, kind: DaemonSet, name: web"
)

// runPod waits for the worker to report it.
func (s stand) runPod(name string, node int, owner, image string) {
	s.Apply(s.fill(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %s, namespace: $NS, labels: {app: web, pod-template-hash: abc}, ownerReferences: [{%s, uid: a, controller: true}]}
spec: {nodeName: $NS-%d, containers: [{name: web, image: %s}]}`, name, owner, node, image)))
	s.AwaitText("/api/v1/namespaces/"+s.namespace+"/pods/"+name, "startTime")
}

// blockingBudget has the status that its controller would give it.
func (s stand) blockingBudget(pods, healthy int) {
	s.Apply(s.fill(fmt.Sprintf(`
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: $NS}
spec: {minAvailable: %d, selector: {matchLabels: {app: web}}}`, pods)))
	s.must("patch", "pdb", "web", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status":{"observedGeneration":1,"expectedPods":%d,"desiredHealthy":%[1]d,"currentHealthy":%d,"disruptionsAllowed":0}}`, pods, healthy))
}

func drainCases() []drainCase {
	two := func(s stand) {
		s.runPod("a", 1, ofReplicaSet, "web")
		s.runPod("b", 2, ofReplicaSet, "web")
	}
	hooked := func(w lab.Webhook, operation registration.OperationType, resource string) func(stand) {
		w.Operations, w.Resources = []registration.OperationType{operation}, []string{resource}
		return func(s stand) {
			two(s)
			w.Name = s.namespace + ".example.com"
			denying((*lab.Lab).Validating, w)(s)
		}
	}
	daemon := func(s stand) {
		s.apply(workloadOf("DaemonSet", "", webContainer))
		s.runPod("a", 1, ofDaemonSet, "web")
	}
	return []drainCase{
		{name: "several nodes", prepare: two, args: "$NS-1 node/$NS-2", says: []string{"pass for 2 Pods on 2 nodes"}, drains: true},
		{
			name: "a budget over a pool", prepare: func(s stand) { two(s); s.blockingBudget(2, 2) }, args: "-l pool=$NS", exit: 1,
			says: []string{"it holds $NS-1, $NS-2", "scale deployment/web --current-replicas=2 --replicas=3"},
		},
		{
			name: "a budget over an unready Pod", exit: 1, says: []string{"AlwaysAllow"},
			prepare: func(s stand) { s.runPod("a", 1, ofReplicaSet, lab.ImageUnready); s.blockingBudget(1, 0) },
		},
		{name: "a DaemonSet", prepare: daemon, says: []string{"--ignore-daemonsets leaves 1 other"}, drains: true},
		{
			name: "another group's DaemonSet", exit: 1, says: []string{"budget-blocks"},
			prepare: func(s stand) {
				s.runPod("a", 1, "apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: web", "web")
				s.blockingBudget(1, 1)
			},
		},
		{name: "an orphaned DaemonSet", prepare: func(s stand) { s.runPod("a", 1, ofDaemonSet, "web") }, says: []string{"refuses without --force"}},
		{
			name: "a user who may not get DaemonSets", args: "$NS-1 --as=drainer", exit: 1, says: []string{"stage 3, authz", "daemonsets"},
			prepare: func(s stand) {
				daemon(s)
				s.Grant("drainer", "", lab.Rule("get,list,patch,create", "", "nodes,pods,pods/eviction"))
			},
		},
		{
			name: "a dead webhook on deletes", args: "-l pool=$NS", exit: 1, says: []string{"webhook-unreachable", "final delete", "it holds $NS-1, $NS-2"},
			prepare: hooked(lab.Webhook{URL: "https://" + lab.ClosedPort}, registration.Delete, "pods"),
		},
		{
			name: "a webhook that denies deletes", exit: 1, says: []string{"final delete of pod/a", "it is protected"},
			prepare: hooked(lab.Webhook{Deny: "it is protected"}, registration.Delete, "pods"),
		},
		{
			name: "a webhook's 429", says: []string{"eviction-deferred", "migrating", "!FAIL"},
			prepare: func(s stand) {
				notYet := lab.Reviewer(func(_ context.Context, review *admissionv1.AdmissionReview) error {
					review.Response = &admissionv1.AdmissionResponse{
						UID: review.Request.UID, Result: &metav1.Status{Code: http.StatusTooManyRequests, Message: "migrating"},
					}
					return nil
				})
				hooked(lab.Webhook{URL: s.Serve(notYet)}, registration.Create, "pods/eviction")(s)
			},
		},
	}
}

func (c drainCase) check(s stand) {
	for _, node := range []string{s.namespace + "-1", s.namespace + "-2"} {
		s.AddWorker(node)
		s.must("label", "node", node, "pool="+s.namespace)
	}
	c.prepare(s)
	args := append([]string{"drain"}, strings.Fields(s.fill(cmp.Or(c.args, "$NS-1")))...)
	r := s.foretell(args...)
	for _, says := range c.says {
		r.says(s.t, c.exit, s.fill(says))
	}
	patience := "--timeout=2s"
	if c.drains {
		patience = "--timeout=1m"
	}
	if real := s.kubectl(append(args, "--ignore-daemonsets", patience)...); (real.code == 0) != c.drains {
		s.t.Errorf("kubectl disagrees:\n%s", real)
	}
}

func testExecNeedsARunningContainer(s stand) {
	s.AddWorker(s.namespace + "-1")
	s.runPod("a", 1, ofReplicaSet, lab.ImageCrashing)
	s.runPod("b", 1, ofReplicaSet, "web")
	s.runPod("c", 1, ofReplicaSet, lab.ImageCompletes)
	s.foretell("exec", "a").says(s.t, 1, "its container web is not running (CrashLoopBackOff)")
	s.foretell("exec", "b").says(s.t, 0, "you may exec")
	s.foretell("exec", "c").says(s.t, 1, "not running")
	s.kubectl("exec", "c", "--", "true").says(s.t, 1, "completed pod")
}

func testManyBudgetsPrintLittle(s stand) {
	const budgets, mostLines = 250, 150
	ctx, pods, pdbs := s.t.Context(), s.Admin.CoreV1().Pods(s.namespace), s.Admin.PolicyV1().PodDisruptionBudgets(s.namespace)
	s.AddNode(s.namespace, lab.ClosedPort)
	for i := range budgets {
		name := fmt.Sprint("app-", i)
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}}
		pod, err := pods.Create(ctx, &corev1.Pod{
			ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: s.namespace, Containers: []corev1.Container{{Name: "web", Image: "web"}}},
		}, metav1.CreateOptions{})
		s.Must(err)
		pod.Status.Phase = corev1.PodRunning
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		s.Must(err)
		budget, err := pdbs.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: meta.Labels},
		}}, metav1.CreateOptions{})
		s.Must(err)
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, ExpectedPods: 1, DesiredHealthy: 1}
		_, err = pdbs.UpdateStatus(ctx, budget, metav1.UpdateOptions{})
		s.Must(err)
	}
	r := s.foretell("drain", s.namespace)
	if r.says(s.t, 1, "budget-blocks, also:"); strings.Count(r.stdout, "\n") > mostLines {
		s.t.Errorf("want at most %d lines:\n%s", mostLines, r)
	}
}
