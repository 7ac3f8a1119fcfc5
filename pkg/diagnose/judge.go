// Package diagnose judges evidence and produces the report. It is pure: no network, files or clock.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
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
