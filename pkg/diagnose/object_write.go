package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/probing"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// objectWrite is the dry run of an object or its Pod, and where it ended.
type objectWrite struct {
	*evidence.Write
	fault classify.Fault
	// stage is where it was refused; phase is that of the webhook that did so.
	stage        stage.ID
	phase        evidence.Phase
	phaseGuessed bool
	// subject names the probe that it counts toward, and attempts is that probe.
	subject  string
	attempts *attempts
}

func (v *view) newWrite(write *evidence.Write) *objectWrite {
	if write == nil {
		return nil
	}
	w := &objectWrite{Write: write, fault: faultOf(evidence.Probe{Exchange: write.Exchange})}
	switch stages := w.fault.Stages(); {
	case w.OK() || w.Pending || w.Withheld:
	case w.fault.Webhook:
		w.phase, w.phaseGuessed = v.refusingPhase(w)
		w.stage = stageOf(w.phase)
	case len(stages) > 0:
		w.stage = stages[0]
	case !w.Answered():
		w.stage = stage.Network
	case w.Code == http.StatusConflict:
		w.stage = stage.Concurrency
	case w.Code == http.StatusForbidden:
		w.stage = stage.Validating
	default:
		w.stage = stage.Schema
	}
	return w
}

// refusingPhase looks a webhook up in the chain, the configurations and the metrics, and last asks the twin.
func (v *view) refusingPhase(w *objectWrite) (phase evidence.Phase, guessed bool) {
	name := w.fault.Culprit
	for _, in := range []func(evidence.Phase) bool{
		func(p evidence.Phase) bool { return slices.Contains(w.matching(p), name) },
		func(p evidence.Phase) bool { return v.webhook(p, name) != nil },
		func(p evidence.Phase) bool {
			return v.during.of(evidence.WebhookRejections).in(p).named(name).count() > 0
		},
	} {
		if mutating := in(evidence.Mutating); mutating && !in(evidence.Validating) {
			return evidence.Mutating, false
		} else if !mutating && in(evidence.Validating) {
			return evidence.Validating, false
		}
	}
	switch {
	case w.Twin != nil && faultOf(evidence.Probe{Exchange: *w.Twin}).Culprit == name:
		return evidence.Mutating, false
	case w.Twin != nil && w.Twin.Code == http.StatusUnprocessableEntity:
		return evidence.Validating, false
	case w.fault.Stages()[0] == stage.Mutating:
		return evidence.Mutating, true
	default:
		return evidence.Validating, true
	}
}

// matching names the webhooks and policies of a phase that the write may have met.
func (w *objectWrite) matching(phase evidence.Phase) (names []string) {
	for _, link := range w.Chain {
		if link.Phase == phase && link.Match != string(match.No) && !slices.Contains(names, link.Name) {
			names = append(names, link.Name)
		}
	}
	return names
}

func (w *objectWrite) outcome() string {
	if w.Code == 0 {
		return w.Message
	}
	return fmt.Sprintf("the server answered %d: %s", w.Code, text.Shorten(w.Message, 1000))
}

// adoptObjects makes the objects' dry runs the run's samples, so that every check of a sample's time
// or failure covers them. Writes that took the same way to the same end count as tries of one probe.
func (v *view) adoptObjects() {
	if v.Manifest == nil {
		return
	}
	run := *v.Run
	run.Probes = slices.DeleteFunc(slices.Clone(run.Probes), func(p evidence.Probe) bool { return probing.Has(p.Kind, probing.OfManifest) })
	v.Run = &run
	subjects, titles := map[string]string{}, map[string]int{}
	for i := range v.Manifest.Objects {
		o := &object{Object: &v.Manifest.Objects[i], index: i}
		name := o.title()
		if titles[name]++; titles[name] > 1 {
			name += " (" + o.Source + ")"
		}
		if o.write = v.newWrite(o.Write); o.write != nil {
			v.adopt(o.write, subjects, "apply of "+name, o.Resource)
		}
		if o.Pods != nil {
			o.pod = v.newWrite(&o.Pods.Write)
			v.adopt(o.pod, subjects, "Pod of "+name, "pods")
		}
		v.objects = append(v.objects, o)
	}
}

