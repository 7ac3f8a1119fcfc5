// Package diagnose judges evidence. Judge turns a run from package probe or saved into a Report, and JudgeHistory turns
// a saved history into a History. Their JSON is what -o json prints. It is pure: no network, files or clock.
package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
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
	report.Status, report.Summary = r.verdict(report.Objects)
	report.Incomplete = r.incomplete()
	if report.Status == OK && r.Cut == evidence.CutByDeadline {
		report.Status, report.Summary = Unknown, report.Summary+"; then --timeout cut the run short"
	}
	report.Summary += r.beganNote(report.Cause) + r.uncheckedNote() + r.heldNote()
	report.Run.Limits = text.Distinct(append(report.Run.Limits, unlistedNote(report.Objects)))
	return report
}

// lines keeps the suggested commands that this user can run here, and points them at the cluster that was examined.
func (r reporter) lines(commands ...command.Command) []string {
	runnable := facts.Where(commands, func(c command.Command) bool { return advice.Runnable(r.Facts, c) })
	return command.Lines(r.Target.Flags, runnable...)
}

func (r reporter) publish(f finding.Finding) Finding {
	if r.Platform.Name != "" && slices.ContainsFunc(f.Next, func(c command.Command) bool { return c.Needs.ControlPlane }) {
		f.Evidence = append(slices.Clip(f.Evidence), "on "+r.Platform.Name+" the apiserver's log is "+r.Platform.Logs)
	}
	if len(f.Next) > 0 && len(r.lines(f.Next...)) == 0 {
		// This user can look no further, so the evidence must go to somebody who can.
		f.Next = []command.Command{command.New("kubectl reqpath diagnose --save=reqpath-run.json")}
	}
	mitigations, flags := []Mitigation{}, command.WithContext(r.Target.Flags, r.Target.Context)
	for _, m := range f.Mitigations {
		if line := m.Command.For(flags); line != "" {
			mitigations = append(mitigations, Mitigation{Command: line, Risk: m.Risk, Undo: m.Undo.For(flags)})
		}
	}
	return Finding{
		ID: f.ID, Stage: f.Stage, Status: f.Status, Culprit: f.Culprit, Summary: f.Summary, Basis: f.Basis,
		Evidence: text.Distinct(f.Evidence), Next: r.lines(f.Next...), Candidates: f.Candidates(),
		Policies: publishPolicies(f.Policies), Mitigations: mitigations, SymptomOf: f.SymptomOf, Ignored: f.Ignored,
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
		if f.Basis == FromMetrics && f.Took > seen.Took && r.Grade(seen.Took) != r.Grade(f.Took) {
			seen.Took, seen.Basis = f.Took, f.Basis
		}
	}
	if seen.Basis != "" && (seen.Works || len(here) > 0) {
		row.Seconds, row.Basis = seconds(seen.Took), seen.Basis
	}
	if len(here) == 0 {
		if at := slices.IndexFunc(r.found, func(f finding.Finding) bool { return slices.Contains(f.Stages, id) }); at >= 0 {
			return Row{Number: row.Number, ID: id, Status: Unknown, Summary: "a candidate for " + r.found[at].ID}
		}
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

// verdict is the report's first line.
func (r reporter) verdict(objects []ObjectResult) (Status, string) {
	counted := facts.Where(r.found, func(f finding.Finding) bool { return !f.Ignored })
	var first finding.Finding
	if len(counted) > 0 {
		first = counted[0]
	}
	status, parts := OK, []string{r.allClear(len(counted) < len(r.found))}
	switch {
	case first.IsFault():
		return first.Status, first.Where() + ": " + first.Summary
	case r.Request != nil && r.Reached:
		status, parts[0] = r.requestVerdict(objects)
	case r.Manifest != nil && r.Reached:
		status, parts[0] = r.applyVerdict(objects)
	case r.Cut != "" && first.Took >= r.SlowAfter:
		return Unknown, "the run ended before it could tell; " + first.Where() + ": " + first.Summary
	case r.Cut != "" || !r.Reached:
		return Unknown, "the run ended before it could tell; nothing was slow or failing until then"
	}
	if len(counted) > 0 {
		if r.Request != nil && first.Impact == finding.StopsApply {
			parts[0] += ", but " + first.Summary
		}
		status, parts = Warn, append(parts, text.Count(len(counted), "warning"))
		// A hazard can wait for the second line, but not something that hurts already.
		ofNamedObject := r.Request != nil && first.Impact == finding.StopsPods || first.ID == fight.CheckID
		if first.Impact != finding.Advises && (r.Manifest == nil && r.Request == nil || ofNamedObject) {
			parts = []string{first.Where() + ": " + first.Summary, parts[1] + ", no cause"}
		}
	}
	if ignored := len(r.found) - len(counted); ignored > 0 && r.Manifest == nil {
		parts = append(parts, text.Count(ignored, "finding")+" ignored")
	}
	return status, strings.Join(parts, "; ")
}

func (r reporter) allClear(someIgnored bool) string {
	words := "nothing is slow or failing"
	if someIgnored {
		words = "nothing else is slow or failing"
	}
	passed := facts.Where(r.With(probeset.DryRun), func(a *facts.Attempts) bool { return a.OK() && a.Kind != evidence.ProbeWhoAmI })
	if len(passed) == 0 {
		return words + " in what could be seen, but no dry-run write got through"
	}
	slices.SortStableFunc(passed, func(a, b *facts.Attempts) int {
		return cmp.Or(cmp.Compare(probeset.Rank(a.Kind), probeset.Rank(b.Kind)), cmp.Compare(a.Subject, b.Subject))
	})
	var tried []string
	var slowest time.Duration
	for _, a := range passed {
		tried = append(tried, a.Subject)
		slowest = max(slowest, a.Elapsed)
	}
	const named = 3
	words += " in what was tried: dry runs of " + text.List(text.Distinct(tried), named) + " pass within " + text.Duration(slowest)
	if r.Stored("configmaps") != nil || r.Stored("secrets") != nil {
		words += ", and so do real writes"
	}
	return words
}
