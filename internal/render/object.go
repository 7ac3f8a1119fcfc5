package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// How much the default view shows; -o wide shows everything.
const (
	objectsListed   = 20
	objectsDetailed = 8
	changesShown    = 12
	valueShown      = 200
)

var worstFirst = []diagnose.Status{diagnose.Fail, diagnose.Slow, diagnose.Warn, diagnose.Unknown, diagnose.OK}

// byUrgency puts failures first, and of the objects that pass, those with something to show.
func byUrgency(objects []diagnose.ObjectResult) []diagnose.ObjectResult {
	rank := func(o diagnose.ObjectResult) int {
		if routine(o) {
			return len(worstFirst)
		}
		return slices.Index(worstFirst, o.Status)
	}
	return slices.SortedStableFunc(slices.Values(objects), func(a, b diagnose.ObjectResult) int { return rank(a) - rank(b) })
}

func routine(o diagnose.ObjectResult) bool {
	return o.Status == diagnose.OK && len(o.Changes)+len(o.Warnings) == 0 && (o.Pod == nil || len(o.Pod.Changes)+len(o.Pod.Warnings) == 0)
}

// objectList gives each object's verdict. One failing object's is the headline already.
func (p *page) objectList(objects []diagnose.ObjectResult) {
	if len(objects) == 0 || len(objects) == 1 && objects[0].Status == diagnose.Fail {
		return
	}
	if len(objects) > objectsDetailed {
		p.paragraph(bold, "", 0, text.Count(len(objects), "object")+": "+tally(objects))
	}
	const statusWidth = len("unknown  ")
	sorted, title := byUrgency(objects), titles(objects)
	for i, o := range sorted {
		if !p.Wide && len(objects) > objectsListed/2 && (i == objectsListed || routine(o)) {
			if i > 0 {
				p.paragraph(dim, strings.Repeat(" ", statusWidth), statusWidth, fmt.Sprintf("and %s more (see -o wide)", tally(sorted[i:])))
			}
			break
		}
		word, name := statusWord(o.Status), title(o)
		if o.Status != diagnose.OK {
			name += " (" + o.Source + ")"
		}
		p.paragraph(plain, p.paint(statusTint(o.Status), word)+strings.Repeat(" ", statusWidth-len(word)), statusWidth, name+": "+o.Summary)
	}
	p.blank()
}

func tally(objects []diagnose.ObjectResult) string {
	counts := map[diagnose.Status]int{}
	for _, o := range objects {
		counts[o.Status]++
	}
	var parts []string
	for _, status := range worstFirst {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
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

// objectDetails shows each object's way: its chain, what changed it, and any evidence that no finding gave.
func (p *page) objectDetails(report *diagnose.Report) {
	told := map[string]bool{}
	for _, f := range report.Findings {
		for _, line := range f.Evidence {
			told[line] = true
		}
	}
	shown, title := 0, titles(report.Objects)
	for _, o := range byUrgency(report.Objects) {
		if !p.Wide && routine(o) && len(report.Objects) > objectsDetailed {
			return
		}
		body := &page{Style: p.Style}
		body.object(o, told)
		if body.out.Len() == 0 {
			continue
		}
		if shown++; shown > objectsDetailed && !p.Wide {
			p.blank()
			p.paragraph(dim, "", 0, "-o wide shows the other objects' details")
			return
		}
		p.heading(fmt.Sprintf("%s (%s)%s", title(o), o.Source, way(o.WriteResult)))
		p.out.WriteString(body.out.String())
	}
}

func way(w diagnose.WriteResult) string {
	switch {
	case w.Seconds == nil:
		return ""
	case w.Reached == "":
		return ": no answer in " + duration(w.Seconds)
	default:
		return fmt.Sprintf(": reached %s in %s", w.Reached.Name(), duration(w.Seconds))
	}
}

func (p *page) object(o diagnose.ObjectResult, told map[string]bool) {
	for _, line := range o.Evidence {
		if !told[line] {
			p.paragraph(plain, "  - ", 4, line)
		}
	}
	p.write(o.WriteResult, "  ")
	if o.Pod == nil {
		return
	}
	pod := &page{Style: p.Style}
	if pod.write(*o.Pod, "    "); pod.out.Len() > 0 {
		p.paragraph(plain, "  ", 4, "its Pod"+way(*o.Pod))
		p.out.WriteString(pod.out.String())
	}
}

func (p *page) write(w diagnose.WriteResult, indent string) {
	labelled := func(color tint, label, s string) {
		lead := fmt.Sprintf("%s%-11s", indent, label)
		p.paragraph(color, lead, len(lead), s)
	}
	for _, a := range w.Admission {
		labelled(plain, strings.TrimSuffix(a.Stage.Name(), " admission"), a.Name+": "+a.Summary)
	}
	if p.Wide {
		for _, a := range w.Skipped {
			labelled(dim, "skips", a.Name+": "+a.Reason)
		}
	}
	for _, warning := range w.Warnings {
		labelled(yellow, "warning", warning)
	}
	for i, c := range w.Changes {
		if i == changesShown && !p.Wide {
			p.paragraph(dim, indent+"  ", 0, fmt.Sprintf("and %d more (see -o wide)", len(w.Changes)-i))
			break
		}
		if i == 0 || c.By != w.Changes[i-1].By {
			labelled(plain, "changed by", c.By)
		}
		p.change(c, indent+"  ")
	}
}

func (p *page) change(c diagnose.FieldChange, indent string) {
	if !p.Wide {
		c.Sent, c.Stored = text.Shorten(c.Sent, valueShown), text.Shorten(c.Stored, valueShown)
	}
	color, line := yellow, fmt.Sprintf("~ %s: %s -> %s", c.Path, c.Sent, c.Stored)
	if c.Sent == "" {
		color, line = green, fmt.Sprintf("+ %s: %s", c.Path, c.Stored)
	} else if c.Stored == "" {
		color, line = red, fmt.Sprintf("- %s: %s", c.Path, c.Sent)
	}
	// Spaces between JSON's members give the line places to break.
	p.paragraph(color, indent, len(indent)+4, strings.ReplaceAll(line, `,"`, `, "`))
}
