package timeline

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// With --follow, fights are looked for among this many of the last writes.
const writesKept = 2000

// Builder makes the documents about one object, from one batch after another.
type Builder struct {
	target evidence.Target
	// history is that of the object itself.
	history evidence.ObjectHistory
	zone    *time.Location
	logs    map[string]*revision.Log
	// redactor knows the object's private values, which an Event may quote.
	redactor *redact.Redactor
	// trigger is when the object's spec was last written. It is zero if that write recorded no time.
	trigger time.Time
	since   time.Time
	// announced has the paths of the fights that earlier documents reported.
	announced sets.Set[string]
}

// NewBuilder takes an object with no revisions yet. Times are given in zone.
func NewBuilder(target evidence.Target, object evidence.ObjectHistory, zone *time.Location) *Builder {
	return &Builder{
		target: target, history: object, zone: zone,
		logs: map[string]*revision.Log{}, redactor: redact.New(), announced: sets.New[string](),
	}
}

func (b *Builder) object() string { return fight.Title(b.history) }

func (b *Builder) newDocument() *Timeline {
	return &Timeline{
		APIVersion: evidence.APIVersion, Kind: "Timeline", Context: b.target.Context, Server: b.target.Server,
		Namespace: b.history.Namespace, Object: b.object(), ReadAt: b.history.ReadAt.In(b.zone), Since: b.since.In(b.zone),
		Findings: []diagnose.Finding{}, Entries: []Entry{}, Limits: []string{}, Next: []string{},
	}
}

// Unseen is the document for an object that could not be read.
func (b *Builder) Unseen(why string, next command.Command) *Timeline {
	t := b.newDocument()
	t.Summary, t.Next = "cannot tell who changed "+t.Object+": "+why, command.Lines(b.target.Flags, next)
	return t
}

// Past is the first document. Entries before since, which may be zero, are left out. It is an error if the object left no trace.
func (b *Builder) Past(batch replay.Batch, since time.Time) (*Timeline, error) {
	b.history.ReadAt, since = batch.At, since.Truncate(time.Second)
	entries := b.entries(batch, time.Time{})
	if len(entries) == 0 {
		where := ""
		if b.history.Namespace != "" {
			where = " in namespace " + b.history.Namespace
		}
		return nil, fmt.Errorf("there is no %s%s, and the watch cache has no trace of one", b.object(), where)
	}
	var before string
	b.since, before = b.reach()
	if since.After(b.since) {
		b.since, before = since, ""
	}
	t := b.newDocument()
	t.ownedSince = batch.At.Add(time.Second)
	if at := slices.IndexFunc(entries, func(e Entry) bool { return e.Object != t.Object && e.Event != KubernetesEvent && !e.Partial }); at >= 0 {
		t.ownedSince = entries[at].Time
	}
	t.Entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Time.Before(since) && e.TimeBound != evidence.Earliest })
	t.Limits = text.Distinct(append([]string{before}, batch.Limits...))
	t.Summary = b.headline(b.addFights(t), since)
	return t, nil
}

// Update is the document for a batch of --follow, which has just arrived. It is nil if there is nothing new.
func (b *Builder) Update(batch replay.Batch, now time.Time) *Timeline {
	b.history.ReadAt = now.Truncate(time.Second)
	t := b.newDocument()
	t.Entries = append(t.Entries, b.entries(batch, b.history.ReadAt)...)
	t.Limits = text.Distinct(batch.Limits)
	if len(t.Entries)+len(t.Limits) == 0 {
		return nil
	}
	b.history.Revisions = b.history.Revisions[max(len(b.history.Revisions)-writesKept, 0):]
	t.Summary = b.headline(b.addFights(t), time.Time{})
	return t
}

// addFights returns the fights that go on, and adds a finding if one of them is new.
func (b *Builder) addFights(t *Timeline) []fight.Revert {
	fights := fight.Ongoing(b.history.Revisions, b.history.ReadAt)
	for _, f := range fights {
		t.fought = append(t.fought, f.Path)
	}
	if !b.announced.HasAll(t.fought...) {
		f := fight.Finding(b.history, fights)
		t.Findings = append(t.Findings, diagnose.Finding{
			ID: f.ID, Stage: f.Stage, Status: f.Status, Culprit: f.Culprit, Summary: f.Summary, Basis: f.Basis, Evidence: f.Evidence,
			Next: []string{}, Candidates: []string{}, Policies: []diagnose.Policy{}, Mitigations: []diagnose.Mitigation{},
		})
	}
	b.announced = sets.New(t.fought...)
	return fights
}

// reach is the time of the oldest version that was read, and what to say of the time before it.
func (b *Builder) reach() (since time.Time, before string) {
	revisions := b.history.Revisions
	if len(revisions) == 0 {
		return b.history.ReadAt, "the watch cache has no version of it"
	}
	for _, r := range revisions {
		if r.Time.After(since) {
			since = r.Time
		}
		if !r.Partial {
			break
		}
	}
	if revisions[0].Partial {
		before = "what is older than the watch cache comes from managedFields, which keep each manager's last write, no time for scaling, and no trace of a removal"
	}
	return since, before
}
