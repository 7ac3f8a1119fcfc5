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

// How long a list is in the default view: one that is the answer, and one that is background.
const entriesShown, entriesAmongOthers = 10, 5

// Explanations prints what explain found, the most telling fault first.
func Explanations(w io.Writer, report explain.Report, style Style) error {
	p := &page{Style: style}
	limit := entriesShown
	if report.Audit != nil {
		limit = entriesAmongOthers
	}
	shown := report.Explanations[:min(len(report.Explanations), p.atMost(limit))]
	for _, explanation := range shown {
		p.explanation(explanation, report.Lines > 1 || report.Audit != nil)
	}
	if more := len(report.Explanations) - len(shown); more > 0 {
		p.draw(obvious("More", note{Text: fmt.Sprintf("and %d more: see -o wide", more)}))
	}
	switch {
	case !report.Recognised():
		p.paragraph(bold, "", 0, "no Kubernetes API error recognised in "+text.Count(report.Lines, "line"))
		if report.Lines == 0 {
			p.paragraph(plain, "  ", 2, "Errors go to stderr: put 2>&1 before the pipe.")
		}
	case report.Audit != nil && len(shown) == 0:
		p.paragraph(bold, "", 0, "no failed request, and no stage to blame for a slow one")
	}
	if report.Timeline != nil {
		p.draw(timelineSection(*report.Timeline, shown))
	}
	if report.Audit != nil {
		p.auditLog(report.Audit)
	}
	p.draw(notesSection("Notes", report.Notes))
	return p.writeTo(w)
}

func (p *page) explanation(e explain.Explanation, fromLog bool) {
	where := e.Stage.Title()
	if len(e.Candidates) > 2 {
		where = fmt.Sprintf("one of %d stages", len(e.Candidates))
		e.Meaning = "Likeliest first: " + strings.Join(each(e.Candidates, stage.ID.Name), ", ") + ". " + e.Meaning
	} else if len(e.Candidates) > 0 {
		where = strings.Join(each(e.Candidates, stage.ID.Title), ", or ")
	}
	p.heading(where + ": " + e.Summary)
	p.paragraph(plain, indent, len(indent), e.Meaning)
	if !strings.Contains(e.Summary, e.Culprit) {
		p.field("from:", e.Culprit)
	}
	for _, policy := range e.Policies {
		p.field("said:", violation(policy))
	}
	if len(e.Policies) == 0 {
		p.field("said:", e.Detail)
	}
	if fromLog || e.Count > 1 {
		p.field("seen:", occurrences(e))
	}
	for _, w := range e.Webhooks {
		p.field("live:", fmt.Sprintf("%s configuration %s, timeout %ds, failurePolicy %s; %s",
			w.Stage.Name(), w.Configuration, w.TimeoutSeconds, w.FailurePolicy, w.State))
	}
	for _, command := range e.Next {
		p.verbatim(plain, "  next: ", command)
	}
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
