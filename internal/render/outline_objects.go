package render

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// objectsSection lists every object, and then details those that have something to show.
func objectsSection(objects []diagnose.ObjectResult) section {
	if len(objects) == 0 {
		return section{}
	}
	title, list := titles(objects), newGrid("Object", "Status", "Source", "Outcome")
	var details []part
	for _, o := range byUrgency(objects) {
		list.add(title(o), statusWord(o.Status), o.Source, o.Summary)[1].Status = o.Status
		body := slices.Concat(conflictParts(o.Conflicts), writeParts("", o.WriteResult))
		if o.Pod != nil {
			body = append(body, writeParts("Its Pod"+way(*o.Pod), *o.Pod)...)
		}
		if len(body)+len(o.Evidence)+len(o.Next) > 0 && (!routine(o) || len(objects) <= objectsDetailed) {
			details = append(details, part{Status: o.Status, Heading: title(o) + way(o.WriteResult), Bullets: o.Evidence, Commands: o.Next})
			details = append(details, body...)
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
	for _, a := range w.Skipped {
		lines = append(lines, fmt.Sprintf("skips %s: %s", a.Name, a.Reason))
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
