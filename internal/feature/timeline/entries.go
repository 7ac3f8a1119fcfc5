package timeline

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	longestMessage = 1000
	// What comes later than this after a write is no longer taken for a reaction to it. It is a Deployment's usual progress deadline.
	longestReaction = 10 * time.Minute
)

// placed is an entry with the time that orders it.
type placed struct {
	Entry
	at time.Time
}

func (p placed) version() uint64 {
	version, _ := strconv.ParseUint(p.ResourceVersion, 10, 64)
	return version
}

// entries lists a batch in order. Writes that recorded no time take arrived, or if that is zero a neighbour's.
func (b *Builder) entries(batch replay.Batch, arrived time.Time) (entries []Entry) {
	all := b.writes(batch.Versions, arrived)
	b.learn(batch.Versions)
	for _, version := range batch.Events {
		e := b.event(version)
		all = append(all, placed{e, e.Time})
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.version(), b.version())) })
	for _, p := range all {
		b.timeReaction(&p.Entry)
		p.Time = p.Time.In(b.zone)
		entries = append(entries, p.Entry)
	}
	return entries
}

func (b *Builder) writes(versions []revision.Version, arrived time.Time) (writes []placed) {
	var revisions []*evidence.Revision
	var objects []string
	for _, version := range versions {
		object := title(version.Kind, version.Meta.Name)
		for _, r := range b.revisionsOf(object, version) {
			if r.Time.IsZero() {
				r.Time = arrived
			}
			revisions, objects = append(revisions, &r), append(objects, object)
		}
	}
	revision.BoundTimes(revisions)
	// The order of storing holds, even where two apiservers' clocks disagree.
	var latest, latestPartial time.Time
	for i, r := range revisions {
		write := placed{Entry: newEntry(objects[i], r)}
		switch {
		case !r.Partial:
			latest = slices.MaxFunc([]time.Time{latest, r.Time}, time.Time.Compare)
			write.at = latest
		case r.TimeBound == "":
			write.at, latestPartial = r.Time, r.Time
		default:
			write.at = latestPartial
		}
		writes = append(writes, write)
		if objects[i] == b.object() {
			b.history.Revisions = append(b.history.Revisions, *r)
		}
	}
	return writes
}

func title(kind, name string) string { return strings.ToLower(kind) + "/" + name }

func (b *Builder) revisionsOf(object string, version revision.Version) []evidence.Revision {
	if b.logs[object] == nil {
		b.logs[object] = &revision.Log{}
	}
	revisions := b.logs[object].Add(version)
	if object == b.object() {
		return revisions
	}
	if version.Event == watch.Deleted {
		delete(b.logs, object)
		// A Pod that is really deleted is marked first. This one has only lost the labels that we watch.
		if version.Kind == "Pod" && version.Meta.DeletionTimestamp == nil {
			return nil
		}
	}
	// Of an owned object's distant past, its creation is enough.
	return slices.DeleteFunc(revisions, func(r evidence.Revision) bool {
		return r.Event == evidence.Modified && (r.Partial || r.AfterGap && len(r.Changes) == 0)
	})
}

// learn shows the redactor each generation of the object.
func (b *Builder) learn(versions []revision.Version) {
	learnt := int64(-1)
	for _, version := range versions {
		// A Secret has no generations.
		known := version.Meta.Generation == learnt && version.Kind != "Secret"
		if known || title(version.Kind, version.Meta.Name) != b.object() {
			continue
		}
		var object redact.Object
		_ = json.Unmarshal(version.JSON, &object)
		b.redactor.Learn(object)
		learnt = version.Meta.Generation
	}
}

func (b *Builder) event(version revision.Version) Entry {
	var event corev1.Event
	// It was decoded once to learn what it is about.
	_ = json.Unmarshal(version.JSON, &event)
	e := Entry{
		Time:   cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time),
		Object: title(event.InvolvedObject.Kind, event.InvolvedObject.Name), ResourceVersion: event.ResourceVersion, Event: KubernetesEvent,
		Manager: cmp.Or(event.ReportingController, event.Source.Component), Changes: []Change{},
		Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason, Count: max(int(event.Count), 1),
		Message: text.Shorten(b.redactor.Text(event.Message), longestMessage),
	}
	if event.Series != nil {
		e.Time, e.Count = event.Series.LastObservedTime.Time, int(event.Series.Count)
	}
	e.Time = e.Time.Truncate(time.Second)
	return e
}

// timeReaction is given the entries in order.
func (b *Builder) timeReaction(e *Entry) {
	setsSpec := func(c Change) bool { return !isNoise(c.Path) && !strings.HasPrefix(c.Path, "metadata.") }
	own := e.Object == b.object() && e.Event != KubernetesEvent
	switch {
	case own && (e.Event != evidence.Modified || e.AfterGap || slices.ContainsFunc(e.Changes, setsSpec)):
		b.trigger = time.Time{}
		if e.TimeBound == "" && !e.Partial {
			b.trigger = e.Time
		}
	case own && e.Subresource != "status", e.TimeBound != "", e.Count > 1:
		// This is no reaction, or has no time of its own.
	case e.Time.Sub(b.trigger) <= longestReaction:
		e.AfterSeconds = new(max(e.Time.Sub(b.trigger), 0).Seconds())
	}
}
