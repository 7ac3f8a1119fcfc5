package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// plugin names the built-in admission plugin that is known to add a field, and tells whether it signed its work.
func plugin(p place, object *unstructured.Unstructured) (name string, signed bool) {
	const limitRanger = "kubernetes.io/limit-ranger"
	ranged := stringAt(object.Object, "metadata", "annotations", limitRanger) != ""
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
