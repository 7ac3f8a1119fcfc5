package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// How much the default view shows; -o wide shows everything.
const (
	// Past allObjectsListed, those that pass untouched are only counted.
	allObjectsListed = 10
	objectsListed    = 20
	objectsDetailed  = 8
	changesShown     = 12
	valueShown       = 200
)

// byUrgency puts failures first, and of the objects that pass, those with something to show.
func byUrgency(objects []diagnose.ObjectResult) []diagnose.ObjectResult {
	rank := func(o diagnose.ObjectResult) int {
		if routine(o) {
			return -1
		}
		return o.Status.Urgency()
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b diagnose.ObjectResult) int { return rank(b) - rank(a) })
}

// routine reports an object that passes with no change and no warning.
func routine(o diagnose.ObjectResult) bool {
	untouched := func(w *diagnose.WriteResult) bool { return w == nil || len(w.Changes)+len(w.Warnings) == 0 }
	return o.Status == diagnose.OK && o.Action != evidence.ActionDelete && untouched(&o.WriteResult) && untouched(o.Pod)
}

// objectList gives each object's verdict. One failing object's is the headline already.
func (d diagnosis) objectList() block {
	if len(d.Objects) == 1 && d.Objects[0].Status == diagnose.Fail {
		return nil
	}
	var total note
	if len(d.Objects) > objectsDetailed {
		total = note{Label: text.Count(len(d.Objects), "object"), Text: countByStatus(d.Objects)}
	}
	list := table{Columns: []string{"Status", "Object"}, Obvious: true}
	sorted, title := byUrgency(d.Objects), titles(d.Objects)
	if !d.Wide && len(sorted) > allObjectsListed {
		sorted = foldUnknown(sorted)
	}
	for i, o := range sorted {
		if len(d.Objects) > d.atMost(allObjectsListed) && (i == objectsListed || routine(o)) {
			if i > 0 {
				list.add("", fmt.Sprintf("and %s more (see -o wide)", countByStatus(sorted[i:])))
			}
			break
		}
		name := title(o)
		if o.Status != diagnose.OK || d.Wide {
			name += " (" + o.Source + ")"
		}
		if news := d.beyondHeadline(o); news != "" {
			name += ": " + news
		}
		list.add(statusWord(o.Status), name)[0].Status = o.Status
	}
	return obvious("Objects", total, list)
}

// beyondHeadline is what an object's summary adds to the first line. No finding repeats it afterwards.
func (d diagnosis) beyondHeadline(o diagnose.ObjectResult) string {
	// A finding about the object begins like this, and lacks the notes that may end the summary.
	subject := o.Title() + " (" + o.Source + "): "
	for _, f := range d.Findings {
		verdict, isAbout := strings.CutPrefix(f.Summary, subject)
		if notes, same := strings.CutPrefix(o.Summary, verdict); isAbout && same {
			d.printed[f.Summary] = true
			if d.inHeadline(f) {
				return strings.TrimPrefix(notes, "; ")
			}
		}
	}
	return o.Summary
}

// foldUnknown keeps the first of the objects that are unknown for one reason, and has it count the others.
func foldUnknown(objects []diagnose.ObjectResult) (folded []diagnose.ObjectResult) {
	alike := map[string]int{}
	for _, o := range objects {
		if o.Status == diagnose.Unknown {
			alike[o.Summary]++
		}
		if o.Status != diagnose.Unknown || alike[o.Summary] == 1 {
			folded = append(folded, o)
		}
	}
	for i, o := range folded {
		if more := alike[o.Summary] - 1; o.Status == diagnose.Unknown && more > 0 {
			folded[i].Summary += fmt.Sprintf("; the same for %d more", more)
		}
	}
	return folded
}

func countByStatus(objects []diagnose.ObjectResult) string {
	counts := map[diagnose.Status]int{}
	for _, o := range objects {
		counts[o.Status]++
	}
	var parts []string
	worstFirst := func(a, b diagnose.Status) int { return b.Urgency() - a.Urgency() }
	for _, status := range slices.SortedFunc(maps.Keys(counts), worstFirst) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
	}
	return strings.Join(parts, ", ")
}

// titles names an object's namespace only where the input has several.
func titles(objects []diagnose.ObjectResult) func(diagnose.ObjectResult) string {
	namespaces := map[string]bool{"": true}
	for _, o := range objects {
		namespaces[o.Namespace] = true
	}
	return func(o diagnose.ObjectResult) string {
		if len(namespaces) > 2 && o.Namespace != "" {
			return o.Title() + " in " + o.Namespace
		}
		return o.Title()
	}
}

