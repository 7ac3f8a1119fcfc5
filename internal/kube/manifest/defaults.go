package manifest

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// apiDefault is a value that the server fills in when a manifest leaves it out.
type apiDefault struct {
	// kinds is empty for any kind. Each of endings is how a field's shape ends; one that starts with ":" is a whole path.
	kinds, endings string
	is             func(stored value, p place) bool
}

func equals(defaults ...value) func(value, place) bool {
	return func(v value, _ place) bool {
		return slices.ContainsFunc(defaults, func(d value) bool { return bytes.Equal(encode(d), encode(v)) })
	}
}

func sibling(name string) func(value, place) bool {
	return func(v value, p place) bool { return reflect.DeepEqual(v, at(p.parent, name)) }
}

func generated(value, place) bool { return true }

const webhookKinds = "MutatingWebhookConfiguration ValidatingWebhookConfiguration"

// apiDefaults are folded out of the diff.
var apiDefaults = []apiDefault{
	// Pods and Pod templates.
	{"", ".spec.dnsPolicy", equals("ClusterFirst")},
	{"", ".spec.restartPolicy", equals("Always")},
	{"", ".spec.schedulerName", equals("default-scheduler")},
	{"", ".spec.terminationGracePeriodSeconds", equals(30)},
	{"", ".spec.enableServiceLinks", equals(true)},
	{"", ".spec.serviceAccount", sibling("serviceAccountName")},
	{"", "[].terminationMessagePath", equals("/dev/termination-log")},
	{"", "[].terminationMessagePolicy", equals("File")},
	{"", "[].imagePullPolicy", pullPolicyOfImage},
	{"", ".ports[].protocol", equals("TCP")},
	{"Pod", ".ports[].hostPort", sibling("containerPort")},
	{"", "Probe.timeoutSeconds Probe.successThreshold", equals(1)},
	{"", "Probe.periodSeconds", equals(10)},
	{"", "Probe.failureThreshold", equals(3)},
	{"", ".httpGet.scheme", equals("HTTP")},
	{"", ".httpGet.path", equals("/")},
	{"", ".fieldRef.apiVersion", equals("v1")},
	{"", ".resourceFieldRef.divisor", equals("0")},
	{"", ".defaultMode", equals(0o644)},
	{"", ".serviceAccountToken.expirationSeconds", equals(3600)},
	{"", ".spec.volumeMode", equals("Filesystem")},

	// What the built-in plugins give every Pod.
	{"Pod", ":.spec.serviceAccountName", equals("default")},
	{"Pod", ":.spec.priority", generated},
	{"Pod PriorityClass", ".preemptionPolicy", equals("PreemptLowerPriority")},
	{"Pod", ":.spec.volumes[] .volumeMounts[]", tokenVolume},
	{"Pod", ":.spec.tolerations[]", nodeToleration},

	// Workloads.
	{"Deployment ReplicaSet StatefulSet ReplicationController", ":.spec.replicas", equals(1)},
	{"Deployment StatefulSet DaemonSet", ":.spec.revisionHistoryLimit", equals(10)},
	{"Deployment StatefulSet DaemonSet", ":.spec.strategy.type :.spec.updateStrategy.type", equals("RollingUpdate")},
	{"Deployment", ":.spec.progressDeadlineSeconds", equals(600)},
	{"Deployment", ".rollingUpdate.maxSurge .rollingUpdate.maxUnavailable", equals("25%")},
	{"StatefulSet DaemonSet", ".rollingUpdate.maxUnavailable", equals(1)},
	{"StatefulSet", ":.spec.podManagementPolicy", equals("OrderedReady")},
	{"StatefulSet", ".whenDeleted .whenScaled", equals("Retain")},
	{"StatefulSet", ".volumeClaimTemplates[].apiVersion .volumeClaimTemplates[].kind .volumeClaimTemplates[].status", generated},
	{"DaemonSet", ".deprecated.daemonset.template.generation", generated},
	{"Job", ":.spec.backoffLimit", equals(6, math.MaxInt32)},
	{"Job", ":.spec.completions :.spec.parallelism", equals(1)},
	{"Job", ":.spec.completionMode", equals("NonIndexed")},
	{"Job", ":.spec.podReplacementPolicy", equals("TerminatingOrFailed", "Failed")},
	{"Job", "controller-uid job-name", generated},
	{"Job ReplicationController", ":.spec.selector", generated},
	{"Job ReplicationController", ":.metadata.labels", templateLabels},
	{"CronJob", ":.spec.concurrencyPolicy", equals("Allow")},
	{"CronJob", ":.spec.successfulJobsHistoryLimit", equals(3)},
	{"CronJob", ":.spec.failedJobsHistoryLimit", equals(1)},

	// Services.
	{"Service", ":.spec.type", equals("ClusterIP")},
	{"Service", ".clusterIP .clusterIPs .ipFamilies .ipFamilyPolicy .healthCheckNodePort .ports[].nodePort", generated},
	{"Service", ".ports[].targetPort", sibling("port")},
	{"Service", ".sessionAffinity", equals("None")},
	{"Service", ".clientIP.timeoutSeconds", equals(10800)},
	{"Service", ".internalTrafficPolicy .externalTrafficPolicy", equals("Cluster")},
	{"Service", ".allocateLoadBalancerNodePorts", equals(true)},

	// Other kinds.
	{"Secret", ":.type", equals("Opaque")},
	{"Namespace", ":.spec.finalizers", equals([]string{"kubernetes"})},
	{"Namespace", ".labels." + corev1.LabelMetadataName, generated},
	{"PersistentVolumeClaim", ":.metadata.finalizers[]", equals("kubernetes.io/pvc-protection")},
	{"PersistentVolume", ":.metadata.finalizers[]", equals("kubernetes.io/pv-protection")},
	{"PersistentVolume", ":.spec.persistentVolumeReclaimPolicy", equals("Retain")},
	{"StorageClass", ":.reclaimPolicy", equals("Delete")},
	{"StorageClass", ":.volumeBindingMode", equals("Immediate")},
	{"RoleBinding ClusterRoleBinding", ".apiGroup", equals("rbac.authorization.k8s.io")},
	{"NetworkPolicy", ":.spec.policyTypes", generated},
	{"LimitRange", ":.spec.limits[].default", sibling("max")},
	{"LimitRange", ":.spec.limits[].defaultRequest", sibling("default")},
	{"HorizontalPodAutoscaler", ":.spec.minReplicas", equals(1)},
	{"HorizontalPodAutoscaler", ":.spec.metrics .policies", generated},
	{"HorizontalPodAutoscaler", ".selectPolicy", equals("Max")},
	{"CustomResourceDefinition", ":.spec.conversion.strategy", equals("None")},
	{"CustomResourceDefinition", ":.spec.names.listKind :.spec.names.singular", generated},
	{webhookKinds + " CustomResourceDefinition APIService", ".service.port", equals(443)},
	{webhookKinds + " ValidatingAdmissionPolicy", ".failurePolicy", equals("Fail")},
	{webhookKinds, ".timeoutSeconds", equals(10)},
	{webhookKinds, ".reinvocationPolicy", equals("Never")},
	{"", ".matchPolicy", equals("Equivalent")},
	{"", ".rules[].scope .resourceRules[].scope .excludeResourceRules[].scope", equals("*")},
}

