package controllers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// MayHaveNone and ListOperators end a finding about a controller whose workload is not known.
const MayHaveNone = ": its controller is down or not installed, unless this kind has none"

var ListOperators = command.New("kubectl get deployments,leases -A")

// aboutWait says why a controller has not done its next step: it is down, it is refused, it is behind, or it is idle.
func (v *Verdict) aboutWait(stop workload.Stop) []finding.Finding {
	at := stop.At()
	f := v.fault(finding.Finding{
		ID: ChildMissing, Stage: stage.Watch, Culprit: workload.Title(known(stop)), Basis: finding.FromConfig,
		Summary: subject(stop) + " " + lack(stop), Next: commands(describe(at)),
	})
	switch component, refused := componentOf(at), v.refusedWrite(stop); {
	case v.lapsed(component):
		f.ID = Idle
		f.CausedBy = func(origin finding.Finding) bool { return origin.ID == LeaseLapsed && origin.Culprit == component }
		return []finding.Finding{f}
	case v.rewritten(at.ObjectRef):
		return nil
	case refused != nil:
		return v.aboutRefusal(stop, f, refused)
	case !stop.Overdue:
		return nil
	case stop.Says != "":
		return v.aboutComplaint(stop, f)
	default:
		return v.aboutSilence(stop, f)
	}
}

// lack says what has not happened.
func lack(stop workload.Stop) string {
	at := stop.At()
	switch {
	case at.Pod != nil:
		return "has not been looked at by a scheduler"
	case stop.Child == workload.Pod && (stop.Reason == workload.ChildMissing || at.Replicas.Existing > 0 || stop.Says != ""):
		return fmt.Sprintf("has %d of %s", at.Replicas.Existing, text.Count(int(at.Replicas.Wanted), "Pod"))
	case stop.Child == workload.Job:
		return "has no Job for its last run"
	case stop.Child == workload.Claim:
		return "has no claim for its next Pod"
	case stop.Child == workload.ReplicaSet:
		return "has no ReplicaSet for its template"
	case *at.Observed == 0:
		return "has no status"
	default:
		return fmt.Sprintf("is at generation %d, and its status at %d", at.Generation, *at.Observed)
	}
}

// aboutComplaint has the controller's own words, and no dry run that is refused now.
func (v *Verdict) aboutComplaint(stop workload.Stop, f finding.Finding) []finding.Finding {
	f.Summary += ", and its controller says" + saying(stop.Says)
	f.Evidence = []string{inFull(stop.Says)}
	fault, _ := classify.Message(stop.Says)
	passes := slices.ContainsFunc(v.writesFor(stop.At().ObjectRef), (*facts.Attempts).OK)
	// Where claims may not be listed, it was the Pod that we tried.
	passes = passes && (stop.Child == workload.Claim || !strings.Contains(stop.Says, "PVC"))
	if !passes || fault.Kind == classify.Forbidden || v.deniesOnlyController(stop, fault) {
		return []finding.Finding{v.placeByMessage(f, stop.Says)}
	}
	told := slices.ContainsFunc(v.FailedCreates, func(e evidence.FailedCreate) bool { return e.Kind == stop.At().Kind && e.Name == stop.At().Name })
	if told && len(fault.Stages()) > 0 {
		return nil
	}
	f.Evidence = append(f.Evidence,
		"our dry run of that passes now: either its controller is backing off, for up to 17 minutes, or a rule treats it otherwise")
	return []finding.Finding{v.faultIfNamed(f)}
}

// deniesOnlyController reports a webhook that has just denied a controller, and that saw our dry run or picks its requests by a condition.
func (v *Verdict) deniesOnlyController(stop workload.Stop, fault classify.Fault) bool {
	event := stop.At().Event
	if fault.Kind != classify.WebhookDenied || event == nil || v.age(event.Last) > time.Minute {
		return false
	}
	return slices.ContainsFunc(facts.Phases, func(phase evidence.Phase) bool {
		webhook := v.Webhook(phase, fault.Culprit)
		sawOurs := func(a *facts.Attempts) bool { return facts.Meets(a.Probe, phase, fault.Culprit) }
		return webhook != nil && (len(webhook.Conditions) > 0 || slices.ContainsFunc(v.writesFor(stop.At().ObjectRef), sawOurs))
	})
}

