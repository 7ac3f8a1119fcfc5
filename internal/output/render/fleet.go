package render

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/fleet"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Fleet prints a line for each cluster, worst first, and then each fault once.
func Fleet(w io.Writer, report *fleet.Report, style Style) error {
	f := fleetView{report, style}
	d := document{Status: report.Status, Headline: report.Summary, Blocks: []block{f.clusters(), f.faults(), f.warnings(), f.limits()}}
	if style.Brief {
		d.Blocks = f.briefBlocks()
	}
	d.Subtitle, d.Origin = f.totals()
	return d.write(w, style)
}

type fleetView struct {
	*fleet.Report
	Style
}

func (f fleetView) totals() (subtitle, origin string) {
	var began, ended time.Time
	var requests, writes, stored int
	for _, cluster := range f.examined() {
		run := cluster.Report.Run
		if began.IsZero() || run.Started.Before(began) {
			began = run.Started
		}
		if end := run.Started.Add(time.Duration(run.Seconds * float64(time.Second))); end.After(ended) {
			ended = end
		}
		requests, writes, stored = requests+run.Requests, writes+run.Writes, stored+len(run.Stored)
	}
	if began.IsZero() {
		return "no context was examined", "no cluster"
	}
	return fmt.Sprintf("%s in %s, %s", text.Count(requests, "request"), text.Duration(ended.Sub(began)), text.Written(writes, stored)), utc(began)
}

func (f fleetView) examined() []fleet.Cluster {
	return slices.DeleteFunc(slices.Clone(f.Clusters), func(c fleet.Cluster) bool { return c.Report == nil })
}

var stripMarks = map[diagnose.Status]string{diagnose.OK: ".", diagnose.Warn: "w", diagnose.Slow: "S", diagnose.Fail: "F", diagnose.Unknown: "?"}

func (f fleetView) clusters() block {
	t := table{Columns: []string{"Status", "Context"}, OneLineEach: true}
	legend := "Path, from client to watch"
	if f.Markup == "" {
		t.Columns = append(t.Columns, "Path")
	} else {
		legend = "Numbers are the stages, and names the gates"
		t.Columns = append(t.Columns, each(stage.All(), func(id stage.ID) string { return numberOr(id.Number(), id.Name()) })...)
	}
	t.Columns = append(t.Columns, "Cause")
	for _, cluster := range f.Clusters {
		lead := []cell{{Text: statusWord(cluster.Status()), Status: cluster.Status()}, {Text: cluster.Context}}
		t.Rows = append(t.Rows, slices.Concat(lead, f.strip(cluster), []cell{{Text: f.cause(cluster)}}))
	}
	return obvious("Clusters", t, note{Text: legend + ": . ok, w warn, S slow, F fail, ? unseen"})
}

// strip is a cell for each stage and gate, or in a terminal one for them all.
func (f fleetView) strip(cluster fleet.Cluster) (marks []cell) {
	if cluster.Report == nil {
		marks = slices.Repeat([]cell{{Text: stripMarks[diagnose.Unknown], Status: diagnose.Unknown}}, len(stage.All()))
	} else {
		for _, row := range cluster.Report.Rows() {
			marks = append(marks, cell{Text: stripMarks[row.Status], Status: row.Status, Hint: row.ID.Name() + ": " + row.Summary})
		}
	}
	if f.Markup != "" {
		return marks
	}
	return []cell{{Text: strings.Join(each(marks, func(c cell) string { return c.Text }), "")}}
}

func (f fleetView) cause(cluster fleet.Cluster) string {
	report := cluster.Report
	switch {
	case report == nil:
		return "not examined: " + cluster.Error
	case f.Wide || report.Status == diagnose.Unknown || report.Cause == nil && report.Objects != nil:
		return report.Summary
	case report.Status == diagnose.OK || len(report.Findings) == 0:
		return "none in " + text.Count(report.Run.Requests, "request")
	default:
		return findingName(report.Findings[0])
	}
}

// A finding's name has this many of its candidates.
const candidatesNamed = 3

// findingName is a finding in the fewest words: its check, and who is to blame.
func findingName(f diagnose.Finding) string {
	if len(f.Candidates) > 0 {
		return f.ID + ", one of " + text.List(f.Candidates, candidatesNamed)
	}
	return strings.TrimSpace(f.ID + " " + f.Culprit)
}

// findingPlace names a finding's stage, or the stages that it may be.
func findingPlace(f diagnose.Finding) string {
	if len(f.Candidates) < 2 || !slices.Contains(stage.All(), stage.ID(f.Candidates[0])) {
		return f.Stage.Title()
	}
	return text.Either(each(f.Candidates, func(id string) string { return stage.ID(id).Name() }))
}

// A list of contexts names this many, unless the output is wide.
const contextsListed = 12

func (f fleetView) faults() block {
	var blocks []block
	said := printed{}
	for _, fault := range f.Faults() {
		where := findingPlace(fault.Finding) + ", in " + text.List(fault.Contexts, f.atMost(contextsListed))
		if len(fault.Contexts) > 1 {
			where += "; the details are those of " + fault.Contexts[0]
		}
		found := said.withoutRepeats(fault.Finding)
		if strings.Contains(f.Summary, found.Summary) {
			found.Summary = found.Culprit
		}
		s := findingSection(found, Style{})
		s.Blocks = slices.Insert(s.Blocks, 0, block(note{Label: "where", Text: where}))
		blocks = append(blocks, s)
	}
	return obvious("Faults", blocks...)
}

// remark is something to say of one context.
type remark struct{ context, words string }

func (f fleetView) remarks(of func(*diagnose.Report) []string) []string {
	var all []remark
	for _, cluster := range f.examined() {
		for _, words := range text.Distinct(of(cluster.Report)) {
			all = append(all, remark{cluster.Context, words})
		}
	}
	return byContext(all, f.Style)
}

// byContext says each remark once, after the contexts that it is about.
func byContext(remarks []remark, style Style) []string {
	return groupByReason(remarks, style.atMost(contextsListed), func(r remark) (string, string) { return r.context, r.words })
}

func (f fleetView) warnings() block {
	lines := f.remarks(func(report *diagnose.Report) (lines []string) {
		for _, found := range report.Findings {
			if found.Status == diagnose.Warn && !found.Ignored && found.SymptomOf == "" && (f.Wide || !found.Hazard) {
				lines = append(lines, found.ID+": "+found.Summary)
			}
		}
		return lines
	})
	return titled("Warnings", bullets(lines))
}

func (f fleetView) limits() block {
	return notesSection("Limits of these runs", f.remarks(func(report *diagnose.Report) []string { return report.Run.Limits }))
}
