package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// aboutWebhook adds what is known of a webhook to a finding that blames it.
func (v *view) aboutWebhook(f Finding, phase evidence.Phase, name string) Finding {
	f.Stage, f.Culprit = stageOf(phase), name
	w := v.webhook(phase, name)
	if w == nil {
		f.Next = append(f.Next, fmt.Sprintf("kubectl get %swebhookconfigurations -o custom-columns='NAME:.metadata.name,WEBHOOKS:.webhooks[*].name'", phase))
		return f
	}
	f.Evidence = append(f.Evidence, fmt.Sprintf("%s %s: timeout %s, failurePolicy %s; %s",
		configurationKind(phase), w.Configuration, text.Duration(w.Timeout), failurePolicy(*w), v.backendState(*w)))
	if w.Service != nil {
		if backend := v.backend(*w); backend != nil && backend.Pod != "" {
			f.Next = append(f.Next, text.Kubectl("-n", backend.Namespace, "logs", backend.Pod, "--tail=50"))
		}
		if backend := v.backend(*w); backend == nil || !backend.Missing {
			f.Next = append(f.Next, showBackends(*w.Service), text.Kubectl("-n", w.Service.Namespace, "get", "pods"))
		}
	}
	f.Next = append(f.Next, showConfiguration(*w))
	return f
}

func showConfiguration(w evidence.Webhook) string {
	return text.Kubectl("get", strings.ToLower(configurationKind(w.Phase)), w.Configuration, "-o", "yaml")
}

func configurationKind(phase evidence.Phase) string {
	if phase == evidence.Mutating {
		return "MutatingWebhookConfiguration"
	}
	return "ValidatingWebhookConfiguration"
}

func failurePolicy(w evidence.Webhook) string {
	if w.FailOpen {
		return "Ignore"
	}
	return "Fail"
}

func (v *view) backend(w evidence.Webhook) *evidence.Backend {
	for i, backend := range v.Backends {
		if w.Service != nil && backend.Namespace == w.Service.Namespace && backend.Name == w.Service.Name {
			return &v.Backends[i]
		}
	}
	return nil
}

func (v *view) backendState(w evidence.Webhook) string {
	if w.Service == nil {
		return "at " + w.Host
	}
	service := "Service " + w.Service.Namespace + "/" + w.Service.Name
	switch backend := v.backend(w); {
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

func (v *view) webhookCalls(phase evidence.Phase, name string) series {
	return v.during.of(evidence.WebhookTime).in(phase).named(name)
}

// handlerTime is a webhook's mean time by its own metrics.
func (v *view) handlerTime(name string) (handler evidence.Handler, mean time.Duration) {
	for _, h := range v.Handlers {
		if h.Webhook == name {
			return h, h.Total / time.Duration(max(h.Calls, 1))
		}
	}
	return handler, 0
}

// handlerVerdict tells a slow handler from a slow path to it.
func (v *view) handlerVerdict(name string, seen time.Duration) string {
	switch handler, mean := v.handlerTime(name); {
	case handler.Webhook == "":
		return ""
	case handler.Problem != "":
		return "its own metrics were not read (" + handler.Problem + "); --webhook-metrics says where they are"
	case handler.Calls == 0:
		return "its own metrics (" + handler.Source + ") count no finished call: the calls never arrive, never end, or go to another replica"
	case mean >= seen/2:
		return fmt.Sprintf("the handler itself is slow: %s a call by its own metrics (%s)", text.Duration(mean), handler.Source)
	default:
		return fmt.Sprintf("the path to it is slow: the handler takes only %s a call by its own metrics (%s)", text.Duration(mean), handler.Source)
	}
}

// bundleExpired reports whether no CA of a webhook's caBundle is valid any more.
func (v *view) bundleExpired(w evidence.Webhook) bool {
	return len(w.CABundle) > 0 && v.now.After(longestLived(w.CABundle).NotAfter)
}

func longestLived(bundle []evidence.Certificate) (longest evidence.Certificate) {
	for _, cert := range bundle {
		if cert.NotAfter.After(longest.NotAfter) {
			longest = cert
		}
	}
	return longest
}
