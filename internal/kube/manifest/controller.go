package manifest

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// ReplicaSetOf is the ReplicaSet that the controller of a stored Deployment would create.
func ReplicaSetOf(deployment *unstructured.Unstructured) *unstructured.Unstructured {
	spec, copied := fields{}, deployment.DeepCopy().Object
	for _, name := range []string{"replicas", "minReadySeconds", "selector", "template"} {
		if v := at(copied, "spec", name); v != nil {
			spec[name] = v
		}
	}
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	_ = unstructured.SetNestedField(spec, templateHash, "selector", "matchLabels", hashLabel)
	_ = unstructured.SetNestedField(spec, templateHash, "template", "metadata", "labels", hashLabel)
	podLabels, _, _ := unstructured.NestedStringMap(spec, "template", "metadata", "labels")

	set := &unstructured.Unstructured{Object: fields{"spec": spec}}
	set.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	set.SetNamespace(deployment.GetNamespace())
	set.SetName(deployment.GetName() + "-" + templateHash)
	set.SetLabels(labels.Set(podLabels))
	set.SetAnnotations(deployment.GetAnnotations())
	set.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: deployment.GetAPIVersion(), Kind: deployment.GetKind(), Name: deployment.GetName(), UID: deployment.GetUID(),
		Controller: new(true),
	}})
	return set
}

// JobOf is the Job that the controller of a stored CronJob would create.
func JobOf(cronJob *unstructured.Unstructured) *unstructured.Unstructured {
	template, _ := at(cronJob.DeepCopy().Object, "spec", "jobTemplate").(fields)
	job := &unstructured.Unstructured{Object: template}
	job.SetGroupVersionKind(batchv1.SchemeGroupVersion.WithKind("Job"))
	job.SetNamespace(cronJob.GetNamespace())
	job.SetName(cronJob.GetName() + "-" + scheduleTime)
	job.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: cronJob.GetAPIVersion(), Kind: cronJob.GetKind(), Name: cronJob.GetName(), UID: cronJob.GetUID(), Controller: new(true),
	}})
	return job
}
