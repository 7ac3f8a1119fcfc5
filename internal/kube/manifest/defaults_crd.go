package manifest

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

// WithDefaults returns a custom resource with the defaults of its CustomResourceDefinition filled in.
func WithDefaults(object, definition *unstructured.Unstructured) *unstructured.Unstructured {
	filled := object.DeepCopy()
	for _, version := range listAt(definition.Object, "spec", "versions") {
		if stringAt(version, "name") == object.GroupVersionKind().Version {
			fill(filled.Object, at(version, "schema", "openAPIV3Schema"))
		}
	}
	return filled
}

func fill(v, schema value) {
	for _, item := range listAt(v) {
		fill(item, at(schema, "items"))
	}
	object, ok := v.(fields)
	if !ok {
		return
	}
	properties, _ := at(schema, "properties").(fields)
	for name, property := range properties {
		if preset := at(property, "default"); preset != nil && object[name] == nil {
			object[name] = runtime.DeepCopyJSONValue(preset)
		}
	}
	for name, child := range object {
		if property, ok := properties[name]; ok {
			fill(child, property)
		} else {
			fill(child, at(schema, "additionalProperties"))
		}
	}
}

// IsCustom reports whether a CustomResourceDefinition may be behind an API group.
func IsCustom(group string) bool {
	return !scheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}
