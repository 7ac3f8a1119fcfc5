package render

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// Compared prints a diagnosis with what changed since an earlier one.
func Compared(w io.Writer, report compare.Report, style Style) error {
	c, d := report.Comparison, newDiagnosis(report.Report, style)
	if style.Brief {
		return d.document(note{Label: "since " + utc(c.Before.Run.Started), Text: c.Summary}).write(w, style)
	}
	var blocks []block
	for _, warning := range c.Warnings {
		blocks = append(blocks, note{"warning", warning, diagnose.Warn})
	}
	blocks = append(blocks, note{Label: "before", Text: statusWord(c.Before.Status) + ", " + c.Before.Summary},
		stageChanges(c.Stages), findingChanges(c.Findings), webhookChanges(c.Webhooks))
	since := titled(fmt.Sprintf("Since %s: %s", utc(c.Before.Run.Started), c.Summary), blocks...)
	return d.document(since).write(w, style)
}

func stageChanges(stages []compare.Stage) table {
	reading := func(r compare.Reading) string {
		if r.Seconds == nil {
			return statusWord(r.Status)
		}
		return statusWord(r.Status) + " " + duration(r.Seconds)
	}
	list := table{Columns: []string{"#", "Stage", "Before", "Now", "Change"}}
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
		row := list.add(numberOr(s.ID.Number(), ""), s.ID.Name(), reading(s.Before), reading(s.Now), change)
		row[2].Status, row[3].Status = s.Before.Status, s.Now.Status
	}
	return list
}

func findingChanges(findings []compare.Finding) table {
	describe := func(s compare.State) string {
		line := fmt.Sprintf("%s %s: %s", statusWord(s.Status), s.ID, s.Summary)
		if s.Ignored {
			line += " (ignored)"
		}
		return line
	}
	list := table{Columns: []string{"Change", "Finding"}}
	for _, f := range findings {
		line, tinted := describe(f.State), f.Status
		switch f.Change {
		case compare.Changed:
			line += "; it was " + describe(*f.Before)
		case compare.Gone:
			tinted = diagnose.OK
		case compare.Unseen:
			tinted = diagnose.Warn
		}
		if f.Note != "" {
			line += "; " + f.Note
		}
		list.add(f.Change.Words(), line)[0].Status = tinted
	}
	return list
}

func webhookChanges(webhooks []compare.Webhook) table {
	list := table{Columns: []string{"Change", "Webhook"}}
	for _, w := range webhooks {
		line := fmt.Sprintf("%s (%s, in %s)", w.Name, phaseOf(w.Stage), w.Configuration)
		if len(w.Differences) > 0 {
			line += ": " + strings.Join(w.Differences, "; ")
		}
		list.add(string(w.Change), line)
	}
	return list
}
