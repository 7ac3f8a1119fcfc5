package render

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Report prints a diagnosis: the answer, the request path, then the findings.
func Report(w io.Writer, report *diagnose.Report, style Style) error {
	p := &page{Style: style}
	label := strings.ToUpper(string(report.Status))
	if lead := p.paint(statusTint(report.Status), label) + "  "; style.Terminal {
		p.paragraph(bold, lead, len(label)+2, report.Summary)
	} else {
		// Unwrapped, so that "head -1" gets the whole answer.
		p.verbatim(bold, lead, report.Summary)
	}
	p.paragraph(dim, "", 0, report.Run.Summary)
	p.blank()
	p.objectList(report.Objects)
	p.requestPath(report)
	p.findings(report)
	p.objectDetails(report)
	p.history(report.History)
	p.traffic(report.Traffic)
	if style.Wide {
		p.surroundings(report)
		p.webhooks(report.Webhooks)
		p.probes(report.Probes)
	} else if report.Objects == nil {
		p.unexercised(report.Webhooks)
	}
	if len(report.Run.Limits) > 0 {
		p.blank()
	}
	for _, limit := range report.Run.Limits {
		p.paragraph(dim, "note: ", 6, limit)
	}
	return p.writeTo(w)
}

func statusTint(status diagnose.Status) tint {
	switch status {
	case diagnose.OK:
		return green
	case diagnose.Warn:
		return yellow
	case diagnose.Unknown:
		return dim
	default:
		return red
	}
}

// statusWord shouts what needs attention, so that it stands out without colour.
func statusWord(status diagnose.Status) string {
	if status == diagnose.OK || status == diagnose.Unknown {
		return string(status)
	}
	return strings.ToUpper(string(status))
}

func duration(seconds *float64) string {
	if seconds == nil {
		return "-"
	}
	return text.Duration(time.Duration(math.Round(*seconds*1e6)) * time.Microsecond)
}

func (p *page) requestPath(report *diagnose.Report) {
	rows := report.Rows()
	longest := 0.0
	for _, row := range rows {
		if row.Seconds != nil {
			longest = max(longest, *row.Seconds)
		}
	}
	header := []string{"#", "STAGE", "STATUS", "TIME", "SEEN"}
	var cells [][]cell
	for _, row := range rows {
		number, summary := "", row.Summary
		if row.Number != 0 {
			number = strconv.Itoa(row.Number)
		}
		if p.Wide && row.Basis != "" {
			summary += " [" + string(row.Basis) + "]"
		}
		color := statusTint(row.Status)
		cells = append(cells, []cell{
			{text: number}, {text: row.ID.Name()}, {statusWord(row.Status), color},
			{text: duration(row.Seconds) + " " + p.bar(row.Seconds, longest)}, {text: summary},
		})
	}
	p.table(header, cells)
}

// bar draws a time against the longest. Below the scale's floor, a healthy path stays flat.
func (p *page) bar(seconds *float64, longest float64) string {
	const floor = 0.05
	if seconds == nil {
		return ""
	}
	width := min(max(p.Width-74, 6), 20)
	return strings.Repeat("█", int(math.Round(*seconds/max(longest, floor)*float64(width))))
}

// Past this many of one check, the default view only names the rest.
const findingsPerCheck = 2

func (p *page) findings(report *diagnose.Report) {
	shown := map[string]int{}
	more := map[string][]string{}
	var order []string
	for i, f := range report.Findings {
		if i == 0 && report.Cause != nil && f.Culprit != "" && f.Basis != diagnose.Inferred {
			// The first line has said the rest.
			f.Summary = f.Culprit
		}
		if shown[f.ID]++; p.Wide || shown[f.ID] <= findingsPerCheck || f.Status != diagnose.Warn {
			p.finding(f, "")
			continue
		}
		if more[f.ID] == nil {
			order = append(order, f.ID)
		}
		more[f.ID] = append(more[f.ID], f.Culprit)
	}
	for _, id := range order {
		p.blank()
		p.paragraph(plain, p.paint(yellow, "WARN")+"  ", 2, fmt.Sprintf("%s, also: %s (see -o wide)", id, text.List(more[id], 6)))
	}
	if p.Wide {
		for _, f := range report.ManagedHazards {
			p.finding(f, "managed by the provider")
		}
	}
}

func (p *page) finding(f diagnose.Finding, remark string) {
	switch {
	case f.Ignored:
		remark = "ignored"
	case f.SymptomOf != "":
		remark = "a symptom of " + f.SymptomOf
	case f.Basis == diagnose.Inferred:
		remark = "inferred"
	}
	title := f.ID + ": " + f.Summary
	if remark != "" {
		title += " (" + remark + ")"
	}
	p.blank()
	p.paragraph(bold, p.paint(statusTint(f.Status), statusWord(f.Status))+"  ", 6, title)
	if !p.Wide && (f.Ignored || f.SymptomOf != "") {
		return
	}
	for _, line := range f.Evidence {
		p.paragraph(plain, "  - ", 4, line)
	}
	p.next(f.Next)
}

func (p *page) next(commands []string) {
	lead := "  next: "
	for _, command := range commands {
		p.verbatim(plain, lead, command)
		lead = strings.Repeat(" ", len(lead))
	}
}

func (p *page) history(troubles []diagnose.PastTrouble) {
	for _, trouble := range troubles {
		p.blank()
		p.paragraph(plain, "history: ", 2, trouble.Summary)
		p.next(trouble.Next)
	}
}

func (p *page) heading(title string) {
	p.blank()
	p.paragraph(bold, "", 2, title)
}
