package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// The default view shows this many entries of the main list, and of each other one.
const entriesShown, entriesAmongOthers = 10, 5

// Explanations prints what explain found, the most telling fault first.
func Explanations(w io.Writer, report explain.Report, style Style) error {
	limit := entriesShown
	if report.Audit != nil {
		limit = entriesAmongOthers
	}
	shown, rest := firstOf(style, limit, report.Explanations, "error")
	var d document
	switch {
	case !report.Recognised():
		d.Headline = "no Kubernetes API error recognised in " + text.Count(report.Lines, "line")
		if report.Lines == 0 {
			d.Subtitle = "Errors go to stderr: put 2>&1 before the pipe."
		}
	case report.Audit != nil && len(shown) == 0:
		d.Headline = "no failed request, and no stage to blame for a slow one"
	}
	for _, explanation := range shown {
		d.Blocks = append(d.Blocks, explanationSection(explanation, report.Lines > 1 || report.Audit != nil))
	}
	d.Blocks = append(d.Blocks, obvious("More", rest))
	if report.Timeline != nil {
		d.Blocks = append(d.Blocks, timelineSection(*report.Timeline, shown))
	}
	if report.Audit != nil {
		d.Blocks = append(d.Blocks, style.auditLog(report.Audit)...)
	}
	d.Blocks = append(d.Blocks, notesSection("Notes", report.Notes))
	return d.write(w, style)
}

func explanationSection(e explain.Explanation, fromLog bool) block {
	where := e.Stage.Title()
	if len(e.Candidates) > 2 {
		where = "stage unclear"
		e.Meaning = strings.TrimSpace(e.Meaning + " Likeliest first: " + strings.Join(each(e.Candidates, stage.ID.Name), ", ") + ".")
	} else if len(e.Candidates) > 0 {
		where = text.Either(each(e.Candidates, stage.ID.Name))
	}
	blocks := []block{paragraphs(e.Meaning)}
	field := func(label, value string) { blocks = append(blocks, note{Label: label, Text: value}) }
	if !strings.Contains(e.Summary, e.Culprit) {
		field("from", e.Culprit)
	}
	for _, policy := range e.Policies {
		field("said", violation(policy))
	}
	if len(e.Policies) == 0 {
		field("said", e.Detail)
	}
	if fromLog || e.Count > 1 {
		field("seen", occurrences(e))
	}
	for _, w := range e.Webhooks {
		field("live", fmt.Sprintf("%s configuration %s, timeout %ds, failurePolicy %s; %s",
			w.Stage.Name(), w.Configuration, w.TimeoutSeconds, w.FailurePolicy, w.State))
	}
	return titled(e.Summary+" ["+where+"]", append(blocks, commands{"next", e.Next})...)
}

func violation(policy explain.Policy) string {
	name := policy.Name
	if policy.Rule != "" {
		name += ", rule " + policy.Rule
	}
	return name + ": " + cmp.Or(policy.Message, "(left out: it may quote a secret)")
}

func occurrences(e explain.Explanation) string {
	seen := fmt.Sprintf("%d times, first on line %d", e.Count, e.Line)
	if e.Count == 1 {
		seen = fmt.Sprintf("once, on line %d", e.Line)
	}
	seen += timeSpan(e.First, e.Last)
	if len(e.Objects) > 1 {
		seen += "; among them " + strings.Join(e.Objects[:min(len(e.Objects), objectsNamed)], ", ")
	}
	return seen
}

func timeSpan(first, last string) string {
	switch first {
	case "":
		return ""
	case last:
		return ", at " + first
	}
	return ", from " + first + " to " + last
}
