// Package catalog is what a cluster serves, as discovery and EndpointSlices tell it. It is pure.
package catalog

import (
	"cmp"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Catalog lists resources in the server's order: groups by priority, each group's preferred version first.
type Catalog struct {
	Resources []Resource
	// Stale lists the group versions whose own server did not answer discovery.
	Stale []schema.GroupVersion

	versions map[schema.GroupResource][]Resource
	kinds    map[schema.GroupVersionKind]Resource
}

// Resource is one version of one resource.
type Resource struct {
	schema.GroupVersionResource
	Kind         string
	Singular     string
	ShortNames   []string
	Namespaced   bool
	Verbs        []string
	Subresources []Subresource
}

// Subresource is a path below an object, such as scale or exec.
type Subresource struct {
	Name  string
	Verbs []string
}

// New indexes aggregated discovery documents.
func New(groups []discoveryv2.APIGroupDiscovery) *Catalog {
	c := &Catalog{versions: map[schema.GroupResource][]Resource{}, kinds: map[schema.GroupVersionKind]Resource{}}
	for _, group := range groups {
		for _, version := range group.Versions {
			groupVersion := schema.GroupVersion{Group: group.Name, Version: version.Version}
			if version.Freshness == discoveryv2.DiscoveryFreshnessStale {
				c.Stale = append(c.Stale, groupVersion)
			}
			for _, resource := range version.Resources {
				c.add(groupVersion, resource)
			}
		}
	}
	return c
}

func (c *Catalog) add(version schema.GroupVersion, found discoveryv2.APIResourceDiscovery) {
	resource := Resource{
		GroupVersionResource: version.WithResource(found.Resource),
		Singular:             found.SingularResource, ShortNames: found.ShortNames,
		Namespaced: found.Scope == discoveryv2.ScopeNamespace, Verbs: found.Verbs,
	}
	for _, sub := range found.Subresources {
		resource.Subresources = append(resource.Subresources, Subresource{Name: sub.Subresource, Verbs: sub.Verbs})
	}
	if found.ResponseKind != nil {
		resource.Kind = found.ResponseKind.Kind
		c.kinds[version.WithKind(resource.Kind)] = resource
	}
	c.Resources = append(c.Resources, resource)
	c.versions[resource.GroupResource()] = append(c.versions[resource.GroupResource()], resource)
}

// Versions returns every served version of a resource, the preferred one first.
func (c *Catalog) Versions(resource schema.GroupResource) []Resource { return c.versions[resource] }

// ForKind finds the resource that stores a kind.
func (c *Catalog) ForKind(kind schema.GroupVersionKind) (Resource, bool) {
	resource, ok := c.kinds[kind]
	return resource, ok
}

// Backend picks a Service's slices from all, and counts each of its pods once.
func Backend(namespace, service string, all []discoveryv1.EndpointSlice) evidence.Backend {
	backend, _ := BackendWithPods(namespace, service, all)
	return backend
}

// BackendWithPods also names the ready pods.
func BackendWithPods(namespace, service string, all []discoveryv1.EndpointSlice) (backend evidence.Backend, ready []string) {
	backend = evidence.Backend{Namespace: namespace, Name: service}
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
				ready = append(ready, pod)
			}
		}
	}
	// An endpoint need not be a pod.
	return backend, slices.DeleteFunc(ready, func(pod string) bool { return pod == "" })
}
