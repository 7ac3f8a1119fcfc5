package timeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Row is an entry in words.
type Row struct {
	Entry
	// Lines has one for each change.
	Lines []string
}

// Unless all is to be shown, a row has so many changes, and an Event's message so many characters.
const changesListed, messageLength = 4, 200

// Rows words the entries. Unless all is set, it leaves out status updates, repeats and the oldest of many, and counts them.
func (t *Timeline) Rows(all bool) (rows []Row, folded int) {
	for _, e := range t.Entries {
		shown := all
		if !all {
			e, shown = t.withoutNoise(e)
		}
		if shown {
			rows = append(rows, Row{e, t.lines(e, all)})
		}
	}
	if !all {
		rows = foldRepeats(t.joinSteps(rows), sameListed, sameWrite)
		rows = t.withoutOldest(foldRepeats(rows, similarListed, similarWrite))
	}
	return rows, len(t.Entries) - len(rows)
}

func (t *Timeline) lines(e Entry, all bool) (lines []string) {
	changes := e.Changes
	switch {
	case e.Event == KubernetesEvent && e.Count > 1:
		lines = []string{fmt.Sprintf("%s (%d times): %s", e.Reason, e.Count, e.Message)}
	case e.Event == KubernetesEvent:
		lines = []string{e.Reason + ": " + e.Message}
	case e.Event != evidence.Modified:
		lines = []string{string(e.Event)}
	case e.Partial && !all && e.Subresource == "scale":
		lines, changes = []string{"last scaled to " + fight.Value(e.Changes[0].to)}, nil
	case e.Partial && !all:
		lines, changes = []string{"its last write; owns " + ownedFields(e.Changes)}, nil
	case e.Partial:
		lines = []string{"its last write; owns:"}
	case e.AfterGap && len(changes) == 0:
		lines = []string{"the oldest version that was read"}
	case e.AfterGap:
		lines = []string{"after writes that were missed:"}
	case len(changes) == 0:
		lines = []string{"only managedFields changed"}
	}
	for i, c := range changes {
		if !all && i == changesListed && len(changes) > i+1 {
			lines = append(lines, "and "+text.Count(len(changes)-i, "more field"))
			break
		}
		lines = append(lines, c.words(e.Partial, all))
	}
	if e.Object != t.Object {
		lines[0] = e.Object + ": " + lines[0]
	}
	if e.AfterSeconds != nil {
		lines[0] += fmt.Sprintf(" (+%s)", time.Duration(*e.AfterSeconds)*time.Second)
	}
	return lines
}

func (c Change) words(owned, whole bool) string {
	from, to := fight.Values(c.from, c.to)
	if whole && c.from.ID != 0 {
		from = c.from.Text
	}
	if whole && c.to.ID != 0 {
		to = c.to.Text
	}
	switch condition := milestone().FindStringSubmatch(c.Path); {
	case owned:
		return c.Path + ": " + to
	case !whole && c.Path == deletionPath && c.from.ID == 0:
		return deletionRequested
	case !whole && condition != nil && c.to.Text == `"True"`:
		return condition[1]
	case !whole && condition != nil:
		return "no longer " + condition[1]
	case from == to:
		return c.Path + ": changed, " + to
	default:
		return c.Path + ": " + from + " -> " + to
	}
}

// ownedFields names a manager's fields if they are few.
func ownedFields(owned []Change) string {
	const named = 2
	owned = slices.DeleteFunc(slices.Clone(owned), func(c Change) bool { return isNoise(c.Path) })
	if len(owned) > named {
		return text.Count(len(owned), "field")
	}
	var fields []string
	for _, c := range owned {
		fields = append(fields, c.Path+" ("+fight.Value(c.to)+")")
	}
	return strings.Join(fields, " and ")
}
