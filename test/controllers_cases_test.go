package test

import (
	"fmt"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	web         = "deployment/web"
	claimSpec   = "{accessModes: [ReadWriteOnce], storageClassName: '', resources: {requests: {storage: 1Gi}}}"
	withClaims  = "serviceName: web, volumeClaimTemplates: [{metadata: {name: data}, spec: " + claimSpec + "}],"
	mountsClaim = "volumes: [{name: data, persistentVolumeClaim: {claimName: web}}],"
	scalesWeb   = "{maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}"
)

var (
	twoReady    = [2]string{"deployments/web", `"readyReplicas":2`}
	quietPlain  = quiet("dry-run writes pass")
	nightlyJobs = objectOf("batch/v1", "CronJob", "{schedule: '0 3 1 * *', jobTemplate: {spec: "+jobSpec(lab.ImageCompletes, "")+"}}")
)

func rollOut(image string) func(namespace) {
	return func(n namespace) {
		n.await(twoReady[0], twoReady[1])
		n.apply(deploymentOf(image))
	}
}

var workingCases = []applied{
	{
		name: "settled", ages: true, target: web, named: quiet("deployment/web has 2 of 2 Pods ready"), plain: quietPlain,
		manifest: deploymentOf("nginx") + nightlyJobs + objectOf("batch/v1", "Job", jobSpec(lab.ImageCompletes, "")), settled: twoReady,
	},
	{
		name: "rolling-out", manifest: deploymentOf("nginx"), then: rollOut(lab.ImageStarting), settled: [2]string{"pods", "ContainerCreating"},
		target: web, named: quiet("in progress"), plain: quietPlain,
	},
	{
		name: "set-in-turn", manifest: webWorkload("StatefulSet", "replicas: 3, serviceName: web,", podSpec(lab.ImageStarting, "")),
		settled: [2]string{"pods", "ContainerCreating"}, target: "sts/web", named: quiet("statefulset/web has been in progress"), plain: quietPlain,
	},
	{
		name: "daemons", manifest: webWorkload("DaemonSet", "", podSpec("nginx", "")), settled: [2]string{"daemonsets/web", `"numberReady":1`},
		target: "ds/web", named: quiet("has 1 of 1 Pod ready"),
	},
	{name: "not-due", manifest: nightlyJobs, target: "cronjob/web", named: quiet("has missed no run")},
}

var heldCases = []applied{
	{
		name: "paused", manifest: deploymentOf("nginx"), settled: [2]string{"deployments/web", "DeploymentPaused"},
		then: func(n namespace) {
			n.await(twoReady[0], twoReady[1])
			n.patch("release-bot", "deployments/web", `{"spec":{"paused":true}}`)
			n.apply(deploymentOf("nginx:2"))
		},
		target: web, named: fails("workload-held", stage.Watch, web, "is paused (set by release-bot)"),
		plain: warns("workload-held", stage.Watch, web, "is paused"),
	},
	{
		name: "suspended", manifest: nightlyJobs, then: func(n namespace) { n.patch("oncall", "cronjobs/web", `{"spec":{"suspend":true}}`) },
		target: "cronjob/web", named: fails("workload-held", stage.Watch, "cronjob/web", "is suspended (set by oncall)"), plain: quietPlain,
	},
	{
		name: "scaled-to-zero", manifest: webWorkload("Deployment", "replicas: 0,", podSpec("nginx", "")),
		settled: [2]string{"deployments/web", "NewReplicaSetAvailable"},
		target:  web, named: warns("workload-held", stage.Watch, web, "is scaled to zero (set by lab)"), plain: quietPlain,
	},
	{
		name: "gated", manifest: webWorkload("Deployment", "", podSpec("nginx", "schedulingGates: [{name: example.com/budget}],")),
		settled: [2]string{"pods", "SchedulingGated"},
		target:  web, named: fails("workload-held", stage.Watch, web, "gate example.com/budget (set by lab)"),
	},
	{
		name: "unknown-scheduler", ages: true, manifest: webWorkload("Deployment", "", podSpec("nginx", "schedulerName: volcano,")),
		settled: [2]string{"pods", "volcano"}, target: web,
		named: fails("workload-held", stage.Watch, "volcano", "names scheduler volcano (set by lab)"),
		plain: fails("workload-held", stage.Watch, "volcano", "names scheduler volcano"),
	},
}

