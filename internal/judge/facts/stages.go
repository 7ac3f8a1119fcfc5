package facts

import (
	"net/http"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Phases are those of admission, in order.
var Phases = []evidence.Phase{evidence.Mutating, evidence.Validating}

// StageOf is a phase's stage.
func StageOf(phase evidence.Phase) stage.ID {
	if phase == evidence.Mutating {
		return stage.Mutating
	}
	return stage.Validating
}

// PhaseOfStage is the reverse of StageOf.
func PhaseOfStage(id stage.ID) evidence.Phase {
	if id == stage.Mutating {
		return evidence.Mutating
	}
	return evidence.Validating
}

// StagesOfFault are those that a classified error may come from, with a webhook's phase looked up.
func (f *Facts) StagesOfFault(fault classify.Fault) []stage.ID {
	for _, phase := range Phases {
		if fault.Webhook && f.Webhook(phase, fault.Culprit) != nil {
			return []stage.ID{StageOf(phase)}
		}
	}
	return fault.Stages()
}

// PhaseOf tells the phase of the webhook that a's error names, which the error itself does not.
func (f *Facts) PhaseOf(a *Attempts) (phase evidence.Phase, certain bool) {
	name := a.Fault.Culprit
	first, second := f.Webhook(evidence.Mutating, name), f.Webhook(evidence.Validating, name)
	mutating, validating := first != nil, second != nil
	if mutating && validating && f.addressedByError(*first) != f.addressedByError(*second) {
		mutating, validating = f.addressedByError(*first), f.addressedByError(*second)
	}
	twin := f.Twin(a)
	switch {
	case a.Has(probeset.EndsAfterMutation) || mutating && !validating:
		return evidence.Mutating, true
	case validating && !mutating:
		return evidence.Validating, true
	case twin != nil && twin.Fault.Culprit == name:
		return evidence.Mutating, true
	case twin != nil && (twin.Code == http.StatusUnprocessableEntity || twin.Code == http.StatusConflict):
		return evidence.Validating, true
	}
	for _, sample := range f.With(probeset.Sample) {
		if !a.Has(probeset.Sample) && sample.Fault.Culprit == name {
			return f.PhaseOf(sample)
		}
	}
	if validating && !Meets(a.Probe, evidence.Mutating, name) {
		return evidence.Validating, true
	}
	if a.Access.Verb == "delete" || a.Access.Subresource == "eviction" {
		// Webhooks seldom mutate a delete or an eviction.
		return evidence.Validating, false
	}
	return evidence.Mutating, false
}

// StoppedAt is the stage whose error a dry run got, or "".
func (f *Facts) StoppedAt(a *Attempts) stage.ID {
	if a.Fault.Webhook {
		phase, _ := f.PhaseOf(a)
		return StageOf(phase)
	}
	return a.Fault.Stage
}

// Entered reports whether a dry run got through a phase of admission, or was judged there.
func (f *Facts) Entered(a *Attempts, phase evidence.Phase) bool {
	return a.OK() || a.Answered() && f.StoppedAt(a).Position() >= StageOf(phase).Position()
}
