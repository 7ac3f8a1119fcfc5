package timeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// The same write is listed up to so many times, and writes of the same fields up to so many. Of more, the first and the last are.
	sameListed, similarListed = 2, 8
	rowsListed                = 40
)

// isNoise is true of a status, and of what tools and controllers note for themselves.
func isNoise(path string) bool {
	return path == "status" || strings.HasPrefix(path, "status.") || path == "metadata.deletionGracePeriodSeconds" ||
		text.ContainsAny(path, "/last-applied-configuration", `["deployment.kubernetes.io/`, "/last-change-trigger-time")
}

var milestone = text.Lazy(`^status\.conditions\[type=(Ready|Available|Complete|Failed|ReplicaFailure)\]\.status$`)

const readyPath, deletionRequested = "status.conditions[type=Ready].status", "deletion requested"

// routineEvents say only what a write shows, or that a Pod is starting as it should.
var routineEvents = []string{"ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete", "Scheduled", "Pulling", "Pulled", "Created", "Started"}

// withoutNoise reports false if nothing worth a row is left.
func (t *Timeline) withoutNoise(e Entry) (Entry, bool) {
	if e.Event == KubernetesEvent {
		e.Message = text.Shorten(e.Message, messageLength)
		// Events outlast the watch cache, and then even a routine one is news.
		return e, e.Warning || !slices.Contains(routineEvents, e.Reason) || e.Object == t.Object && e.Time.Before(t.ownedSince)
	}
	marksGap := e.AfterGap && len(e.Changes) == 0
	e.Changes = slices.DeleteFunc(slices.Clone(e.Changes), func(c Change) bool { return !t.worthShowing(e, c) })
	return e, e.Event != evidence.Modified || len(e.Changes) > 0 || marksGap
}

func (t *Timeline) worthShowing(e Entry, c Change) bool {
	switch {
	case c.Path == deletionPath:
		// It moves again when the grace period is cut short.
		return c.from.ID == 0
	case c.Path == "spec.nodeName":
		return e.Object == t.Object
	case !isNoise(c.Path):
		return true
	case e.Partial:
		return false
	case milestone().MatchString(c.Path):
		return c.from.Text == `"True"` || c.to.Text == `"True"`
	case c.Path == "status.phase":
		return c.to.Text != `"Running"` && c.to.Text != `"Pending"`
	default:
		return e.Object == t.Object && strings.HasPrefix(c.Path, "status.") && slices.Contains(t.fought, c.Path)
	}
}

// joinSteps gives an owned object one row for its coming and one for its going.
func (t *Timeline) joinSteps(rows []Row) (joined []Row) {
	// begun has the place of the row that an object's next step would join.
	begun := map[string]int{}
	for _, row := range rows {
		if row.Object == t.Object || row.Event == KubernetesEvent {
			joined = append(joined, row)
			continue
		}
		at, waits := begun[row.Object]
		only := func(path string) bool { return len(row.Changes) == 1 && row.Changes[0].Path == path }
		switch {
		case waits && joined[at].Event == evidence.Created && only(readyPath) && row.Changes[0].to.Text == `"True"`:
			joined[at].Lines[0] += ", Ready"
			if row.TimeBound == "" {
				joined[at].Lines[0] += " after " + row.Time.Sub(joined[at].Time).String()
			}
			delete(begun, row.Object)
		case waits && joined[at].Event == evidence.Modified && row.Event == evidence.Deleted:
			joined[at].Lines[0] = strings.Replace(joined[at].Lines[0], deletionRequested, "deleted", 1)
			delete(begun, row.Object)
		case waits && joined[at].Event == evidence.Modified:
			// A Pod that is shutting down stops being Ready.
		case row.Event == evidence.Created || only(deletionPath):
			begun[row.Object] = len(joined)
			fallthrough
		default:
			joined = append(joined, row)
		}
	}
	return joined
}

func sameWrite(row Row) string {
	key := row.Object + similarWrite(row)
	for _, c := range row.Changes {
		key += fmt.Sprint(" ", c.to.ID)
	}
	return key + row.Message
}

func similarWrite(row Row) string {
	kind, _, _ := strings.Cut(row.Object, "/")
	// A Pod that did not get Ready, or did not go, is not like those that did.
	settled := text.ContainsAny(row.Lines[0], ", Ready", ": deleted")
	key := fmt.Sprintln(kind, row.Event, row.Manager, row.Reason, row.Partial, settled)
	for _, c := range row.Changes {
		key += " " + c.Path
		if milestone().MatchString(c.Path) {
			key += c.to.Text
		}
	}
	return key
}

// foldRepeats keeps the first and the last of rows that are alike, if they are more than listed.
func foldRepeats(rows []Row, listed int, likeness func(Row) string) (kept []Row) {
	total, seen := map[string]int{}, map[string]int{}
	for _, row := range rows {
		total[likeness(row)]++
	}
	for _, row := range rows {
		key := likeness(row)
		seen[key]++
		switch {
		case total[key] <= listed || seen[key] == 1:
			kept = append(kept, row)
		case seen[key] == total[key]:
			row.Lines[len(row.Lines)-1] += fmt.Sprintf(" (the last of %d)", total[key])
			kept = append(kept, row)
		}
	}
	return kept
}

// withoutOldest keeps the object's own last writes, however much has followed them.
func (t *Timeline) withoutOldest(rows []Row) (kept []Row) {
	own, others := 0, 0
	for _, row := range slices.Backward(rows) {
		count := &others
		if row.Object == t.Object && row.Event != KubernetesEvent {
			count = &own
		}
		if *count++; *count <= rowsListed/2 || len(rows) <= rowsListed {
			kept = append(kept, row)
		}
	}
	slices.Reverse(kept)
	return kept
}
