// Package diagnose judges evidence. Judge turns a run from package probe or saved into a Report, and JudgeHistory turns
// a saved history into a History. Their JSON is what -o json prints. It is pure: no network, files or clock.
package diagnose

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Judge makes the report of a run. Equal evidence gives an equal report.
func Judge(run *evidence.Run) *Report { return judge(checks.NewInput(run), checks.All) }

// reporter turns what the checks found into a Report.
type reporter struct {
	checks.Input
	// found begins with the cause, and leaves out the provider's hazards.
	found []finding.Finding
}

func judge(in checks.Input, list []checks.Check) *Report {
	r := reporter{Input: in}
	report := &Report{APIVersion: evidence.APIVersion, Kind: "Report", Findings: []Finding{}, ManagedHazards: []Finding{}}
	for _, f := range checks.Run(in, list) {
		if f.Managed {
			report.ManagedHazards = append(report.ManagedHazards, r.publish(f))
		} else {
			r.found = append(r.found, f)
			report.Findings = append(report.Findings, r.publish(f))
		}
	}
	if len(r.found) > 0 && r.found[0].IsFault() {
		r.addOnset(&report.Findings[0])
		r.addOwner(report)
		report.Cause = new(report.Findings[0])
	}
	for _, id := range stage.All() {
		if id.Number() == 0 {
			report.Gates = append(report.Gates, r.row(id))
		} else {
			report.Stages = append(report.Stages, r.row(id))
		}
	}
	report.Run, report.History, report.Traffic = r.runFacts(), r.pastTrouble(), r.traffic()
	report.Webhooks, report.Probes = r.webhookStatuses(), r.probeResults()
	report.Connection, report.Objects = r.connection(), r.objectResults()
	if size := r.EtcdSize(); size > 0 {
		report.Storage = &Storage{Bytes: size, Largest: []StoredKind{}, Summary: advice.WhatFillsEtcd(r.Facts)}
		for _, kind := range advice.LargestKinds(r.Facts) {
			report.Storage.Largest = append(report.Storage.Largest, StoredKind(kind))
		}
	}
	report.Status, report.Summary = r.headline(report)
	report.Incomplete = r.incomplete()
	if ignored := facts.Where(r.found, func(f finding.Finding) bool { return f.Ignored }); len(ignored) > 0 && r.Request != nil {
		report.Summary += "; " + text.Count(len(ignored), "finding") + " ignored"
	}
	if report.Status == OK && r.Cut == evidence.CutByDeadline {
		report.Status, report.Summary = Unknown, report.Summary+"; then --timeout cut the run short"
	}
	report.Summary += r.uncheckedNote()
	report.Run.Limits = text.Distinct(append(report.Run.Limits, unlistedNote(report.Objects)))
	return report
}

func (r reporter) publish(f finding.Finding) Finding {
	if r.Platform.Name != "" && slices.ContainsFunc(f.Next, func(c command.Command) bool { return c.Needs.ControlPlane }) {
		f.Evidence = append(slices.Clip(f.Evidence), "on "+r.Platform.Name+" the apiserver's log is "+r.Platform.Logs)
	}
	return Finding{
		ID: f.ID, Stage: f.Stage, Status: f.Status, Culprit: f.Culprit, Summary: f.Summary, Basis: f.Basis,
		Evidence: text.Distinct(f.Evidence), Next: r.nextSteps(f), Candidates: f.Candidates(),
		Policies: publishPolicies(f.Policies), Mitigations: r.mitigations(f), SymptomOf: f.SymptomOf, Ignored: f.Ignored,
		Hazard: f.Impact == finding.Advises, Unmet: f.Unmet, Nodes: f.Nodes, Intermittent: checks.IsIntermittent(r.Input, f),
	}
}

func (r reporter) row(id stage.ID) Row {
	seen := checks.RowOf(r.Input, id)
	row := Row{Number: id.Number(), ID: id, Status: Unknown, Summary: seen.Summary}
	if seen.Works {
		row.Status = OK
	}
	here := facts.Where(r.found, func(f finding.Finding) bool { return f.Stage == id && !f.Unplaced() })
	for _, f := range here {
		if (f.Basis == FromMetrics || f.Impact == finding.SlowsOthers) && f.Took > seen.Took && r.Grade(seen.Took) != r.Grade(f.Took) {
			seen.Took, seen.Basis = f.Took, f.Basis
		}
	}
	if seen.Basis != "" && (seen.Works || seen.Partial || len(here) > 0) {
		row.Seconds, row.Basis = seconds(seen.Took), seen.Basis
	}
	if len(here) == 0 {
		if at := slices.IndexFunc(r.found, func(f finding.Finding) bool { return slices.Contains(f.Stages, id) }); at >= 0 {
			return Row{Number: row.Number, ID: id, Status: Unknown, Summary: "may be the cause"}
		}
		row.Partial = seen.Partial
		return row
	}
	row.Status, row.Summary = Warn, here[0].Brief
	for _, f := range here {
		if !f.Ignored && finding.Worse(f.Status, row.Status) {
			row.Status, row.Summary = f.Status, f.Brief
		}
	}
	switch {
	case here[0].SymptomOf != "":
		row.Summary = "a symptom of " + here[0].SymptomOf
	case here[0].Ignored:
		row.Summary = "ignored: " + row.Summary
	case len(here) > 1:
		row.Summary += fmt.Sprintf(" (+%d)", len(here)-1)
	}
	return row
}

func (r reporter) incomplete() bool {
	switch {
	case r.Cut == evidence.CutByDeadline:
		return true
	case r.Request != nil:
		return !r.requestTried()
	default:
		return r.Manifest != nil && !slices.ContainsFunc(r.Objects, (*applyverdict.Object).Tried)
	}
}