// aboutSilence tells a controller that is behind from one that does nothing.
func (v *Verdict) aboutSilence(stop workload.Stop, f finding.Finding) []finding.Finding {
	at := stop.At()
	controller, lastAct := controllerOf(at), v.lastAct(at)
	wait := subject(stop) + " " + lack(stop)
	if !at.Undated {
		wait += " after " + text.Span(v.age(stop.Since))
	}
	f.ID, f.Culprit, f.Summary = Idle, controller, controller+" is not acting: "+wait
	f.Follows, f.CausedBy = []stage.ID{stage.Etcd, stage.FlowControl}, v.stopsWritesTo(at.Resource, "status")
	component, delegate := componentOf(at), workload.Delegate(at)
	if component != "" {
		f.Evidence, f.Next = []string{v.leaseState(component)}, append(f.Next, componentLog(component))
	}
	switch {
	case delegate != nil:
		f.ID, f.Summary = Held, subject(stop)+" "+holdWords(*delegate)+", and that has not acted on it in "+text.Span(v.age(stop.Since))
	case v.age(lastAct) < workload.Patience && mayBeNew(stop):
		return nil
	case v.age(lastAct) < workload.Patience:
		f.ID, f.Status, f.Impact = Behind, finding.Slow, f.Impact+finding.Slows-finding.Blocks
		f.Summary = controller + " is behind: " + wait
		f.Evidence = []string{
			"it last acted " + text.Span(v.age(lastAct)) + " ago, so it has a long queue, or is held back by its own rate limit", v.backlog(at),
		}
	case component == "" && at.StatusManager == "" && lastAct.IsZero():
		if !v.named() {
			return nil
		}
		f.Status, f.Impact = finding.Warn, finding.StopsPods
		f.Summary = wait + MayHaveNone
	case component == "":
		f.Evidence = []string{"it last wrote a status " + text.Span(v.age(lastAct)) + " ago"}
	}
	if component == "" {
		f.Next = append(f.Next, ListOperators)
	}
	return []finding.Finding{f}
}

// mayBeNew reports a wait that a busy controller may have had for only a moment: after a scale, or the loss of one Pod.
func mayBeNew(stop workload.Stop) bool {
	at := stop.At()
	return at.Undated || stop.Reason == workload.ChildMissing && stop.Child == workload.Pod && at.Replicas.Wanted-at.Replicas.Existing == 1
}

func controllerOf(o *evidence.LiveObject) string {
	if delegate := workload.Delegate(o); delegate != nil {
		return delegate.Value
	}
	if kind := workload.KindOf(o.ObjectRef); kind != nil {
		return kind.Controller
	}
	return cmp.Or(o.StatusManager, "the controller of "+typeOf(o))
}

// lastAct is zero if the controller of an object's kind has left no trace.
func (v *Verdict) lastAct(o *evidence.LiveObject) time.Time {
	for _, activity := range v.read.Activity {
		if activity.Group == o.Group && activity.Kind == o.Kind {
			return activity.Last
		}
	}
	return time.Time{}
}

// backlog is empty if no other object of a kind waits for its controller.
func (v *Verdict) backlog(of *evidence.LiveObject) string {
	if v.waiting[of.Kind] <= 1 {
		return ""
	}
	return text.Count(v.waiting[of.Kind], of.Kind) + " wait for it"
}

func (v *Verdict) leaseState(component string) string {
	if slices.ContainsFunc(v.Leases, func(l evidence.Lease) bool { return l.Name == component }) {
		return "the Lease of " + component + " is fresh, so it runs: this part of it is switched off, stuck, or has a stale cache"
	}
	if list := v.Lookup("list", "leases"); list != nil && !list.OK() {
		return component + " may be down; its Lease was not read: " + wording.Obstacle(list)
	}
	return component + " may be down; no Lease shows that it runs"
}
