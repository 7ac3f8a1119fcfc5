package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// hangs reports a probe that stayed unanswered for long enough to mean something.
func hangs(in Input, a *facts.Attempts) bool {
	return (a.Pending && a.Confirmed || a.Fault.Kind == classify.ServerTimeout) && in.WaitedOut(a, in.SlowAfter)
}

// requestPending reports a probe that hangs in admission. A hang in any other stage is that stage's finding.
func requestPending(in Input) (findings []Finding) {
	for _, a := range facts.Where(in.With(probeset.TestsPath), func(a *facts.Attempts) bool { return hangs(in, a) }) {
		f := failed(Finding{Summary: a.One() + " got no answer in " + text.Duration(a.Elapsed)}, []*facts.Attempts{a})
		switch s := in.Shares.OfProbe(a); {
		case s.Probe == nil && !waitsLikeOthers(in, a):
			findings = append(findings, placed(f, attribution.OfFailure(in.Facts, a), a))
		case attribution.Mostly(s.Took, a.Took) && len(s.Calls) > 0:
			findings = append(findings, admissionHangs(in, f, s))
		}
	}
	return findings
}

// waitsLikeOthers reports a probe that may only have met a delay which simpler ones show, outside admission.
func waitsLikeOthers(in Input, a *facts.Attempts) bool {
	common := in.Shares.Longest(func(s attribution.Share) bool { return s.Probe.Has(probeset.Baseline) && len(s.Calls) == 0 })
	return common.Took >= in.SlowAfter && (common.Probe.Pending || attribution.Mostly(common.Took, a.Took))
}

func admissionHangs(in Input, f Finding, s attribution.Share) Finding {
	phase, c := facts.PhaseOfStage(s.Stage), s.Calls[0]
	f.Stage, f.Culprit, f.Basis = s.Stage, s.Culprit(), s.Basis
	f.Evidence = append(f.Evidence, s.Reasoning)
	switch {
	case c.Name == "":
		f.Summary += ": a " + string(phase) + " webhook or plugin hangs"
		f.Next = next(advice.ListWebhooks(phase))
	case len(c.Suspects) > 1:
		f.Summary += ": the suspects are the webhooks " + wording.Few(c.Suspects)
		f.Evidence = append(f.Evidence, "with a --timeout longer than theirs, the server's error names the one that hangs")
		f = aboutSuspects(in, f, phase, c.Suspects)
	case c.Plugin:
		f.Summary = "admission plugin " + c.Name + " hangs: " + f.Summary
	default:
		f.Summary = "webhook " + c.Name + " hangs: " + f.Summary
		f = aboutSuspects(in, f, phase, []string{c.Name})
	}
	return f
}

// placed puts a probe's trouble in the stages that it may come from.
func placed(f Finding, stages []stage.ID, a *facts.Attempts) Finding {
	f.Culprit = cmp.Or(a.Fault.Culprit, stages[0].Name())
	// The error's own advice is for its likeliest stage.
	if named := a.Fault.Stages(); len(named) == 0 || a.Fault.Webhook || slices.Contains(stages, named[0]) {
		f.Next = append(f.Next, a.Fault.Next...)
	}
	if a.Fault.Stage == "" && !a.Fault.Webhook && (a.FromAPIServer || a.Pending) {
		f.Basis = finding.Inferred
		f.Evidence = append(f.Evidence, "no error names the stage; the apiserver's log has more under Audit-ID "+a.AuditID)
		f.Next = append(f.Next, serverLog(a.AuditID))
	}
	return f.Among(stages)
}

// requestFailed reports a failure that no other check knows.
func requestFailed(in Input) (findings []Finding) {
	for _, a := range in.With(probeset.TestsPath) {
		stray := a.Fault.Kind == classify.Throttled || a.Code == http.StatusTooManyRequests && len(a.Tries) == 1
		objectsOwn := a.Has(probeset.OfManifest) && (a.Fault.Refusal || a.Answered() && a.Fault.Kind == "")
		if !a.Failed() || stray || objectsOwn || hangs(in, a) {
			continue
		}
		f := failed(Finding{Summary: a.One() + " fails: " + errorSummary(a)}, []*facts.Attempts{a})
		findings = append(findings, placed(f, attribution.OfFailure(in.Facts, a), a))
	}
	return findings
}

// errorSummary prefers the server's own words to a catch-all of ours.
func errorSummary(a *facts.Attempts) string {
	if a.Fault.Summary == "" || a.Fault.Vague {
		return wording.Excerpt(a.Message)
	}
	return a.Fault.Summary
}

// intermittent reports failures or long waits that came too seldom to be the cause.
func intermittent(in Input) (findings []Finding) {
	for _, a := range in.With(probeset.TestsPath) {
		slow := facts.Where(a.Tries, func(p evidence.Probe) bool { return in.Net(p) >= in.SlowAfter && !probeset.Failed(p) })
		if len(slow) > 0 && a.Took < in.WarnAfter && a.Has(probeset.Resampled) {
			findings = append(findings, webhookOutliers(in, a, slow)...)
		}
		failures := facts.Where(a.Tries, probeset.Malfunctioned)
		if len(failures) == 0 || a.Failed() {
			continue
		}
		bad := in.RepresentedBy(failures[0], a.Tries)
		findings = append(findings, placed(Finding{
			Status: finding.Warn, Impact: finding.Degrades, Failed: true, Evidence: []string{wording.Outcome(bad.Probe)}, Next: next(WatchLonger),
			Summary: fmt.Sprintf("%d of %d attempts at %s failed: %s", len(failures), len(a.Tries), a.One(), errorSummary(bad)),
		}, attribution.OfFailure(in.Facts, bad), bad))
	}
	return findings
}

// Intermittent is the id of the check that reports outliers.
const Intermittent = "intermittent"

// IsIntermittent reports a finding that only some tries of a probe met.
func IsIntermittent(in Input, f Finding) bool {
	explained := facts.Where(in.Probed, func(a *facts.Attempts) bool { return slices.Contains(f.Explains, probeset.PurposeOf(a.Probe)) })
	always := slices.ContainsFunc(explained, func(a *facts.Attempts) bool { return a.Affected == 0 && len(a.Tries) > 1 })
	return f.ID == Intermittent || !always && slices.ContainsFunc(explained, func(a *facts.Attempts) bool { return a.Affected > 0 })
}

// webhookOutliers names the webhook that made some tries slow. Without one it was probably a cold cache, and no finding.
func webhookOutliers(in Input, a *facts.Attempts, slow []evidence.Probe) []Finding {
	for _, ref := range a.Matches {
		if facts.Meets(a.Probe, ref.Phase, ref.Name) && in.WebhookCalls(ref.Phase, ref.Name).Histogram().Over(in.Net(slow[0])/2).Count > 0 {
			return one(advice.AboutWebhook(in.Facts, Finding{
				Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades, Next: next(WatchLonger),
				Summary:  fmt.Sprintf("webhook %s was slow in %d of %d attempts at %s", ref.Name, len(slow), len(a.Tries), a.One()),
				Evidence: []string{"one took " + text.Duration(slow[0].Elapsed) + ", and the median " + text.Duration(a.Elapsed)},
			}, ref.Phase, ref.Name))
		}
	}
	return nil
}
