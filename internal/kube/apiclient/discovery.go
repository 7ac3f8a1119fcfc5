package apiclient

import (
	"cmp"
	"context"
	"slices"
	"sync"

	discoveryv2 "k8s.io/api/apidiscovery/v2"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// Kubernetes 1.29 serves only v2beta1, which has the same shape.
const aggregatedDiscovery = JSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	JSON + ";g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// The CRD server lists verbs in this fixed order, and others sort them. It
// tells CRDs from aggregated groups for users who may not list APIServices.
var customResourceVerbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}

// Discover reads everything that the cluster serves in two requests, with no
// disk cache, and opens the groups of CRDs to dry runs.
func (c *Client) Discover(ctx context.Context) (*catalog.Catalog, error) {
	return c.DiscoverWith(func(request Request) Response { return c.Do(ctx, request) })
}

// DiscoverWith is Discover for a caller that sends the requests itself.
func (c *Client) DiscoverWith(send func(Request) Response) (*catalog.Catalog, error) {
	var lists [2]discoveryv2.APIGroupDiscoveryList
	var errs [2]error
	var wg sync.WaitGroup
	for i, path := range []string{"/api", "/apis"} {
		wg.Go(func() {
			lists[i], errs[i] = Decode[discoveryv2.APIGroupDiscoveryList](send(Get(path).Accepting(aggregatedDiscovery).Caller()))
		})
	}
	wg.Wait()
	if err := cmp.Or(errs[0], errs[1]); err != nil {
		return nil, err
	}
	served := catalog.New(append(lists[0].Items, lists[1].Items...))
	for _, resource := range served.Resources {
		if slices.Equal(resource.Verbs, customResourceVerbs) {
			c.NoteGroup(resource.Group, true)
		}
	}
	return served, nil
}
