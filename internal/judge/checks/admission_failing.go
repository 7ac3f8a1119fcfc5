package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const expiredBundle = "has an expired caBundle"

// webhookFailing reports each webhook that a probe's error names with one of the given faults.
func webhookFailing(kinds ...classify.Kind) func(Input) []Finding {
	return func(in Input) (findings []Finding) {
		for _, broken := range groupBy(in.Failures(kinds...), func(a *facts.Attempts) string { return a.Fault.Culprit }) {
			a, name := broken[0], broken[0].Fault.Culprit
			trouble := classify.WebhookTroubles[a.Fault.Kind]
			phase, certain := in.PhaseOf(a)
			if w := in.Webhook(phase, name); a.Fault.Kind == classify.WebhookCertificate && w != nil && bundleExpired(in, *w) {
				trouble = expiredBundle
			}
			f := Finding{Summary: fmt.Sprintf("webhook %s %s, so %s is refused%s", name, trouble, text.Article(a.Subject), a.HowOften())}
			if !certain {
				f.Evidence = []string{"it may be in the other phase of admission: the error does not say, and the configurations could not tell"}
			}
			if a.Fault.Kind == classify.WebhookTimeout {
				f.Evidence = append(f.Evidence, handlerVerdict(in, phase, name, a.Took))
			}
			findings = append(findings, advice.AboutWebhook(in.Facts, failed(f, broken), phase, name))
		}
		return findings
	}
}

// brokenByConfig reports webhooks that no probe reached, but whose configuration shows that they cannot work.
func brokenByConfig(in Input, trouble func(evidence.Webhook) string) (findings []Finding) {
	for _, w := range in.Webhooks {
		problem := trouble(w)
		if problem == "" {
			continue
		}
		if exercised, _ := in.Exercised(w); exercised && (!w.FailOpen || in.Measured) {
			continue
		}
		f := Finding{Status: finding.Fail, Basis: finding.FromConfig, Impact: finding.BlocksOthers}
		effect := "so what it matches is refused"
		if w.FailOpen {
			f.Impact, effect = finding.Degrades, "so what it matches passes unchecked"
		}
		if in.Unprobed(w).Idle {
			f.Status, effect = finding.Warn, "but matches nothing at present"
		}
		f.Summary = "webhook " + w.Name + " " + problem + ", " + effect
		findings = append(findings, advice.AboutWebhook(in.Facts, f, w.Phase, w.Name))
	}
	return findings
}

func webhookNoBackend(in Input) []Finding {
	probed := webhookFailing(classify.WebhookNoService, classify.WebhookNoEndpoints)(in)
	return append(probed, brokenByConfig(in, func(w evidence.Webhook) string {
		switch backend := in.Backend(w); {
		case backend == nil || backend.Ready > 0:
			return ""
		case backend.Missing:
			return classify.WebhookTroubles[classify.WebhookNoService]
		default:
			return classify.WebhookTroubles[classify.WebhookNoEndpoints]
		}
	})...)
}

func webhookCertificate(in Input) []Finding {
	return append(webhookFailing(classify.WebhookCertificate)(in), brokenByConfig(in, func(w evidence.Webhook) string {
		if bundleExpired(in, w) {
			return expiredBundle
		}
		return ""
	})...)
}

// bundleExpired reports whether no CA of a webhook's caBundle is valid any more.
func bundleExpired(in Input, w evidence.Webhook) bool {
	return len(w.CABundle) > 0 && in.Now.After(longestLived(w.CABundle).NotAfter)
}

func longestLived(bundle []evidence.Certificate) (longest evidence.Certificate) {
	for _, cert := range bundle {
		if cert.NotAfter.After(longest.NotAfter) {
			longest = cert
		}
	}
	return longest
}

func webhookError(in Input) []Finding {
	findings := slices.Concat(
		webhookFailing(classify.WebhookBadResponse, classify.WebhookFailed)(in),
		blameMutator(in, Finding{Stage: stage.Mutating}, in.Failures(classify.WebhookBadPatch), "returns a patch that cannot be applied"),
		brokenCondition(in),
	)
	for _, phase := range facts.Phases {
		errors := in.During.Of(evidence.WebhookRejections).In(phase).NotEnding("no_error")
		for _, name := range errors.Names() {
			summary := "calls to webhook " + name + " fail, so " + in.Say.Their + "requests are refused"
			f := advice.AboutWebhook(in.Facts, Finding{Summary: summary}, phase, name)
			bad := errors.Named(name).Count() - ownFailures(in, phase, name)
			findings = append(findings, othersFailing(in, f, bad, in.WebhookCalls(phase, name).Count(), "calls failed")...)
		}
	}
	return findings
}

// mayMeet picks the probes that a webhook may have been called for.
func mayMeet(in Input, phase evidence.Phase, name string) func(evidence.Probe) bool {
	hidden := !in.WebhooksKnown(phase)
	return func(p evidence.Probe) bool {
		return facts.Meets(p, phase, name) || hidden && p.Method != http.MethodGet
	}
}

// ownFailures counts our requests that a webhook may have been blamed for, including those that we abandoned.
func ownFailures(in Input, phase evidence.Phase, name string) float64 {
	met := facts.Where(in.Sent, mayMeet(in, phase, name))
	return float64(len(facts.Where(met, func(p evidence.Probe) bool { return probeset.Failed(p) || p.Pending })))
}

