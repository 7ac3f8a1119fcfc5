package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// objectsSection lists every object, and then details those that have something to show.
func objectsSection(report *diagnose.Report) section {
	objects := report.Objects
	if len(objects) == 0 {
		return section{}
	}
	told := map[string]bool{}
	for _, f := range report.Findings {
		for _, line := range slices.Concat(f.Evidence, f.Next) {
			told[line] = true
		}
	}
	untold := func(lines []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return told[line] })
	}
	title, list := titles(objects), newGrid("Object", "Status", "Outcome")
	var details []part
	for _, o := range byUrgency(objects) {
		list.add(title(o)+" ("+o.Source+")", statusWord(o.Status), o.Summary)[1].Status = o.Status
		body := slices.Concat(conflictParts(o.Conflicts), writeParts("", o.WriteResult))
		if o.Pod != nil {
			body = append(body, writeParts("Its Pod"+way(*o.Pod), *o.Pod)...)
		}
		card := part{
			Status: o.Status, Heading: title(o) + way(o.WriteResult), Text: o.Summary,
			Bullets: untold(o.Evidence), Commands: untold(o.Next), Details: body,
		}
		if len(body)+len(card.Bullets)+len(card.Commands) > 0 && (!routine(o) || len(objects) <= objectsDetailed) {
			details = append(details, card)
		}
	}
	return section{"Objects", append([]part{{Text: text.Count(len(objects), "object") + ": " + tally(objects), Table: list}}, details...)}
}

func conflictParts(conflicts []diagnose.FieldConflict) []part {
	g := newGrid("Contested field", "Manager", "Last write", "Live", "Sent")
	for _, c := range conflicts {
		manager, written := c.Manager, "-"
		if c.Autoscaler != "" {
			manager += ", for autoscaler " + c.Autoscaler
		}
		if !c.LastWrite.IsZero() {
			written = utc(c.LastWrite)
		}
		g.add(c.Field, manager, written, cmp.Or(c.Live, "-"), cmp.Or(c.Sent, "-"))
	}
	return g.parts()
}

func writeParts(caption string, w diagnose.WriteResult) []part {
	var lines []string
	for _, a := range w.Admission {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s", phaseOf(a.Stage), a.Type, a.Name, a.Summary))
	}
	skipped := map[string][]string{}
	for _, a := range w.Skipped {
		skipped[a.Reason] = append(skipped[a.Reason], a.Name)
	}
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		lines = append(lines, fmt.Sprintf("skips %s: %s", strings.Join(skipped[reason], ", "), reason))
	}
	for _, warning := range w.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	changes := newGrid("Changed field", "Sent", "Stored", "By")
	for _, c := range w.Changes {
		changes.add(c.Path, cmp.Or(c.Sent, "-"), cmp.Or(c.Stored, "-"), c.By)
	}
	if len(lines)+len(changes.Rows) == 0 {
		return nil
	}
	return append([]part{{Text: caption, Bullets: lines}}, changes.parts()...)
}
