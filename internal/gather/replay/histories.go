package replay

import (
	"cmp"
	"context"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// historyLimit is what a diagnosis keeps of one object. It is several seconds of a hot loop.
var historyLimit = limit{200, 2 << 20}

// A diagnosis replays this many of the user's objects.
const mostNamed = 20

// Live is a stored object of the user's. The zero value is none.
type Live struct {
	query
	version   uint64
	contested bool
}

// LiveOf takes an object, which may be nil, and whether an apply conflicts with another manager of it.
func LiveOf(resource catalog.Resource, object *unstructured.Unstructured, contested bool) Live {
	if object == nil || !slices.Contains(resource.Verbs, "watch") || resource.Resource == events.Resource {
		return Live{}
	}
	q := query{resource: resource, namespace: object.GetNamespace(), name: object.GetName(), asCaller: true}
	// No more is read of its past than was read of the object.
	q.metadataOnly = object.GetKind() == "PartialObjectMetadata"
	return Live{q, number(object.GetResourceVersion()), contested}
}

// NoteHistories notes the recent writes of the user's objects. Of many, it takes the contested ones and those that were written last.
func NoteHistories(ctx context.Context, s *session.Session, objects ...Live) {
	urgency := func(l Live) uint64 {
		if l.contested {
			return math.MaxUint64
		}
		return l.version
	}
	slices.SortStableFunc(objects, func(a, b Live) int { return cmp.Compare(urgency(b), urgency(a)) })
	ctx, cancel := context.WithTimeout(ctx, min(s.Patience(session.ShortWait), session.TimeLeft(ctx)/2))
	defer cancel()
	session.Each(objects[:min(len(objects), mostNamed)], func(l Live) { noteHistory(ctx, s, l.query, l.version, true) })
}

// noteHistory replays one object up to a resourceVersion, and notes it if it was written more than once.
func noteHistory(ctx context.Context, s *session.Session, q query, until uint64, named bool) {
	if until == 0 {
		return
	}
	r := &replay{query: q, through: s.Sender, limit: historyLimit, until: until}
	// What was read before an error still counts, and the request's record has the error.
	_ = r.readHistory(ctx, 1)
	if len(r.versions) > 0 {
		// An earlier object may have had the same name.
		current := r.versions[len(r.versions)-1].Meta.UID
		r.versions = slices.DeleteFunc(r.versions, func(v revision.Version) bool { return v.Meta.UID != current })
	}
	if len(r.versions) < 2 {
		return
	}
	history := evidence.ObjectHistory{
		Resource: q.resource.GroupResource().String(), Kind: q.resource.Kind, Namespace: q.namespace, Name: q.name,
		Named: named, ReadAt: r.date, Revisions: repeatedChanges(r.versions),
	}
	s.Note(func(run *evidence.Run) {
		run.Histories = append(slices.Clone(run.Histories), history)
		slices.SortFunc(run.Histories, func(a, b evidence.ObjectHistory) int {
			return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		})
	})
}

// A write that changes more fields than this again and again is described well enough by some of them.
const mostChangesKept = 20

// repeatedChanges lists the writes. A field that changed once is in no fight or loop, so its values are left out of the evidence.
func repeatedChanges(versions []revision.Version) (revisions []evidence.Revision) {
	var log revision.Log
	for _, version := range versions {
		revisions = append(revisions, log.Add(version)...)
	}
	var inOrder []*evidence.Revision
	for i := range revisions {
		inOrder = append(inOrder, &revisions[i])
	}
	revision.BoundTimes(inOrder)
	revisions = slices.DeleteFunc(revisions, func(r evidence.Revision) bool { return r.Partial })
	times := map[string]int{}
	for _, r := range revisions {
		for _, c := range r.Changes {
			times[c.Path]++
		}
	}
	for i, r := range revisions {
		repeated := slices.DeleteFunc(r.Changes, func(c evidence.FieldChange) bool { return times[c.Path] < 2 })
		revisions[i].Changes = append([]evidence.FieldChange(nil), repeated[:min(len(repeated), mostChangesKept)]...)
	}
	return revisions
}
