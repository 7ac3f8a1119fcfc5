package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/timeline"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Timeline prints who changed an object: the answer, and then a row for each write.
func Timeline(w io.Writer, t *timeline.Timeline, style Style) error {
	d := document{Headline: t.Summary, Origin: "context " + t.Context + ", " + t.Server}
	if !t.Since.IsZero() {
		d.Subtitle = t.Object
		if t.Namespace != "" {
			d.Subtitle += " in " + t.Namespace
		}
		d.Subtitle += "; seen since " + text.Moment(t.Since)
	}
	// A ticket has no more use for status updates than a terminal has.
	rows, folded := t.Rows(style.Wide && style.Markup == "")
	notes := slices.Clone(t.Limits)
	if len(rows) > 0 {
		notes = append(notes, timelineLegend(rows))
	}
	if folded > 0 {
		notes = append(notes, fmt.Sprintf("-o wide adds %s: status updates, routine Events and repeats", text.Count(folded, "row")))
	}
	var advice []block
	for _, f := range t.Findings {
		d.Status, advice = f.Status, append(advice, bullets(f.Evidence))
	}
	d.Blocks = []block{
		obvious("Writes", writesTable(t, rows)), obvious("Fight", advice...), notesSection("Limits", notes), commands{"next", t.Next},
	}
	return d.write(w, style)
}

func timelineLegend(rows []timeline.Row) string {
	legend := "a manager is a name that the client chose, not a user"
	if slices.ContainsFunc(rows, func(r timeline.Row) bool { return r.Manager == "" || r.TimeBound != "" }) {
		legend += "; ? is a write that left no name, and <= or >= one that left no time"
	}
	return legend
}

func writesTable(t *timeline.Timeline, rows []timeline.Row) table {
	writes := table{Columns: []string{"Time", "Manager", "Change"}}
	for _, row := range rows {
		when, manager := entryTime(row.Entry, t.ReadAt), cmp.Or(row.Manager, "?")
		for _, line := range row.Lines {
			if cells := writes.add(when, manager, line); row.Warning {
				cells[2].Status = diagnose.Warn
			}
			when, manager = "", ""
		}
	}
	return writes
}

var boundMarks = map[evidence.TimeBound]string{evidence.Latest: "<=", evidence.Earliest: ">="}

// entryTime leaves out the day if it is today.
func entryTime(e timeline.Entry, now time.Time) string {
	layout := time.TimeOnly
	if e.Time.Year() != now.Year() {
		layout = time.DateTime
	} else if e.Time.YearDay() != now.YearDay() {
		layout = text.DayAndTime
	}
	return boundMarks[e.TimeBound] + e.Time.Format(layout)
}

// TimelineUpdate prints what --follow has just seen. Its columns have fixed widths, since later rows are not known.
func TimelineUpdate(w io.Writer, t *timeline.Timeline, style Style) error {
	const usualManager = len("kube-controller-manager")
	p := &page{Style: style}
	for _, limit := range t.Limits {
		p.draw(note{Label: "note", Text: limit})
	}
	rows, _ := t.Rows(style.Wide)
	for _, row := range rows {
		when, manager := entryTime(row.Entry, t.ReadAt), text.Inert(cmp.Or(row.Manager, "?"))
		for _, line := range row.Lines {
			p.verbatim(plain, fmt.Sprintf("%-8s  %-*s  ", when, usualManager, manager), line)
			when, manager = "", ""
		}
	}
	for _, f := range t.Findings {
		p.draw(note{Label: statusWord(f.Status), Text: f.Summary, Status: f.Status})
	}
	return p.writeTo(w)
}