func podFails(says string) outcome { return fails("pod-failing", stage.Watch, web, says) }

var failingCases = []applied{
	{
		name: "bad-image", manifest: deploymentOf("nginx"), then: rollOut(lab.ImageMissing), settled: [2]string{"pods", "ImagePullBackOff"},
		target: web, named: podFails("Back-off pulling image"), plain: warns("pod-failing", stage.Watch, web, "ImagePullBackOff"),
	},
	{
		name: "crashing", manifest: deploymentOf(lab.ImageCrashing) + objectOf("v1", "Service", "{selector: {app: web}, ports: [{port: 80}]}"),
		settled: [2]string{"pods", "CrashLoopBackOff"},
		target:  "svc/web", named: fails("pod-failing", stage.Watch, "service/web", "exit code 1"),
	},
	{
		name: "unschedulable", manifest: webWorkload("Deployment", "", podSpec("nginx", "nodeSelector: {disk: ssd},")),
		settled: [2]string{"pods", "Unschedulable"}, target: web, named: podFails("didn't match Pod's node affinity/selector"),
	},
	{
		name: "claim-missing", manifest: webWorkload("Deployment", "", podSpec("nginx", mountsClaim)), settled: [2]string{"pods", "Unschedulable"},
		target: web, named: fails("object-not-working", stage.Watch, "persistentvolumeclaim/web", "does not exist"),
		plain: warns("object-not-working", stage.Watch, "persistentvolumeclaim/web", "does not exist"),
	},
	{
		name: "claim-unbound", manifest: webWorkload("StatefulSet", withClaims, podSpec("nginx", "")),
		settled: [2]string{"events", "FailedBinding"}, target: "sts/web",
		named: fails("object-not-working", stage.Watch, "persistentvolumeclaim/data-web-0", "no persistent volumes available"),
	},
	{
		name: "job-failed", manifest: objectOf("batch/v1", "Job", jobSpec(lab.ImageCrashing, "")), settled: [2]string{"jobs/web", `"type":"Failed"`},
		target: "job/web", named: fails("pod-failing", stage.Watch, "job/web", "exit code 1"),
	},
	{
		name: "wrong-selector", ages: true, manifest: deploymentOf("nginx") + objectOf("v1", "Service", "{selector: {app: wbe}, ports: [{port: 80}]}"),
		target: "svc/web", named: fails("object-not-working", stage.Watch, "service/web", "none has the labels app=wbe"),
		plain: warns("object-not-working", stage.Watch, "service/web", "selects no Pod"),
	},
	{
		name: "node-missing", ages: true, manifest: objectOf("v1", "Pod", podSpec("nginx", "nodeName: gone,")),
		target: "pod/web", named: fails("object-not-working", stage.Watch, "node/gone", "does not exist"),
	},
	{
		name: "no-metrics-api", ages: true, manifest: deploymentOf("nginx") + objectOf("autoscaling/v2", "HorizontalPodAutoscaler", scalesWeb),
		settled: [2]string{"horizontalpodautoscalers/web", "FailedGetResourceMetric"}, target: "hpa/web",
		named: fails("object-not-working", stage.Aggregation, "metrics.k8s.io", "no APIService serves metrics.k8s.io"),
	},
	{
		name: "volume-not-mounted", ages: true, manifest: objectOf("v1", "Pod", podSpec(lab.ImageStarting, "")),
		then: func(n namespace) {
			n.await("pods", "ContainerCreating")
			n.warn("v1", "Pod", "FailedMount", `configmap "settings" not found`)
		},
		target: "pod/web", named: fails("pod-failing", stage.Watch, "pod/web", `configmap "settings" not found`),
	},
}

