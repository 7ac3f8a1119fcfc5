package scenario

import (
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	defaultPods = "/api/v1/namespaces/default/pods"
	hungryWeb   = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: ` + lab.ImageHungry + `, resources: {limits: {memory: 256Mi}}}]}`
	cutLimit = `[{"op":"replace","path":"/spec/containers/0/resources","value":{"limits":{"memory":"16Mi"}}}]`

	suspendedJob = `
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: postgres}]}}}`
	podWithoutClaim = `
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers: [{name: db, image: postgres}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`
)

func deadControllerManager(l *lab.Lab) {
	l.ControllerManager([]string{"deployment", "replicaset"}).DiedAgo(250 * time.Second)
	l.Apply(webDeployment)
}

func runPods(l *lab.Lab) {
	l.ControllerManager([]string{"deployment", "replicaset"})
	l.Scheduler()
	l.AddWorker("worker")
}

// slowlyEmptying has the real controller delete ten objects a second, from a namespace that was deleted long ago.
func slowlyEmptying(l *lab.Lab) {
	l.Apply(shop)
	createMany(l, 400, shopPath+"/configmaps", `{"metadata":{"generateName":"order-"}}`)
	l.Validating(Tidy(only(registration.Delete, lab.Webhook{Name: policy, Delay: 100 * time.Millisecond}, "configmaps")))
	terminatingSinceYesterday(l)
	l.StartControllers("namespace")
	l.AwaitText(shopPath+"/configmaps?limit=1", `"remainingItemCount":38`)
}

var afterTheWrite = []Scenario{
	{
		Name: "controller-manager-dead", Core: true, Cause: Finding{"lease-lapsed", stage.Watch, "kube-controller-manager"},
		Also: []Finding{{"controller-idle", stage.Watch, "deployment/web"}}, Says: []string{"has not renewed its Lease for 4 minutes"},
		Hangs: words("rollout status deploy/web"), Stage: then(start, deadControllerManager),
	},
	{
		// So short a delay costs nobody a Lease, so these are two faults.
		Name: "controller-manager-dead-beside-slow-etcd", Cause: Finding{"etcd-slow", stage.Etcd, "etcd"},
		Also:      []Finding{{"lease-lapsed", stage.Watch, "kube-controller-manager"}},
		NeverSays: []string{`"symptomOf": "etcd-slow"`}, Stage: func(l *lab.Lab) { slowEtcd(l, deadControllerManager) },
	},
	{
		Name: "webhook-cuts-a-limit", Core: true, Args: liveWeb, Cause: Finding{"pod-mutated", stage.Mutating, injector},
		Also: []Finding{{"pod-failing", stage.Watch, "deployment/web"}}, Says: []string{"from 256Mi to 16Mi", "OOMKilled"},
		Hangs: words("rollout status deploy/web"),
		Stage: then(start, runPods, func(l *lab.Lab) {
			l.Mutating(Tidy(only(registration.Create, lab.Webhook{Name: injector, Patch: cutLimit}, "pods")))
			l.Apply(hungryWeb)
			l.AwaitText(defaultPods, "OOMKilled")
		}),
	},
	{
		Name: "pods-behind-a-dead-webhook", Args: liveWeb, Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Also: []Finding{{"child-missing", stage.Watch, "deployment/web"}}, Says: []string{"has 0 of 1 Pod"},
		Stage: then(start, install(refusing), apply(webDeployment), controllers("deployment", "replicaset"), await(webPath, "failed calling webhook")),
	},
	{
		Name: "job-suspended", Args: words("job/migrate"), Cause: Finding{"workload-held", stage.Watch, "job/migrate"},
		Says: []string{"is suspended (set by lab)"}, Stage: then(start, apply(suspendedJob)),
	},
	{
		Name: "pod-without-its-claim", Args: words("pod/db"), Cause: Finding{"object-not-working", stage.Watch, "persistentvolumeclaim/data"},
		Stage: then(start, apply(podWithoutClaim)),
	},
	{
		Name: "namespace-emptying", Args: deleteTheShop, Cause: Finding{"controller-behind", stage.Watch, "namespace-controller"},
		Says: []string{`"status": "slow"`, "is still emptying"}, NeverSays: []string{`"status": "fail"`}, Stage: then(start, slowlyEmptying),
	},
}
