package controllers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// describers add to a record what the conventions do not cover.
var describers = map[*workload.Kind]func(*evidence.LiveObject, fields){
	workload.Deployment: describeDeployment, workload.StatefulSet: describeStatefulSet, workload.DaemonSet: describeDaemonSet,
	workload.ReplicaSet: describeReplicas, workload.ReplicationController: describeReplicas,
	workload.Job: describeJob, workload.Autoscaler: describeAutoscaler,
	workload.Ingress: describeIngress, workload.Service: describeService, workload.Pod: describePod,
}

func describeReplicas(record *evidence.LiveObject, o fields) {
	wanted := o.number("spec", "replicas")
	record.Observed, record.Delay = new(o.number("status", "observedGeneration")), o.seconds("spec", "minReadySeconds")
	record.Replicas = &evidence.Replicas{
		Wanted: wanted, Existing: o.number("status", "replicas"), Updated: wanted, Ready: o.number("status", "readyReplicas"),
	}
	if wanted == 0 {
		record.Holds = append(record.Holds, hold(o, evidence.HoldScaledToZero, "", "spec", "replicas"))
	}
}

func describeDeployment(record *evidence.LiveObject, o fields) {
	describeReplicas(record, o)
	record.Replicas.Updated, record.Collisions = o.number("status", "updatedReplicas"), o.number("status", "collisionCount")
	// Old Pods are counted as ready until they go.
	if old := record.Replicas.Existing - record.Replicas.Updated; old > 0 {
		record.Replicas.Ready = max(record.Replicas.Ready-old, 0)
	}
}

func describeStatefulSet(record *evidence.LiveObject, o fields) {
	describeReplicas(record, o)
	if o.text("status", "updateRevision") == o.text("status", "currentRevision") {
		return
	}
	record.Replicas.Updated = o.number("status", "updatedReplicas")
	partition := []string{"spec", "updateStrategy", "rollingUpdate", "partition"}
	if first := o.number(partition...); first > 0 && record.Replicas.Updated >= record.Replicas.Wanted-first {
		record.Holds = append(record.Holds, hold(o, evidence.HoldPartition, strconv.FormatInt(first, 10), partition...))
	}
	noteOnDelete(record, o)
}

func noteOnDelete(record *evidence.LiveObject, o fields) {
	strategy := []string{"spec", "updateStrategy", "type"}
	if o.text(strategy...) == "OnDelete" && record.Replicas.Updated < record.Replicas.Wanted {
		record.Holds = append(record.Holds, hold(o, evidence.HoldOnDelete, "", strategy...))
	}
}

func describeDaemonSet(record *evidence.LiveObject, o fields) {
	status := o.at("status")
	record.Observed, record.Delay = new(status.number("observedGeneration")), o.seconds("spec", "minReadySeconds")
	record.Replicas = &evidence.Replicas{
		Wanted: status.number("desiredNumberScheduled"), Existing: status.number("currentNumberScheduled"),
		Updated: status.number("updatedNumberScheduled"), Ready: status.number("numberReady"),
	}
	if *record.Observed == 0 {
		// Its controller has yet to count the Nodes.
		record.Replicas.Wanted = 1
	} else if record.Replicas.Wanted == 0 {
		selector := []string{"spec", "template", "spec", "nodeSelector"}
		record.Holds = append(record.Holds, hold(o, evidence.HoldNoNodes, selectorAt(o, selector...), selector...))
	}
	noteOnDelete(record, o)
}

func selectorAt(o fields, path ...string) string {
	set, _, _ := unstructured.NestedStringMap(o, path...)
	return labels.Set(set).String()
}

// The Job controller waits up to this long after a failure.
const longestJobBackoff = 10 * time.Minute

func describeJob(record *evidence.LiveObject, o fields) {
	record.Observed = nil
	if !o.has("status", "startTime") && len(record.Conditions) == 0 {
		record.Observed = new(int64(0))
	}
	if manager := o.text("spec", "managedBy"); manager != "" && manager != batchv1.JobControllerName {
		record.Holds = append(record.Holds, hold(o, evidence.HoldManagedBy, manager, "spec", "managedBy"))
		return
	}
	if finished(record) {
		record.Holds = nil
		return
	}
	wanted, active, succeeded := o.number("spec", "parallelism"), o.number("status", "active"), o.number("status", "succeeded")
	if wanted == 0 {
		record.Holds = append(record.Holds, hold(o, evidence.HoldScaledToZero, "", "spec", "parallelism"))
	}
	if o.has("spec", "completions") {
		wanted = min(wanted, o.number("spec", "completions")-succeeded)
	} else if succeeded > 0 {
		// A work queue gets no new Pod after its first success.
		wanted = active
	}
	record.Replicas = &evidence.Replicas{Wanted: wanted, Existing: active, Updated: wanted, Ready: o.number("status", "ready")}
	if o.number("status", "failed") > 0 {
		record.Delay = longestJobBackoff
	}
}

func finished(job *evidence.LiveObject) bool {
	return slices.ContainsFunc(job.Conditions, func(c evidence.StatusCondition) bool {
		return c.Status == "True" && slices.Contains([]string{"Complete", "SuccessCriteriaMet", "Failed", "FailureTarget"}, c.Type)
	})
}

var metricsAPIs = map[string]string{
	"Resource": "metrics.k8s.io", "ContainerResource": "metrics.k8s.io",
	"Pods": "custom.metrics.k8s.io", "Object": "custom.metrics.k8s.io", "External": "external.metrics.k8s.io",
}

