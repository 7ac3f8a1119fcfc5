package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var webhookTroubles = map[classify.Kind]string{
	classify.WebhookTimeout:     "times out",
	classify.WebhookUnreachable: "cannot be reached",
	classify.WebhookNoService:   "points at a Service that does not exist",
	classify.WebhookNoEndpoints: "has no ready endpoints",
	classify.WebhookCertificate: "has a certificate that its caBundle does not accept",
	classify.WebhookBadResponse: "answers with an error",
	classify.WebhookFailed:      "cannot be called",
}

// webhookFailing reports each webhook that a probe's error names with one of the given faults.
func webhookFailing(kinds ...classify.Kind) func(*view) []Finding {
	return func(v *view) (findings []Finding) {
		broken := v.failures(kinds...)
		for len(broken) > 0 {
			a := broken[0]
			name, same := a.fault.Culprit, func(other *attempts) bool { return other.fault.Culprit == a.fault.Culprit }
			trouble := webhookTroubles[a.fault.Kind]
			phase, certain := v.phaseOf(a)
			if w := v.webhook(phase, name); a.fault.Kind == classify.WebhookCertificate && w != nil && v.bundleExpired(*w) {
				trouble = "has an expired caBundle"
			}
			f := failed("", name, fmt.Sprintf("webhook %s %s, so %s is refused%s", name, trouble, article(a.Subject), a.howOften()),
				slices.DeleteFunc(slices.Clone(broken), func(other *attempts) bool { return !same(other) }))
			if !certain {
				f.Evidence = append(f.Evidence, "it may be a validating webhook instead: the error does not say, and the configurations could not tell")
			}
			if a.fault.Kind == classify.WebhookTimeout {
				f.Evidence = append(f.Evidence, v.handlerVerdict(name, a.took))
			}
			findings = append(findings, v.aboutWebhook(f, phase, name))
			broken = slices.DeleteFunc(broken, same)
		}
		return findings
	}
}

func article(noun string) string {
	if noun != "" && slices.Contains([]byte("aeiou"), noun[0]) {
		return "an " + noun
	}
	return "a " + noun
}

// brokenByConfig reports webhooks that no probe reached, but whose configuration shows that they cannot work.
func (v *view) brokenByConfig(trouble func(evidence.Webhook) string) (findings []Finding) {
	for _, w := range v.Webhooks {
		problem := trouble(w)
		if exercised, _ := v.exercised(w); problem == "" || exercised && (!w.FailOpen || v.measured) {
			continue
		}
		f := Finding{Status: Fail, Basis: FromConfig, impact: blocksOthers, Summary: fmt.Sprintf("webhook %s %s, so what it matches is refused", w.Name, problem)}
		if w.FailOpen {
			f.impact, f.Summary = degrades, fmt.Sprintf("webhook %s %s, so what it matches passes unchecked", w.Name, problem)
		}
		if v.unexercised(w).Idle {
			f.Status, f.Summary = Warn, fmt.Sprintf("webhook %s %s, but matches nothing at present", w.Name, problem)
		}
		findings = append(findings, v.aboutWebhook(f, w.Phase, w.Name))
	}
	return findings
}

func webhookNoBackend(v *view) []Finding {
	return append(webhookFailing(classify.WebhookNoService, classify.WebhookNoEndpoints)(v), v.brokenByConfig(func(w evidence.Webhook) string {
		switch backend := v.backend(w); {
		case backend == nil || backend.Ready > 0:
			return ""
		case backend.Missing:
			return webhookTroubles[classify.WebhookNoService]
		default:
			return webhookTroubles[classify.WebhookNoEndpoints]
		}
	})...)
}

func webhookCertificate(v *view) []Finding {
	return append(webhookFailing(classify.WebhookCertificate)(v), v.brokenByConfig(func(w evidence.Webhook) string {
		if v.bundleExpired(w) {
			return "has an expired caBundle"
		}
		return ""
	})...)
}

func webhookError(v *view) []Finding {
	findings := webhookFailing(classify.WebhookBadResponse, classify.WebhookFailed)(v)
	if broken := v.failures(classify.WebhookBadPatch); len(broken) > 0 {
		findings = append(findings, v.blameMutator(failed(stage.Mutating, "", "", broken), broken, "returns a patch that cannot be applied"))
	}
	if broken := v.failures(classify.MatchConditionError); len(broken) > 0 {
		findings = append(findings, v.brokenCondition(broken))
	}
	for _, phase := range phases {
		errors := v.during.of(evidence.WebhookRejections).in(phase).notEnding("no_error")
		for _, name := range errors.names() {
			f := v.aboutWebhook(Finding{Summary: "calls to webhook " + name + " fail, so other clients' requests are refused"}, phase, name)
			bad := errors.named(name).count() - v.ownFailures(phase, name)
			findings = append(findings, othersFailing(f, bad, v.webhookCalls(phase, name).count(), "calls failed")...)
		}
	}
	return findings
}

