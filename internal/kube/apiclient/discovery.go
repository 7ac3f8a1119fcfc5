package apiclient

import (
	"cmp"
	"context"
	"sync"

	discoveryv2 "k8s.io/api/apidiscovery/v2"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// Kubernetes 1.29 serves only v2beta1, which has the same shape.
const aggregatedDiscovery = JSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," +
	JSON + ";g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList"

// Discover reads everything that the cluster serves in two requests, with no disk cache.
func Discover(ctx context.Context, do Doer) (*catalog.Catalog, error) {
	var lists [2]discoveryv2.APIGroupDiscoveryList
	var errs [2]error
	var wg sync.WaitGroup
	for i, path := range []string{"/api", "/apis"} {
		wg.Go(func() {
			lists[i], errs[i] = Decode[discoveryv2.APIGroupDiscoveryList](do(ctx, Get(path).Accepting(aggregatedDiscovery).Caller()))
		})
	}
	wg.Wait()
	if err := cmp.Or(errs[0], errs[1]); err != nil {
		return nil, err
	}
	return catalog.New(append(lists[0].Items, lists[1].Items...)), nil
}