func (v *view) adopt(w *objectWrite, subjects map[string]string, subject, resource string) {
	p := evidence.Probe{Kind: evidence.ProbeCreate, Needs: "create " + resource}
	if w.Method == http.MethodPatch {
		p.Needs = "patch " + resource
	}
	for _, link := range w.Chain {
		if !link.Policy && link.Match != string(match.No) {
			p.Matches = append(p.Matches, link.WebhookRef)
		}
	}
	tries, quickest := []evidence.Exchange{w.Exchange}, w.Elapsed
	if w.Earlier != nil {
		tries = []evidence.Exchange{*w.Earlier, w.Exchange}
		if w.Earlier.OK() {
			quickest = min(quickest, w.Earlier.Elapsed)
		}
	}
	way := fmt.Sprint(p.Needs, p.Matches, w.fault.Kind, w.fault.Culprit, w.OK(), w.Pending, quickest >= v.slowAfter)
	subjects[way] = cmp.Or(subjects[way], subject)
	w.subject, p.Subject = subjects[way], subjects[way]
	for i, try := range tries {
		p.Exchange, p.Alone = try, i > 0
		v.Probes = append(v.Probes, p)
	}
	if w.Twin != nil {
		p.Kind, p.Exchange = evidence.ProbeInvalid, *w.Twin
		v.Probes = append(v.Probes, p)
	}
}

// linkObjects finds each write's probe. A refusal is the object's own fault, and no other check's to explain.
func (v *view) linkObjects() {
	for _, o := range v.objects {
		for _, w := range o.writes() {
			w.attempts = v.find(evidence.ProbeCreate, w.subject)
			for _, a := range []*attempts{w.attempts, v.find(evidence.ProbeInvalid, w.subject)} {
				if a != nil && (a.fault.Refusal || a.Answered() && a.fault.Kind == "") {
					a.claimed = true
				}
			}
		}
	}
}

func (o *object) writes() []*objectWrite {
	return slices.DeleteFunc([]*objectWrite{o.write, o.pod}, func(w *objectWrite) bool { return w == nil })
}

// slowestShare is the stage in which a write spent the most time. Its probe is nil if that is not known.
func (v *view) slowestShare(w *objectWrite) share {
	return v.longestOf(func(s share) bool { return s.probe == w.attempts })
}

func (s share) culprit() string {
	if len(s.calls) > 0 && s.calls[0].name != "" {
		return s.calls[0].name
	}
	return s.stage.Name()
}

// beforeAdmission are the faults that the server finds out of turn, as it decodes and merges.
var beforeAdmission = []classify.Kind{classify.UnknownField, classify.Undecodable, classify.OwnershipConflict, classify.BodyTooLarge}

// sightObjects is the row of a stage that only the objects' own writes reach.
func (v *view) sightObjects(id stage.ID) sighting {
	var passed, sent int
	for _, o := range v.objects {
		if w := o.write; w != nil {
			sent++
			if w.OK() || w.Answered() && w.stage.Position() > id.Position() && !slices.Contains(beforeAdmission, w.fault.Kind) {
				passed++
			}
		}
	}
	switch {
	case passed > 0:
		return works("%s passed", text.Count(passed, "object"))
	case sent == 0 && v.everyObjectUnchanged():
		return unseen("nothing changed, so nothing is sent")
	default:
		return unseen(notReached)
	}
}

func (v *view) everyObjectUnchanged() bool {
	return !slices.ContainsFunc(v.objects, func(o *object) bool { return o.Action != evidence.ActionNone })
}

var objectStages = []stage.ID{stage.Mutating, stage.Schema, stage.Concurrency, stage.Validating}
