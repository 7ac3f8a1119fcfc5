package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// callFailures are the checks that find a webhook's calls failing, in which case its failurePolicy decides the outcome.
var callFailures = []string{
	"webhook-no-backend", "webhook-unreachable", "webhook-timeout", "webhook-certificate", "webhook-error", "webhook-failing-open",
	"request-pending",
}

// blamedWebhook is nil for a finding about anything else.
func blamedWebhook(in Input, f Finding) *evidence.Webhook {
	for _, phase := range facts.Phases {
		if f.Stage == facts.StageOf(phase) {
			return in.Webhook(phase, f.Culprit)
		}
	}
	return nil
}

// uncallableWebhook is the webhook of a finding about calls that fail, or nil.
func uncallableWebhook(in Input, f Finding) *evidence.Webhook {
	// A bad patch or condition fails the request whatever the failurePolicy, and no error names its webhook.
	if !slices.Contains(callFailures, f.ID) || f.ID == "webhook-error" && f.Basis == finding.Inferred {
		return nil
	}
	return blamedWebhook(in, f)
}

// aboutWebhookServers turns what the checks found of single webhooks into what is wrong with the servers behind them.
func aboutWebhookServers(in Input, found []Finding) (merged []Finding) {
	// failing has the webhooks that each merged finding covers, its culprit first.
	var failing [][]evidence.Webhook
	for _, f := range finding.Sorted(found) {
		if w := blamedWebhook(in, f); w != nil {
			f = withSlowRules(in, f, *w)
		}
		if isPolicyCompilation(in, f) {
			f.Managed, f.Status, f.Impact = f.Status == finding.Warn, finding.Warn, finding.Advises
		}
		w := uncallableWebhook(in, f)
		if w == nil {
			if suspects := isolatedSuspects(in, f); len(suspects) > 0 {
				f = withIsolation(in, f, suspects)
			}
			merged, failing = append(merged, f), append(failing, nil)
			continue
		}
		at := slices.IndexFunc(failing, func(others []evidence.Webhook) bool {
			return others != nil && (facts.SameService(others[0], *w) || sameIsolation(in, others[0], *w) || hangAtOneHost(in, others[0], *w))
		})
		if at < 0 || merged[at].Ignored && !f.Ignored && !in.IsDown(*w) {
			merged, failing = append(merged, f), append(failing, []evidence.Webhook{*w})
			continue
		}
		merged[at].Explains = slices.Concat(merged[at].Explains, f.Explains)
		failing[at] = withWebhooks(failing[at], *w)
	}
	for i, webhooks := range failing {
		if webhooks != nil {
			merged[i] = aboutServer(in, merged[i], webhooks)
		}
	}
	return merged
}

// hangAtOneHost reports two webhooks at URLs of one server, which both time out.
func hangAtOneHost(in Input, a, b evidence.Webhook) bool {
	timesOut := func(w evidence.Webhook) bool {
		return slices.ContainsFunc(in.Failures(classify.WebhookTimeout), func(a *facts.Attempts) bool { return a.Fault.Culprit == w.Name })
	}
	return a.Host != "" && a.Host == b.Host && timesOut(a) && timesOut(b)
}

// isolatedSuspects are the webhooks that a NetworkPolicy cuts off, where no error says that their calls fail:
// the suspects of a request that hangs, or one that fails open after its whole timeout.
func isolatedSuspects(in Input, f Finding) []evidence.Webhook {
	return facts.Where(in.Webhooks, func(w evidence.Webhook) bool {
		hangs := slices.Contains(callFailures, f.ID) && slices.Contains(f.Suspects, w.Name)
		timesOut := f.Culprit == w.Name && w.FailOpen && f.Took >= w.Timeout*9/10
		return (hangs || timesOut) && isolationOf(in, w) != nil
	})
}

func withWebhooks(listed []evidence.Webhook, more ...evidence.Webhook) []evidence.Webhook {
	for _, w := range more {
		if !slices.ContainsFunc(listed, func(other evidence.Webhook) bool { return other.WebhookRef == w.WebhookRef }) {
			listed = append(listed, w)
		}
	}
	return listed
}

const webhooksListed, resourcesListed = 12, 8

// aboutServer adds all that a server's failure stops, and how to get past it.
func aboutServer(in Input, f Finding, webhooks []evidence.Webhook) Finding {
	if in.IsDown(webhooks[0]) {
		webhooks = withWebhooks(webhooks, in.SharingBackend(webhooks[0])...)
	}
	// A mutating webhook that hangs keeps those after it from being called at all.
	webhooks = withWebhooks(webhooks, facts.Where(in.Webhooks, func(w evidence.Webhook) bool { return sameIsolation(in, webhooks[0], w) })...)
	if f.Status == finding.Fail || in.Abandoned(webhooks[0]) {
		f.Mitigations = advice.Unblock(in.Facts, webhooks...)
	}
	if f = withIsolation(in, f, webhooks); len(webhooks) == 1 {
		return f
	}
	var names, refused, unchecked []string
	for _, w := range webhooks {
		names = append(names, w.Name)
		if w.FailOpen {
			unchecked = append(unchecked, resourcesOf(w)...)
		} else {
			refused = append(refused, resourcesOf(w)...)
		}
	}
	together := "at " + webhooks[0].Host
	if service := webhooks[0].Service; service != nil {
		together = "with Service " + service.Namespace + "/" + service.Name
	}
	if isolationOf(in, webhooks[0]) != nil {
		together = "behind that NetworkPolicy"
	}
	f.Evidence = append(slices.Clip(f.Evidence),
		fmt.Sprintf("%d webhooks fail %s: %s", len(webhooks), together, text.List(text.Distinct(names), webhooksListed)))
	if len(refused) > 0 {
		f.Evidence = append(f.Evidence, "they block "+text.List(text.Distinct(refused), resourcesListed))
	}
	if len(unchecked) > 0 {
		f.Evidence = append(f.Evidence, "they fail open for "+text.List(text.Distinct(unchecked), resourcesListed))
	}
	return f
}

// resourcesOf words what a webhook's rules name, without subresources.
func resourcesOf(w evidence.Webhook) (resources []string) {
	for _, rule := range w.Rules {
		for _, name := range rule.Resources {
			resource, _, _ := strings.Cut(name, "/")
			switch {
			case resource != "*":
			case slices.Contains(rule.APIGroups, "*"):
				resource = "every kind"
			default:
				resource = "every kind of " + cmp.Or(strings.Join(rule.APIGroups, " and "), "the core group")
			}
			resources = append(resources, resource)
		}
	}
	return resources
}

// isPolicyCompilation reports a bearable delay of a write to an engine's own kinds, which are rare and slow by nature.
func isPolicyCompilation(in Input, f Finding) bool {
	if f.Status == finding.Fail || f.Took == 0 || probeset.LongWait(f.Took, in.SlowAfter) || len(f.Explains) == 0 {
		return false
	}
	ofEngines := facts.Where(in.All(evidence.ProbeCoverage), func(a *facts.Attempts) bool {
		return slices.ContainsFunc(a.Matches, func(w evidence.WebhookRef) bool {
			vendor := probeset.VendorOf(w.Name)
			return vendor.Engine && vendor.Owns(a.Access.Group)
		})
	})
	return f.ExplainedBy(Finding{Explains: facts.Purposes(ofEngines...)})
}
