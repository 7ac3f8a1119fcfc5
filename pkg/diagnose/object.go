package diagnose

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// The checks that judge the user's objects.
const (
	objectRefused   = "object-refused"
	objectConflict  = "object-conflict"
	objectTooLarge  = "object-too-large"
	podsRefused     = "pods-refused"
	applyOrder      = "apply-order"
	replicasContest = "replicas-autoscaled"
)

// object is one object of the input, and what has been derived about it.
type object struct {
	*evidence.Object
	index      int
	write, pod *objectWrite
	// trouble is nil while nothing stands in the object's way.
	trouble *trouble
	// notes qualify an object that passes.
	notes []string
}

// trouble is what stops an object or its Pods, or keeps us from telling. Its Summary does not name the object.
type trouble struct {
	Finding
	// broken is set when the cluster malfunctioned, which another check may explain better.
	broken bool
	// premature is set when the first real apply would fail, and a second one pass.
	premature bool
}

func (o *object) title() string { return o.Kind + "/" + o.Name }

func (o *object) kubectl(args ...string) string {
	if o.Namespace != "" {
		args = append([]string{"-n", o.Namespace}, args...)
	}
	return text.Kubectl(args...)
}

func refusal(id stage.ID, culprit, summary string, next ...string) *trouble {
	return &trouble{Finding: Finding{ID: objectRefused, Stage: id, Status: Fail, Culprit: culprit, Summary: summary, Basis: FromProbe, Next: next}}
}

func untold(id stage.ID, summary string, next ...string) *trouble {
	return &trouble{Finding: Finding{Stage: id, Status: Unknown, Summary: summary, Next: next}}
}

// judgeObjects gives each object its trouble, once the time of every probe has been attributed.
func (v *view) judgeObjects() {
	if v.Manifest == nil {
		return
	}
	v.linkObjects()
	in := newInput(v.objects)
	for _, o := range v.objects {
		if o.trouble = v.applyTrouble(o, in); o.trouble == nil && o.pod != nil {
			o.trouble = v.podTrouble(o, in)
		}
		if last := in.find(o.Kind, o.Namespace, o.Name); last != o && last.APIVersion == o.APIVersion && o.Name != "" {
			o.notes = append(o.notes, "defined again at "+last.Source+", which wins")
		}
		if o.Remark != "" {
			o.notes = append(o.notes, o.Remark)
		}
		if o.Deleting {
			o.notes = append(o.notes, "the live object is being deleted")
		}
	}
	v.addUpQuotas(in)
	for _, o := range v.objects {
		if o.trouble == nil && o.Scaler != nil {
			o.trouble = fightsAutoscaler(o)
		}
	}
}

func (v *view) applyTrouble(o *object, in input) *trouble {
	switch {
	case o.Flaw != nil:
		t := refusal(stage.Schema, cmp.Or(o.Flaw.Field, o.Kind), strings.TrimSpace(o.Flaw.Field+" "+o.Flaw.Message))
		t.Basis, t.Evidence = FromConfig, []string{"kubectl refuses this itself, before it sends the object"}
		return t
	case o.Unserved != nil:
		return unservedKind(o, in)
	case o.Read != nil && o.Action == "":
		return v.stopped(o, v.newWrite(&evidence.Write{Exchange: *o.Read}), in)
	case o.write != nil && !o.write.OK():
		return v.stopped(o, o.write, in)
	case o.write != nil:
		return tooLarge(o)
	case o.Action == evidence.ActionNone:
		return nil
	case v.Cut != "":
		return untold("", "not tried: the run ended first; raise --timeout")
	case v.reached:
		return untold("", "not tried: the cluster's kinds could not be discovered")
	default:
		return untold("", "not tried: the cluster was not reached")
	}
}

func unservedKind(o *object, in input) *trouble {
	if definition := in.defining(o); definition != nil {
		t := untold(stage.Schema, "its kind comes from "+definition.title()+" in the same input, so it needs a second apply")
		t.Culprit, t.premature = definition.title(), true
		return t
	}
	if o.Unserved.Stale {
		group, version, _ := strings.Cut(o.APIVersion, "/")
		t := refusal(stage.Aggregation, version+"."+group, "the server behind "+o.APIVersion+" does not answer", text.Kubectl("describe", "apiservice", version+"."+group))
		t.broken = true
		return t
	}
	t := refusal(stage.Schema, o.APIVersion, fmt.Sprintf("the cluster does not serve %s in %s", o.Kind, o.APIVersion), "kubectl api-resources")
	t.Basis, t.Evidence = FromConfig, []string{"no API of this cluster has that kind: it is misspelt or was removed, or its CRD is not installed"}
	if instead := o.Unserved.Instead; len(instead) > 0 {
		t.Summary += fmt.Sprintf("; it has %s in %s", instead[0].Kind, instead[0].APIVersion)
		t.Evidence = []string{"fields may differ between versions"}
		t.Next = []string{text.Kubectl("explain", strings.ToLower(o.Kind), "--api-version="+instead[0].APIVersion)}
	}
	return t
}
