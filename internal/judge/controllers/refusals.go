package controllers

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (v *Verdict) probeOf(write evidence.ControllerWrite) *facts.Attempts {
	for _, a := range v.With(probeset.DryRun) {
		if a.Subject == write.Subject {
			return a
		}
	}
	return nil
}

// writesFor are the dry runs of what an object's controller has to write now.
func (v *Verdict) writesFor(ref evidence.ObjectRef) (writes []*facts.Attempts) {
	for _, write := range v.ControllerWrites {
		if a := v.probeOf(write); a != nil && write.For == ref && write.Awaited {
			writes = append(writes, a)
		}
	}
	return writes
}

// refusedWrite is a dry run that fails as the controller's own write would, or nil.
func (v *Verdict) refusedWrite(stop workload.Stop) *facts.Attempts {
	for _, a := range v.writesFor(stop.At().ObjectRef) {
		notAnObstacle := []classify.Kind{classify.AlreadyExists, classify.WebhookNoDryRun, classify.Throttled}
		switch {
		case a.OK() || probeset.Forbidden(a.Probe) || slices.Contains(notAnObstacle, a.Fault.Kind):
		case a.Failed() || a.Pending && v.WaitedOut(a, v.HangsAfter()):
			return a
		case !a.Answered():
		// A rule may treat us otherwise than the controller, which reports each refusal of a create.
		case stop.Says != "" || a.Has(probeset.OfRequest) || !v.read.EventsRead && stop.Overdue:
			return a
		}
	}
	return nil
}

// aboutRefusal makes a missing child the symptom of what refuses it. A malfunction, and a named request, have checks of their own.
func (v *Verdict) aboutRefusal(stop workload.Stop, missing finding.Finding, refused *facts.Attempts) []finding.Finding {
	fault, purpose := refused.Fault, probeset.PurposeOf(refused.Probe)
	missing.Evidence = []string{wording.Outcome(refused.Probe)}
	missing.CausedBy = func(origin finding.Finding) bool {
		return slices.Contains(origin.Explains, purpose) || fault.Culprit != "" && origin.Culprit == fault.Culprit
	}
	if refused.Pending || refused.Failed() && !fault.Refusal || refused.Has(probeset.OfRequest) || stop.Child == nil {
		return []finding.Finding{missing}
	}
	at, child := stop.At(), stop.Child.Name
	why := strings.Replace(cmp.Or(fault.Summary, wording.Excerpt(refused.Message)), cmp.Or(fault.Object, "the request"), "its "+child, 1)
	if probeset.Denier(refused.Probe) != "" {
		why += wording.ReasonOfDenial(fault, refused.Message)
	}
	cause := v.fault(finding.Finding{
		ID: FailedCreate, Stage: cmp.Or(v.StoppedAt(refused), attribution.OfFailure(v.Facts, refused)[0]), Culprit: fault.Culprit,
		Summary: at.Kind + " " + at.Name + " cannot create its " + child + "s: " + why, Brief: "a workload's " + child + "s are refused",
		Explains: facts.Purposes(refused), Next: slices.Concat(commands(describe(at)), showRefuser(fault, at.Namespace)),
	})
	if len(fault.Policies) == 0 {
		cause.Evidence = []string{"a dry run of its own " + child + " is refused now: " + wording.Quote(refused.Message)}
	}
	return []finding.Finding{advice.AboutPolicies(cause, fault), missing}
}

func showRefuser(fault classify.Fault, namespace string) []command.Command {
	switch fault.Kind {
	case classify.QuotaExceeded:
		return commands(command.Kubectl(namespace, "describe resourcequota %s", fault.Culprit))
	case classify.LimitRange:
		return commands(command.Kubectl(namespace, "describe limitrange"))
	default:
		return nil
	}
}

