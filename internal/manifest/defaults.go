package manifest

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// apiDefault is a value that the server fills in when a manifest leaves it out.
type apiDefault struct {
	// ending is how the field's shape ends. One that starts with ":" is a whole path, of any kind unless kinds is set.
	ending, kinds string
	is            isFilledIn
}

type isFilledIn = func(stored value, p place, object *unstructured.Unstructured) bool

func equals(json ...string) isFilledIn {
	return func(v value, _ place, _ *unstructured.Unstructured) bool {
		return slices.Contains(json, string(encode(v)))
	}
}

func sibling(name string) isFilledIn {
	return func(v value, p place, _ *unstructured.Unstructured) bool {
		return reflect.DeepEqual(v, at(p.parent, name))
	}
}

func generated(value, place, *unstructured.Unstructured) bool { return true }

const webhookKinds = "MutatingWebhookConfiguration ValidatingWebhookConfiguration"

// apiDefaults are folded out of the diff. docs/manifests.md states them.
var apiDefaults = []apiDefault{
	// Pods and Pod templates.
	{".spec.dnsPolicy", "", equals(`"ClusterFirst"`)},
	{".spec.restartPolicy", "", equals(`"Always"`)},
	{".spec.schedulerName", "", equals(`"default-scheduler"`)},
	{".spec.terminationGracePeriodSeconds", "", equals(`30`)},
	{".spec.enableServiceLinks", "", equals(`true`)},
	{".spec.serviceAccount", "", sibling("serviceAccountName")},
	{"[].terminationMessagePath", "", equals(`"/dev/termination-log"`)},
	{"[].terminationMessagePolicy", "", equals(`"File"`)},
	{"[].imagePullPolicy", "", pullPolicyOfImage},
	{".ports[].protocol", "", equals(`"TCP"`)},
	{".ports[].hostPort", "Pod", sibling("containerPort")},
	{"Probe.timeoutSeconds", "", equals(`1`)},
	{"Probe.periodSeconds", "", equals(`10`)},
	{"Probe.successThreshold", "", equals(`1`)},
	{"Probe.failureThreshold", "", equals(`3`)},
	{".httpGet.scheme", "", equals(`"HTTP"`)},
	{".httpGet.path", "", equals(`"/"`)},
	{".fieldRef.apiVersion", "", equals(`"v1"`)},
	{".resourceFieldRef.divisor", "", equals(`"0"`)},
	{".defaultMode", "", equals(`420`)},
	{".serviceAccountToken.expirationSeconds", "", equals(`3600`)},
	{".spec.volumeMode", "", equals(`"Filesystem"`)},

	// What the built-in plugins give every Pod.
	{":.spec.serviceAccountName", "Pod", equals(`"default"`)},
	{":.spec.priority", "Pod", generated},
	{":.spec.preemptionPolicy", "Pod", equals(`"PreemptLowerPriority"`)},
	{":.spec.volumes[]", "Pod", tokenVolume},
	{".volumeMounts[]", "Pod", tokenVolume},
	{":.spec.tolerations[]", "Pod", nodeToleration},

	// Workloads.
	{":.spec.replicas", "Deployment ReplicaSet StatefulSet ReplicationController", equals(`1`)},
	{":.spec.revisionHistoryLimit", "Deployment StatefulSet DaemonSet", equals(`10`)},
	{":.spec.progressDeadlineSeconds", "Deployment", equals(`600`)},
	{":.spec.strategy.type", "Deployment", equals(`"RollingUpdate"`)},
	{":.spec.updateStrategy.type", "StatefulSet DaemonSet", equals(`"RollingUpdate"`)},
	{".rollingUpdate.maxSurge", "Deployment", equals(`"25%"`)},
	{".rollingUpdate.maxUnavailable", "Deployment", equals(`"25%"`)},
	{".rollingUpdate.maxUnavailable", "StatefulSet DaemonSet", equals(`1`)},
	{":.spec.podManagementPolicy", "StatefulSet", equals(`"OrderedReady"`)},
	{"RetentionPolicy.whenDeleted", "StatefulSet", equals(`"Retain"`)},
	{"RetentionPolicy.whenScaled", "StatefulSet", equals(`"Retain"`)},
	{".volumeClaimTemplates[].apiVersion", "StatefulSet", generated},
	{".volumeClaimTemplates[].kind", "StatefulSet", generated},
	{".volumeClaimTemplates[].status", "StatefulSet", generated},
	{".deprecated.daemonset.template.generation", "DaemonSet", generated},
	{":.spec.backoffLimit", "Job", equals(`6`, `2147483647`)},
	{":.spec.completions", "Job", equals(`1`)},
	{":.spec.parallelism", "Job", equals(`1`)},
	{":.spec.completionMode", "Job", equals(`"NonIndexed"`)},
	{":.spec.podReplacementPolicy", "Job", equals(`"TerminatingOrFailed"`, `"Failed"`)},
	{":.spec.selector", "Job ReplicationController", generated},
	{"controller-uid", "Job", generated},
	{"job-name", "Job", generated},
	{":.metadata.labels", "Job ReplicationController", templateLabels},
	{":.spec.concurrencyPolicy", "CronJob", equals(`"Allow"`)},
	{":.spec.successfulJobsHistoryLimit", "CronJob", equals(`3`)},
	{":.spec.failedJobsHistoryLimit", "CronJob", equals(`1`)},

	// Services.
	{":.spec.type", "Service", equals(`"ClusterIP"`)},
	{":.spec.clusterIP", "Service", generated},
	{":.spec.clusterIPs", "Service", generated},
	{":.spec.ipFamilies", "Service", generated},
	{":.spec.ipFamilyPolicy", "Service", generated},
	{":.spec.healthCheckNodePort", "Service", generated},
	{":.spec.ports[].nodePort", "Service", generated},
	{":.spec.ports[].targetPort", "Service", sibling("port")},
	{":.spec.sessionAffinity", "Service", equals(`"None"`)},
	{".clientIP.timeoutSeconds", "Service", equals(`10800`)},
	{"TrafficPolicy", "Service", equals(`"Cluster"`)},
	{":.spec.allocateLoadBalancerNodePorts", "Service", equals(`true`)},

	// Other kinds.
	{":.type", "Secret", equals(`"Opaque"`)},
	{":.spec.finalizers", "Namespace", equals(`["kubernetes"]`)},
	{".labels." + corev1.LabelMetadataName, "Namespace", generated},
	{":.metadata.finalizers[]", "PersistentVolumeClaim", equals(`"kubernetes.io/pvc-protection"`)},
	{":.metadata.finalizers[]", "PersistentVolume", equals(`"kubernetes.io/pv-protection"`)},
	{":.spec.persistentVolumeReclaimPolicy", "PersistentVolume", equals(`"Retain"`)},
	{":.reclaimPolicy", "StorageClass", equals(`"Delete"`)},
	{":.volumeBindingMode", "StorageClass", equals(`"Immediate"`)},
	{":.preemptionPolicy", "PriorityClass", equals(`"PreemptLowerPriority"`)},
	{".apiGroup", "RoleBinding ClusterRoleBinding", equals(`"rbac.authorization.k8s.io"`)},
	{":.spec.policyTypes", "NetworkPolicy", generated},
	{":.spec.limits[].default", "LimitRange", sibling("max")},
	{":.spec.limits[].defaultRequest", "LimitRange", sibling("default")},
	{":.spec.minReplicas", "HorizontalPodAutoscaler", equals(`1`)},
	{":.spec.metrics", "HorizontalPodAutoscaler", generated},
	{".policies", "HorizontalPodAutoscaler", generated},
	{".selectPolicy", "HorizontalPodAutoscaler", equals(`"Max"`)},
	{":.spec.conversion.strategy", "CustomResourceDefinition", equals(`"None"`)},
	{":.spec.names.listKind", "CustomResourceDefinition", generated},
	{":.spec.names.singular", "CustomResourceDefinition", generated},
	{".service.port", webhookKinds + " CustomResourceDefinition APIService", equals(`443`)},
	{".failurePolicy", webhookKinds + " ValidatingAdmissionPolicy", equals(`"Fail"`)},
	{".timeoutSeconds", webhookKinds, equals(`10`)},
	{".reinvocationPolicy", webhookKinds, equals(`"Never"`)},
	{".matchPolicy", "", equals(`"Equivalent"`)},
	{".rules[].scope", "", equals(`"*"`)},
	{"Rules[].scope", "", equals(`"*"`)},
}

