package access

import (
	"errors"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// Served finds the resource that kubectl takes NAME[.VERSION][.GROUP] for. The error suggests what may have been meant.
func Served(served *catalog.Catalog, typed string) (catalog.Resource, error) {
	api := NewAPI(served)
	word, qualifier, _ := strings.Cut(strings.ToLower(typed), ".")
	for _, found := range api.find(typed) {
		for _, version := range served.Versions(found.GroupResource()) {
			if qualifier == version.Version+"."+version.Group {
				return version, nil
			}
		}
		if found.Version != "" {
			return found, nil
		}
	}
	// Discovery lists nothing of a server that is down, so the name is taken as typed.
	for _, stale := range served.Stale {
		if stale.Group == withoutVersion(qualifier) {
			return catalog.Resource{GroupVersionResource: stale.WithResource(word), Singular: word, Verbs: ResourceVerbs}, nil
		}
	}
	return catalog.Resource{}, errors.New(api.unknownResource(Question{Target: Target{Resource: word, APIGroup: withoutVersion(qualifier)}}))
}
