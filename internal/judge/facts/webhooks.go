package facts

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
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

// rivals are the other configurations with a webhook of w's name that nothing tells from it.
func (f *Facts) rivals(w evidence.Webhook) (rivals []evidence.Webhook) {
	for _, other := range f.Webhooks {
		namesake := other.Phase == w.Phase && other.Name == w.Name && other.Configuration != w.Configuration
		if namesake && f.addressedByError(other) == f.addressedByError(w) && f.quickestPass(w)-f.quickestPass(other) < f.WarnAfter {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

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
	return f.webhookTimers[evidence.Labels{Phase: phase, Name: name}]
}

// Backend is nil for a webhook whose Service was not read.
func (f *Facts) Backend(w evidence.Webhook) *evidence.Backend {
	for i, backend := range f.Backends {
		if backend.Serves(w) {
			return &f.Backends[i]
		}
	}
	return nil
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
		case Forbidden(a.Probe):
			why = cmp.Or(why, Obstacle(&a.Probe))
		default:
			why = cmp.Or(why, "our "+a.Subject+" was stopped before it: "+cmp.Or(a.Fault.Summary, Excerpt(a.Message)))
		}
	}
	if called {
		return true, "by other clients"
	}
	return false, cmp.Or(why, "the run ended first")
}

// AboutWebhook makes a finding blame a webhook, and adds what is known of it.
func (f *Facts) AboutWebhook(found finding.Finding, phase evidence.Phase, name string) finding.Finding {
	found.Stage, found.Culprit = StageOf(phase), name
	w := f.Webhook(phase, name)
	if w == nil {
		found.Next = append(found.Next, ListWebhooks(phase))
		return found
	}
	found.Evidence = append(found.Evidence, fmt.Sprintf("%s %s: timeout %s, failurePolicy %s; %s",
		configurationKinds[phase], w.Configuration, text.Duration(w.Timeout), FailurePolicy(w.FailOpen), f.BackendState(*w)))
	found.Next = append(found.Next, f.NamedRequestFor(*w))
	found.Evidence = append(found.Evidence, f.WhyDown(*w), f.lastChange(*w))
	backend := cmp.Or(f.Backend(*w), &evidence.Backend{})
	if w.Service != nil && !backend.Missing {
		namespace := w.Service.Namespace
		found.Next = append(found.Next, showPods(namespace, *backend), ShowService(*w.Service), command.Kubectl(namespace, "get pods"))
	}
	found.Next = append(found.Next, ShowConfiguration(*w))
	for _, rival := range f.rivals(*w) {
		found.Evidence = append(found.Evidence, "configuration "+rival.Configuration+" has a webhook of the same name, and it may be that one")
		found.Next = append(found.Next, ShowConfiguration(rival))
	}
	return found
}

var configurationKinds = map[evidence.Phase]string{
	evidence.Mutating: "MutatingWebhookConfiguration", evidence.Validating: "ValidatingWebhookConfiguration",
}

// PolicyPlugins are the admission plugins that run CEL policies.
var PolicyPlugins = map[evidence.Phase]string{evidence.Mutating: "MutatingAdmissionPolicy", evidence.Validating: "ValidatingAdmissionPolicy"}

// ListWebhooks, ShowConfiguration and ShowService are commands to suggest.
func ListWebhooks(phase evidence.Phase) command.Command {
	return command.New("kubectl get %swebhookconfigurations -o custom-columns='NAME:.metadata.name,WEBHOOKS:.webhooks[*].name'", string(phase))
}

func ShowConfiguration(w evidence.Webhook) command.Command {
	return command.New("kubectl get %swebhookconfiguration %s -o yaml", string(w.Phase), w.Configuration)
}

func ShowService(service evidence.ServicePort) command.Command {
	return command.Kubectl(service.Namespace, "describe service %s", service.Name)
}

// FailurePolicy is the field's value.
func FailurePolicy(failOpen bool) string {
	if failOpen {
		return "Ignore"
	}
	return "Fail"
}

// BackendState words what stands behind a webhook.
func (f *Facts) BackendState(w evidence.Webhook) string {
	if w.Service == nil {
		return "at " + w.Host
	}
	service := "Service " + w.Service.Namespace + "/" + w.Service.Name
	switch backend := f.Backend(w); {
	case backend == nil:
		return service
	case backend.Missing:
		return service + " does not exist"
	case backend.Endpoints == 0:
		return service + " has no endpoints"
	default:
		return fmt.Sprintf("%s has %d of %s ready", service, backend.Ready, text.Count(backend.Endpoints, "endpoint"))
	}
}
