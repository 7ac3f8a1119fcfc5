package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Inspect says why kubectl apply would refuse an object without sending it, or returns nil.
func Inspect(object *unstructured.Unstructured) *evidence.Flaw {
	if flaw := undecodable(fields{"metadata": object.Object["metadata"]}, &metav1.PartialObjectMetadata{}); flaw != nil {
		return flaw
	}
	switch {
	case object.GetName() == "" && object.GetGenerateName() != "":
		return &evidence.Flaw{Field: "metadata.generateName", Message: "cannot be used with apply: give a name, or use kubectl create"}
	case object.GetName() == "":
		return &evidence.Flaw{Field: "metadata.name", Message: "is not set"}
	}
	for _, field := range []string{"name", "namespace"} {
		if problems := content.IsPathSegmentName(stringAt(object.Object, "metadata", field)); len(problems) > 0 {
			return &evidence.Flaw{Field: "metadata." + field, Message: problems[0]}
		}
	}
	return nil
}

// Defines lists the kinds that a CustomResourceDefinition serves.
func Defines(object *unstructured.Unstructured) (kinds []metav1.TypeMeta) {
	if object.GetKind() != "CustomResourceDefinition" {
		return nil
	}
	group, kind := stringAt(object.Object, "spec", "group"), stringAt(object.Object, "spec", "names", "kind")
	for _, version := range listAt(object.Object, "spec", "versions") {
		if at(version, "served") == true {
			kinds = append(kinds, metav1.TypeMeta{APIVersion: group + "/" + stringAt(version, "name"), Kind: kind})
		}
	}
	return kinds
}

// Role is what a role binding grants, as "Kind/name", and empty for other objects.
func Role(object *unstructured.Unstructured) string {
	if !strings.HasSuffix(object.GetKind(), "RoleBinding") {
		return ""
	}
	return stringAt(object.Object, "roleRef", "kind") + "/" + stringAt(object.Object, "roleRef", "name")
}
