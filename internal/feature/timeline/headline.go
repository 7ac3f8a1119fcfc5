package timeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const deletionPath = "metadata.deletionTimestamp"

// headline is a fight if one goes on, and else the last write that did more than report a status.
func (b *Builder) headline(fights []fight.Revert, since time.Time) string {
	revisions := b.history.Revisions
	if len(revisions) == 0 {
		return b.object() + " does not exist, and only its Events are left"
	}
	at := len(revisions) - 1
	for at > 0 && !matters(revisions[at]) {
		at--
	}
	last := &revisions[at]
	var apartFromStatus string
	if slices.ContainsFunc(revisions[at+1:], func(r evidence.Revision) bool { return !r.Partial && len(r.Changes) > 0 && !r.Time.Before(since) }) {
		apartFromStatus = ", apart from its status"
	}
	switch {
	case len(fights) > 0 && last.Event != evidence.Deleted:
		return fights[0].String()
	case last.Partial:
		return b.fromManagedFields(revisions[:at+1])
	case last.Time.Before(since) && last.TimeBound != evidence.Earliest || !matters(*last):
		return b.object() + " has not changed since " + text.Moment(b.since.In(b.zone)) + apartFromStatus
	case last.Event == evidence.Deleted:
		return b.object() + " was deleted " + b.when(deletionOf(revisions[:at+1])) + "; only the audit log can say by whom"
	case last.Event == evidence.Created && at > 0 && revisions[at-1].Event == evidence.Deleted:
		return b.object() + " was deleted, and created again by " + fight.Writer(last.Manager) + " " + b.when(last)
	case last.Event == evidence.Created:
		return b.object() + " has not changed since " + fight.Writer(last.Manager) + " created it " + b.when(last) + apartFromStatus
	case requestsDeletion(*last):
		return b.object() + " is being deleted: that was asked for " + b.when(last) + "; only the audit log can say by whom"
	}
	for _, revert := range fight.Reverts(revisions) {
		if revert.Last() == last && !isNoise(revert.Path) {
			return revert.String()
		}
	}
	return b.change(last)
}

func matters(r evidence.Revision) bool {
	return r.Event != evidence.Modified || r.Subresource != "status" && len(mainChanges(r)) > 0
}

// mainChanges leaves out status and bookkeeping, and puts metadata last.
func mainChanges(r evidence.Revision) []evidence.FieldChange {
	var main, metadata []evidence.FieldChange
	for _, c := range r.Changes {
		switch {
		case isNoise(c.Path):
		case strings.HasPrefix(c.Path, "metadata."):
			metadata = append(metadata, c)
		default:
			main = append(main, c)
		}
	}
	return append(main, metadata...)
}

func requestsDeletion(r evidence.Revision) bool {
	return slices.ContainsFunc(r.Changes, func(c evidence.FieldChange) bool { return c.Path == deletionPath && c.From.ID == 0 })
}

// deletionOf is the request that led to the last deletion if that was seen, since it has a time of its own.
func deletionOf(revisions []evidence.Revision) *evidence.Revision {
	for i := len(revisions) - 2; i >= 0 && revisions[i].Event == evidence.Modified; i-- {
		if requestsDeletion(revisions[i]) {
			return &revisions[i]
		}
	}
	return &revisions[len(revisions)-1]
}

func (b *Builder) when(r *evidence.Revision) string {
	moment := text.Moment(r.Time.In(b.zone))
	switch r.TimeBound {
	case evidence.Latest:
		return "no later than " + moment
	case evidence.Earliest:
		return "no earlier than " + moment
	default:
		return "at " + moment
	}
}

func (b *Builder) change(r *evidence.Revision) string {
	changes := mainChanges(*r)
	c, what := changes[0], ""
	from, to := fight.Values(c.From, c.To)
	switch {
	case c.To.ID == 0:
		what = "removed"
	case c.From.ID == 0 && (c.To.Text == redact.Mark || strings.HasSuffix(c.Path, "]") && strings.HasPrefix(c.To.Text, "{")):
		what = "added"
	case c.From.ID == 0:
		what = "set to " + to
	case from == to:
		what = "changed"
	default:
		what = "changed from " + from + " to " + to
	}
	sentence := fmt.Sprintf("%s was %s by %s, %s", c.Path, what, fight.Writer(r.Manager), b.when(r))
	if len(changes) > 1 {
		sentence += ", with " + text.Count(len(changes)-1, "other field")
	}
	return sentence
}

// fromManagedFields is for an object whose last change is not in the watch cache, or is the oldest version there.
func (b *Builder) fromManagedFields(revisions []evidence.Revision) string {
	var scaled string
	for _, r := range slices.Backward(revisions) {
		switch {
		case !matters(r):
		case r.TimeBound != "":
			c := mainChanges(r)[0]
			scaled = fmt.Sprintf("%s was last set to %s by %s, at a time that is not recorded; otherwise ", c.Path, fight.Value(c.To), fight.Writer(r.Manager))
		case r.Event == evidence.Created:
			return scaled + "no change is on record since " + b.object() + " was created " + b.when(&r)
		default:
			return fmt.Sprintf("%sno change is on record since %s wrote %s %s; that manager owns %s",
				scaled, fight.Writer(r.Manager), b.object(), b.when(&r), ownedFields(newEntry("", &r).Changes))
		}
	}
	return scaled + "no change is on record"
}
