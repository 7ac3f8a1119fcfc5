package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/restmapper"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Verbs are the verbs of ordinary resources, reads first.
var Verbs = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}

// Names lists what kubectl accepts for the resource. Some may be empty.
func (r Resource) Names() []string {
	return append([]string{r.Resource, r.Singular, r.Kind}, r.ShortNames...)
}

// IsCalled reports whether a word is one of the resource's names, in any case.
func (r Resource) IsCalled(word string) bool {
	return word != "" && slices.ContainsFunc(r.Names(), func(name string) bool { return strings.EqualFold(name, word) })
}

// Resolve finds the resource that kubectl takes NAME[.VERSION][.GROUP] for. The error suggests what may have been meant.
func (c *Catalog) Resolve(typed string) (Resource, error) {
	if resource, found := Find(c.Resources, typed); found {
		return resource, nil
	}
	asked := ParseType(strings.ToLower(typed))
	// Discovery lists nothing of a server that is down, so the name is taken as typed.
	for _, stale := range c.Stale {
		if stale.Group == asked.Group {
			return Resource{GroupVersionResource: stale.WithResource(asked.Resource), Singular: asked.Resource, Verbs: Verbs}, nil
		}
	}
	return Resource{}, errors.New(c.NotServed(asked))
}

var leadingVersion = regexp.MustCompile(`^v\d+((alpha|beta)\d+)?(\.|$)`)

// ParseType splits NAME[.VERSION][.GROUP], and drops the version.
func ParseType(typed string) schema.GroupResource {
	asked := schema.ParseGroupResource(typed)
	asked.Group = leadingVersion.ReplaceAllString(asked.Group, "")
	return asked
}

// Find asks kubectl's own mapper which of the resources a type means. Earlier resources have priority.
// A version that is not served gives the preferred one.
func Find(resources []Resource, typed string) (Resource, bool) {
	source := discovered{resources: resources}
	groups, _ := restmapper.GetAPIGroupResources(source) // source never fails
	mapper := restmapper.NewShortcutExpander(restmapper.NewDiscoveryRESTMapper(groups), source, nil)

	typed = strings.ToLower(typed)
	readings := []schema.GroupVersionResource{ParseType(typed).WithVersion("")}
	if versioned, _ := schema.ParseResourceArg(typed); versioned != nil {
		readings = slices.Insert(readings, 0, *versioned)
	}
	for _, reading := range readings {
		mapped, err := mapper.ResourceFor(reading)
		at := slices.IndexFunc(resources, func(r Resource) bool { return r.GroupVersionResource == mapped })
		if err == nil && at >= 0 {
			return resources[at], true
		}
	}
	return Resource{}, false
}

// discovered stands in for a discovery client, of which the mappers call one method.
type discovered struct {
	discovery.DiscoveryInterface
	resources []Resource
}

// ServerGroupsAndResources lists each version as a group of its own, which keeps the order of the resources.
func (d discovered) ServerGroupsAndResources() (groups []*metav1.APIGroup, lists []*metav1.APIResourceList, _ error) {
	byVersion := map[string]*metav1.APIResourceList{}
	for _, r := range d.resources {
		version := metav1.GroupVersionForDiscovery{GroupVersion: r.GroupVersion().String(), Version: r.Version}
		list := byVersion[version.GroupVersion]
		if list == nil {
			list = &metav1.APIResourceList{GroupVersion: version.GroupVersion}
			byVersion[version.GroupVersion] = list
			lists = append(lists, list)
			groups = append(groups, &metav1.APIGroup{Name: r.Group, Versions: []metav1.GroupVersionForDiscovery{version}})
		}
		// kubectl also takes the kind, which a CRD may spell unlike its singular.
		aliases := append([]string{strings.ToLower(r.Kind)}, r.ShortNames...)
		list.APIResources = append(list.APIResources, metav1.APIResource{Name: r.Resource, SingularName: r.Singular, Kind: r.Kind, ShortNames: aliases})
	}
	return groups, lists, nil
}

// NotServed says that the server has no such resource, and what may have been meant.
func (c *Catalog) NotServed(asked schema.GroupResource) string {
	message := fmt.Sprintf("the server has no resource %q", asked)
	var names, meanings []string
	for _, resource := range c.Resources {
		for _, name := range resource.Names() {
			names = append(names, name)
			meanings = append(meanings, resource.GroupResource().String())
		}
	}
	if at := text.Closest(asked.Resource, names); at >= 0 {
		return message + "; did you mean " + meanings[at] + "?"
	}
	if asked.Resource == "logs" || asked.Resource == "log" {
		return message + "; did you mean pods --subresource log?"
	}
	if stale := c.StaleGroups(); len(stale) > 0 {
		const mostListed = 3
		return message + ", unless it is in " + text.List(stale, mostListed) + ", whose discovery is failing"
	}
	return message
}

// StaleGroups lists the API groups whose own server did not answer discovery.
func (c *Catalog) StaleGroups() []string {
	var groups []string
	for _, version := range c.Stale {
		groups = append(groups, version.Group)
	}
	return slices.Compact(groups)
}
