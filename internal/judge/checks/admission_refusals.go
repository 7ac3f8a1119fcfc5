package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	// Controllers retry within 17 minutes, so an event older than this is about something that has ended.
	recentEvent = time.Hour
	// A broken namespace has very many events, and a few tell the story.
	eventFindings, ownersPerEvent = 5, 3
)

// failedCreate is a failure when the workload's own Pod is refused now as its Event says, and else a warning.
func failedCreate(in Input) (findings []Finding) {
	confirmedThenNewest := func(a, b evidence.FailedCreate) int {
		return cmp.Or(finding.TrueFirst(stillRefused(in, a), stillRefused(in, b)), b.Last.Compare(a.Last))
	}
	places := map[string]int{}
	for _, event := range slices.SortedStableFunc(slices.Values(in.FailedCreates), confirmedThenNewest) {
		fault, _ := classify.Message(event.Message)
		stages, age := in.StagesOfFault(fault), in.Now.Sub(event.Last)
		if len(stages) == 0 || age > recentEvent && !stillRefused(in, event) {
			continue
		}
		owner := event.Kind + " " + event.Name
		line := fmt.Sprintf("%s failed %s, last %s ago", owner, text.Count(event.Count, "time"), text.Span(age))
		switch at, seen := places[fault.Pattern]; {
		case seen && len(findings[at].Evidence) <= ownersPerEvent:
			findings[at].Evidence = append(findings[at].Evidence, line)
		case !seen && len(findings) < eventFindings:
			places[fault.Pattern] = len(findings)
			findings = append(findings, followedUp(in, event, Finding{
				Stage: stages[0], Status: finding.Warn, Culprit: fault.Culprit, Basis: finding.FromConfig,
				Summary:  fmt.Sprintf("%s could not create its objects %s ago: %s", owner, text.Span(age), fault.Summary),
				Evidence: []string{wording.Quote(event.Message), line},
				Next:     next(command.Kubectl(in.Target.Namespace, "describe %s %s", strings.ToLower(event.Kind), event.Name)),
				CausedBy: func(origin Finding) bool {
					return fault.Webhook && origin.Culprit == fault.Culprit && len(origin.Explains) > 0
				},
			}))
		}
	}
	// The walk also finds refusals of which no Event was read.
	return append(findings, in.Controllers.Findings(controllers.FailedCreate)...)
}

// podOf is the dry run of the Pod that an Event is about, or nil.
func podOf(in Input, event evidence.FailedCreate) *facts.Attempts {
	for _, a := range in.All(evidence.ProbeWorkloadPod) {
		if a.Subject == probeset.PodOf(event.Kind, event.Name) {
			return a
		}
	}
	return nil
}

// stillRefused needs the Event and the dry run to agree, since a rule may treat us and the controller differently.
// A malfunction is left to the check that knows it.
func stillRefused(in Input, event evidence.FailedCreate) bool {
	pod := podOf(in, event)
	if pod == nil || pod.Fault.Kind == "" || pod.Failed() {
		return false
	}
	reported, _ := classify.Message(event.Message)
	return pod.Fault.Kind == reported.Kind && pod.Fault.Culprit == reported.Culprit
}

// followedUp adds to an Event's warning what became of its Pod now.
func followedUp(in Input, event evidence.FailedCreate, f Finding) Finding {
	switch pod := podOf(in, event); {
	case pod != nil && pod.OK():
		f.Evidence = append(f.Evidence, "a new Pod would be admitted now")
	case stillRefused(in, event):
		fault := pod.Fault
		f.Status, f.Basis, f.Impact, f.Explains = finding.Fail, finding.FromProbe, finding.BlocksOthers, facts.Purposes(pod)
		f.Stage, f.Brief = cmp.Or(in.StoppedAt(pod), f.Stage), "a workload's Pods are refused"
		why := strings.Replace(fault.Summary, cmp.Or(fault.Object, "the request"), "its Pod", 1)
		if probeset.Denier(pod.Probe) != "" {
			why += wording.ReasonOfDenial(fault, pod.Message)
		}
		f.Summary = event.Kind + " " + event.Name + " cannot create its Pods: " + why
		f.Evidence[0] = "a dry run of its own Pod is refused now, as its Events say"
		if len(fault.Policies) == 0 {
			f.Evidence[0] += ": " + wording.Quote(pod.Message)
		}
		f = advice.AboutPolicies(f, fault)
	}
	return f
}

