package diagnose

import (
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// inferAdmission splits a dry run's time between the phases by its invalid twin, which stops between them.
func (v *view) inferAdmission(a *attempts, left time.Duration) {
	// A contested apply is a write that is refused before admission, so whatever delays it is not admission.
	if contested := v.find(evidence.ProbeConflict, ""); left >= v.warnAfter && contested != nil && contested.Answered() && contested.took >= a.took*3/4 {
		v.add(share{stage: stage.Audit, took: left, basis: Inferred, probe: a,
			reasoning: "reads are quick, but even a write that never reaches admission is slow, as under an audit policy for writes"})
		return
	}
	if a.Kind == evidence.ProbeWhoAmI && slices.ContainsFunc(v.all(evidence.ProbeCreate), func(sample *attempts) bool { return sample.took >= a.took/2 }) {
		// A sample shows the same delay, and has a twin to tell its phase.
		return
	}
	mutating, reasoning := left, ""
	switch twin := v.twin(a); {
	case !a.reachesValidation():
		reasoning = "this request ends right after mutating admission"
	case twin != nil:
		if !twin.Pending {
			mutating = min(left, max(twin.took-(a.took-left), 0))
		}
		reasoning = twin.timings() + "; that request ends between the two phases of admission"
	case len(v.suspects(a, evidence.Mutating, left)) == 0 && len(v.suspects(a, evidence.Validating, left)) > 0:
		mutating = 0
	}
	for phase, took := range []time.Duration{mutating, left - mutating} {
		if phase == 0 || a.reachesValidation() {
			c := call{took: took, suspects: v.suspects(a, phases[phase], took)}
			if len(c.suspects) > 0 {
				c.name = c.suspects[0]
			}
			v.add(share{stage: stageOf(phases[phase]), took: took, basis: Inferred, probe: a, reasoning: reasoning, calls: []call{c}})
		}
	}
}

// suspects are the matching webhooks that neither a quick probe nor the metrics have cleared.
func (v *view) suspects(a *attempts, phase evidence.Phase, took time.Duration) (names []string) {
	for _, ref := range a.Matches {
		cleared := slices.ContainsFunc(v.all(dryRunKinds...), func(other *attempts) bool {
			return other.meets(phase, ref.Name) && other.OK() && other.took < took/2
		})
		if calls := v.webhookCalls(phase, ref.Name); calls.count() > 0 && v.slowTail(calls).count == 0 && !a.Pending && v.apiServers() <= 1 {
			cleared = true
		}
		if ref.Phase == phase && !cleared {
			names = append(names, ref.Name)
		}
	}
	// A wait that equals a webhook's timeout is probably that timeout.
	slices.SortStableFunc(names, func(x, y string) int {
		return falseFirst(!timedOut(v.webhook(phase, x), took), !timedOut(v.webhook(phase, y), took))
	})
	return names
}

func timedOut(w *evidence.Webhook, took time.Duration) bool {
	return w != nil && (took-w.Timeout).Abs() < w.Timeout/10
}

// phaseOf tells the phase of the webhook that a's error names, which the error itself does not.
func (v *view) phaseOf(a *attempts) (phase evidence.Phase, certain bool) {
	name := a.fault.Culprit
	first, second := v.webhook(evidence.Mutating, name), v.webhook(evidence.Validating, name)
	mutating, validating := first != nil, second != nil
	if mutating && validating && v.addressedByError(*first) != v.addressedByError(*second) {
		mutating, validating = v.addressedByError(*first), v.addressedByError(*second)
	}
	twin := v.twin(a)
	switch {
	case !a.reachesValidation() || mutating && !validating:
		return evidence.Mutating, true
	case validating && !mutating:
		return evidence.Validating, true
	case twin != nil && twin.fault.Culprit == name:
		return evidence.Mutating, true
	case twin != nil && (twin.Code == http.StatusUnprocessableEntity || twin.Code == http.StatusConflict):
		return evidence.Validating, true
	}
	for _, other := range v.all(evidence.ProbeCreate) {
		if other != a && a.Kind != evidence.ProbeCreate && other.fault.Culprit == name {
			return v.phaseOf(other)
		}
	}
	if validating && !a.meets(evidence.Mutating, name) {
		return evidence.Validating, true
	}
	return evidence.Mutating, false
}
