// Package diagnose judges evidence and produces the report. It is pure: no network, files or clock.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// impact ranks findings for the choice of the cause: the lowest wins.
type impact int

const (
	// blocks and slows are faults on the sampled path.
	blocks impact = iota + 1
	slows
	// blocksOthers and slowsOthers are faults off it: other kinds, namespaces or clients.
	blocksOthers
	slowsOthers
	// degrades is a failure that lets requests pass, such as lost audit events.
	degrades
	// advises is a hazard, which hurts nothing yet.
	advises
)

// Judge makes the report of a run. Equal evidence gives an equal report.
func Judge(run *evidence.Run) *Report {
	v := newView(run)
	report := &Report{APIVersion: "reqpath/v1", Kind: "Report", Findings: []Finding{}, ManagedHazards: []Finding{}}
	for _, finding := range rank(v.leadWithApply(v.runChecks())) {
		if finding.managed {
			report.ManagedHazards = append(report.ManagedHazards, finding)
		} else {
			report.Findings = append(report.Findings, finding)
		}
	}
	if len(report.Findings) > 0 && convicts(report.Findings[0]) {
		cause := report.Findings[0]
		report.Cause = &cause
	}
	for _, id := range stage.All() {
		if row := v.row(id, report.Findings); row.Number == 0 {
			report.Gates = append(report.Gates, row)
		} else {
			report.Stages = append(report.Stages, row)
		}
	}
	report.Run, report.History, report.Traffic = v.facts(), v.pastTrouble(report.Findings), v.traffic()
	report.Webhooks, report.Probes = v.webhookStatuses(), v.probeResults()
	report.Connection, report.Storage = v.connection(), v.storage()
	report.Objects = v.objectResults()
	report.Status, report.Summary = v.verdict(report)
	return report
}

func convicts(f Finding) bool { return !f.Ignored && f.Status.severity() >= Slow.severity() }

func (v *view) runChecks() (findings []Finding) {
	for _, c := range checks {
		for _, f := range c.find(v) {
			f.ID, f.brief = c.id, cmp.Or(f.brief, c.brief)
			f.Ignored = slices.Contains(v.Settings.Ignore, f.ID) || slices.Contains(v.Settings.Ignore, f.ID+"="+f.Culprit)
			f.Evidence, f.Next = distinct(f.Evidence), v.commands(f.Next...)
			findings = append(findings, f)
		}
	}
	return findings
}

// commands points suggested commands at the cluster that was examined.
func (v *view) commands(commands ...string) []string {
	commands = distinct(commands)
	for i, command := range commands {
		commands[i] = text.WithFlags(command, v.Target.Flags)
	}
	return commands
}

// distinct drops empty and repeated lines, and never returns nil.
func distinct(lines []string) []string {
	kept := []string{}
	for _, line := range lines {
		if line != "" && !slices.Contains(kept, line) {
			kept = append(kept, line)
		}
	}
	return kept
}

// rank puts the cause first, and reports each culprit's fault once.
func rank(findings []Finding) []Finding {
	slices.SortStableFunc(findings, compareFindings)
	var ranked []Finding
	for _, f := range findings {
		repeats := slices.ContainsFunc(ranked, func(kept Finding) bool {
			return kept.Stage == f.Stage && kept.Culprit == f.Culprit && (kept.impact != advises && f.impact != advises || kept.Summary == f.Summary)
		})
		if !repeats {
			ranked = append(ranked, f)
		}
	}
	for i := range ranked {
		markSymptom(&ranked[i], ranked)
	}
	slices.SortStableFunc(ranked, func(a, b Finding) int {
		return cmp.Or(falseFirst(a.Ignored, b.Ignored), falseFirst(!convicts(a), !convicts(b)), falseFirst(a.SymptomOf != "", b.SymptomOf != ""))
	})
	return ranked
}

func compareFindings(a, b Finding) int {
	if order := cmp.Or(falseFirst(a.Status == Warn, b.Status == Warn), cmp.Compare(a.impact, b.impact)); order != 0 {
		return order
	}
	if a.impact == slows || a.impact == slowsOthers {
		// A failure that also costs time, such as a webhook failing open, says more than the time.
		if a.Culprit == b.Culprit && a.Status != b.Status {
			return b.Status.severity() - a.Status.severity()
		}
		return cmp.Compare(b.took, a.took)
	}
	return a.Stage.Position() - b.Stage.Position()
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	default:
		return -1
	}
}

func (v *view) verdict(report *Report) (Status, string) {
	if cause := report.Cause; cause != nil {
		return cause.Status, cause.Stage.Title() + ": " + cause.Summary
	}
	if v.Manifest != nil && v.reached {
		return applyVerdict(report)
	}
	if v.Cut != "" || !v.reached {
		return Unknown, "the run ended before it could tell; nothing was slow or failing until then"
	}
	status, parts := OK, []string{"nothing is slow or failing"}
	if slowest := v.slowestSample(); slowest != nil {
		parts[0] += fmt.Sprintf(": a dry-run %s takes %s", slowest.Subject, text.Duration(slowest.Elapsed))
	} else {
		parts[0] += " in what could be seen, but no dry-run write got through"
	}
	var warnings, accepted int
	for _, f := range report.Findings {
		if f.Ignored {
			accepted++
		} else {
			status, warnings = Warn, warnings+1
		}
	}
	if warnings > 0 {
		parts = append(parts, text.Count(warnings, "warning"))
		// A hazard can wait for the second line, but not something that hurts already.
		if first := report.Findings[0]; first.impact != advises {
			parts = []string{first.Stage.Title() + ": " + first.Summary, parts[1] + ", no cause"}
		}
	}
	if accepted > 0 {
		parts[0] = strings.Replace(parts[0], "nothing is slow", "nothing else is slow", 1)
		parts = append(parts, text.Count(accepted, "finding")+" ignored")
	}
	return status, strings.Join(parts, "; ")
}

func (v *view) slowestSample() (slowest *attempts) {
	for _, a := range v.all(evidence.ProbeCreate) {
		if a.OK() && (slowest == nil || a.Elapsed > slowest.Elapsed) {
			slowest = a
		}
	}
	return slowest
}