// warn writes the Event that a kubelet or an operator would about the object called web.
func (n namespace) warn(apiVersion, kind, reason, message string) {
	n.apply(fmt.Sprintf(`
apiVersion: v1
kind: Event
metadata: {namespace: NAMESPACE, name: web.1}
involvedObject: {apiVersion: %s, kind: %s, namespace: NAMESPACE, name: web}
type: Warning
reason: %s
message: %q
lastTimestamp: %q`, apiVersion, kind, reason, message, time.Now().Format(time.RFC3339)))
}

const guard, mutator = "guard.example.com", "inject.example.com"

func (n namespace) only(w lab.Webhook) lab.Webhook {
	w.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": n.name}}
	if w.Operations == nil {
		w.Operations = []registration.OperationType{registration.Create}
	}
	return w
}

func guarded(w lab.Webhook, resource string) func(namespace) {
	w.Name, w.Resources = guard, []string{resource}
	return func(n namespace) { n.Validating(n.only(w)) }
}

func patched(resource, patch string) func(namespace) {
	return func(n namespace) {
		n.Mutating(n.only(lab.Webhook{Name: mutator, Resources: []string{resource}, Patch: patch}))
	}
}

var (
	deadWebhook  = lab.Webhook{URL: "https://" + lab.ClosedPort}
	createFailed = [2]string{"events", "FailedCreate"}
	unreachable  = fails("webhook-unreachable", stage.Validating, guard, guard).withSymptom("child-missing")
)

var refusedCases = []applied{
	{
		name: "claims-refused", before: guarded(deadWebhook, "persistentvolumeclaims"), settled: createFailed,
		manifest: webWorkload("StatefulSet", withClaims, podSpec("nginx", "")), target: "sts/web", named: unreachable, plain: unreachable,
	},
	{
		name: "replicasets-denied", before: guarded(lab.Webhook{Deny: "frozen"}, "replicasets.apps"), manifest: deploymentOf("nginx"),
		settled: [2]string{"deployments/web", "ReplicaSetCreateError"}, target: web,
		named: fails("request-refused", stage.Validating, guard, "frozen").withSymptom("child-missing"),
		plain: fails("failed-create", stage.Validating, guard, "cannot create its ReplicaSets").withSymptom("child-missing"),
	},
	{
		name: "jobs-denied", before: guarded(lab.Webhook{Deny: "frozen"}, "jobs.batch"), settled: createFailed,
		manifest: objectOf("batch/v1", "CronJob", "{schedule: '* * * * *', jobTemplate: {spec: "+jobSpec("nginx", "")+"}}"),
		then: func(n namespace) {
			// The controller makes up for a missed run at once, which spares the wait for the next minute.
			n.patch("lab", "cronjobs/web/status", fmt.Sprintf(`{"status":{"lastScheduleTime":%q}}`, time.Now().Add(-5*time.Minute).Format(time.RFC3339)))
		},
		target: "cronjob/web", named: fails("request-refused", stage.Validating, guard, "a create of a Job").withSymptom("child-missing"),
		plain: fails("failed-create", stage.Validating, guard, "cannot create its Jobs"),
	},
	{
		name: "quota-full", manifest: deploymentOf("nginx"), settled: [2]string{"deployments/web", "exceeded quota"},
		before: func(n namespace) {
			n.apply(objectOf("v1", "ResourceQuota", "{hard: {pods: 1}}"))
			n.await("resourcequotas/web", "used")
		},
		target: web, named: fails("pods-refused", stage.Validating, "web", "no room").withSymptom("child-missing"),
		plain: fails("failed-create", stage.Validating, "web", "cannot create its Pods").withSymptom("child-missing"),
	},
	{
		name: "binding-denied", before: guarded(lab.Webhook{Deny: "not on this node"}, "pods/binding"), manifest: deploymentOf("nginx"),
		settled: [2]string{"pods", "SchedulerError"}, target: web, named: fails("pod-failing", stage.Validating, guard, "cannot be scheduled"),
	},
	{
		name: "endless-replicasets", manifest: webWorkload("Deployment", "replicas: 0,", podSpec("nginx", "")),
		before:  patched("replicasets.apps", `[{"op":"add","path":"/spec/template/spec/hostname","value":"x"}]`),
		settled: [2]string{"deployments/web", "collisionCount"}, plain: fails("template-rewritten", stage.Mutating, mutator, "without end"),
	},
}