// placeByMessage moves a finding to the stage that a controller's own words name, if they name one.
func (v *Verdict) placeByMessage(f finding.Finding, message string) finding.Finding {
	fault, _ := classify.Message(message)
	stages := v.StagesOfFault(fault)
	if len(stages) == 0 || fault.Vague || fault.Culprit == "" || !fault.Webhook && !fault.Refusal {
		return f
	}
	f = v.fault(f)
	f.Stage, f.Culprit, f.Brief = stages[0], fault.Culprit, "a controller's writes are refused"
	if fault.Webhook {
		// If our own probes meet the same webhook, they tell more.
		f.CausedBy = func(origin finding.Finding) bool { return origin.Culprit == fault.Culprit && len(origin.Explains) > 0 }
		return advice.AboutWebhook(v.Facts, f, facts.PhaseOfStage(stages[0]), fault.Culprit)
	}
	f.Next = slices.Concat(f.Next, fault.Next)
	return f
}

func (v *Verdict) rewritten(owner evidence.ObjectRef) bool {
	return slices.ContainsFunc(v.ControllerWrites, func(w evidence.ControllerWrite) bool { return w.For == owner && len(w.Rewritten) > 0 }) ||
		v.collides(v.graph.Find(owner))
}

// One or two collisions may be chance.
const endlessCollisions = 3

// collides reports a Deployment whose controller goes on making ReplicaSets, where no dry run of one was answered.
func (v *Verdict) collides(o *evidence.LiveObject) bool {
	answered := func(a *facts.Attempts) bool { return !probeset.Forbidden(a.Probe) }
	return o != nil && o.Collisions >= endlessCollisions && (o.Lacks != "" || o.Replicas != nil && o.Replicas.Updated == 0) &&
		!slices.ContainsFunc(v.writesFor(o.ObjectRef), answered)
}

// rewrittenTemplates relies on the Deployment controller finding its ReplicaSet by an equal template, and on others finding Pods by their labels.
func (v *Verdict) rewrittenTemplates() []finding.Finding {
	var reports []report
	add := func(owner evidence.ObjectRef, paths []string, seen string, mutators []string) {
		title := workload.Title(owner)
		f := finding.Finding{
			ID: TemplateRewritten, Summary: "rewrites the template in the ReplicaSets of " + title + ", so a rollout creates them without end",
			Evidence: []string{seen, "the controller looks for a ReplicaSet with the Deployment's own template: mutate Pods or Deployments instead"},
			Next:     commands(command.Kubectl(v.Target.Namespace, "get replicasets")),
		}
		if slices.Contains(paths, workload.PodLabels) {
			f.Summary = "changes the labels by which " + title + " knows its Pods, so it creates them without end"
			f.Evidence, f.Next = []string{seen}, commands(command.Kubectl(v.Target.Namespace, "get pods --show-labels"))
		}
		f, who := v.blameMutators(v.fault(f), mutators)
		f.Summary = who + " " + f.Summary
		reports = append(reports, report{f, title})
	}
	for _, write := range v.ControllerWrites {
		if a := v.probeOf(write); a != nil && len(write.Rewritten) > 0 {
			seen := "the dry run of one came back with changes to " + wording.Few(write.Rewritten)
			add(write.For, write.Rewritten, seen, facts.Matching(a.Probe, evidence.Mutating))
		}
	}
	for _, o := range v.read.Objects {
		if v.collides(&o) {
			add(o.ObjectRef, nil, "its status counts "+text.Count(int(o.Collisions), "collision"), nil)
		}
	}
	return merge(reports)
}

// blameMutators names the one webhook that matches, or lists those that do.
func (v *Verdict) blameMutators(f finding.Finding, names []string) (blamed finding.Finding, who string) {
	f.Stage = stage.Mutating
	switch names = text.Distinct(names); len(names) {
	case 0:
		f.Culprit, f.Next = stage.Mutating.Name(), append(f.Next, advice.ListWebhooks(evidence.Mutating))
		return f, "a mutating webhook or policy"
	case 1:
		return advice.AboutWebhook(v.Facts, f, evidence.Mutating, names[0]), "webhook " + names[0]
	default:
		f.Suspects, f.Basis, f.Next = names, finding.Inferred, append(f.Next, advice.ListWebhooks(evidence.Mutating))
		return f, "one of the webhooks " + wording.Few(names)
	}
}
