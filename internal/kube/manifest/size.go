package manifest

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// AnnotationSizes measures an object's own annotations, and the one that a client-side apply adds.
func AnnotationSizes(object *unstructured.Unstructured) (own, lastApplied int64) {
	for key, annotation := range annotated(object).GetAnnotations() {
		if size := int64(len(key) + len(annotation)); key == corev1.LastAppliedConfigAnnotation {
			lastApplied = size
		} else {
			own += size
		}
	}
	return own, lastApplied
}

// StoredSize is an object's size in etcd: protobuf for built-in kinds, and JSON for custom ones.
// The server drops managedFields from an object that is too large with them, unless it was applied server-side.
func StoredSize(object *unstructured.Unstructured, serverSide bool) int64 {
	if !serverSide {
		object = object.DeepCopy()
		object.SetManagedFields(nil)
	}
	typed, err := scheme.Scheme.New(object.GroupVersionKind())
	if message, ok := typed.(interface{ Size() int }); err == nil && ok &&
		runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) == nil {
		return int64(message.Size())
	}
	return int64(len(encode(object.Object)))
}