// objectDetails shows each object's admission chain, what changed it, and any evidence that no finding gave.
func (d diagnosis) objectDetails() block {
	onlyNew := d.printed.onlyNew
	// Only -o wide details every object of a long manifest.
	everyObject := len(d.Objects) <= objectsDetailed || d.Wide && d.Markup == ""
	var blocks []block
	title := titles(d.Objects)
	for _, o := range byUrgency(d.Objects) {
		if routine(o) && !everyObject {
			break
		}
		details := titled(fmt.Sprintf("%s (%s)%s", title(o), o.Source, progressOf(o.WriteResult)),
			bullets(onlyNew(slices.Concat(o.Evidence, each(o.Policies, policyLine)))), commands{"next", onlyNew(o.Next)},
			d.admission(o.WriteResult), d.conflicts(o), d.pod(o))
		if details.empty() {
			continue
		}
		if len(blocks) == d.atMost(objectsDetailed) {
			blocks = append(blocks, obvious("More", note{Text: "-o wide shows the other objects' details"}))
			break
		}
		blocks = append(blocks, details)
	}
	return obvious("Admission of each object", blocks...)
}

func progressOf(w diagnose.WriteResult) string {
	switch {
	case w.Seconds == nil:
		return ""
	case w.Reached == "":
		return ": no answer in " + duration(w.Seconds)
	default:
		return fmt.Sprintf(": reached %s in %s", w.Reached.Name(), duration(w.Seconds))
	}
}

func (d diagnosis) pod(o diagnose.ObjectResult) block {
	if o.Pod == nil {
		return nil
	}
	return titled("a new Pod"+progressOf(*o.Pod), d.admission(*o.Pod))
}

// conflicts is for -o wide, since the finding's evidence has the first few.
func (d diagnosis) conflicts(o diagnose.ObjectResult) block {
	if !d.Wide {
		return nil
	}
	list := table{Columns: []string{"Contested field", "Manager", "Last write", "Live", "Sent"}}
	for _, c := range o.Conflicts {
		manager, written := c.Manager, "-"
		if c.Autoscaler != "" {
			manager += ", for autoscaler " + c.Autoscaler
		}
		if !c.LastWrite.IsZero() {
			written = utc(c.LastWrite)
		}
		list.add(c.Field, manager, written, cmp.Or(c.Live, "-"), cmp.Or(c.Sent, "-"))
	}
	return list
}

// admission lists what a write met, and what that did to it.
func (d diagnosis) admission(w diagnose.WriteResult) block {
	steps := table{Columns: []string{"Admission", "What happened"}, Obvious: true}
	for _, a := range w.Admission {
		steps.add(phaseOf(a.Stage), a.Name+": "+a.Summary)
	}
	if d.Wide {
		for _, line := range groupByReason(w.Skipped, len(w.Skipped), func(a diagnose.Admitter) (string, string) { return a.Name, a.Reason }) {
			steps.add("skips", line)[1].Status = diagnose.Unknown
		}
	}
	for _, warning := range w.Warnings {
		steps.add("warning", warning)[1].Status = diagnose.Warn
	}
	for i, c := range w.Changes {
		if i == d.atMost(changesShown) {
			steps.add("", fmt.Sprintf("and %d more (see -o wide)", len(w.Changes)-i))
			break
		}
		if i == 0 || c.By != w.Changes[i-1].By {
			steps.add("changed by", c.By)
		}
		steps.Rows = append(steps.Rows, []cell{{}, d.change(c)})
	}
	return steps
}

// change is a line of a diff, in a diff's colours.
func (d diagnosis) change(c diagnose.FieldChange) cell {
	// Spaces between JSON's members give the line places to break.
	show := func(value string) string {
		return strings.ReplaceAll(text.Shorten(value, d.atMost(valueShown)), `,"`, `, "`)
	}
	switch {
	case c.Sent == "":
		return cell{Text: "+ " + c.Path + ": " + show(c.Stored), Status: diagnose.OK}
	case c.Stored == "":
		return cell{Text: "- " + c.Path + ": " + show(c.Sent), Status: diagnose.Fail}
	default:
		return cell{Text: "~ " + c.Path + ": " + show(c.Sent) + " -> " + show(c.Stored), Status: diagnose.Warn}
	}
}
