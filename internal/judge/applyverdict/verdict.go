// Package applyverdict gives a verdict on each of the user's objects.
package applyverdict

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// The ids of the checks that report the verdicts.
const (
	Refused     = "object-refused"
	Conflict    = "object-conflict"
	TooLarge    = "object-too-large"
	PodsRefused = "pods-refused"
	Order       = "apply-order"
	Autoscaled  = "replicas-autoscaled"
	NoEffect    = "apply-without-effect"
)

// Stages are those that only the objects' own writes reach.
var Stages = []stage.ID{stage.Mutating, stage.Schema, stage.Concurrency, stage.Validating}

// Objects are in the order of the input.
type Objects []*Object

// Object is one object of the input, and what has been derived about it.
type Object struct {
	*evidence.Object
	place int
	// Own is the dry run of the object itself, and Pod that of its Pod. Each is nil if it was not sent.
	Own, Pod *Write
	// Trouble is nil while nothing stands in the object's way.
	Trouble *Trouble
	// Notes qualify an object that passes.
	Notes []string
}

// Trouble is what stops an object or its Pods, or keeps us from telling. Its Summary does not name the object.
type Trouble struct {
	finding.Finding
	// broken is set when the cluster malfunctioned, which another check may explain better.
	broken bool
}

// Title is the object's kind and name.
func (o *Object) Title() string { return o.Kind + "/" + o.Name }

// Writes are those that were sent.
func (o *Object) Writes() []*Write {
	return facts.Where([]*Write{o.Own, o.Pod}, func(w *Write) bool { return w != nil })
}

// Unchecked is true for an object that was never sent, or whose read or dry run was still waiting when the run ended.
func (o *Object) Unchecked() bool {
	if o.Flaw != nil || o.Unserved != nil || o.OwnedBy != "" || o.Part == evidence.PartCommand {
		return false
	}
	if o.Own == nil && o.Action != evidence.ActionNone {
		return o.Read == nil || o.Read.Pending
	}
	return slices.ContainsFunc(o.Writes(), func(w *Write) bool { return w.Pending })
}

// Tried is false for an object of which nothing was learnt.
func (o *Object) Tried() bool {
	return o.Trouble == nil || o.Trouble.Status != finding.Unknown || o.Own != nil && o.Own.OK()
}

func refusal(id stage.ID, culprit, summary string, next ...command.Command) *Trouble {
	return &Trouble{Finding: finding.Finding{ID: Refused, Stage: id, Status: finding.Fail, Culprit: culprit, Summary: summary, Next: next}}
}

func unknown(id stage.ID, summary string, next ...command.Command) *Trouble {
	return &Trouble{Finding: finding.Finding{Stage: id, Status: finding.Unknown, Summary: summary, Next: next}}
}

// judge is the facts, and the objects that others depend on.
type judge struct {
	*facts.Facts
	shares attribution.Shares
	input
}

// Judge gives each object its trouble. There are none without a manifest.
func Judge(f *facts.Facts, shares attribution.Shares) (objects Objects) {
	if f.Manifest == nil {
		return nil
	}
	j := judge{Facts: f, shares: shares}
	for i := range f.Manifest.Objects {
		o := &Object{Object: &f.Manifest.Objects[i], place: i}
		if o.Own = j.newWrite(o.Write); o.Own != nil {
			o.Own.replaces = o.Part == evidence.PartHook && o.Action == evidence.ActionUpdate
		}
		if o.Pods != nil {
			o.Pod = j.newWrite(&o.Pods.Write)
		}
		objects = append(objects, o)
	}
	j.input = newInput(objects)
	for _, o := range objects {
		o.Trouble = j.ownTrouble(o)
		if o.Trouble == nil && o.Pod != nil {
			o.Trouble = j.podTrouble(o)
		}
		if j.Manifest.Release != nil {
			o.Trouble = j.underHelm(o)
		}
		if o.Trouble == nil {
			o.Trouble = missedInStandIn(o)
		}
		if last := j.find(o.Kind, o.Namespace, o.Name); last != nil && last != o && last.APIVersion == o.APIVersion && o.Name != "" && o.Trouble == nil {
			o.Notes = append(o.Notes, "defined again at "+last.Source+", which wins")
		}
		o.Notes = append(o.Notes, o.Remark)
		if o.Pods != nil && o.Pods.StandInFor != "" {
			o.Notes = append(o.Notes, "its Pod was tried with ServiceAccount default standing in for the new "+o.Pods.StandInFor)
		}
	}
	j.addUpQuotas(objects)
	j.addUpServices(objects)
	j.addUpPermissions(objects)
	for _, o := range objects {
		if o.Trouble == nil && o.Scaler != nil {
			o.Trouble = fightsAutoscaler(o)
		}
		// A named object's own walk says as much.
		if o.Trouble == nil && j.Request == nil {
			o.Trouble = withoutEffect(o)
		}
	}
	return objects
}

// withoutEffect warns of a write that would pass, and that nothing would act on.
func withoutEffect(o *Object) *Trouble {
	var t *Trouble
	switch kept := o.Part != evidence.PartHook && (o.Action == evidence.ActionUpdate || o.Action == evidence.ActionNone); {
	case o.Deleting && kept:
		t = refusal(stage.Watch, o.Title(), "the live object is being deleted, and goes once its finalizers are done",
			command.New("kubectl reqpath diagnose -n %s delete %s/%s", cmp.Or(o.Namespace, "default"), o.Resource, o.Name))
	case o.Held != "" && o.Alters:
		t = refusal(stage.Watch, o.Title(), "the live object is "+string(o.Held)+" and would stay so, so the change would not take effect",
			command.Kubectl(o.Namespace, "get %s %s -o yaml --show-managed-fields", o.Resource, o.Name))
	default:
		return nil
	}
	t.ID, t.Status, t.Basis = NoEffect, finding.Warn, finding.FromConfig
	return t
}