// ownFailures counts our requests that a webhook may have been blamed for, including those that we abandoned.
func (v *view) ownFailures(phase evidence.Phase, name string) (n int) {
	for _, p := range v.Probes {
		if (broke(p) || p.Pending) && (meets(p, phase, name) || !v.webhooksKnown(phase)) {
			n++
		}
	}
	return n
}

func (v *view) brokenCondition(broken []*attempts) Finding {
	f := failed(stage.Mutating, "matchConditions", "a webhook's matchConditions cannot be evaluated, so "+article(broken[0].Subject)+" is refused", broken)
	if twin := v.twin(broken[0]); twin != nil && !slices.Contains(broken, twin) {
		f.Stage = stage.Validating
	}
	for _, w := range v.Webhooks {
		if len(w.Conditions) > 0 && stageOf(w.Phase) == f.Stage && broken[0].meets(w.Phase, w.Name) {
			f.Basis = Inferred
			return v.aboutWebhook(f, w.Phase, w.Name)
		}
	}
	return f
}

// blameMutator names the mutating webhook behind an error that names none, or the candidates.
func (v *view) blameMutator(f Finding, broken []*attempts, trouble string) Finding {
	var names []string
	for _, ref := range broken[0].Matches {
		if ref.Phase == evidence.Mutating {
			names = append(names, ref.Name)
		}
	}
	if !v.webhooksKnown(evidence.Mutating) {
		names = v.during.of(evidence.WebhookTime).in(evidence.Mutating).names()
	}
	// One that other objects passed unharmed is less likely.
	passed := func(name string) bool {
		return slices.ContainsFunc(v.all(dryRunKinds...), func(a *attempts) bool { return a.OK() && a.meets(evidence.Mutating, name) })
	}
	slices.SortStableFunc(names, func(x, y string) int { return falseFirst(passed(x), passed(y)) })
	id, subject := f.Stage, article(broken[0].Subject)
	f.Basis = Inferred
	switch len(names) {
	case 0:
		f.Culprit, f.Summary = "mutating admission", fmt.Sprintf("a mutating webhook or policy %s, so %s is refused", trouble, subject)
		f.Next = []string{"kubectl get mutatingwebhookconfigurations"}
		return f
	case 1:
		f.Summary = fmt.Sprintf("webhook %s %s, so %s is refused", names[0], trouble, subject)
		f.Evidence = append(f.Evidence, "it is the only mutating webhook that matches")
	default:
		f.Summary = fmt.Sprintf("one of the webhooks %s %s, so %s is refused", text.List(names, 4), trouble, subject)
		f.Evidence = append(f.Evidence, "the audit log decides: see the patch.webhook.admission.k8s.io annotations of Audit-ID "+broken[0].AuditID)
	}
	f = v.aboutWebhook(f, evidence.Mutating, names[0])
	for _, other := range names[1:min(len(names), 4)] {
		if w := v.webhook(evidence.Mutating, other); w != nil {
			f.Next = append(f.Next, showConfiguration(*w))
		}
	}
	f.Stage = id
	return f
}

func webhookFailingOpen(v *view) (findings []Finding) {
	for _, phase := range phases {
		skipped := v.during.of(evidence.WebhookFailOpen).in(phase)
		for _, name := range skipped.names() {
			bad, calls := skipped.named(name).count()-v.ownFailures(phase, name), v.webhookCalls(phase, name).count()
			if bad <= 0 {
				continue
			}
			f := Finding{
				Status: Warn, Basis: FromMetrics, impact: degrades, Summary: "webhook " + name + " fails, and failurePolicy Ignore lets requests pass unchecked",
				Evidence: []string{fmt.Sprintf("%d of %s during the run failed; clients see no error", bad, text.Count(max(calls, bad), "call"))},
				Next:     []string{serverLog("failing open")},
			}
			ours := slices.ContainsFunc(v.Probes, func(p evidence.Probe) bool { return meets(p, phase, name) })
			if enough(bad, calls) || bad >= calls && (ours || !v.webhooksKnown(phase)) {
				f.Status = Fail
			}
			if s := v.webhookSlowness(phase, name); s.status == Slow {
				f.impact, f.took, f.Status = s.impact, s.took, Fail
				f.Summary = fmt.Sprintf("webhook %s fails open, and waiting for it takes %s", name, s.phrase())
				f.Evidence = append(f.Evidence, s.evidence[0], cmp.Or(v.handlerVerdict(name, s.took), "requests then pass unchecked"))
			}
			findings = append(findings, v.aboutWebhook(f, phase, name))
		}
	}
	return findings
}
