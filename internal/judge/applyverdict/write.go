package applyverdict

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Write is the dry run of an object or its Pod, and where it ended.
type Write struct {
	*evidence.Write
	Fault classify.Fault
	// Stages are where it may have been refused, the likeliest first, and Stage is that one.
	Stages []stage.ID
	Stage  stage.ID
	// Slowest is the stage in which writes like it spent the most time.
	Slowest attribution.Share
	// phase is that of the webhook that refused it.
	phase        evidence.Phase
	phaseGuessed bool
	// replaces is true for a hook whose live version Helm deletes first.
	replaces bool
	attempts *facts.Attempts
}

func faultOf(exchange evidence.Exchange) classify.Fault {
	return probeset.FaultOf(evidence.Probe{Exchange: exchange})
}

func (j judge) newWrite(write *evidence.Write) *Write {
	if write == nil {
		return nil
	}
	w := &Write{Write: write, Fault: faultOf(write.Exchange), attempts: j.AttemptsOf(write)}
	w.Slowest = j.shares.OfProbe(w.attempts)
	switch stages := w.Fault.Stages(); {
	case w.OK() || w.Pending || w.Withheld:
	case w.Fault.Webhook:
		w.phase, w.phaseGuessed = j.refusingPhase(w)
		w.Stage = facts.StageOf(w.phase)
	case w.attempts != nil && w.attempts.Failed() && w.Fault.Stage == "":
		w.Stages = attribution.OfFailure(j.Facts, w.attempts)
		w.Stage = w.Stages[0]
	case len(stages) > 0:
		w.Stage = stages[0]
	case !w.Answered():
		w.Stage = stage.Network
	case w.Code == http.StatusConflict:
		w.Stage = stage.Concurrency
	case w.Code == http.StatusForbidden:
		w.Stage = stage.Validating
	default:
		w.Stage = stage.Schema
	}
	return w
}

// passed allows for a namesake in a stand-in namespace, or one that is deleted first.
// A name is found taken only after admission has passed.
func (w *Write) passed() bool {
	return w.OK() || (w.StandIn != nil || w.replaces) && w.Fault.Kind == classify.AlreadyExists
}

// refusingPhase looks a webhook up in the chain, the configurations and the metrics, and last asks the twin.
func (j judge) refusingPhase(w *Write) (phase evidence.Phase, guessed bool) {
	name := w.Fault.Culprit
	for _, in := range []func(evidence.Phase) bool{
		func(p evidence.Phase) bool { return slices.Contains(w.Matching(p), name) },
		func(p evidence.Phase) bool { return j.Webhook(p, name) != nil },
		func(p evidence.Phase) bool {
			return j.During.Of(evidence.WebhookRejections).In(p).Named(name).Count() > 0
		},
	} {
		if phases := facts.Where(facts.Phases, in); len(phases) == 1 {
			return phases[0], false
		}
	}
	switch {
	case w.Twin != nil && faultOf(*w.Twin).Culprit == name:
		return evidence.Mutating, false
	case w.Twin != nil && w.Twin.Code == http.StatusUnprocessableEntity:
		return evidence.Validating, false
	case w.Fault.Stages()[0] == stage.Mutating:
		return evidence.Mutating, true
	default:
		return evidence.Validating, true
	}
}

// Matching names the webhooks and policies of a phase that the write may have met.
func (w *Write) Matching(phase evidence.Phase) (names []string) {
	for _, link := range w.Chain {
		if link.Phase == phase && link.Match != string(match.No) {
			names = append(names, link.Name)
		}
	}
	return text.Distinct(names)
}

// The refusal of the user's own object is quoted at more length than that of a sample.
const refusalLength = 1000

func (w *Write) outcome() string {
	if w.Code == 0 {
		return w.Message
	}
	return fmt.Sprintf("the server answered %d: %s", w.Code, text.Shorten(w.Message, refusalLength))
}

// beforeAdmission are the faults that the server finds out of turn, as it decodes and merges.
var beforeAdmission = []classify.Kind{classify.UnknownField, classify.Undecodable, classify.OwnershipConflict, classify.BodyTooLarge}

// Passed says whether any object got through one of Stages.
func (objects Objects) Passed(id stage.ID) (summary string, passed bool) {
	through := facts.Where(objects, func(o *Object) bool {
		w := o.Own
		return w != nil && (w.passed() || w.Answered() && w.Stage.Position() > id.Position() && !slices.Contains(beforeAdmission, w.Fault.Kind))
	})
	switch {
	case len(through) > 0:
		return text.Count(len(through), "object") + " passed", true
	case slices.ContainsFunc(objects, func(o *Object) bool { return o.Own != nil || o.Action != evidence.ActionNone }):
		return wording.NotReached, false
	default:
		return "nothing changed, so nothing is sent", false
	}
}