func isDefault(p place, stored value, object *unstructured.Unstructured) bool {
	// A Pod's request defaults to its limit.
	_, resourceName, isRequest := strings.Cut(p.shape, ".resources.requests.")
	if isRequest && object.GetKind() == "Pod" && reflect.DeepEqual(stored, at(p.grandparent, "limits", resourceName)) {
		return true
	}
	return slices.ContainsFunc(apiDefaults, func(d apiDefault) bool {
		return strings.HasSuffix(p.shape, d.ending) &&
			(d.kinds == "" || slices.Contains(strings.Fields(d.kinds), object.GetKind())) && d.is(stored, p, object)
	})
}

func pullPolicyOfImage(v value, p place, _ *unstructured.Unstructured) bool {
	image, _, pinned := strings.Cut(stringAt(p.parent, "image"), "@")
	_, tag, tagged := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	if tag == "latest" || (!tagged && !pinned) {
		return v == "Always"
	}
	return v == "IfNotPresent"
}

func tokenVolume(v value, _ place, _ *unstructured.Unstructured) bool {
	return strings.HasPrefix(stringAt(v, "name"), "kube-api-access-")
}

func nodeToleration(v value, _ place, _ *unstructured.Unstructured) bool {
	return slices.Contains([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, stringAt(v, "key"))
}

func templateLabels(v value, _ place, object *unstructured.Unstructured) bool {
	return reflect.DeepEqual(v, at(object.Object, "spec", "template", "metadata", "labels"))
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
