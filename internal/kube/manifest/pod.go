package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Stand-ins of the usual length for what the controllers compute, since names and labels have limits.
const (
	templateHash = "5d8f7c9b64"
	scheduleTime = "29000000"
)

// Workload is the Pod that a controller would create, and how many of them.
type Workload struct {
	Pod *unstructured.Unstructured
	// Controller is the user who really creates the Pod.
	Controller evidence.User
	Count      evidence.Pods
}

// WorkloadOf works out the Pods of stored, an object as the server would keep it; live may be nil.
// It reports false for a kind that has no Pods.
func WorkloadOf(stored, live *unstructured.Unstructured) (Workload, bool) {
	template, _ := at(stored.Object, "spec", "jobTemplate").(fields)
	if template == nil {
		template = stored.Object
	}
	spec, ok := at(template, "spec", "template").(fields)
	if !ok {
		return Workload{}, false
	}
	b := podBuilder{stored: stored, live: contentOf(live), pod: &unstructured.Unstructured{Object: runtime.DeepCopyJSON(spec)}}
	controller := b.build()
	if controller == "" {
		return Workload{}, false
	}
	return Workload{Pod: b.pod, Count: b.count, Controller: evidence.User{
		Name:   "system:serviceaccount:kube-system:" + controller + "-controller",
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"},
	}}, true
}

// ServiceAccount is the one that a Pod names, if any.
func ServiceAccount(pod *unstructured.Unstructured) string {
	return stringAt(pod.Object, "spec", "serviceAccountName")
}

// WithDefaultAccount is the Pod under its namespace's default ServiceAccount.
func WithDefaultAccount(pod *unstructured.Unstructured) *unstructured.Unstructured {
	pod = pod.DeepCopy()
	unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccountName")
	unstructured.RemoveNestedField(pod.Object, "spec", "serviceAccount")
	return pod
}

type podBuilder struct {
	stored, pod *unstructured.Unstructured
	live        value
	count       evidence.Pods
}

// build finishes the Pod as the kind's controller does, and names that controller.
func (b *podBuilder) build() (controller string) {
	name := b.stored.GetName()
	switch b.stored.GroupVersionKind().GroupKind().String() {
	case "Deployment.apps":
		b.ownedBy("apps/v1", "ReplicaSet", name+"-"+templateHash, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: templateHash})
		b.replicas()
		b.rollout("strategy")
		return "replicaset"
	case "ReplicaSet.apps", "ReplicationController":
		b.ownedBy(b.stored.GetAPIVersion(), b.stored.GetKind(), name, nil)
		b.replicas()
		return strings.ToLower(strings.TrimSuffix(b.stored.GetKind(), "Controller"))
	case "StatefulSet.apps":
		b.statefulPod()
		b.replicas()
		b.rollout("updateStrategy")
		return "statefulset"
	case "DaemonSet.apps":
		b.ownedBy("apps/v1", "DaemonSet", name, labels.Set{appsv1.ControllerRevisionHashLabelKey: templateHash, "pod-template-generation": "1"})
		b.daemons()
		b.rollout("updateStrategy")
		return "daemon-set"
	case "Job.batch":
		b.ownedBy("batch/v1", "Job", name, nil)
		b.count.Wanted = jobPods(b.stored.Object)
		b.count.Added = b.count.Wanted - b.running(jobPods(b.live), "active", at(b.live, "status", "startTime") != nil)
		return "job"
	case "CronJob.batch":
		job, uid := name+"-"+scheduleTime, string(b.stored.GetUID())
		added := labels.Set{batchv1.JobNameLabel: job, "job-name": job, batchv1.ControllerUidLabel: uid, "controller-uid": uid}
		b.ownedBy("batch/v1", "Job", job, added)
		b.count.Scheduled = true
		if at(b.stored.Object, "spec", "suspend") != true {
			b.count.Wanted = jobPods(at(b.stored.Object, "spec", "jobTemplate"))
		}
		return "job"
	default:
		return ""
	}
}

// ownedBy keeps what a controller takes from the template's metadata, and adds its own.
func (b *podBuilder) ownedBy(apiVersion, kind, name string, added labels.Set) {
	podLabels, annotations, finalizers := labels.Merge(b.pod.GetLabels(), added), b.pod.GetAnnotations(), b.pod.GetFinalizers()
	delete(b.pod.Object, "metadata")
	b.pod.SetAPIVersion("v1")
	b.pod.SetKind("Pod")
	b.pod.SetNamespace(b.stored.GetNamespace())
	b.pod.SetGenerateName(name + "-")
	b.pod.SetLabels(podLabels)
	b.pod.SetAnnotations(annotations)
	b.pod.SetFinalizers(finalizers)
	// No blockOwnerDeletion: setting it can need a permission that only the controller has.
	owner := metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, UID: b.stored.GetUID(), Controller: new(true)}
	b.pod.SetOwnerReferences([]metav1.OwnerReference{owner})
}

