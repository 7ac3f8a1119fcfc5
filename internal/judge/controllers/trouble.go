package controllers

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// aboutTrouble tells, in the status's own words, of an object for which the API has done its part.
func (v *Verdict) aboutTrouble(stop workload.Stop) finding.Finding {
	at := stop.At()
	f := v.faultIfNamed(finding.Finding{
		ID: NotWorking, Stage: stage.Watch, Culprit: workload.Title(at.ObjectRef), Basis: finding.FromConfig,
		Summary: subject(stop) + " " + v.trouble(stop), Evidence: []string{inFull(stop.Says), readiness(stop.Root())}, Next: nextSteps(stop),
	})
	kind := workload.KindOf(at.ObjectRef)
	switch {
	case kind == workload.Pod && stop.Reason != workload.Terminating:
		f.ID, f.Culprit = PodFailing, workload.Title(known(stop))
		f.Evidence = append(f.Evidence, ownerFailure(stop), otherMutations(at.Pod))
		if at.Pod.Outdated {
			f.Summary += "; it has an older template, and holds up the rollout until you delete it"
		}
		if root := stop.Root(); root.Selector != "" && root.Replicas != nil && root.Replicas.Ready > 0 {
			f.Status, f.Impact = finding.Warn, finding.StopsPods
			f.Summary = readiness(root) + "; " + workload.Title(at.ObjectRef) + " " + v.trouble(stop)
			f.Evidence = slices.DeleteFunc(f.Evidence, func(line string) bool { return line == readiness(root) })
		}
		if workload.Condition(at, "PodScheduled").Reason == "SchedulerError" {
			return v.placeByMessage(f, stop.Says)
		}
	case kind == workload.Autoscaler:
		return v.aboutMetrics(at, f)
	case kind == workload.Claim && at.Event == nil:
		f.CausedBy = func(origin finding.Finding) bool { return origin.ID == LeaseLapsed && origin.Culprit == kind.Component }
	case kind == nil:
		if at.StatusManager != "" {
			f.Evidence = append(f.Evidence, at.StatusManager+" writes its status, and last did "+text.Span(v.age(at.StatusWritten))+" ago")
		}
		return v.placeByMessage(f, stop.Says)
	case kind.TellsByEvent:
		return v.aboutEvent(stop, f)
	}
	return f
}

// aboutEvent leads with whoever refuses a controller, which its Event says only at the end.
func (v *Verdict) aboutEvent(stop workload.Stop, f finding.Finding) finding.Finding {
	if f = v.placeByMessage(f, stop.Says); f.Stage != stage.Watch {
		fault, _ := classify.Message(stop.Says)
		f.Summary = "the controller of " + workload.Title(stop.At().ObjectRef) + " cannot do its work: " + fault.Summary
		f.Evidence[0] = "it says: " + wording.Quote(stop.Says)
	}
	return f
}

func (v *Verdict) trouble(stop workload.Stop) string {
	at, waited := stop.At(), text.Span(v.age(stop.Since))
	switch {
	case stop.Reason == workload.Absent:
		return "does not exist"
	case stop.Reason == workload.Terminating:
		return "has been due to go for " + waited
	case at.Selector != "" && at.Replicas != nil && at.Replicas.Existing == 0 && stop.Reason != workload.Failing:
		return "selects no Pod: none has the labels " + at.Selector
	case at.Pod != nil && at.Pod.Node == "" && at.Phase == "Pending":
		return "cannot be scheduled" + saying(strings.TrimPrefix(stop.Says, "Unschedulable: "))
	case stop.Reason == workload.NotReady:
		return "is not ready after " + waited + saying(stop.Says)
	case stop.Container != nil:
		return "fails in container " + stop.Container.Name + saying(stop.Says)
	default:
		return "reports" + saying(stop.Says)
	}
}

func nextSteps(stop workload.Stop) []command.Command {
	at := stop.At()
	switch c := stop.Container; {
	case stop.Reason == workload.Absent:
		return commands(command.Kubectl(at.Namespace, "get %s", typeOf(at)), describe(stop.Path[max(len(stop.Path)-2, 0)]))
	case stop.Reason == workload.Terminating:
		return commands(command.New("kubectl reqpath diagnose -n %s delete %s/%s", at.Namespace, typeOf(at), at.Name))
	case at.Selector != "" && stop.Reason != workload.Failing:
		return commands(command.Kubectl(at.Namespace, "get pods --show-labels"))
	case c != nil && c.Restarts > 0 && c.Exit != nil:
		return commands(command.Kubectl(at.Namespace, "logs %s -c %s --previous", at.Name, c.Name), describe(at))
	case c != nil && (c.Running || c.Exit != nil):
		return commands(command.Kubectl(at.Namespace, "logs %s -c %s", at.Name, c.Name), describe(at))
	default:
		return commands(describe(at))
	}
}

// ownerFailure is empty unless a Job or a rollout above a failing Pod has given up.
func ownerFailure(stop workload.Stop) string {
	for _, owner := range stop.Path[:len(stop.Path)-1] {
		for _, c := range owner.Conditions {
			if c.Type == "Failed" && c.Status == "True" || c.Type == "Progressing" && c.Status == "False" {
				return workload.Title(owner.ObjectRef) + " has given up: " + c.Reason
			}
		}
	}
	return ""
}

// aboutMetrics follows an autoscaler that gets no metrics to the API that should serve them.
func (v *Verdict) aboutMetrics(autoscaler *evidence.LiveObject, f finding.Finding) finding.Finding {
	if workload.Condition(autoscaler, "ScalingActive").Status != "False" {
		return v.placeByMessage(f, workload.Condition(autoscaler, "AbleToScale").Message)
	}
	serves := func(apiService string) bool {
		_, group, _ := strings.Cut(apiService, ".")
		return slices.Contains(autoscaler.MetricsAPIs, group)
	}
	f.CausedBy = func(origin finding.Finding) bool { return origin.Stage == stage.Aggregation && serves(origin.Culprit) }
	for _, group := range autoscaler.MetricsAPIs {
		registered := slices.ContainsFunc(v.APIServices, func(s evidence.APIService) bool { return strings.SplitN(s.Name+".", ".", 2)[1] == group+"." })
		if !registered && v.Listed("apiservices") {
			f.Stage, f.Culprit, f.Brief, f.CausedBy = stage.Aggregation, group, "a metrics API is missing", nil
			f.Summary = workload.Title(autoscaler.ObjectRef) + " cannot scale: no APIService serves " + group
			f.Evidence = []string{"it says" + saying(workload.Condition(autoscaler, "ScalingActive").Message)}
			f.Next = append(f.Next, command.New("kubectl get apiservices"))
			break
		}
	}
	return f
}
