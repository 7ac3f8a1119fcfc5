package test

import (
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func notActing(controller, says string) outcome {
	return fails("controller-idle", stage.Watch, controller, says)
}

// Both components hold their Leases, but the manager runs only the ReplicaSet controller, at two requests a second.
func TestIsAnythingActing(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	manager := l.ControllerManager([]string{"replicaset"}, "--kube-api-qps=2", "--kube-api-burst=1")
	scheduler := l.Scheduler("--config=" + l.File("scheduler-*.yaml", `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: `+l.Kubeconfig(l.Client)+`}
profiles: [{schedulerName: another}]`))
	l.AddWorker("worker")

	l.Apply(strings.ReplaceAll(deploymentOf("nginx"), "NAMESPACE", "default"))

	asDeveloper := func(n namespace) {
		n.Grant("ana", n.name, lab.Rule("get,list,create,patch", ",apps", "pods,events,configmaps,deployments,replicasets"))
		n.Client = n.User("ana")
	}
	noReplicaSet := notActing("deployment-controller", "deployment/web has no ReplicaSet")
	unscheduled := notActing("kube-scheduler", "pod/web has not been looked at by a scheduler")
	behind := outcome{status: "slow", first: fails("controller-behind", stage.Watch, "replicaset-controller", "").first, says: "of 400 Pods"}
	const daemonSetController = "system:serviceaccount:kube-system:daemon-set-controller"
	forbidden := fails("child-missing", stage.Authz, daemonSetController, "its controller says")
	checkAll(t, l, []applied{
		{name: "just-applied", manifest: deploymentOf("nginx"), target: web, named: quiet("in progress"), plain: quietPlain},
		{name: "idle", ages: true, manifest: deploymentOf("nginx"), target: web, named: noReplicaSet, plain: noReplicaSet},
		{name: "idle-for-one-team", ages: true, manifest: deploymentOf("nginx"), then: asDeveloper, target: web, named: noReplicaSet, plain: noReplicaSet},
		{name: "unscheduled", ages: true, manifest: objectOf("v1", "Pod", podSpec("nginx", "")), target: "pod/web", named: unscheduled, plain: unscheduled},
		{
			name: "rate-limited", ages: true, manifest: webWorkload("ReplicaSet", "replicas: 400,", podSpec("nginx", "nodeName: worker,")),
			settled: [2]string{"pods", "Running"}, target: "rs/web", named: behind,
		},
		{
			name: "controller-forbidden", ages: true, manifest: webWorkload("DaemonSet", "", podSpec("nginx", "")), target: "ds/web",
			then: func(n namespace) {
				n.warn("apps/v1", "DaemonSet", "FailedCreate", `Error creating: pods is forbidden: User "`+daemonSetController+
					`" cannot create resource "pods" in API group "" in the namespace "controller-forbidden"`)
			},
			named: forbidden, plain: forbidden,
		},
		{name: "status-refused", ages: true, manifest: webWorkload("DaemonSet", "", podSpec("nginx", ""))},
	})

	t.Run("a webhook on the status is why it is not written", func(t *testing.T) {
		n, hook := namespace{l.With(t), "status-refused"}, deadWebhook
		hook.Operations = []registration.OperationType{registration.Update}
		guarded(hook, "daemonsets/status.apps")(n)
		unreachable.check(t, n.Lab, l.Kubeconfig(l.Client), "-n", n.name, "ds/web")
	})
	t.Run("a mutator that drops a selected label makes Pods without end", func(t *testing.T) {
		n := namespace{l.With(t), "status-refused"}
		patched("pods", `[{"op":"remove","path":"/metadata/labels"}]`)(n)
		endless := fails("template-rewritten", stage.Mutating, mutator, "changes the labels by which daemonset/web knows its Pods")
		endless.check(t, n.Lab, l.Kubeconfig(l.Client), "-n", n.name, "ds/web")
	})
	t.Run("a webhook that denies only the controller is the cause", func(t *testing.T) {
		n := namespace{l.With(t), "status-refused"}
		ofController := registration.MatchCondition{Name: "controller", Expression: "request.userInfo.username == '" + daemonSetController + "'"}
		guarded(lab.Webhook{Deny: "not you", Conditions: []registration.MatchCondition{ofController}}, "pods")(n)
		n.warn("apps/v1", "DaemonSet", "FailedCreate", `Error creating: admission webhook "`+guard+`" denied the request: not you`)
		fails("child-missing", stage.Validating, guard, "not you").check(t, n.Lab, l.Kubeconfig(l.Client), "-n", n.name)
	})
	t.Run("the monitor announces an idle controller and a lapsed Lease, once each", func(t *testing.T) {
		s := startStepped(t, l.With(t), l.Client)
		s.hears(2, monitor.Began, "controller-idle")
		s.silentFor(4)
		scheduler.DiedAgo(time.Minute)
		if began := s.hears(3, monitor.Began, "lease-lapsed"); began.Finding.Culprit != scheduler.Name {
			t.Errorf("heard %+v", began.Finding)
		}
		s.silentFor(4)
	})
	t.Run("a lapsed Lease is the cause", func(t *testing.T) {
		manager.DiedAgo(time.Minute)
		lapsed := fails("lease-lapsed", stage.Watch, manager.Name, "has not renewed its Lease").withSymptom("controller-idle")
		lapsed.check(t, l.With(t), l.Kubeconfig(l.Client), "-n", "idle", web)
	})
}