const (
	cutLimit   = `[{"op":"replace","path":"/spec/containers/0/resources","value":{"limits":{"memory":"16Mi"}}}]`
	dropEnv    = `[{"op":"remove","path":"/spec/containers/0/env"}]`
	addProxyOf = `[{"op":"add","path":"/spec/containers/-","value":{"name":"proxy","image":%q}}]`
)

var mutatedCases = []applied{
	{
		name: "limit-cut", before: patched("pods", cutLimit), manifest: deploymentOf(lab.ImageHungry), settled: [2]string{"pods", "OOMKilled"},
		target: web, named: fails("pod-mutated", stage.Mutating, mutator, "limits.memory from 256Mi to 16Mi").withSymptom("pod-failing"),
		plain: fails("pod-mutated", stage.Mutating, mutator, "OOMKilled"),
	},
	{
		name: "limit-by-default", manifest: webWorkload("Deployment", "", "{containers: [{name: app, image: "+lab.ImageHungry+"}]}"),
		before: func(n namespace) {
			n.apply(objectOf("v1", "LimitRange", "{limits: [{type: Container, default: {memory: 16Mi}}]}"))
		},
		settled: [2]string{"pods", "OOMKilled"}, target: web, named: fails("pod-mutated", stage.Mutating, "LimitRanger", "limits.memory to 16Mi"),
	},
	{
		name: "field-dropped", before: patched("pods", dropEnv), manifest: deploymentOf("nginx"), settled: twoReady,
		target: web, named: warns("pod-mutated", stage.Mutating, mutator, "removed containers[name=app].env"),
	},
	{
		name: "proxy-fails", before: patched("pods", fmt.Sprintf(addProxyOf, lab.ImageMissing)), manifest: deploymentOf("nginx"),
		settled: [2]string{"pods", "ImagePullBackOff"}, target: web, named: fails("pod-mutated", stage.Mutating, mutator, "added containers[name=proxy]"),
	},
	{
		name: "proxy-innocent", before: patched("pods", fmt.Sprintf(addProxyOf, "envoy")), manifest: deploymentOf(lab.ImageCrashing),
		settled: [2]string{"pods", "CrashLoopBackOff"}, target: web, named: podFails("container app"),
	},
	{
		name: "proxy-works", before: patched("pods", fmt.Sprintf(addProxyOf, "envoy")), manifest: deploymentOf("nginx"), settled: twoReady,
		target: web, named: quiet("admission added containers[name=proxy]"), plain: quietPlain,
	},
}

const databases = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
  - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

var database = objectOf("example.com/v1", "Database", "{size: 1}")

func reports(ready, reason, message string) func(namespace) {
	return func(n namespace) {
		n.patch("db-operator", "databases/web/status", fmt.Sprintf(
			`{"status":{"observedGeneration":1,"conditions":[{"type":"Ready","status":%q,"reason":%q,"message":%q}]}}`, ready, reason, message))
	}
}

var customCases = []applied{
	{name: "custom-ready", manifest: database, then: reports("True", "Running", ""), target: "database/web", named: quiet("reports Ready")},
	{
		name: "custom-fails", manifest: database, target: "database/web",
		then: func(n namespace) {
			reports("False", "BackupFailed", "no such bucket")(n)
			n.warn("example.com/v1", "Database", "BackupFailed", "no such bucket")
		},
		named: fails("object-not-working", stage.Watch, "database/web", "no such bucket"),
		plain: warns("object-not-working", stage.Watch, "database/web", "no such bucket"),
	},
	{
		name: "custom-lags", ages: true, manifest: database, target: "database/web",
		then: func(n namespace) {
			reports("True", "Running", "")(n)
			n.apply(objectOf("example.com/v1", "Database", "{size: 2}"))
		},
		named: fails("controller-idle", stage.Watch, "db-operator", "is at generation 2, and its status at 1"),
	},
	{
		name: "custom-unseen", ages: true, manifest: database, target: "database/web",
		named: warns("controller-idle", stage.Watch, "the controller of databases.example.com", "has no status"),
	},
}
