package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

var (
	// Verbs that have no HTTP request of their own: the server checks them while it handles another verb.
	specialVerbs = []string{"bind", "escalate", "impersonate", "approve", "sign", "attest", "use"}
	urlVerbs     = []string{"get", "post", "put", "patch", "delete", "head", "options"}
)

// WellKnownURLs are asked about even where no rule that can be read names them.
var WellKnownURLs = []string{"/api", "/apis", "/healthz", "/livez", "/logs", "/metrics", "/readyz", "/version"}

// Verbs lists the verbs that Kubernetes itself asks about.
func Verbs() []string { return slices.Concat(catalog.Verbs, specialVerbs, impersonationVerbs) }

// authorizedResources is what the server authorizes although discovery does not list it. It has no version.
var authorizedResources = []catalog.Resource{
	authorizedOnly("", "users", "impersonate"),
	authorizedOnly("", "groups", "impersonate"),
	authorizedOnly("", "serviceaccounts", "impersonate"),
	authorizedOnly("authentication.k8s.io", "uids", "impersonate"),
	authorizedOnly("authentication.k8s.io", "userextras", "impersonate"),
	authorizedOnly("certificates.k8s.io", "signers", "approve", "sign", "attest"),
	authorizedOnly(rbacv1.GroupName, "roles", "bind", "escalate"),
	authorizedOnly(rbacv1.GroupName, "clusterroles", "bind", "escalate"),
}

func authorizedOnly(group, resource string, verbs ...string) catalog.Resource {
	return catalog.Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: group, Resource: resource},
		Singular:             strings.TrimSuffix(resource, "s"), Verbs: verbs,
		Namespaced: resource == "serviceaccounts" || resource == "roles",
	}
}

// API is everything that can be asked about on one cluster, in the server's order of preference.
type API struct {
	// Catalog has one version of each resource.
	catalog.Catalog
	index map[schema.GroupResource]int
	// groupsServing counts the groups that have a resource of each name.
	groupsServing map[string]int
	// noDiscovery is true when discovery gave nothing.
	noDiscovery bool
}

// NewAPI adds to a catalog what discovery leaves out. The catalog is nil if discovery failed.
func NewAPI(served *catalog.Catalog) *API {
	if served == nil {
		served = catalog.New(nil)
	}
	api := &API{Catalog: catalog.Catalog{Stale: served.Stale}, index: map[schema.GroupResource]int{}, groupsServing: map[string]int{}}
	api.noDiscovery = len(served.Resources) == 0
	api.add(slices.Concat(served.Resources, authorizedResources))
	return api
}

func (a *API) add(resources []catalog.Resource) {
	for _, resource := range resources {
		at, known := a.index[resource.GroupResource()]
		switch {
		case !known:
			a.index[resource.GroupResource()] = len(a.Resources)
			a.Resources = append(a.Resources, resource)
			a.groupsServing[resource.Resource]++
		case resource.Version == "":
			a.Resources[at].Verbs = slices.Concat(a.Resources[at].Verbs, resource.Verbs)
		}
	}
}

// Resource finds the preferred version of a resource.
func (a *API) Resource(resource schema.GroupResource) (catalog.Resource, bool) {
	if at, known := a.index[resource]; known {
		return a.Resources[at], true
	}
	return catalog.Resource{}, false
}

// Names lists each resource as the command line takes it, for completion.
func (a *API) Names() []string {
	names := make([]string, len(a.Resources))
	for i, resource := range a.Resources {
		names[i] = resource.GroupResource().String()
	}
	slices.Sort(names)
	return names
}

// Subresources lists those of a resource as typed, for completion.
func (a *API) Subresources(typed string) []string {
	word, _, _ := strings.Cut(typed, "/")
	if resource, found := catalog.Find(a.Resources, word); found {
		return subresourceNames(resource)
	}
	return nil
}

// undiscovered reports whether the group may serve resources that discovery did not tell of.
func (a *API) undiscovered(group string) bool {
	return a.noDiscovery || slices.Contains(a.StaleGroups(), group)
}

func subresourceNames(resource catalog.Resource) []string {
	var names []string
	for _, sub := range resource.Subresources {
		names = append(names, sub.Name)
	}
	if resource.Group == "" && resource.Resource == "nodes" {
		// The kubelet asks the apiserver about these.
		names = append(names, "checkpoint", "configz", "healthz", "log", "metrics", "pods", "spec", "stats")
	}
	return names
}

// knownSubresource reports whether anything ever asks about this subresource.
func knownSubresource(resource catalog.Resource, subresource string) bool {
	return subresource == "" || subresource == "finalizers" || resource.Resource == "userextras" ||
		slices.Contains(subresourceNames(resource), subresource)
}
