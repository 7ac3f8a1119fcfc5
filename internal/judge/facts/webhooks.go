package facts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// WebhooksKnown reports whether a phase's configurations could be read.
func (f *Facts) WebhooksKnown(phase evidence.Phase) bool {
	return f.Listed(string(phase) + "webhookconfigurations")
}

// Webhook finds a webhook by name. Among namesakes it is the one whose address
// an error gives, or else the one that no quick probe has passed.
func (f *Facts) Webhook(phase evidence.Phase, name string) *evidence.Webhook {
	var namesakes []*evidence.Webhook
	for i, w := range f.Webhooks {
		if w.Phase == phase && w.Name == name {
			namesakes = append(namesakes, &f.Webhooks[i])
		}
	}
	if len(namesakes) == 0 {
		return nil
	}
	return slices.MinFunc(namesakes, func(a, b *evidence.Webhook) int {
		return cmp.Or(finding.TrueFirst(f.addressedByError(*a), f.addressedByError(*b)), cmp.Compare(f.quickestPass(*b), f.quickestPass(*a)))
	})
}

// quickestPass is the least time of the probes that a webhook let through, or 0 if there are none.
func (f *Facts) quickestPass(w evidence.Webhook) (quickest time.Duration) {
	for _, a := range f.Probed {
		if (a.OK() || a.Pending) && slices.Contains(a.Matches, w.WebhookRef) && (quickest == 0 || a.Took < quickest) {
			quickest = a.Took
		}
	}
	return quickest
}

// Namesakes are the webhooks of w's name in other configurations, where no error or timing tells them from w.
func (f *Facts) Namesakes(w evidence.Webhook) (rivals []evidence.Webhook) {
	for _, other := range f.Webhooks {
		namesake := other.Phase == w.Phase && other.Name == w.Name && other.Configuration != w.Configuration
		if namesake && f.addressedByError(other) == f.addressedByError(w) && f.quickestPass(w)-f.quickestPass(other) < f.WarnAfter {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// addressedByError reports whether some probe's error has the webhook's URL.
func (f *Facts) addressedByError(w evidence.Webhook) bool {
	host := w.Host
	if s := w.Service; s != nil {
		host = fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, s.Port)
	}
	address := "//" + host + cmp.Or(w.Path, "/") + "?"
	return slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool {
		return strings.Contains(p.Message, w.Name) && strings.Contains(p.Message, address)
	})
}

// Matching names the webhooks of a phase that a probe meets.
func Matching(p evidence.Probe, phase evidence.Phase) (names []string) {
	if phase == evidence.Validating && probeset.Has(p.Kind, probeset.EndsAfterMutation) {
		return nil
	}
	for _, ref := range p.Matches {
		if ref.Phase == phase && !slices.Contains(names, ref.Name) {
			names = append(names, ref.Name)
		}
	}
	return names
}

// Meets reports whether a probe meets a webhook.
func Meets(p evidence.Probe, phase evidence.Phase, name string) bool {
	return slices.Contains(Matching(p, phase), name)
}

// WebhookCalls is the apiserver's timer of one webhook.
func (f *Facts) WebhookCalls(phase evidence.Phase, name string) series.Set {
	return f.admissionTimers[evidence.Labels{Family: evidence.WebhookTime, Phase: phase, Name: name}]
}

// PluginRuns is the apiserver's timer of one admission plugin.
func (f *Facts) PluginRuns(phase evidence.Phase, name string) series.Set {
	return f.admissionTimers[evidence.Labels{Family: evidence.PluginTime, Phase: phase, Name: name}]
}

// Timed names the webhooks or plugins of a phase that have a timer of the given family.
func (f *Facts) Timed(family evidence.Family, phase evidence.Phase) []string {
	return f.timedNames[evidence.Labels{Family: family, Phase: phase}]
}

// Handler is a webhook's own account of its calls, and their mean.
func (f *Facts) Handler(phase evidence.Phase, name string) (handler evidence.Handler, mean time.Duration) {
	for _, h := range f.Handlers {
		// Older runs have no phase.
		if h.Webhook == name && cmp.Or(h.Phase, phase) == phase {
			return h, h.Total / time.Duration(max(h.Calls, 1))
		}
	}
	return handler, 0
}

// Unprobed says why no probe was planned for a webhook. It is zero if one was.
func (f *Facts) Unprobed(w evidence.Webhook) evidence.Unexercised {
	for _, left := range f.Unexercised {
		if left.WebhookRef == w.WebhookRef {
			return left
		}
	}
	return evidence.Unexercised{}
}

// Exercised reports whether a webhook was called during the run, and by what or why not.
func (f *Facts) Exercised(w evidence.Webhook) (bool, string) {
	called := f.WebhookCalls(w.Phase, w.Name).Count() > 0
	why := f.Unprobed(w).Why
	for _, a := range f.Probed {
		if !a.Has(probeset.DryRun) && a.Kind != evidence.ProbeRehearsal || !Meets(a.Probe, w.Phase, w.Name) {
			continue
		}
		// Validating webhooks run together, but a mutating one's refusal keeps a request from the later ones.
		through := a.OK() || a.Fault.Webhook
		if w.Phase == evidence.Mutating {
			through = f.StoppedAt(a) != stage.Mutating
		}
		through = through && f.Entered(a, w.Phase)
		switch {
		case a.Fault.Culprit == w.Name && !w.HasSideEffects || called || through && !f.Counted(a.Probe):
			return true, "by " + a.One()
		case through:
			why = cmp.Or(why, "our "+a.Subject+" passed without calling it")
		case a.Fault.Kind == classify.Invalid && a.Kind == evidence.ProbeCoverage && !a.KnownValid:
			why = cmp.Or(why, "no valid object to try")
		case probeset.Forbidden(a.Probe):
			why = cmp.Or(why, wording.Obstacle(&a.Probe))
		default:
			why = cmp.Or(why, "our "+a.Subject+" was stopped before it: "+cmp.Or(a.Fault.Summary, wording.Excerpt(a.Message)))
		}
	}
	if called {
		return true, "by other clients"
	}
	return false, cmp.Or(why, "the run ended first")
}

// PolicyPlugins are the admission plugins that run CEL policies.
var PolicyPlugins = map[evidence.Phase]string{evidence.Mutating: "MutatingAdmissionPolicy", evidence.Validating: "ValidatingAdmissionPolicy"}
