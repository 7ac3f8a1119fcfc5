package test

import (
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

	asDeveloper := func(n namespace) {
		n.Grant("ana", n.name, lab.Rule("get,list,create,patch", ",apps", "pods,events,configmaps,deployments,replicasets"))
		n.Client = n.User("ana")
	}
	noReplicaSet := notActing("deployment-controller", "deployment/web has no ReplicaSet")
	unscheduled := notActing("kube-scheduler", "pod/web has not been looked at by a scheduler")
	behind := outcome{status: "slow", first: fails("controller-behind", stage.Watch, "replicaset-controller", "").first, says: "of 400 Pods"}
	checkAll(t, l, []applied{
		{name: "just-applied", manifest: deploymentOf("nginx"), target: web, named: quiet("under way"), plain: quietPlain},
		{name: "idle", ages: true, manifest: deploymentOf("nginx"), target: web, named: noReplicaSet, plain: noReplicaSet},
		{name: "idle-for-one-team", ages: true, manifest: deploymentOf("nginx"), then: asDeveloper, target: web, named: noReplicaSet, plain: noReplicaSet},
		{name: "unscheduled", ages: true, manifest: objectOf("v1", "Pod", podSpec("nginx", "")), target: "pod/web", named: unscheduled, plain: unscheduled},
		{
			name: "rate-limited", ages: true, manifest: webWorkload("ReplicaSet", "replicas: 400,", podSpec("nginx", "nodeName: worker,")),
			settled: [2]string{"pods", "Running"}, target: "rs/web", named: behind,
		},
		{name: "status-refused", ages: true, manifest: webWorkload("DaemonSet", "", podSpec("nginx", ""))},
	})

	t.Run("a webhook on the status is why it is not written", func(t *testing.T) {
		n, hook := namespace{l.With(t), "status-refused"}, deadWebhook
		hook.Operations = []registration.OperationType{registration.Update}
		guarded(hook, "daemonsets/status.apps")(n)
		unreachable.check(t, n.Lab, l.Kubeconfig(l.Client), "-n", n.name, "ds/web")
	})
	t.Run("the monitor announces a lapsed Lease", func(t *testing.T) {
		s := startStepped(t, l.With(t), l.Client)
		s.silentFor(2)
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
