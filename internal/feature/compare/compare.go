// Package compare says what changed between two runs. It is pure: no network, files or clock.
package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Report is a diagnosis, and what changed since an earlier run.
type Report struct {
	*diagnose.Report
	Comparison *Comparison `json:"comparison"`
}

// Comparison is the difference from an earlier run.
type Comparison struct {
	Summary string  `json:"summary"`
	Before  Verdict `json:"before"`
	// Warnings say how the two runs are not alike.
	Warnings []string `json:"warnings"`
	// Stages has the gates too, in the order in which they are drawn.
	Stages   []Stage   `json:"stages"`
	Findings []Finding `json:"findings"`
	Webhooks []Webhook `json:"webhooks"`
}

// Verdict is the head of a report.
type Verdict struct {
	Status  diagnose.Status   `json:"status"`
	Summary string            `json:"summary"`
	Run     diagnose.RunFacts `json:"run"`
}

// Change is what became of a stage's time, a finding or a webhook.
type Change string

// Unseen is never Gone: one of the runs could not have told.
const (
	New     Change = "new"
	Gone    Change = "gone"
	Changed Change = "changed"
	Same    Change = "same"
	Unseen  Change = "unseen"
	Slower  Change = "slower"
	Faster  Change = "faster"
	Added   Change = "added"
	Removed Change = "removed"
)

// side is one run and its report.
type side struct {
	run    *evidence.Run
	report *diagnose.Report
}

func judged(run evidence.Run) side { return side{&run, diagnose.Judge(&run)} }

// Since compares a run, of which report is the diagnosis, with an earlier one.
func Since(before, run *evidence.Run, report *diagnose.Report) Report {
	now := side{run, report}
	// By other thresholds, a finding would come or go with nothing changed.
	alike := *before
	alike.Settings.WarnAfter, alike.Settings.SlowAfter = run.Settings.WarnAfter, run.Settings.SlowAfter
	alike.Settings.Ignore = run.Settings.Ignore
	then := judged(alike)
	c := &Comparison{
		Before:   Verdict{then.report.Status, then.report.Summary, then.report.Run},
		Warnings: warnings(side{before, then.report}, now),
		Findings: findings(then, now),
		Webhooks: webhooks(then, now),
	}
	c.Stages = stages(then, now, c.Findings)
	c.Summary = c.summarise()
	return Report{now.report, c}
}

func warnings(then, now side) []string {
	all := []string{}
	differ := func(differs bool, what, before, after string) {
		if differs {
			all = append(all, fmt.Sprintf("the runs are of different %s: %s before, %s now", what, before, after))
		}
	}
	differ(!sameCluster(then, now), "clusters", then.cluster(), now.cluster())
	differ(then.run.Target.Namespace != now.run.Target.Namespace, "namespaces", then.run.Target.Namespace, now.run.Target.Namespace)
	differ(!sameUser(then, now), "users", then.user(), now.user())
	differ(bothDiffer(then.run.Version, now.run.Version), "Kubernetes versions", then.run.Version, now.run.Version)
	if then.run.Started.After(now.run.Started) {
		all = append(all, `the run called "before" is the later one, by `+text.Span(then.run.Started.Sub(now.run.Started)))
	}
	if then.thresholds() != now.thresholds() {
		all = append(all, "the saved run had other thresholds; both are judged by "+now.thresholds())
	}
	const unlisted = " could not list all webhooks, so some may have been added or removed unseen"
	if !then.listed(evidence.Mutating) || !then.listed(evidence.Validating) {
		all = append(all, "the saved run"+unlisted)
	}
	if !now.listed(evidence.Mutating) || !now.listed(evidence.Validating) {
		all = append(all, "this run"+unlisted)
	}
	return all
}

func bothDiffer(a, b string) bool { return a != "" && b != "" && a != b }

// sameCluster goes by the address, or by the serving certificate where a cluster has several addresses.
func sameCluster(a, b side) bool {
	return a.run.Target.Server == b.run.Target.Server ||
		slices.ContainsFunc(a.certificates(), func(sum string) bool { return slices.Contains(b.certificates(), sum) })
}

func (s side) certificates() (sums []string) {
	for _, p := range s.run.Probes {
		if p.Dial != nil && len(p.Dial.Chain) > 0 {
			sums = append(sums, p.Dial.Chain[0].SHA256)
		}
	}
	return sums
}

func (s side) cluster() string {
	if s.run.Target.Context == "" {
		return s.run.Target.Server
	}
	return s.run.Target.Context + " at " + s.run.Target.Server
}

// sameUser takes a user whom the server never named to be the same one.
func sameUser(a, b side) bool {
	return a.run.Target.As == b.run.Target.As && !bothDiffer(a.report.Run.User, b.report.Run.User)
}

func (s side) user() string {
	if s.run.Target.As != "" {
		return "--as " + s.run.Target.As
	}
	return cmp.Or(s.report.Run.User, "an unknown user")
}

func (s side) thresholds() string {
	return fmt.Sprintf("--warn-after=%s --slow-after=%s",
		cmp.Or(s.run.Settings.WarnAfter, evidence.DefaultWarnAfter), cmp.Or(s.run.Settings.SlowAfter, evidence.DefaultSlowAfter))
}

func (c *Comparison) summarise() string {
	parts := slices.Concat(
		count("finding", c.Findings, findingOrder, func(f Finding) Change { return f.Change }),
		count("stage", c.Stages, []Change{Slower, Faster}, func(s Stage) Change { return s.Change }),
		count("webhook", c.Webhooks, webhookOrder, func(w Webhook) Change { return w.Change }))
	return cmp.Or(strings.Join(parts, ", "), "no change in what both runs could see")
}

// count words how many items had each of the changes.
func count[T any](noun string, items []T, changes []Change, changeOf func(T) Change) (parts []string) {
	for _, change := range changes {
		if n := len(slices.DeleteFunc(slices.Clone(items), func(item T) bool { return changeOf(item) != change })); n > 0 {
			parts = append(parts, text.Count(n, noun)+" "+change.Words())
		}
	}
	return parts
}

// Words is the change as a person reads it.
func (c Change) Words() string {
	switch c {
	case Unseen:
		return "not seen"
	case Same:
		return "still there"
	default:
		return string(c)
	}
}
