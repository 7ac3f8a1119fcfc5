package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Report prints a diagnosis: the answer, the request path, then the findings.
func Report(w io.Writer, report *diagnose.Report, style Style) error {
	return diagnosis{report, style}.document(nil).write(w, style)
}

// diagnosis words a report as blocks.
type diagnosis struct {
	*diagnose.Report
	Style
}

func (d diagnosis) document(comparison block) document {
	blocks := []block{d.objectList(), d.requestPath(), d.findings()}
	if d.Markup != "" {
		// A ticket is read from the top, and a terminal from the bottom.
		slices.Reverse(blocks)
		blocks = slices.Insert(blocks, 0, d.diagram())
	}
	blocks = append(blocks, d.objectDetails(), d.history(), d.traffic(), d.unexercised(),
		notesSection("Limits of this run", d.notes()), comparison)
	if d.Wide {
		blocks = append(blocks, d.managedHazards(), d.connection(), d.storage(), d.webhooks(), d.requests())
	}
	origin := utc(d.Run.Started) + ", " + d.Run.Server
	return document{Status: d.Status, Headline: d.Summary, Subtitle: d.Run.Summary, Origin: origin, Blocks: blocks}
}

// legend explains a table to someone who did not run the command.
func (d diagnosis) legend(words string) block {
	if d.Markup == "" {
		return nil
	}
	return note{Text: words}
}

func (d diagnosis) diagram() block {
	drawn := diagram{Rows: d.Rows()}
	if d.Cause != nil {
		drawn.Cause = d.Cause.Stage
	}
	return drawn
}

// No scale is shorter than this many seconds, so that a healthy path stays flat.
const shortestScale = 0.05

func newBar(start, length, whole float64, status diagnose.Status) *bar {
	fraction := func(seconds float64) float64 { return min(max(seconds/max(whole, shortestScale), 0), 1) }
	return &bar{fraction(start), fraction(length), status}
}

// requestPath starts each stage's bar where the one before it ends.
func (d diagnosis) requestPath() block {
	var whole, start float64
	for _, row := range d.Rows() {
		if row.Seconds != nil {
			whole += *row.Seconds
		}
	}
	path := table{Columns: []string{"#", "Stage", "Status", "Time", "Seen"}}
	for _, row := range d.Rows() {
		if d.Wide && row.Basis != "" {
			row.Summary += " [" + string(row.Basis) + "]"
		}
		cells := path.add(numberOr(row.Number, ""), row.ID.Name(), statusWord(row.Status), duration(row.Seconds), row.Summary)
		cells[1].Anchor, cells[2].Status = string(row.ID), row.Status
		if row.Seconds != nil {
			cells[3].Bar = newBar(start, *row.Seconds, whole, row.Status)
			start += *row.Seconds
		}
	}
	return obvious("Request path", path, d.legend("A time is the most that one request spent in the stage, net of the round trip. "+
		"The times may come from different requests. Unnumbered rows are gates. Unknown means not seen, not healthy."))
}

// The default view details this many warnings and faults of one check, and names the culprits of a few more.
const warningsDetailed, faultsDetailed, culpritsNamed = 2, 4, 6

func (d diagnosis) findings() block {
	var blocks []block
	var overflowing []string
	seen, more := map[string]int{}, map[string][]string{}
	worst := map[string]diagnose.Status{}
	for i, f := range d.Findings {
		if i == 0 && !d.Wide && d.Cause != nil && f.Culprit != "" && f.Basis != diagnose.Inferred {
			// The first line has said the rest.
			f.Summary = f.Culprit
		}
		seen[f.ID]++
		if seen[f.ID] <= d.atMost(warningsDetailed) || f.Status != diagnose.Warn && (seen[f.ID] <= faultsDetailed || f.Culprit == "") {
			blocks = append(blocks, findingSection(f, d.Style))
			continue
		}
		if more[f.ID] == nil {
			overflowing, worst[f.ID] = append(overflowing, f.ID), f.Status
		}
		more[f.ID] = append(more[f.ID], f.Culprit)
	}
	for _, id := range overflowing {
		title := fmt.Sprintf("%s, also: %s (see -o wide)", id, text.List(more[id], culpritsNamed))
		blocks = append(blocks, section{Status: worst[id], Title: title})
	}
	return obvious("Findings", blocks...)
}

// notes count the hazards that only -o wide lists.
func (d diagnosis) notes() []string {
	if d.Wide || len(d.ManagedHazards) == 0 {
		return d.Run.Limits
	}
	return append(slices.Clip(d.Run.Limits), text.Count(len(d.ManagedHazards), "provider or vendor default")+" not counted (see -o wide)")
}

func (d diagnosis) managedHazards() block {
	var blocks []block
	for _, f := range d.ManagedHazards {
		blocks = append(blocks, findingSection(f, d.Style))
	}
	return titled("Defaults of the provider or a vendor, which count toward no status", blocks...)
}

func findingSection(f diagnose.Finding, style Style) section {
	s := section{Status: f.Status, Title: f.ID + ": " + f.Summary}
	switch {
	case f.Ignored:
		s.Title += " (ignored)"
	case f.SymptomOf != "":
		s.Title += " (a symptom of " + f.SymptomOf + ")"
	case f.Basis == diagnose.Inferred:
		s.Title += " (inferred)"
	}
	if style.Wide {
		s.Blocks = []block{note{Text: f.Stage.Title() + "; basis: " + string(f.Basis)}}
	} else if f.Ignored || f.SymptomOf != "" {
		return s
	}
	s.Blocks = append(s.Blocks, bullets(f.Evidence), bullets(each(f.Policies, policyLine)),
		note{Label: "candidates", Text: strings.Join(f.Candidates, ", ")}, commands{"next", f.Next})
	s.Blocks = nonEmpty(append(s.Blocks, mitigationBlocks(f.Mitigations)...))
	return s
}

func mitigationBlocks(mitigations []diagnose.Mitigation) (blocks []block) {
	for _, m := range mitigations {
		blocks = append(blocks, note{"mitigation", "this changes the cluster. Risk: " + cmp.Or(m.Risk, "not known"), diagnose.Warn},
			commands{"change", []string{m.Command}}, commands{"undo", text.Distinct([]string{m.Undo})})
	}
	return blocks
}

func policyLine(p diagnose.Policy) string {
	line := "policy " + p.Name
	if p.Rule != "" {
		line += ", rule " + p.Rule
	}
	if p.Seconds != nil {
		line += " takes " + duration(p.Seconds)
	}
	return strings.TrimSuffix(line+": "+p.Message, ": ")
}
