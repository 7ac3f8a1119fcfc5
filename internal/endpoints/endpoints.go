// Package endpoints counts what stands behind a Service. It is pure.
package endpoints

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Count picks a Service's slices from all, and counts each of its pods once.
func Count(namespace, service string, all []discoveryv1.EndpointSlice) evidence.Backend {
	backend := evidence.Backend{Namespace: namespace, Name: service}
	// A dual-stack pod is in a slice of each family.
	seen := sets.New[string]()
	for _, slice := range all {
		if slice.Namespace != namespace || slice.Labels[discoveryv1.LabelServiceName] != service {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			pod := ptr.Deref(endpoint.TargetRef, corev1.ObjectReference{}).Name
			id := cmp.Or(pod, strings.Join(endpoint.Addresses, ","))
			if seen.Has(id) {
				continue
			}
			seen.Insert(id)
			backend.Endpoints++
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				backend.Ready, backend.Pod = backend.Ready+1, pod
			}
		}
	}
	return backend
}
