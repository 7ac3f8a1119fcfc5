package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// section is a chapter of a report, worded once for Markdown and HTML. Its strings are raw: each format escapes them.
type section struct {
	Title string
	Parts []part
}

// part is drawn in the order of its fields, any of which may be empty.
type part struct {
	Status   diagnose.Status
	Heading  string
	Warning  string
	Text     string
	Bullets  []string
	Table    *grid
	Commands []string
	Details  []part
}

type grid struct {
	Header []string
	Rows   [][]entry
}

// entry is one cell of a grid. Status only tints what Text says.
type entry struct {
	Text   string
	Status diagnose.Status
}

func newGrid(header ...string) *grid { return &grid{Header: header} }

func (g *grid) add(texts ...string) []entry {
	row := make([]entry, len(texts))
	for i, s := range texts {
		row[i].Text = s
	}
	g.Rows = append(g.Rows, row)
	return row
}

// parts is nothing for a grid with no rows.
func (g *grid) parts() []part {
	if len(g.Rows) == 0 {
		return nil
	}
	return []part{{Table: g}}
}

func filled(sections ...section) []section {
	return slices.DeleteFunc(sections, func(s section) bool { return len(s.Parts) == 0 })
}

func utc(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func utcClock(t time.Time) string { return t.UTC().Format("15:04:05.000") }

func numberOf(id diagnose.StageID) string {
	if id.Number() == 0 {
		return ""
	}
	return strconv.Itoa(id.Number())
}

func codeOf(probe diagnose.ProbeResult) string {
	if probe.Code == 0 {
		return "none"
	}
	return strconv.Itoa(probe.Code)
}

func runLine(run diagnose.RunFacts) string { return utc(run.Started) + ", " + run.Server }

const (
	stageTimesNote = "A time is the most that one request spent in the stage, net of the round trip. Unnumbered rows are gates. Unknown means not seen, not healthy."
	auditIDNote    = "The audit log has each request under its Audit-ID. Times are UTC, by the client's clock."
)

func findingsSection(report *diagnose.Report) section {
	s := section{Title: "Findings"}
	for i, f := range report.Findings {
		remarks := []string{f.Stage.Title(), "basis: " + string(f.Basis)}
		switch {
		case i == 0 && report.Cause != nil:
			remarks = append(remarks, "this is the cause")
		case f.Ignored:
			remarks = append(remarks, "ignored")
		case f.SymptomOf != "":
			remarks = append(remarks, "a symptom of "+f.SymptomOf)
		}
		s.Parts = append(s.Parts, findingPart(f, remarks...))
	}
	return s
}

func findingPart(f diagnose.Finding, remarks ...string) part {
	return part{Status: f.Status, Heading: f.Summary, Text: f.ID + "; " + strings.Join(remarks, "; "), Bullets: f.Evidence, Commands: f.Next}
}

// background is what follows the findings and the request path.
func background(report *diagnose.Report) []section {
	managed, history, limits := section{Title: "Hazards that the provider manages"}, section{Title: "History"}, section{Title: "Limits of this run"}
	for _, f := range report.ManagedHazards {
		managed.Parts = append(managed.Parts, findingPart(f, f.Stage.Title(), "counts toward no status"))
	}
	for _, trouble := range report.History {
		history.Parts = append(history.Parts, part{Text: trouble.Stage.Title() + ": " + trouble.Summary, Commands: trouble.Next})
	}
	if len(report.Run.Limits) > 0 {
		limits.Parts = []part{{Bullets: report.Run.Limits}}
	}
	return filled(objectsSection(report), limits, history, trafficSection(report.Traffic), webhooksSection(report.Webhooks), managed,
		connectionSection(report.Connection), storageSection(report.Storage))
}

func trafficSection(traffic *diagnose.Traffic) section {
	if traffic == nil {
		return section{}
	}
	stages := newGrid("Stage", "Rate", "Errors", "Mean", "p99 within")
	for _, s := range traffic.Stages {
		stages.add(s.ID.Name(), fmt.Sprintf("%.1f/s", s.PerSecond), strconv.Itoa(s.Errors), duration(s.MeanSeconds), duration(s.P99Within))
	}
	rejections := newGrid("Webhook", "Calls", "Denied", "Call errors", "Internal errors", "Failed open")
	for _, r := range traffic.Rejections {
		rejections.add(r.Webhook, strconv.Itoa(r.Calls), strconv.Itoa(r.Denied), strconv.Itoa(r.CallErrors), strconv.Itoa(r.InternalErrors), strconv.Itoa(r.FailedOpen))
	}
	return section{"Other clients", slices.Concat([]part{{Text: traffic.Summary}}, stages.parts(), rejections.parts())}
}

func connectionSection(connection *diagnose.Connection) section {
	if connection == nil {
		return section{}
	}
	return section{"Connection", []part{{Bullets: connection.Details}}}
}

func storageSection(storage *diagnose.Storage) section {
	if storage == nil {
		return section{}
	}
	return section{"Stored in etcd", []part{{Text: storage.Summary}}}
}

func webhooksSection(webhooks []diagnose.WebhookStatus) section {
	g := newGrid("Webhook", "Configuration", "Phase", "Policy", "Timeout", "Mean", "Called")
	for _, w := range webhooks {
		mean, called := duration(w.Seconds), w.Summary
		if w.HandlerSeconds != nil {
			mean += ", handler " + duration(w.HandlerSeconds)
		}
		if !w.Exercised {
			called = "not exercised: " + called
		}
		g.add(w.Name, w.Configuration, phaseOf(w.Stage), w.FailurePolicy, duration(&w.TimeoutSeconds), mean, called)
	}
	return section{"Webhooks", g.parts()}
}

func phaseOf(id diagnose.StageID) string { return strings.TrimSuffix(id.Name(), " admission") }
