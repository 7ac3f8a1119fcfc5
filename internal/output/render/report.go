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
	return newDiagnosis(report, style).document(nil).write(w, style)
}

// diagnosis words a report as blocks.
type diagnosis struct {
	*diagnose.Report
	Style
	printed printed
}

func newDiagnosis(report *diagnose.Report, style Style) diagnosis {
	return diagnosis{report, style, printed{}}
}

// document takes nil for no comparison.
func (d diagnosis) document(comparison block) document {
	origin := utc(d.Run.Started) + ", " + d.Run.Server
	whole := document{Status: d.Status, Headline: d.Summary, Subtitle: d.Run.Summary, Origin: origin}
	if d.Brief {
		whole.Blocks = append([]block{comparison}, d.briefBlocks()...)
	} else {
		whole.Blocks = d.blocks(comparison)
	}
	return whole
}

func (d diagnosis) inHeadline(f diagnose.Finding) bool {
	return strings.HasPrefix(d.Summary, f.Summary+" [")
}

func (d diagnosis) blocks(comparison block) []block {
	blocks := []block{d.objectList(), d.requestPath(), d.findings()}
	if d.Markup != "" {
		// A ticket is read from the top, and a terminal from the bottom.
		slices.Reverse(blocks)
		blocks = slices.Insert(blocks, 0, d.diagram())
	}
	blocks = slices.Insert(blocks, 0, block(note{Label: "owner", Text: d.Owner}))
	blocks = append(blocks, d.objectDetails(), d.history(), d.traffic(), d.unexercised(),
		notesSection("Limits of this run", d.notes()), comparison)
	if d.Wide {
		blocks = append(blocks, d.managedHazards(), d.connection(), d.storage(), d.webhooks(), d.requests())
	}
	return blocks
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

// A stage's bar is full at this many seconds, where it is slow by default. So bars compare across reports, and a healthy path is flat.
const fullBar = 1.0

func newBar(start, length, whole float64, status diagnose.Status) *bar {
	fraction := func(seconds float64) float64 { return min(max(seconds/max(whole, fullBar), 0), 1) }
	return &bar{fraction(start), fraction(length), status}
}

func (d diagnosis) requestPath() block {
	path := table{Columns: []string{"#", "Stage", "Status", "Time", "Seen"}}
	for _, row := range d.Rows() {
		if d.Wide && row.Basis != "" {
			row.Summary += " [" + string(row.Basis) + "]"
		}
		cells := path.add(numberOr(row.Number, ""), row.ID.Name(), statusWord(row.Status), duration(row.Seconds), row.Summary)
		cells[1].Anchor, cells[2].Status = string(row.ID), row.Status
		if row.Seconds != nil {
			cells[3].Bar = newBar(0, *row.Seconds, fullBar, row.Status)
		}
	}
	return obvious("Request path", path, d.legend("A time is the most that one request spent in the stage, net of the round trip. "+
		"The times may come from different requests. A full bar is 1s. Unknown means not tested in full."))
}

// The default view details this many warnings and faults of one check, and names the culprits of a few more.
const warningsDetailed, faultsDetailed, culpritsNamed = 2, 4, 6

func (d diagnosis) findings() block {
	var blocks []block
	var overflowing []string
	seen, more := map[string]int{}, map[string][]string{}
	worst := map[string]diagnose.Status{}
	for _, f := range d.Findings {
		seen[f.ID]++
		if seen[f.ID] <= d.atMost(warningsDetailed) || f.Status != diagnose.Warn && (seen[f.ID] <= faultsDetailed || f.Culprit == "") {
			blocks = append(blocks, d.finding(f))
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

// finding leaves out what the first line, the list of objects or another finding has said.
func (d diagnosis) finding(f diagnose.Finding) section {
	if !d.printed.first(f.Summary) || d.inHeadline(f) {
		f.Summary = f.Culprit
	}
	if showsDetails(f, d.Style) {
		f = d.printed.withoutRepeats(f)
	}
	return findingSection(f, d.Style)
}

func showsDetails(f diagnose.Finding, style Style) bool {
	return style.Wide || !f.Ignored && f.SymptomOf == ""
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
		blocks = append(blocks, d.finding(f))
	}
	return titled("Defaults of the provider or a vendor, which count toward no status", blocks...)
}

func findingSection(f diagnose.Finding, style Style) section {
	s := section{Status: f.Status, Title: strings.TrimSuffix(f.ID+": "+f.Summary, ": ")}
	switch {
	case f.Ignored:
		s.Title += " (ignored)"
	case f.SymptomOf != "":
		s.Title += " (a symptom of " + f.SymptomOf + ")"
	case f.Basis == diagnose.Inferred:
		s.Title += " (inferred)"
	}
	if !showsDetails(f, style) {
		return s
	}
	if style.Wide {
		s.Blocks = []block{note{Text: f.Stage.Title() + "; basis: " + string(f.Basis)}}
	}
	s.Blocks = append(s.Blocks, bullets(f.Evidence), bullets(each(f.Policies, policyLine)),
		note{Label: "candidates", Text: strings.Join(f.Candidates, ", ")}, commands{"next", f.Next})
	s.Blocks = nonEmpty(append(s.Blocks, mitigationBlocks(f.Mitigations, style)...))
	return s
}

// A second choice of more lines than this would push the answer off a terminal's screen.
const longestAlternative = 12

func mitigationBlocks(mitigations []diagnose.Mitigation, style Style) (blocks []block) {
	for i, m := range mitigations {
		risk := "Risk: " + cmp.Or(m.Risk, "not known")
		lead := note{"mitigation", "this changes the cluster. " + risk, diagnose.Warn}
		if i > 0 {
			lead.Text = "or else this. " + risk
		}
		if i > 0 && !style.Wide && style.Markup == "" && strings.Count(m.Command, "\n") > longestAlternative {
			lead.Text = "-o wide has another. " + risk
			blocks = append(blocks, lead)
			continue
		}
		blocks = append(blocks, lead, commands{"change", []string{m.Command}}, commands{"undo", text.Distinct([]string{m.Undo})})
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
