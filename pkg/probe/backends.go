package probe

import (
	"context"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/endpoints"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var endpointSlices = discoveryv1.SchemeGroupVersion.WithResource("endpointslices")

// Services without endpoints take a request each, to tell missing from empty.
const maxServiceLookups = 8

// readBackends counts the endpoints behind every webhook's Service, in one list.
func (g *gatherer) readBackends(ctx context.Context) {
	var backends []evidence.Backend
	names := sets.New[string]()
	for _, w := range g.webhooks() {
		if w.Service == nil || len(validation.IsDNS1123Label(w.Service.Name)) > 0 {
			continue
		}
		if backend := (evidence.Backend{Namespace: w.Service.Namespace, Name: w.Service.Name}); !slices.Contains(backends, backend) {
			backends = append(backends, backend)
			names.Insert(backend.Name)
		}
	}
	if len(backends) == 0 {
		return
	}
	p := listCached(endpointSlices)
	p.request = p.request.With("labelSelector", discoveryv1.LabelServiceName+" in ("+strings.Join(sets.List(names), ",")+")")
	list, ok := fetch[discoveryv1.EndpointSliceList](ctx, g, p)
	if !ok {
		return
	}
	var lookups []task
	for _, backend := range backends {
		if backend = endpoints.Count(backend.Namespace, backend.Name, list.Items); backend.Endpoints > 0 {
			g.noteBackend(backend)
		} else if len(lookups) < maxServiceLookups {
			lookups = append(lookups, func(ctx context.Context) { g.inspectEmptyService(ctx, backend) })
		}
	}
	g.round(ctx, 0, lookups...)
}

func (g *gatherer) inspectEmptyService(ctx context.Context, backend evidence.Backend) {
	request := apiclient.Get(apiclient.Path(services, backend.Namespace, backend.Name)).Cached()
	response := g.send(ctx, lookup("get", services, request))
	service, err := apiclient.Decode[corev1.Service](response)
	backend.Missing = response.Code == http.StatusNotFound
	// An ExternalName Service never has endpoints.
	if backend.Missing || err == nil && service.Spec.Type != corev1.ServiceTypeExternalName {
		g.noteBackend(backend)
	}
}

func (g *gatherer) noteBackend(backend evidence.Backend) {
	g.locked(func() { g.run.Backends = append(g.run.Backends, backend) })
}
