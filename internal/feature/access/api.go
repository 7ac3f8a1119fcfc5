package access

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// ResourceVerbs are the verbs of ordinary resources, in the order that the matrix draws them.
var ResourceVerbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}

var (
	// Verbs that have no HTTP request of their own: the server asks about them on the way.
	specialVerbs = []string{"bind", "escalate", "impersonate", "approve", "sign", "attest", "use"}
	urlVerbs     = []string{"get", "post", "put", "patch", "delete", "head", "options"}
)

// WellKnownURLs are asked about even where no rule that can be read names them.
var WellKnownURLs = []string{"/api", "/apis", "/healthz", "/livez", "/logs", "/metrics", "/readyz", "/version"}

// Verbs lists the verbs that Kubernetes itself asks about.
func Verbs() []string { return slices.Concat(ResourceVerbs, specialVerbs, impersonationVerbs) }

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
	resources []catalog.Resource
	index     map[schema.GroupResource]int
	// groupsServing counts the groups that have a resource of each name.
	groupsServing map[string]int
	stale         []schema.GroupVersion
	// noDiscovery is true when discovery gave nothing.
	noDiscovery bool
}

// NewAPI adds to a catalog what discovery leaves out. The catalog is nil if discovery failed.
func NewAPI(served *catalog.Catalog) *API {
	if served == nil {
		served = catalog.New(nil)
	}
	api := &API{index: map[schema.GroupResource]int{}, groupsServing: map[string]int{}, stale: served.Stale}
	api.noDiscovery = len(served.Resources) == 0
	api.add(slices.Concat(served.Resources, authorizedResources))
	return api
}

func (a *API) add(resources []catalog.Resource) {
	for _, resource := range resources {
		at, known := a.index[resource.GroupResource()]
		switch {
		case !known:
			a.index[resource.GroupResource()] = len(a.resources)
			a.resources = append(a.resources, resource)
			a.groupsServing[resource.Resource]++
		case resource.Version == "":
			a.resources[at].Verbs = slices.Concat(a.resources[at].Verbs, resource.Verbs)
		}
	}
}

// Resource finds the preferred version of a resource.
func (a *API) Resource(resource schema.GroupResource) (catalog.Resource, bool) {
	if at, known := a.index[resource]; known {
		return a.resources[at], true
	}
	return catalog.Resource{}, false
}

// Names lists each resource as the command line takes it, for completion.
func (a *API) Names() []string {
	names := make([]string, len(a.resources))
	for i, resource := range a.resources {
		names[i] = resource.GroupResource().String()
	}
	slices.Sort(names)
	return names
}

// Subresources lists those of a resource as typed, for completion.
func (a *API) Subresources(typed string) []string {
	word, _, _ := strings.Cut(typed, "/")
	if found := a.find(word); len(found) > 0 {
		return subresourceNames(found[0])
	}
	return nil
}

// StaleGroups lists the API groups whose own server did not answer discovery.
func (a *API) StaleGroups() []string {
	var groups []string
	for _, version := range a.stale {
		groups = append(groups, version.Group)
	}
	return slices.Compact(groups)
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

// isCalled reports whether a word is one of the resource's names, in any case.
func isCalled(resource catalog.Resource, word string) bool {
	return slices.ContainsFunc(allNames(resource), func(name string) bool { return name != "" && strings.EqualFold(name, word) })
}

func allNames(resource catalog.Resource) []string {
	return append([]string{resource.Resource, resource.Singular, resource.Kind}, resource.ShortNames...)
}

// find returns the resources that NAME[.VERSION][.GROUP] may mean, the one that kubectl would choose first.
func (a *API) find(typed string) []catalog.Resource {
	word, group, _ := strings.Cut(strings.ToLower(typed), ".")
	var named, short []catalog.Resource
	for _, resource := range a.resources {
		if slices.Contains(resource.ShortNames, word) {
			short = append(short, resource)
		} else if isCalled(resource, word) {
			named = append(named, resource)
		}
	}
	named = append(named, short...)
	if group == "" {
		return named
	}
	bare := withoutVersion(group)
	for _, inGroup := range []func(string) bool{
		func(served string) bool { return served == group },
		func(served string) bool { return served == bare },
		func(served string) bool { return bare != "" && strings.HasPrefix(served, bare) },
	} {
		if at := slices.IndexFunc(named, func(r catalog.Resource) bool { return inGroup(r.Group) }); at >= 0 {
			return named[at : at+1]
		}
	}
	return nil
}
