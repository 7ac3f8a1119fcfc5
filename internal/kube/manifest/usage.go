package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Usage is what a ResourceQuota charges for creating stored: its count, and a Pod's or a claim's resources.
func Usage(of schema.GroupResource, stored *unstructured.Unstructured) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{corev1.ResourceName("count/" + of.String()): one}
	if of.Group != "" {
		return usage
	}
	usage[corev1.ResourceName(of.Resource)] = one
	var pod corev1.Pod
	if of.Resource == "pods" && runtime.DefaultUnstructuredConverter.FromUnstructured(resourcesOf(stored), &pod) == nil {
		for name, amount := range resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{}) {
			usage[name], usage["requests."+name] = amount, amount
		}
		for name, amount := range resourcehelper.PodLimits(&pod, resourcehelper.PodResourcesOptions{}) {
			usage["limits."+name] = amount
		}
	}
	if storage, err := resource.ParseQuantity(stringAt(stored.Object, "spec", "resources", "requests", "storage")); err == nil {
		usage[corev1.ResourceRequestsStorage] = storage
	}
	return usage
}

// resourcesOf is the part of a Pod that a quota reads. Converting a whole Pod costs as much as its request.
func resourcesOf(pod *unstructured.Unstructured) fields {
	spec := fields{"overhead": at(pod.Object, "spec", "overhead"), "resources": at(pod.Object, "spec", "resources")}
	for _, list := range []string{"containers", "initContainers"} {
		var containers []value
		for _, container := range listAt(pod.Object, "spec", list) {
			containers = append(containers, fields{"resources": at(container, "resources"), "restartPolicy": at(container, "restartPolicy")})
		}
		spec[list] = containers
	}
	return fields{"spec": spec}
}