func (j judge) ownTrouble(o *Object) *Trouble {
	switch {
	case o.Flaw != nil:
		t := refusal(stage.Schema, cmp.Or(o.Flaw.Field, o.Kind), strings.TrimSpace(o.Flaw.Field+" "+o.Flaw.Message))
		t.Basis, t.Evidence = finding.FromConfig, []string{"the client refuses this itself, before it sends the object"}
		return t
	case o.Unserved != nil:
		return j.unservedKind(o)
	case o.Read != nil && o.Action == "":
		return j.stopped(o, j.newWrite(&evidence.Write{Exchange: *o.Read}))
	case o.Own != nil && !o.Own.passed():
		return j.stopped(o, o.Own)
	case o.Own != nil:
		return tooLarge(o)
	case o.Action == evidence.ActionNone:
		return nil
	case j.Cut != "":
		return unknown("", "not tried: the run ended first; raise --timeout")
	case j.Reached:
		return unknown("", "not tried: the cluster's kinds could not be discovered")
	default:
		return unknown("", "not tried: the cluster was not reached")
	}
}

func (j judge) unservedKind(o *Object) *Trouble {
	if definition := j.defining(o); definition != nil {
		t := unknown(stage.Schema, "its kind comes from "+definition.Title()+" in the same input, so it needs a second apply")
		t.ID, t.Culprit = Order, definition.Title()
		if definition.place > o.place {
			t.Status = finding.Fail
		}
		return t
	}
	if o.Unserved.Stale {
		group, version, _ := strings.Cut(o.APIVersion, "/")
		name := version + "." + group
		t := refusal(stage.Aggregation, name, "the server behind "+o.APIVersion+" does not answer")
		t.Next, t.broken = []command.Command{command.New(command.DescribeAPIService, name)}, true
		return t
	}
	t := refusal(stage.Schema, o.APIVersion, "the cluster does not serve "+o.Kind+" in "+o.APIVersion, command.New(command.ListAPIResources))
	t.Basis = finding.FromConfig
	t.Evidence = []string{"no API of this cluster has that kind: it is misspelt or was removed, or its CRD is not installed"}
	if instead := o.Unserved.Instead; len(instead) > 0 {
		t.Summary += "; it has " + instead[0].Kind + " in " + instead[0].APIVersion
		t.Evidence = []string{"fields may differ between versions"}
		t.Next[0] = command.New("kubectl explain %s --api-version=%s", strings.ToLower(o.Kind), instead[0].APIVersion)
	}
	return t
}

// missedInStandIn is set when a pass in the stand-in namespace says too little.
func missedInStandIn(o *Object) *Trouble {
	for _, w := range o.Writes() {
		if w.StandIn != nil && len(w.StandIn.Missed) > 0 {
			return unknown(stage.Validating, "it passes in namespace "+w.StandIn.Namespace+", but only its new namespace brings in "+
				wording.Few(w.StandIn.Missed))
		}
	}
	return nil
}

var mentionsAccount = text.Lazy(`(?i)service.?account|default.sa\b`)

// podTrouble judges the Pod of a workload that was accepted.
func (j judge) podTrouble(o *Object) *Trouble {
	w := o.Pod
	const unjudged = "accepted, but its Pod cannot be judged: "
	if scc := o.Pods.CallersSCC; scc != "" {
		t := unknown(stage.Mutating, unjudged+"it passes only on your SCC "+scc+", and its ServiceAccount may have none that fits",
			command.New("kubectl reqpath who-can use securitycontextconstraints.security.openshift.io/%s -n %s", scc, o.Namespace))
		t.Culprit = scc
		return t
	}
	// The name is found taken only after admission has passed.
	if w.OK() || w.Fault.Kind == classify.AlreadyExists {
		return nil
	}
	t := j.stopped(o, w)
	switch {
	case t.ID == Order:
	case t.Status == finding.Unknown:
		t.Summary = unjudged + t.Summary
	case w.Fault.Kind == classify.Forbidden:
		return unknown(stage.Authz, unjudged+"that needs create pods, which the controller has", w.Fault.Next...)
	case slices.ContainsFunc(w.Chain, func(l evidence.Link) bool { return l.DependsOnUser && l.Name == w.Fault.Culprit }):
		t.ID, t.Status = "", finding.Unknown
		t.Summary = unjudged + t.Culprit + " refuses it from you, and may take it from the controller"
	case w.Fault.Kind == classify.QuotaExceeded && !needsQuota(o.Pods, w.Fault.NoRoom):
		o.Notes = append(o.Notes, "quota "+t.Culprit+" would refuse one more Pod, but this apply needs none now")
		return nil
	case o.Pods.StandInFor != "" && mentionsAccount().MatchString(w.Message):
		t.ID, t.Status = "", finding.Unknown
		t.Summary = unjudged + t.Culprit + " may refuse only the ServiceAccount that stands in"
	case o.Pods.Wanted == 0:
		t.ID, t.Status = PodsRefused, finding.Warn
		t.Summary = "accepted, and runs no Pods now; later ones would be refused: " + t.Summary
	case j.Request != nil:
		t.ID, t.Summary = PodsRefused, "a new Pod would be refused: "+t.Summary
	default:
		t.ID, t.Summary = PodsRefused, "accepted, but its Pods would not be: "+t.Summary
	}
	return t
}
