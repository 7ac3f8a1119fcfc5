package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// writeResult takes nil for nothing sent. Most objects share their links, so known remembers them.
func (v *view) writeResult(w *objectWrite, known map[evidence.Link]Admitter) WriteResult {
	result := WriteResult{Admission: []Admitter{}, Skipped: []Admitter{}, Changes: []FieldChange{}, Warnings: []string{}}
	if w == nil || w.Withheld {
		return result
	}
	result.Reached, result.Seconds, result.Warnings = w.stage, seconds(w.Elapsed), distinct(w.Warnings)
	if w.OK() {
		result.Reached = stage.Validating
	}
	for _, link := range w.Chain {
		refused := link.Name == w.fault.Culprit && stageOf(link.Phase) == w.stage && (!link.Policy || strings.Contains(w.Message, "'"+link.Configuration+"'"))
		if refused {
			link.Match, link.Reason = string(match.Yes), ""
		}
		if _, ok := known[link]; !ok {
			known[link] = v.admitter(link)
		}
		switch admitter := known[link]; {
		case link.Match == string(match.No):
			result.Skipped = append(result.Skipped, admitter)
		case refused:
			admitter.Summary += "; refused it"
			result.Admission = append(result.Admission, admitter)
		default:
			result.Admission = append(result.Admission, admitter)
		}
	}
	for _, c := range w.Changes {
		result.Changes = append(result.Changes, FieldChange{Path: c.Path, Sent: c.Sent, Stored: c.Stored, By: v.mutatorOf(w, c)})
	}
	return result
}

func (v *view) admitter(link evidence.Link) Admitter {
	a := Admitter{Name: link.Name, Type: "webhook", Stage: stageOf(link.Phase), Configuration: link.Configuration, Match: link.Match, Reason: link.Reason}
	if link.Policy {
		a.Type = "policy"
	}
	if link.Match == string(match.No) {
		return a
	}
	if link.Policy {
		v.describePolicy(&a, link)
	} else {
		v.describeWebhook(&a, link)
	}
	if link.Match == string(match.Maybe) {
		a.Summary += "; maybe: " + link.Reason
	}
	return a
}

func (v *view) describeWebhook(a *Admitter, link evidence.Link) {
	at := slices.IndexFunc(v.Webhooks, func(w evidence.Webhook) bool { return w.WebhookRef == link.WebhookRef })
	if at < 0 {
		return
	}
	w := v.Webhooks[at]
	a.FailurePolicy, a.TimeoutSeconds = failurePolicy(w), w.Timeout.Seconds()
	a.Summary = fmt.Sprintf("failurePolicy %s, timeout %s", a.FailurePolicy, text.Duration(w.Timeout))
	if calls := v.webhookCalls(w.Phase, w.Name).histogram(); calls.count > 0 {
		a.Calls, a.Seconds = int(calls.count), seconds(calls.mean())
		a.Summary = text.Duration(calls.mean()) + " a call, " + a.Summary
	} else if v.measured {
		a.Summary = "not called, " + a.Summary
	}
}

// describePolicy has only the plugin's time to offer: the server records none for a policy that passes.
func (v *view) describePolicy(a *Admitter, link evidence.Link) {
	at := slices.IndexFunc(v.Manifest.Policies, func(p evidence.Policy) bool {
		return p.Phase == link.Phase && p.Name == link.Name && p.Binding == link.Configuration
	})
	if at < 0 {
		return
	}
	policy, plugin := v.Manifest.Policies[at], strings.Replace(configurationKind(link.Phase), "WebhookConfiguration", "AdmissionPolicy", 1)
	a.FailurePolicy = failurePolicy(evidence.Webhook{FailOpen: policy.FailOpen})
	a.Summary = fmt.Sprintf("policy with binding %s, failurePolicy %s", policy.Binding, a.FailurePolicy)
	for _, action := range policy.Actions {
		a.Summary += ", " + string(action)
	}
	if runs := v.during.of(evidence.PluginTime).in(link.Phase).named(plugin).histogram(); runs.count > 0 {
		a.Summary += "; all policies together take " + text.Duration(runs.mean())
	}
}

// mutatorOf names what changed an object. Only the audit log records which mutator patched what.
func (v *view) mutatorOf(w *objectWrite, change evidence.Change) string {
	if change.Signed {
		return change.Plugin
	}
	names := distinct(append([]string{change.Plugin}, w.matching(evidence.Mutating)...))
	if !v.webhooksKnown(evidence.Mutating) {
		names = append(names, "a webhook that you may not list")
	}
	if w.DefaultsUnread {
		names = append(names, "a default of the CRD")
	}
	switch len(names) {
	case 0:
		return "the apiserver itself"
	case 1:
		return names[0]
	default:
		return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
	}
}

// objectLimits says what is missing from the objects' chains.
func (v *view) objectLimits() string {
	if v.Manifest == nil || v.Manifest.PoliciesUnread == "" {
		return ""
	}
	return "admission policies could not be listed, so they are missing from each object's chain"
}
