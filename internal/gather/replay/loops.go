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
	// The search covers the last so many writes to etcd, of any resource.
	revisionsSearched = 1000
	// An object is replayed if it has so many versions in this time, or so many that recorded no time.
	suspectVersions, suspectTime, untimedVersions = 8, 5 * time.Second, 20
	// This many objects of a resource are replayed.
	mostSuspects = 2
)

// FindEarlierLoops follows the lead of the first scrape, if it has one. It can run beside the probes.
func FindEarlierLoops(sinceStart series.Set, uptime time.Duration) session.Task {
	return func(ctx context.Context, s *session.Session) { findLoops(ctx, s, busyBefore(sinceStart, uptime)) }
}

// FindLoops looks for objects that are written again and again, among the resources that changed often during the run.
// Where none did, it sends nothing.
func FindLoops(ctx context.Context, s *session.Session) {
	seen := s.Seen()
	findLoops(ctx, s, slices.DeleteFunc(busyDuring(&seen), func(resource string) bool {
		return slices.ContainsFunc(seen.Histories, func(h evidence.ObjectHistory) bool { return h.Resource == resource })
	}))
}

func findLoops(ctx context.Context, s *session.Session, resources []string) {
	ctx, cancel := context.WithTimeout(ctx, min(s.Patience(session.ShortWait), session.TimeLeft(ctx)/2))
	defer cancel()
	session.Each(resources, func(name string) {
		resource, found := locate(ctx, s, schema.ParseGroupResource(name))
		if !found {
			return
		}
		session.Each(suspects(ctx, s, resource), func(last revision.Version) {
			q := query{resource: resource, namespace: last.Meta.Namespace, name: last.Meta.Name, asCaller: true}
			noteHistory(ctx, s, q, number(last.Meta.ResourceVersion), false)
		})
	})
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
		switch version.Event {
		case watch.Modified:
			byObject[version.Meta.UID] = append(byObject[version.Meta.UID], version)
		case watch.Deleted:
			delete(byObject, version.Meta.UID)
		}
	}
	objects := slices.DeleteFunc(slices.Collect(maps.Values(byObject)), func(versions []revision.Version) bool { return !mayLoop(versions, r.date) })
	// The fastest loop that still goes on began its last few versions latest.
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

// mayLoop takes the versions of one object, and the server's time.
func mayLoop(versions []revision.Version, now time.Time) bool {
	if len(versions) < suspectVersions {
		return false
	}
	stampBefore := func(count int) time.Time { return lastStamp(versions[len(versions)-count]) }
	// Scaling and removals leave no time, nor does any write of an object that has no managedFields.
	untimed := stampBefore(1).IsZero() || len(versions) >= untimedVersions && stampBefore(untimedVersions).Equal(stampBefore(1))
	return untimed || now.Sub(stampBefore(suspectVersions)) <= suspectTime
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