func brokenCondition(in Input) []Finding {
	broken := in.Failures(classify.MatchConditionError)
	if len(broken) == 0 {
		return nil
	}
	phase := evidence.Mutating
	if twin := in.Twin(broken[0]); twin != nil && !slices.Contains(broken, twin) {
		phase = evidence.Validating
	}
	f := failed(Finding{
		Stage: facts.StageOf(phase), Culprit: "matchConditions",
		Summary: "a webhook's matchConditions cannot be evaluated, so " + text.Article(broken[0].Subject) + " is refused",
	}, broken)
	names := facts.Where(facts.Matching(broken[0].Probe, phase), func(name string) bool {
		w := in.Webhook(phase, name)
		return w != nil && len(w.Conditions) > 0
	})
	if len(names) > 0 {
		f.Basis = finding.Inferred
	}
	return one(aboutSuspects(in, f, phase, names))
}

// blameMutator names the mutating webhook behind an error that names none, or the candidates.
func blameMutator(in Input, f Finding, broken []*facts.Attempts, trouble string) []Finding {
	if len(broken) == 0 {
		return nil
	}
	names := facts.Matching(broken[0].Probe, evidence.Mutating)
	if !in.WebhooksKnown(evidence.Mutating) {
		names = in.During.Of(evidence.WebhookTime).In(evidence.Mutating).Names()
	}
	if aborted := in.During.Of(evidence.WebhookRejections).In(evidence.Mutating).Ending("apiserver_internal_error"); f.Stage == stage.Mutating {
		// The apiserver counts a patch that it cannot apply under the webhook's name.
		if counted := facts.Where(names, func(name string) bool { return aborted.Named(name).Count() > 0 }); len(counted) > 0 {
			names = counted
		}
	}
	// One that other objects passed unharmed is less likely.
	passed := func(name string) bool {
		return slices.ContainsFunc(in.With(probeset.DryRun), func(a *facts.Attempts) bool {
			return a.OK() && facts.Meets(a.Probe, evidence.Mutating, name)
		})
	}
	slices.SortStableFunc(names, func(x, y string) int { return finding.TrueFirst(!passed(x), !passed(y)) })
	f = failed(f, broken)
	f.Basis = finding.Inferred
	id, who := f.Stage, "a mutating webhook or policy"
	switch len(names) {
	case 0:
		f.Culprit, f.Next = "mutating admission", next(advice.ListWebhooks(evidence.Mutating))
	case 1:
		who = "webhook " + names[0]
		f.Evidence = append(f.Evidence, "it is the only mutating webhook that matches, or that the apiserver counted an error for")
	default:
		who = "one of the webhooks " + wording.Few(names)
		f.Evidence = append(f.Evidence, "the audit log decides: see the patch.webhook.admission.k8s.io annotations of Audit-ID "+broken[0].AuditID)
	}
	f = aboutSuspects(in, f, evidence.Mutating, names)
	f.Stage, f.Summary = id, who+" "+trouble+", so "+text.Article(broken[0].Subject)+" is refused"
	return one(f)
}

// A finding shows the configurations of this many suspects.
const suspectsShown = 4

// aboutSuspects makes a finding blame a webhook that no error or timer names. Among several it blames none.
func aboutSuspects(in Input, f Finding, phase evidence.Phase, names []string) Finding {
	if len(names) == 1 {
		f = advice.AboutWebhook(in.Facts, f, phase, names[0])
		if f.Basis != finding.Inferred || !in.MayHaveStaticWebhooks() {
			return f
		}
		f.Evidence = append(f.Evidence, "webhooks from the apiserver's own files cannot be listed, so it may be one of those instead")
		names = append(names, "a static webhook")
	}
	if len(names) > 1 {
		f.Stage, f.Culprit, f.Suspects = facts.StageOf(phase), "", names
	}
	for _, name := range names[:min(len(names), suspectsShown)] {
		if w := in.Webhook(phase, name); w != nil {
			f.Next = append(f.Next, advice.ShowConfiguration(*w))
		}
	}
	return f
}

func webhookFailingOpen(in Input) (findings []Finding) {
	for _, phase := range facts.Phases {
		skipped := in.During.Of(evidence.WebhookFailOpen).In(phase)
		for _, name := range skipped.Names() {
			// A call that we abandoned counts as one that failed open.
			abandoned := facts.Where(facts.Where(in.Sent, mayMeet(in, phase, name)), func(p evidence.Probe) bool { return !p.Answered() })
			bad, calls := skipped.Named(name).Count()-float64(len(abandoned)), in.WebhookCalls(phase, name).Count()
			if bad <= 0 {
				continue
			}
			f := Finding{
				Status: finding.Warn, Basis: finding.FromMetrics, Impact: finding.Degrades, Next: next(serverLog("failing open")),
				Summary:  "webhook " + name + " fails, and failurePolicy Ignore lets requests pass unchecked",
				Evidence: []string{fmt.Sprintf("%.0f of %s failed; clients see no error", bad, text.Count(max(calls, bad), "call")+in.Say.During)},
			}
			if in.Enough(bad, calls) || bad >= calls && slices.ContainsFunc(in.Sent, mayMeet(in, phase, name)) {
				f.Status = finding.Fail
			}
			if s := webhookSlowness(in, phase, name); s.status == finding.Slow {
				f.Summary = "webhook " + name + " fails open, and waiting for it takes " + s.phrase(in)
				f.Evidence = append(f.Evidence, cmp.Or(handlerVerdict(in, phase, name, s.took), "requests then pass unchecked"))
				s.status, s.basis = finding.Fail, finding.FromMetrics
				f = s.report(f)[0]
			}
			findings = append(findings, advice.AboutWebhook(in.Facts, f, phase, name))
		}
	}
	return findings
}
