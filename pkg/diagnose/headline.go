package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// headline is the report's first line: what is wrong and with whom, or else what holds.
func (r reporter) headline(report *Report) (Status, string) {
	counted := facts.Where(r.found, func(f finding.Finding) bool { return !f.Ignored })
	var first finding.Finding
	if len(counted) > 0 {
		first = counted[0]
	}
	switch {
	case first.IsFault():
		return r.faultHeadline(counted, report.Cause)
	case r.Request != nil && r.Reached:
		status, answer := r.requestVerdict(report.Objects)
		return withWarnings(status, answer, counted)
	case r.Manifest != nil && r.Reached:
		status, answer := r.applyVerdict(report.Objects)
		return withWarnings(status, answer, counted)
	case r.Cut != "" && first.Took >= r.SlowAfter:
		return Unknown, first.Headline() + "; the run ended before it could tell more"
	case r.Cut != "" && len(r.stalled()) > 0:
		return Unknown, "some requests were slow, and the run ended before it could tell why"
	case r.Cut != "" || !r.Reached:
		return Unknown, "the run ended before it could tell; nothing was slow or failing until then"
	case len(counted) > 0:
		return Warn, first.Headline() + more(len(counted)-1, "warning") + r.writesDespite(first)
	case len(r.passedDryRuns()) == 0:
		return Unknown, "no write was tested" + r.whyNoWrite()
	default:
		return OK, r.allClear(report)
	}
}

// more counts the findings that a first line does not name.
func more(count int, noun string) string {
	if count == 0 {
		return ""
	}
	return "; " + text.Count(count, "more "+noun)
}

// faultHeadline takes findings that begin with the cause. A failure behind a cause that is only slow is named, and sets the status.
func (r reporter) faultHeadline(found []finding.Finding, published *Finding) (Status, string) {
	cause, others := found[0], facts.Where(found[1:], finding.Finding.IsFault)
	status, line := cause.Status, cause.Headline()+r.beganNote(published)
	if at := slices.IndexFunc(others, func(f finding.Finding) bool { return finding.Worse(f.Status, status) }); at >= 0 {
		status, line = others[at].Status, line+"; also failing: "+others[at].Brief
		others = slices.Delete(others, at, at+1)
	}
	origins := facts.Where(others, func(f finding.Finding) bool { return f.SymptomOf == "" })
	return status, line + more(len(origins), "fault") + r.heldNote()
}

// withWarnings puts a warning before the answer about the user's objects or request, if it concerns them.
func withWarnings(status Status, answer string, warnings []finding.Finding) (Status, string) {
	if len(warnings) == 0 {
		return status, answer
	}
	at := slices.IndexFunc(warnings, func(f finding.Finding) bool {
		aboutObject := f.ID == applyverdict.Order || f.ID == applyverdict.Autoscaled || f.ID == applyverdict.NoEffect
		return !f.Unmet && !f.Elsewhere && (f.Impact != finding.Advises || aboutObject)
	})
	if at < 0 {
		return Warn, answer + "; " + text.Count(len(warnings), "warning") + " about the cluster"
	}
	return Warn, warnings[at].Headline() + more(len(warnings)-1, "warning") + "; " + answer
}

// passedDryRuns leaves out the identity review, which stores nothing even when it is real.
func (r reporter) passedDryRuns() []*facts.Attempts {
	return facts.Where(r.With(probeset.DryRun), func(a *facts.Attempts) bool { return a.OK() && a.Kind != evidence.ProbeWhoAmI })
}

// writesDespite keeps a hazard from being read as an outage.
func (r reporter) writesDespite(warning finding.Finding) string {
	refused := slices.ContainsFunc(r.All(evidence.ProbeCreate), func(a *facts.Attempts) bool { return !a.OK() })
	switch {
	case len(r.passedDryRuns()) == 0 && len(warning.Explains) == 0:
		return "; no write was tested"
	case warning.Impact == finding.Advises && !refused && len(r.passedDryRuns()) > 0:
		return "; dry-run writes pass"
	default:
		return ""
	}
}

func (r reporter) whyNoWrite() string {
	const ask = "; did you mean another namespace (-n)?"
	deniedByReview := slices.ContainsFunc(r.Permissions, func(p evidence.Permission) bool { return p.Access.Verb == "create" && r.Denied(p.Access) })
	switch {
	case len(r.found) > 0:
		return "; " + text.Count(len(r.found), "finding") + " ignored"
	case r.refusedSample() != nil:
		return ": a policy in " + r.Target.Namespace + " refuses our test objects; -f tries your own"
	case deniedByReview:
		return ": you may not write in " + r.Target.Namespace + ask
	default:
		return " in " + r.Target.Namespace + ask
	}
}

// With "OK" before it, a healthy first line fits 80 columns.
const healthyWidth = 80 - len("OK  ")

// allClear says what passed, and the one thing that most limits that. The time and the namespace give way to the width.
func (r reporter) allClear(report *Report) string {
	passed, writes := r.passedDryRuns(), "dry-run writes pass"
	if real := facts.Where(r.All(evidence.ProbeWrite), func(a *facts.Attempts) bool { return a.OK() }); len(real) > 0 {
		passed, writes = append(passed, real...), "real and dry-run writes pass"
	}
	if r.refusedSample() != nil || len(r.found) > 0 {
		writes = "some " + writes
	}
	var slowest time.Duration
	for _, a := range passed {
		slowest = max(slowest, a.Elapsed)
	}
	place, limit := " in "+r.Target.Namespace, r.chiefLimit(report)
	for _, detail := range []string{place + " within " + text.Duration(slowest), place} {
		if line := writes + detail + limit; len(line) <= healthyWidth {
			return line
		}
	}
	return writes + limit
}

// chiefLimit ends a healthy first line. It is empty for a run that tried everything.
func (r reporter) chiefLimit(report *Report) string {
	untested := facts.Where(report.Webhooks, func(w WebhookStatus) bool { return !w.Exercised })
	switch stalled, unreached := r.stalled(), r.ServerLeases-max(r.APIServers(), 1); {
	case len(r.found) > 0:
		return "; " + text.Count(len(r.found), "finding") + " ignored"
	case len(stalled) > 0:
		return "; " + text.Count(len(stalled), "request") + " stalled"
	case r.refusedSample() != nil:
		return "; a policy refuses others"
	case len(untested) > 0:
		return "; " + text.Count(len(untested), "webhook") + " not tested"
	case unreached > 0:
		return fmt.Sprintf("; %d of %d apiservers not tested", unreached, r.ServerLeases)
	case report.Run.Writes == 0:
		return "; real writes not tested"
	default:
		return ""
	}
}