func (p place) isDefault(stored value) bool {
	kind := stringAt(p.object, "kind")
	// A Pod's request defaults to its limit.
	_, resourceName, isRequest := strings.Cut(p.shape, ".resources.requests.")
	if isRequest && kind == "Pod" && reflect.DeepEqual(stored, at(p.grandparent, "limits", resourceName)) {
		return true
	}
	return slices.ContainsFunc(apiDefaults, func(d apiDefault) bool {
		return anyWord(d.endings, func(ending string) bool { return strings.HasSuffix(p.shape, ending) }) &&
			(d.kinds == "" || anyWord(d.kinds, func(k string) bool { return k == kind })) && d.is(stored, p)
	})
}

func anyWord(words string, fits func(string) bool) bool {
	for word := range strings.SplitSeq(words, " ") {
		if fits(word) {
			return true
		}
	}
	return false
}

func pullPolicyOfImage(v value, p place) bool {
	image, _, pinned := strings.Cut(stringAt(p.parent, "image"), "@")
	_, tag, tagged := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	if tag == "latest" || (!tagged && !pinned) {
		return v == "Always"
	}
	return v == "IfNotPresent"
}

func tokenVolume(v value, _ place) bool {
	return strings.HasPrefix(stringAt(v, "name"), "kube-api-access-")
}

func nodeToleration(v value, _ place) bool {
	return slices.Contains([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, stringAt(v, "key"))
}

func templateLabels(v value, p place) bool {
	return reflect.DeepEqual(v, at(p.object, "spec", "template", "metadata", "labels"))
}

// serverOwned fields say nothing of what admission did, whatever the manifest gives for them.
func serverOwned(p place) bool {
	_, shape, _ := strings.Cut(p.shape, ":.")
	if name, ok := strings.CutPrefix(shape, "metadata."); ok {
		return slices.Contains([]string{
			"name", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink",
			"annotations." + corev1.LastAppliedConfigAnnotation,
		}, name)
	}
	return shape == "status"
}

// plugin names the built-in admission plugin that is known to add a field, and tells whether it signed its work.
func (p place) plugin() (name string, signed bool) {
	const limitRanger = "kubernetes.io/limit-ranger"
	ranged := stringAt(p.object, "metadata", "annotations", limitRanger) != ""
	if ranged && (strings.HasSuffix(p.shape, limitRanger) || strings.Contains(p.shape, "[].resources.")) {
		return "LimitRanger", true
	}
	return pluginFields[p.shape], false
}

var pluginFields = map[string]string{
	"Pod:.spec.imagePullSecrets[]":                 "ServiceAccount",
	"Pod:.spec.priorityClassName":                  "Priority",
	"Pod:.spec.overhead.cpu":                       "RuntimeClass",
	"Pod:.spec.overhead.memory":                    "RuntimeClass",
	"PersistentVolumeClaim:.spec.storageClassName": "DefaultStorageClass",
	"Ingress:.spec.ingressClassName":               "DefaultIngressClass",
}