// statefulPod is the first Pod that does not exist yet, with a volume for each claim template.
func (b *podBuilder) statefulPod() {
	set := b.stored.GetName()
	ordinal := intAt(b.stored.Object, 0, "spec", "ordinals", "start") + intAt(b.live, 0, "status", "replicas")
	name := fmt.Sprintf("%s-%d", set, ordinal)
	b.ownedBy("apps/v1", "StatefulSet", set, labels.Set{
		appsv1.ControllerRevisionHashLabelKey: set + "-" + templateHash, appsv1.StatefulSetPodNameLabel: name,
		appsv1.PodIndexLabel: strconv.Itoa(ordinal),
	})
	b.pod.SetName(name)
	spec, ok := b.pod.Object["spec"].(fields)
	if !ok {
		return
	}
	spec["hostname"], spec["subdomain"] = name, stringAt(b.stored.Object, "spec", "serviceName")
	for _, template := range listAt(b.stored.Object, "spec", "volumeClaimTemplates") {
		claim := stringAt(template, "metadata", "name")
		others := slices.DeleteFunc(listAt(spec, "volumes"), func(volume value) bool { return stringAt(volume, "name") == claim })
		spec["volumes"] = append(others, fields{"name": claim, "persistentVolumeClaim": fields{"claimName": claim + "-" + name}})
	}
}

func (b *podBuilder) observed() bool { return intAt(b.live, 0, "status", "observedGeneration") > 0 }

// running is how many Pods there are: as the status counts them, or as asked for if no controller has reported.
func (b *podBuilder) running(asked int, statusField string, reported bool) int {
	if reported {
		return intAt(b.live, 0, "status", statusField)
	}
	return asked
}

func (b *podBuilder) replicas() {
	b.count.Wanted = intAt(b.stored.Object, 1, "spec", "replicas")
	b.count.Added = b.count.Wanted - b.running(intAt(b.live, 0, "spec", "replicas"), "replicas", b.observed())
}

// daemons assumes that a new DaemonSet finds one node.
func (b *podBuilder) daemons() {
	b.count.Wanted = 1
	if b.live == nil {
		b.count.Added = 1
	} else if b.observed() {
		b.count.Wanted = intAt(b.live, 0, "status", "desiredNumberScheduled")
		b.count.Added = b.count.Wanted - intAt(b.live, 0, "status", "currentNumberScheduled")
	}
}

func (b *podBuilder) rollout(strategyField string) {
	strategy := at(b.stored.Object, "spec", strategyField)
	changed := !reflect.DeepEqual(at(b.live, "spec", "template"), at(b.stored.Object, "spec", "template"))
	underWay := b.stored.GetKind() == "Deployment" && b.observed() &&
		intAt(b.live, 0, "status", "updatedReplicas") < intAt(b.live, 0, "status", "replicas")
	if b.live == nil || b.count.Wanted == 0 || (!changed && !underWay) ||
		stringAt(strategy, "type") == "OnDelete" || at(b.stored.Object, "spec", "paused") == true {
		return
	}
	b.count.Rollout = evidence.DeleteFirst
	if b.surges(strategy) {
		b.count.Rollout = evidence.CreateFirst
	}
}

// surges reports whether a rollout must create a Pod before it may delete one.
func (b *podBuilder) surges(strategy value) bool {
	unavailable := intstr.Parse(fmt.Sprint(at(strategy, "rollingUpdate", "maxUnavailable")))
	// A Deployment rounds a percentage down, and a DaemonSet up.
	spare, err := intstr.GetScaledValueFromIntOrPercent(&unavailable, b.count.Wanted, b.stored.GetKind() == "DaemonSet")
	surge := fmt.Sprint(at(strategy, "rollingUpdate", "maxSurge"))
	return err == nil && spare == 0 && surge != "0" && surge != "0%"
}

// jobPods is how many Pods a Job runs at once.
func jobPods(job value) int {
	finished := slices.ContainsFunc(listAt(job, "status", "conditions"), func(condition value) bool {
		return stringAt(condition, "status") == "True" && slices.Contains([]string{"Complete", "Failed"}, stringAt(condition, "type"))
	})
	if job == nil || finished || at(job, "spec", "suspend") == true {
		return 0
	}
	parallelism := intAt(job, 1, "spec", "parallelism")
	return min(parallelism, intAt(job, parallelism, "spec", "completions")-intAt(job, 0, "status", "succeeded"))
}

func intAt(v value, absent int, path ...string) int {
	if n, ok := at(v, path...).(int64); ok {
		return int(n)
	}
	return absent
}
