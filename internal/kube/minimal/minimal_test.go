package minimal

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestEverySampleIsValidInARestrictedNamespace(t *testing.T) {
	l := lab.Start(t)
	l.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	admin, err := client.New(l.AdminConfig, client.Options{FieldValidation: "Strict"})
	l.Must(err)
	for resource := range samples() {
		object, _ := For(resource)
		object.SetNamespace("strict")
		if err := admin.Create(t.Context(), object, client.DryRunAll); err != nil {
			t.Errorf("%s: %v", resource, err)
		}
		if mapping, err := admin.RESTMapper().RESTMapping(object.GroupVersionKind().GroupKind()); err != nil || mapping.Resource.GroupResource() != resource {
			t.Errorf("%s is filed under the wrong resource: %v %v", resource, mapping, err)
		}
	}
}
