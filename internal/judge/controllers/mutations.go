package controllers

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// fittingMutation blames admission for a Pod that fails as one of its changes would make it. It is nil for any other stop.
func (v *Verdict) fittingMutation(stop workload.Stop) []finding.Finding {
	fitting := workload.Fitting(stop)
	// A gate that a queueing system has added is that system at work.
	if len(fitting) == 0 || !stop.Overdue || stop.Reason == workload.Held && !v.named() {
		return nil
	}
	var symptom finding.Finding
	switch delegate := workload.Delegate(stop.At()); {
	case stop.Reason == workload.Held:
		symptom = v.aboutHold(stop)
	case stop.Reason == workload.Unobserved && delegate != nil:
		stop.Hold = *delegate
		symptom = v.aboutHold(stop)
	case stop.Reason == workload.Unobserved:
		return nil
	default:
		symptom = v.aboutTrouble(stop)
	}
	cause, who := v.blameAdmission(v.fault(finding.Finding{ID: PodMutated, Next: symptom.Next}), stop.At(), fitting)
	cause.Summary = who + " " + changeWords(fitting[0]) + " in " + workload.Title(stop.At().ObjectRef) + ", which " +
		strings.TrimPrefix(symptom.Summary, subject(stop)+" ")
	cause.Evidence = append([]string{readiness(stop.Root())}, cause.Evidence...)
	symptom.CausedBy = func(origin finding.Finding) bool { return origin.ID == PodMutated && origin.Culprit == cause.Culprit }
	return []finding.Finding{cause, symptom}
}

// overwrittenFields warns of a named object's Pods that do not have what their template set.
func (v *Verdict) overwrittenFields() []finding.Finding {
	for i, o := range v.read.Objects {
		if o.Pod == nil || !v.named() || len(v.stops) > 0 && v.fittingMutation(v.stops[0]) != nil {
			continue
		}
		if lost := workload.Overwritten(o.Pod); len(lost) > 0 {
			// With this impact, it is told in the first line.
			f := finding.Finding{ID: PodMutated, Status: finding.Warn, Impact: finding.StopsPods}
			f, who := v.blameAdmission(f, &v.read.Objects[i], lost)
			f.Summary = who + " " + changeWords(lost[0]) + " in " + workload.Title(o.ObjectRef)
			return []finding.Finding{f}
		}
	}
	return nil
}

func (v *Verdict) blameAdmission(f finding.Finding, pod *evidence.LiveObject, changes []evidence.Mutation) (blamed finding.Finding, who string) {
	f.Basis = finding.FromConfig
	if rest := facts.Where(pod.Pod.Mutations, func(m evidence.Mutation) bool { return m != changes[0] }); len(rest) > 0 {
		f.Evidence = []string{"admission also " + listChanges(rest)}
	}
	if changes[0].Plugin == "LimitRanger" {
		f.Stage, f.Culprit = stage.Mutating, changes[0].Plugin
		f.Next = append(commands(command.Kubectl(pod.Namespace, "describe limitrange")), f.Next...)
		return f, "a LimitRange"
	}
	mutators := pod.Pod.Mutators
	if v.Manifest != nil {
		for _, write := range v.Manifest.Writes() {
			for _, link := range write.Chain {
				if link.Policy && link.Phase == evidence.Mutating && link.Match != string(match.No) {
					mutators = append(slices.Clip(mutators), link.Name)
				}
			}
		}
	}
	if len(mutators) == 0 && v.WebhooksKnown(evidence.Mutating) {
		f.Evidence = append(f.Evidence, "no webhook matches such a Pod now: if that has been removed, a new Pod will be as its template says")
	}
	return v.blameMutators(f, mutators)
}

func changeWords(m evidence.Mutation) string {
	path := strings.TrimPrefix(m.Path, "spec.")
	switch {
	case m.Kind == evidence.MutationChanged && m.To != "":
		return "changed " + path + " from " + wording.Excerpt(m.From) + " to " + wording.Excerpt(m.To)
	case m.Kind == evidence.MutationAdded && m.To != "":
		return "set " + path + " to " + wording.Excerpt(m.To)
	default:
		return string(m.Kind) + " " + path
	}
}

func listChanges(mutations []evidence.Mutation) string {
	var changes []string
	for _, m := range mutations {
		changes = append(changes, changeWords(m))
	}
	return wording.Few(changes)
}

// otherMutations is empty for a Pod that is as its template says.
func otherMutations(pod *evidence.LivePod) string {
	if pod == nil || len(pod.Mutations) == 0 {
		return ""
	}
	return "admission " + listChanges(pod.Mutations)
}
