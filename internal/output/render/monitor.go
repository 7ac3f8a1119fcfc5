package render

import (
	"fmt"
	"io"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Change prints one line, however long. With Wide, the evidence and the commands follow it.
func Change(w io.Writer, c *monitor.Change, style Style) error {
	p, f := &page{Style: style}, c.Finding
	status, words := f.Status, fmt.Sprintf("%s: %s [%s]", f.ID, f.Summary, findingPlace(f))
	if c.Step == monitor.Ended {
		status, words = diagnose.OK, findingName(f)+", after "+text.Span(c.Time.Sub(c.Since))
	}
	if c.Saved != "" {
		words += "; saved as " + c.Saved
	}
	lead := fmt.Sprintf("%s  %s  %-7s  %s  ",
		c.Time.Format(time.RFC3339), text.Inert(c.Context), c.Step, p.paint(statusTints[status], fmt.Sprintf("%-4s", statusWord(status))))
	p.verbatim(plain, lead, words)
	if style.Wide && c.Step != monitor.Ended {
		p.margin = indent
		p.draw(findingSection(f, Style{}).Blocks...)
	}
	return p.writeTo(w)
}

// MonitorSummary prints what was announced while the monitor ran.
func MonitorSummary(w io.Writer, s *monitor.Summary, style Style) error {
	var cycles, requests, strays, stored int
	var remarks []remark
	for _, state := range s.Contexts {
		cycles, requests, strays = cycles+state.Cycles, requests+state.Requests, strays+state.Strays
		stored += state.Stored
		for _, words := range text.Distinct(append([]string{state.Error}, state.Limits...)) {
			remarks = append(remarks, remark{state.Context, words})
		}
	}
	subtitle := text.Count(cycles, "cycle") + ", " + text.Count(requests, "request") + ", " + text.Written(0, stored)
	if strays > 0 {
		subtitle += "; " + text.Count(strays, "cycle") + " had an unconfirmed error or delay"
	}
	episodes := table{Columns: []string{"Status", "Context", "Began", "Lasted", "Finding"}, OneLineEach: true}
	for _, e := range s.Episodes {
		lasted := "ongoing"
		if !e.End.IsZero() {
			lasted = text.Span(e.End.Sub(e.Start))
		}
		episodes.add(statusWord(e.Finding.Status), e.Context, e.Start.Format(time.RFC3339), lasted, findingName(e.Finding))[0].Status = e.Finding.Status
	}
	var omitted note
	if s.Omitted > 0 {
		omitted.Text = "and " + text.Count(s.Omitted, "earlier one")
	}
	blocks := []block{obvious("Findings", episodes, omitted), notesSection("Limits", byContext(remarks, style))}
	if len(s.Episodes) > 0 {
		// This sets the summary apart from the lines above it.
		fmt.Fprintln(w)
	}
	return document{Status: s.Status, Headline: s.Summary, Subtitle: subtitle, Blocks: blocks}.write(w, style)
}