func describeAutoscaler(record *evidence.LiveObject, o fields) {
	// Before Kubernetes 1.35 an autoscaler has no generation, so only its conditions show that it was seen.
	record.Generation, record.Observed = 1, new(int64(min(len(record.Conditions), 1)))
	for _, metric := range o.list("spec", "metrics") {
		record.MetricsAPIs = append(record.MetricsAPIs, metricsAPIs[metric.text("type")])
	}
	record.MetricsAPIs = text.Distinct(record.MetricsAPIs)
	target := o.at("spec", "scaleTargetRef")
	record.Needs = []evidence.ObjectRef{refTo(target.text("apiVersion"), target.text("kind"), target.text("name"))}
	if limited := workload.Condition(record, "ScalingLimited"); limited.Status == "True" && limited.Reason == "TooManyReplicas" {
		most := strconv.FormatInt(o.number("spec", "maxReplicas"), 10)
		record.Holds = append(record.Holds, hold(o, evidence.HoldMaxReplicas, most, "spec", "maxReplicas"))
	}
	if workload.Condition(record, "ScalingActive").Reason == "ScalingDisabled" {
		record.Holds = append(record.Holds, evidence.Hold{Kind: evidence.HoldScaledToZero})
	}
}

func describeIngress(record *evidence.LiveObject, o fields) {
	backends := []fields{o.at("spec", "defaultBackend", "service")}
	for _, rule := range o.list("spec", "rules") {
		for _, path := range rule.list("http", "paths") {
			backends = append(backends, path.at("backend", "service"))
		}
	}
	for _, backend := range backends {
		ref := workload.Service.Ref(backend.text("name"))
		// By this port name, AWS's controller refers to an action and not to a Service.
		if ref.Name != "" && backend.text("port", "name") != "use-annotation" && !slices.Contains(record.Needs, ref) {
			record.Needs = append(record.Needs, ref)
		}
	}
}

func describeService(record *evidence.LiveObject, o fields) {
	if o.text("spec", "type") != string(corev1.ServiceTypeExternalName) {
		record.Selector = selectorAt(o, "spec", "selector")
	}
	if o.text("spec", "type") == string(corev1.ServiceTypeLoadBalancer) && !o.has("status", "loadBalancer", "ingress") {
		record.Phase, record.Message = "Pending", "its load balancer has no address"
	}
}

func describePod(record *evidence.LiveObject, o fields) {
	record.Observed, record.Pod = nil, &evidence.LivePod{Node: o.text("spec", "nodeName")}
	account := rbac.AccountName(record.Namespace, cmp.Or(o.text("spec", "serviceAccountName"), "default"))
	for _, status := range slices.Concat(o.list("status", "initContainerStatuses"), o.list("status", "containerStatuses")) {
		record.Pod.Containers = append(record.Pod.Containers, describeContainer(status, account))
	}
	for _, container := range o.list("spec", "containers") {
		startup := container.at("startupProbe")
		delay := startup.seconds("initialDelaySeconds") + startup.seconds("periodSeconds")*time.Duration(startup.number("failureThreshold"))
		record.Delay = max(record.Delay, delay+container.seconds("readinessProbe", "initialDelaySeconds"))
	}
	if record.Pod.Node != "" {
		record.Needs = []evidence.ObjectRef{workload.Node.Ref(record.Pod.Node)}
	} else {
		describeUnscheduled(record, o)
	}
	if record.Phase == "Succeeded" || record.Phase == "Failed" || workload.Condition(record, "Ready").Status == "True" {
		record.Needs = nil
	}
}

func describeUnscheduled(record *evidence.LiveObject, o fields) {
	var gates []string
	for _, gate := range o.list("spec", "schedulingGates") {
		gates = append(gates, gate.text("name"))
	}
	if len(gates) > 0 {
		record.Holds = append(record.Holds, hold(o, evidence.HoldGated, strings.Join(gates, ", "), "spec", podHoldFields[evidence.HoldGated]))
	}
	if name := o.text("spec", "schedulerName"); name != corev1.DefaultSchedulerName {
		record.Holds = append(record.Holds, hold(o, evidence.HoldScheduler, name, "spec", podHoldFields[evidence.HoldScheduler]))
	}
	for _, volume := range o.list("spec", "volumes") {
		if claim := volume.text("persistentVolumeClaim", "claimName"); claim != "" {
			record.Needs = append(record.Needs, workload.Claim.Ref(claim))
		}
	}
}

var podHoldFields = map[evidence.HoldKind]string{evidence.HoldGated: "schedulingGates", evidence.HoldScheduler: "schedulerName"}

func describeContainer(status fields, account string) evidence.ContainerState {
	state := evidence.ContainerState{
		Name: status.text("name"), Ready: status.flag("ready"), Running: status.has("state", "running"),
		Waiting: status.text("state", "waiting", "reason"), Message: shorten(status.text("state", "waiting", "message")),
		Restarts: int32(status.number("restartCount")),
	}
	exit := status.at("state", "terminated")
	if exit == nil {
		exit = status.at("lastState", "terminated")
	}
	if exit != nil {
		state.Exit = &evidence.ContainerExit{Reason: exit.text("reason"), Code: int32(exit.number("exitCode")), At: exit.time("finishedAt")}
		if refusal, found := rbac.RefusalIn(exit.text("message")); found && refusal.User == account {
			state.Exit.Forbidden = refusal.Text
		}
	}
	return state
}
