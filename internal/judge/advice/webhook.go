package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// AboutWebhook makes a finding blame a webhook, and adds what is known of it.
func AboutWebhook(f *facts.Facts, found finding.Finding, phase evidence.Phase, name string) finding.Finding {
	found.Stage, found.Culprit = facts.StageOf(phase), name
	w := f.Webhook(phase, name)
	if w == nil {
		found.Next = append(found.Next, ListWebhooks(phase))
		return found
	}
	found.Evidence = append(found.Evidence, fmt.Sprintf("%s %s: timeout %s, failurePolicy %s; %s",
		configurationKinds[phase], w.Configuration, text.Duration(w.Timeout), wording.FailurePolicy(w.FailOpen), BackendState(f, *w)))
	found.Next = append(found.Next, NamedRequestFor(f, *w))
	found.Evidence = append(found.Evidence, whyDown(f, *w), lastChange(f, *w))
	backend := cmp.Or(f.Backend(*w), &evidence.Backend{})
	if w.Service != nil && !backend.Missing {
		namespace := w.Service.Namespace
		found.Next = append(found.Next, ShowPods(namespace, *backend), ShowService(*w.Service), command.Kubectl(namespace, "get pods"))
	}
	found.Next = append(found.Next, ShowConfiguration(*w))
	for _, namesake := range f.Namesakes(*w) {
		found.Evidence = append(found.Evidence, "configuration "+namesake.Configuration+" has a webhook of the same name, and it may be that one")
		found.Next = append(found.Next, ShowConfiguration(namesake))
	}
	return found
}

var configurationKinds = map[evidence.Phase]string{
	evidence.Mutating: "MutatingWebhookConfiguration", evidence.Validating: "ValidatingWebhookConfiguration",
}

// BackendState words what stands behind a webhook.
func BackendState(f *facts.Facts, w evidence.Webhook) string {
	if w.Service == nil {
		return "at " + w.Host
	}
	return wording.Service(*w.Service, f.Backend(w))
}

// whyDown says why a webhook's Service has no ready endpoint. It is empty if it has one, or the Pods were not read.
func whyDown(f *facts.Facts, w evidence.Webhook) string {
	switch backend := f.Backend(w); {
	case backend == nil || backend.Down == nil:
		return ""
	case f.RefusesOwnPods(w):
		return "it has no Pods, and cannot get any: its own Pods must pass it, and are refused"
	default:
		return WhyNoPodIsReady(*backend.Down)
	}
}

// WhyNoPodIsReady words what a selector has found.
func WhyNoPodIsReady(down evidence.BackendPods) string {
	switch sets := down.ReplicaSets; {
	case len(down.Pods) > 0:
		return describePods(down.Pods)
	case sets != nil && sets.Refusal != "":
		return "it has no Pods, because they are refused: " + wording.Excerpt(sets.Refusal)
	case sets != nil && sets.Count > 0 && sets.Wanted == 0:
		return "it has no Pods: its workload is scaled to zero"
	case sets != nil && sets.Count == 0:
		return "no Pod or ReplicaSet has the labels that its Service selects (" + down.Selector + ")"
	default:
		return "no Pod has the labels that its Service selects (" + down.Selector + ")"
	}
}

var podTroubles = map[string]string{
	"CrashLoopBackOff": "is in a crash loop",
	"Unschedulable":    "cannot be scheduled",
	"ImagePullBackOff": "cannot pull its image",
	"ErrImagePull":     "cannot pull its image",
}

// worstPod prefers one that is not ready, then the most restarts, then one with a reason.
func worstPod(pods []evidence.PodState) evidence.PodState {
	return slices.MinFunc(pods, func(a, b evidence.PodState) int {
		return cmp.Or(finding.TrueFirst(!a.Ready, !b.Ready), cmp.Compare(b.Restarts, a.Restarts), finding.TrueFirst(a.Reason != "", b.Reason != ""))
	})
}

func describePods(pods []evidence.PodState) string {
	pod := worstPod(pods)
	if pod.Ready {
		return "Pod " + pod.Name + " is ready but is no endpoint: check the Service's targetPort, and kube-controller-manager"
	}
	words := "Pod " + pod.Name + " " + cmp.Or(podTroubles[pod.Reason], strings.TrimSuffix("is not ready: "+pod.Reason, ": "))
	if pod.Restarts > 0 {
		words += ", after " + text.Count(pod.Restarts, "restart")
	}
	if pod.LastExit == "OOMKilled" {
		words += "; container " + pod.Container + " ran out of memory (OOMKilled)"
	}
	if len(pods) > 1 {
		words += "; it is one of " + text.Count(len(pods), "Pod")
	}
	return words
}

// ShowPods gives the log of a ready Pod, or what tells why none is ready.
func ShowPods(namespace string, backend evidence.Backend) command.Command {
	switch {
	case backend.Down == nil:
		return command.Kubectl(namespace, "logs %s --tail=50", backend.Pod)
	case len(backend.Down.Pods) == 0:
		return command.Kubectl(namespace, "get replicasets -l %s", backend.Down.Selector)
	}
	pod := worstPod(backend.Down.Pods)
	if pod.Restarts > 0 {
		return command.Kubectl(namespace, "logs %s -c %s --previous --tail=50", pod.Name, pod.Container)
	}
	return command.Kubectl(namespace, "describe pod %s", pod.Name)
}

// lastChange is empty for a run that did not record it.
func lastChange(f *facts.Facts, w evidence.Webhook) string {
	if w.Changed.IsZero() {
		return ""
	}
	words := "the configuration last changed " + text.Span(max(f.Now.Sub(w.Changed), 0)) + " before this run"
	if w.ChangedBy != "" {
		words += ", by " + w.ChangedBy
	}
	return words
}