// A kubelet renews its Lease every 10 seconds.
const freshHeartbeat = 20 * time.Second

// writesDenied reports one webhook or policy that denies every sample and even a Lease, which nobody writes a rule for.
func writesDenied(in Input) []Finding {
	lease := in.Find(evidence.ProbeLease)
	if lease == nil || probeset.Denier(lease.Probe) == "" {
		return nil
	}
	denier := lease.Fault.Culprit
	denied := facts.Where(in.With(probeset.DryRun), func(a *facts.Attempts) bool { return probeset.Denier(a.Probe) == denier })
	samples := facts.Where(denied, func(a *facts.Attempts) bool { return a.Has(probeset.Sample) })
	if len(samples) == 0 || len(samples) < len(in.With(probeset.Sample)) {
		return nil
	}
	f := failed(Finding{Stage: in.StoppedAt(samples[0]), Culprit: denier}, append(samples, denied...))
	who, w := "policy "+denier, blamedWebhook(in, f)
	if lease.Fault.Webhook {
		who = "webhook " + denier
	}
	f.Summary = who + " denies every write that was tried in " + in.Target.Namespace + ", even a Lease"
	heartbeats := cmp.Or(in.NodeLeases, &evidence.NodeLeases{})
	sinceHeartbeat := in.Now.Sub(heartbeats.Renewed)
	switch {
	case sinceHeartbeat < freshHeartbeat:
		f.Status = finding.Warn
		f.Evidence = append(f.Evidence, "kubelets still renew their Leases, so it spares some users or namespaces")
	case w != nil && !intercepts(in, *w, corev1.NamespaceNodeLease, leases):
		f.Status = finding.Warn
		f.Evidence = append(f.Evidence, "by its configuration, node Leases may be exempt")
	case !heartbeats.Renewed.IsZero():
		f.Summary = who + " denies every write, node Leases too"
		f.Evidence = append(f.Evidence, "the latest of "+text.Count(heartbeats.Count, "node Lease")+" was renewed "+text.Span(sinceHeartbeat)+" ago")
	case w != nil:
		f.Summary = who + " denies every write that was tried, even a Lease, and node Leases must pass it too"
	}
	f = advice.AboutPolicies(f, lease.Fault)
	if !lease.Fault.Webhook {
		f.Next, f.Mitigations = lease.Fault.Next, removeBinding(in, lease.Fault)
		return one(f)
	}
	phase, _ := in.PhaseOf(samples[0])
	f = advice.AboutWebhook(in.Facts, f, phase, denier)
	if w != nil && f.Status == finding.Fail {
		exemption := advice.Exempt([]evidence.Webhook{*w}, corev1.NamespaceNodeLease, metav1.NamespaceSystem)
		f.Mitigations = append(exemption, advice.RemoveConfiguration(in.Facts, *w)...)
	}
	return one(f)
}

// removeBinding always gets through, since policies are never asked about their own bindings.
func removeBinding(in Input, fault classify.Fault) []finding.Mitigation {
	if fault.Binding == "" || fault.Stage != stage.Validating {
		return nil
	}
	remove, restore := command.BackUpAndDelete(advice.BackupFile(in.Facts, fault.Binding), "validatingadmissionpolicybinding/"+fault.Binding)
	return []finding.Mitigation{{Command: remove, Undo: restore, Risk: "policy " + fault.Culprit + " no longer checks what this binding selects"}}
}
