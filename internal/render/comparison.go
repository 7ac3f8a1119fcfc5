package render

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/compare"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Compared prints a diagnosis for a terminal, and below it the comparison, if there is one.
func Compared(w io.Writer, report compare.Report, style Style) error {
	if err := Report(w, report.Report, style); err != nil || report.Comparison == nil {
		return err
	}
	p, s := &page{Style: style}, comparisonSection(report.Comparison)
	p.heading(s.Title)
	for _, part := range s.Parts {
		switch {
		case part.Warning != "":
			p.paragraph(plain, p.paint(yellow, "warning:")+" ", 2, part.Warning)
		case part.Table != nil:
			p.blank()
			p.columns(part.Table)
		default:
			p.paragraph(dim, "", 2, part.Text)
		}
	}
	return p.writeTo(w)
}

func (p *page) columns(g *grid) {
	var header []string
	for _, name := range g.Header {
		header = append(header, strings.ToUpper(name))
	}
	rows := make([][]cell, len(g.Rows))
	for i, row := range g.Rows {
		for _, e := range row {
			c := cell{text: e.Text}
			if e.Status != "" {
				c.color = statusTint(e.Status)
			}
			rows[i] = append(rows[i], c)
		}
	}
	p.table(header, rows)
}

func comparisonSection(c *compare.Comparison) section {
	if c == nil {
		return section{}
	}
	var parts []part
	for _, warning := range c.Warnings {
		parts = append(parts, part{Warning: warning})
	}
	parts = append(parts, part{Text: fmt.Sprintf("before: %s, %s", statusWord(c.Before.Status), c.Before.Summary)})
	return section{
		Title: fmt.Sprintf("Since %s: %s", utc(c.Before.Run.Started), c.Summary),
		Parts: slices.Concat(parts, stageChanges(c.Stages).parts(), findingChanges(c.Findings).parts(), webhookChanges(c.Webhooks).parts()),
	}
}

func stageChanges(stages []compare.Stage) *grid {
	reading := func(r compare.Reading) string {
		if r.Seconds == nil {
			return statusWord(r.Status)
		}
		return statusWord(r.Status) + " " + duration(r.Seconds)
	}
	g := newGrid("#", "Stage", "Before", "Now", "Change")
	for _, s := range stages {
		var change string
		switch {
		case s.Change == compare.Slower || s.Change == compare.Faster:
			change = duration(new(math.Abs(*s.DeltaSeconds))) + " " + string(s.Change)
		case s.Change == compare.Changed:
			change = "changed"
		case s.Change == compare.Unseen && s.Before != s.Now:
			change = "not comparable"
		}
		row := g.add(numberOf(s.ID), s.ID.Name(), reading(s.Before), reading(s.Now), change)
		row[2].Status, row[3].Status = s.Before.Status, s.Now.Status
	}
	return g
}

func findingChanges(findings []compare.Finding) *grid {
	sighting := func(s compare.Sighting) string {
		line := fmt.Sprintf("%s %s: %s", statusWord(s.Status), s.ID, s.Summary)
		if s.Ignored {
			line += " (ignored)"
		}
		return line
	}
	g := newGrid("Change", "Finding")
	for _, f := range findings {
		line, tinted := sighting(f.Sighting), f.Status
		switch f.Change {
		case compare.Changed:
			line += "; it was " + sighting(*f.Before)
		case compare.Gone:
			tinted = diagnose.OK
		case compare.Unseen:
			tinted = diagnose.Warn
		}
		if f.Note != "" {
			line += "; " + f.Note
		}
		g.add(f.Change.Words(), line)[0].Status = tinted
	}
	return g
}

func webhookChanges(webhooks []compare.Webhook) *grid {
	g := newGrid("Change", "Webhook")
	for _, w := range webhooks {
		line := fmt.Sprintf("%s (%s, in %s)", w.Name, phaseOf(w.Stage), w.Configuration)
		if len(w.Differences) > 0 {
			line += ": " + strings.Join(w.Differences, "; ")
		}
		g.add(string(w.Change), line)
	}
	return g
}
