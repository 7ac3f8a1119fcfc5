package render

import (
	"bytes"
	_ "embed" // the page's template and style
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/compare"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

var (
	//go:embed html.tmpl
	htmlTemplate string
	//go:embed html.css
	htmlStyle string
)

type htmlPage struct {
	compare.Report
	Style                template.CSS
	RunLine              string
	StageNote, AuditNote string
	Path                 []htmlStage
	Requests             []htmlRequest
	// Lead comes before the waterfall, and Rest after it.
	Lead, Rest []section
}

type htmlStage struct {
	diagnose.Row
	IsCause bool
	Bar     *htmlBar
}

type htmlRequest struct {
	diagnose.ProbeResult
	Sent, Answer string
	// Broken is for a request that got no answer, or one that blames the server.
	Broken bool
	Bar    htmlBar
}

// htmlBar is placed in percent of its track.
type htmlBar struct{ Left, Width string }

func newBar(start, length, whole float64) htmlBar {
	percent := func(seconds float64) string { return fmt.Sprintf("%.2f", 100*min(max(seconds/whole, 0), 1)) }
	return htmlBar{percent(start), percent(length)}
}

// As in the terminal, a healthy path stays flat: no scale is shorter than this many seconds.
const shortestScale = 0.05

// HTML prints a whole diagnosis as one page, which runs no script and fetches nothing.
func HTML(w io.Writer, report compare.Report) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"inert": text.Inert, "word": statusWord, "upper": func(s diagnose.Status) string { return strings.ToUpper(string(s)) }, "duration": duration,
	}).Parse(htmlTemplate)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := page.Execute(&out, htmlPage{
		Report: report, Style: template.CSS(htmlStyle), RunLine: runLine(report.Run), StageNote: stageTimesNote, AuditNote: auditIDNote,
		Path: waterfall(report.Report), Requests: timeline(report.Report),
		Lead: filled(findingsSection(report.Report)), Rest: append(filled(comparisonSection(report.Comparison)), background(report.Report)...),
	}); err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}

// waterfall starts each stage's bar where the one before it ends.
func waterfall(report *diagnose.Report) (path []htmlStage) {
	var whole, start float64
	for _, row := range report.Rows() {
		if row.Seconds != nil {
			whole += *row.Seconds
		}
	}
	for _, row := range report.Rows() {
		s := htmlStage{Row: row, IsCause: report.Cause != nil && report.Cause.Stage == row.ID}
		if row.Seconds != nil {
			s.Bar = new(newBar(start, *row.Seconds, max(whole, shortestScale)))
			start += *row.Seconds
		}
		path = append(path, s)
	}
	return path
}

func timeline(report *diagnose.Report) (requests []htmlRequest) {
	for _, probe := range report.Probes {
		requests = append(requests, htmlRequest{
			ProbeResult: probe, Sent: utcClock(probe.Started), Answer: codeOf(probe),
			Broken: probe.Code == 0 || probe.Code == http.StatusTooManyRequests || probe.Code >= http.StatusInternalServerError,
			Bar:    newBar(probe.Started.Sub(report.Run.Started).Seconds(), probe.Seconds, max(report.Run.Seconds, shortestScale)),
		})
	}
	return requests
}
