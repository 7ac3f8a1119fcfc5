// Package revision turns the versions of an object into its writes: what each changed, who made it, and when. It is pure.
package revision

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Version is an object as a watch delivered it.
type Version struct {
	Kind string
	// Event is empty for a version that was read as the current state, and not as a change.
	Event watch.EventType
	Meta  metav1.ObjectMeta
	// JSON is the whole object. It is not redacted.
	JSON []byte
	// AfterGap is true when earlier versions of the object may have been missed.
	AfterGap bool
}

// Log follows one name through its versions, also from one object to the next of that name. The zero value is ready.
type Log struct {
	last   *snapshot
	values valueIDs
}

// snapshot is a decoded Version.
type snapshot struct {
	meta     metav1.ObjectMeta
	object   fields
	managers managers
}

// Add takes the next version and returns the write that made it.
// With no version to compare it with, it returns what the object's metadata says of earlier writes.
func (l *Log) Add(version Version) []evidence.Revision {
	before := l.last
	after := &snapshot{meta: version.Meta}
	// The watch has decoded it once already.
	_ = json.Unmarshal(version.JSON, &after.object)
	if before != nil && before.meta.UID != after.meta.UID {
		before = nil
	}
	after.managers = parseManagers(version.Meta.ManagedFields, before)
	l.last = after

	var revisions []evidence.Revision
	switch {
	case before == nil && version.Event == watch.Added:
		return []evidence.Revision{creation(after)}
	case before == nil:
		revisions = l.lastWrites(after)
		if version.Event == watch.Modified {
			revisions = append(revisions, evidence.Revision{ResourceVersion: after.meta.ResourceVersion, Event: evidence.Modified, AfterGap: true})
		}
	case version.Event != watch.Deleted:
		return []evidence.Revision{l.modification(before, after, version.AfterGap)}
	}
	if version.Event == watch.Deleted {
		// A delete records neither a manager nor a time.
		revisions = append(revisions, evidence.Revision{ResourceVersion: after.meta.ResourceVersion, Event: evidence.Deleted})
		l.last = nil
	}
	return revisions
}

func creation(created *snapshot) evidence.Revision {
	revision := evidence.Revision{ResourceVersion: created.meta.ResourceVersion, Event: evidence.Created, Time: created.meta.CreationTimestamp.UTC()}
	// A copy of another object, as from a backup, brings that one's entries along.
	fresh := created.managers.where(func(m manager) bool { return !m.time.Before(revision.Time.Add(-longestRequest)) })
	if len(fresh) == len(created.managers) {
		revision.Manager = fresh.onlyName()
	}
	return revision
}

// A manager's time is taken before admission, and the creation time after it.
const longestRequest = time.Minute

func (l *Log) modification(before, after *snapshot, afterGap bool) evidence.Revision {
	revision := evidence.Revision{ResourceVersion: after.meta.ResourceVersion, Event: evidence.Modified, AfterGap: afterGap}
	changes := diff(before, after)
	revision.Changes = l.describe(changes, before, after)
	if after.object["kind"] == "PartialObjectMetadata" {
		revision.Changes = append(revision.Changes, l.takenOver(before, after)...)
	}
	if afterGap {
		return revision
	}
	if due := after.meta.DeletionTimestamp; due != nil && before.meta.DeletionTimestamp == nil {
		grace := time.Duration(ptr.Deref(after.meta.DeletionGracePeriodSeconds, 0)) * time.Second
		revision.Time = due.Add(-grace).UTC()
		return revision
	}
	if writer, found := writerOf(before.managers, after.managers, changes); found {
		revision.Manager, revision.Subresource = writer.name, writer.subresource
		// An apply that only takes a share in fields leaves its time as it was.
		if len(changes) > 0 || writer.stampedSince(before.managers) {
			revision.Time = writer.time
		}
	}
	return revision
}

var replicas = fieldpath.MakePathOrDie("spec", "replicas")

// lastWrites lists the creation and each manager's last write, oldest first. Those with no time come last.
func (l *Log) lastWrites(current *snapshot) []evidence.Revision {
	var timed, untimed []evidence.Revision
	for _, m := range current.managers {
		revision := evidence.Revision{Event: evidence.Modified, Time: m.time, Subresource: m.subresource, Partial: true}
		if !m.synthetic() {
			revision.Manager = m.name
		}
		revision.Changes = l.describe(ownedBy(m, current), &snapshot{}, current)
		if m.time.IsZero() {
			untimed = append(untimed, revision)
		} else {
			timed = append(timed, revision)
		}
	}
	// Scaling to 0 is not recorded, and takes the field from its owners.
	if zero := int64(0); manifest.ValueAt(current.object, replicas) == zero && len(current.managers.owning(replicas)) == 0 {
		changes := l.describe([]change{{path: replicas, to: zero}}, &snapshot{}, current)
		untimed = append(untimed, evidence.Revision{Event: evidence.Modified, Subresource: scale, Changes: changes, Partial: true})
	}
	slices.SortStableFunc(timed, func(a, b evidence.Revision) int { return a.Time.Compare(b.Time) })
	created := evidence.Revision{Event: evidence.Created, Time: current.meta.CreationTimestamp.UTC(), Partial: true}
	for i := range untimed {
		// Its place among the others is not known.
		untimed[i].Time, untimed[i].TimeBound = created.Time, evidence.Earliest
	}
	return slices.Concat([]evidence.Revision{created}, timed, untimed)
}

// BoundTimes gives each write that recorded no time that of the next write, or else of the one before.
// The writes are in the order in which they were stored.
func BoundTimes(revisions []*evidence.Revision) {
	var next time.Time
	for _, r := range slices.Backward(revisions) {
		switch {
		case r.Time.IsZero() && !next.IsZero():
			r.Time, r.TimeBound = next, evidence.Latest
		case r.TimeBound == "" && !r.Partial && !r.Time.IsZero():
			next = r.Time
		}
	}
	var previous time.Time
	for _, r := range revisions {
		if r.Time.IsZero() {
			r.Time, r.TimeBound = previous, evidence.Earliest
		}
		if r.Time.After(previous) {
			previous = r.Time
		}
	}
}
