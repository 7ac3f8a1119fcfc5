package replay

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A run may last a quarter of a second, in which a loop need show only one change.
	leadRate = 3
	// Each resource costs two requests. After the busiest, others are tried only if they change as fast as a loop.
	mostLeads, strongLeadRate = 3, 10
	// Each Node renews a Lease every ten seconds. Those of the leaders of controllers add some more.
	renewalsPerLease, leaderRenewals = 0.15, 5
	// The search covers the last so many writes to etcd, of any resource.
	revisionsSearched = 1000
	// An object is replayed if it has this many versions among them, at this rate a second.
	suspectVersions, suspectRate = 5, 2
	// This many objects of a resource are replayed.
	mostSuspects = 2
)

// FindLoops looks for objects that are written again and again, among the resources that changed often during the run.
// Where none did, it sends nothing.
func FindLoops(ctx context.Context, s *session.Session) {
	ctx, cancel := context.WithTimeout(ctx, s.Patience(session.ShortWait))
	defer cancel()
	session.Each(busyResources(s.Seen()), func(busy schema.GroupResource) {
		resource, found := locate(ctx, s, busy)
		if !found {
			return
		}
		session.Each(suspects(ctx, s, resource), func(last revision.Version) {
			q := query{resource: resource, namespace: last.Meta.Namespace, name: last.Meta.Name, asCaller: true}
			noteHistory(ctx, s, q, number(last.Meta.ResourceVersion), false)
		})
	})
}

// busyResources come busiest first.
func busyResources(run evidence.Run) (busy []schema.GroupResource) {
	rates := revision.ChangeRates(&run)
	if len(rates) == 0 {
		return nil
	}
	const leases = "leases.coordination.k8s.io"
	stored := series.Set(run.Metrics.SinceStart).Of(evidence.ObjectCount).About(leases)
	if len(stored) > 0 {
		rates[leases] -= renewalsPerLease * stored[0].Value
	}
	rates[leases] -= leaderRenewals
	// No Secret is read that the user did not name. An apiserver renews its own address, which is no served resource.
	for _, name := range []string{"secrets", "events", "apiServerIPInfo"} {
		delete(rates, name)
	}
	names := slices.SortedFunc(maps.Keys(rates), func(a, b string) int { return cmp.Or(cmp.Compare(rates[b], rates[a]), cmp.Compare(a, b)) })
	for i, name := range names[:min(len(names), mostLeads)] {
		if rates[name] >= strongLeadRate || i == 0 && rates[name] >= leadRate {
			busy = append(busy, schema.ParseGroupResource(name))
		}
	}
	return busy
}

// locate finds a version of a resource, which the metrics do not give. It asks the server only about those that client-go does not know.
func locate(ctx context.Context, s *session.Session, wanted schema.GroupResource) (catalog.Resource, bool) {
	for kind := range scheme.Scheme.KnownTypes(schema.GroupVersion{Group: wanted.Group, Version: "v1"}) {
		plural, _ := meta.UnsafeGuessKindToResource(wanted.WithVersion("v1").GroupVersion().WithKind(kind))
		if plural.GroupResource() == wanted {
			return catalog.Resource{GroupVersionResource: plural, Kind: kind}, true
		}
	}
	if served := s.Discover(ctx); served != nil && len(served.Versions(wanted)) > 0 {
		return served.Versions(wanted)[0], true
	}
	return catalog.Resource{}, false
}

// suspects returns the last version of each object that is written often. It reads only metadata.
func suspects(ctx context.Context, s *session.Session, resource catalog.Resource) []revision.Version {
	q := query{resource: resource, metadataOnly: true, asCaller: true}
	newest, code := cacheVersion(ctx, s, q)
	if code == http.StatusForbidden {
		q.namespace = s.Namespace
		newest, _ = cacheVersion(ctx, s, q)
	}
	if newest == 0 {
		return nil
	}
	r := &replay{query: q, through: s.Sender, limit: limit{revisionsSearched, 8 << 20}, until: newest, bounded: true}
	_ = r.readHistory(ctx, newest-min(revisionsSearched, newest-1))

	byObject := map[types.UID][]revision.Version{}
	for _, version := range r.versions {
		if version.Event == watch.Modified {
			byObject[version.Meta.UID] = append(byObject[version.Meta.UID], version)
		}
	}
	objects := slices.DeleteFunc(slices.Collect(maps.Values(byObject)), func(versions []revision.Version) bool {
		if len(versions) < suspectVersions {
			return true
		}
		took := lastStamp(versions[len(versions)-1]).Sub(lastStamp(versions[len(versions)-suspectVersions]))
		return took.Seconds() > suspectVersions/suspectRate
	})
	// The fastest loop that still goes on has the newest fifth-last version.
	recency := func(versions []revision.Version) uint64 {
		return number(versions[len(versions)-suspectVersions].Meta.ResourceVersion)
	}
	slices.SortFunc(objects, func(a, b []revision.Version) int { return cmp.Compare(recency(b), recency(a)) })
	var found []revision.Version
	for _, versions := range objects[:min(len(objects), mostSuspects)] {
		found = append(found, versions[len(versions)-1])
	}
	return found
}

// cacheVersion asks the watch cache for a list that matches nothing, to learn its resourceVersion. That is 0 if it fails.
func cacheVersion(ctx context.Context, s *session.Session, q query) (version uint64, code int) {
	q.name = "reqpath-probe-none"
	response := s.Send(ctx, q.probe(q.request().Cached().Accepting(apiclient.MetadataList)))
	list, _ := apiclient.Decode[metav1.PartialObjectMetadataList](response)
	return number(list.ResourceVersion), response.Code
}

// lastStamp is the latest time in a version's managedFields.
func lastStamp(version revision.Version) (last time.Time) {
	for _, entry := range version.Meta.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
