// Package minimal makes the smallest valid objects, for dry runs. It is pure.
package minimal

import (
	_ "embed"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// NamePrefix begins the name of every sample, so that it can be told in a log.
const NamePrefix = "reqpath-probe-"

// NewName is a name for a sample that no object has, and no cache has seen.
func NewName() string { return NamePrefix + rand.String(8) }

//go:embed samples.yaml
var samplesYAML []byte

var samples = sync.OnceValue(func() map[schema.GroupResource]*unstructured.Unstructured {
	var list unstructured.UnstructuredList
	encoded, err := yaml.ToJSON(samplesYAML)
	if err == nil {
		err = list.UnmarshalJSON(encoded)
	}
	if err != nil {
		panic(err)
	}
	byResource := map[schema.GroupResource]*unstructured.Unstructured{}
	for _, object := range list.Items {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		object.SetGenerateName(NamePrefix)
		byResource[resource.GroupResource()] = &object
	}
	return byResource
})

// For returns a valid object of a built-in resource, with generateName set and no namespace.
func For(resource schema.GroupResource) (*unstructured.Unstructured, bool) {
	object, ok := samples()[resource]
	return object.DeepCopy(), ok
}

// Sensitive reports whether even a dry run there is likely to set off a security alert.
func Sensitive(resource schema.GroupResource, namespace string) bool {
	return strings.HasPrefix(namespace, "kube-") || resource == schema.GroupResource{Resource: "nodes"} ||
		resource.Group == "rbac.authorization.k8s.io" || resource.Group == "certificates.k8s.io"
}
