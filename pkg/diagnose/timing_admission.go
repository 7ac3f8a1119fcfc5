package diagnose

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// call is one webhook's or plugin's part in an admission stage. Its name is empty if it could not be told.
type call struct {
	name   string
	plugin bool
	took   time.Duration
	// suspects are the webhooks that it may be, the likeliest first, when no metric decides.
	suspects []string
}

func (a *attempts) reachesValidation() bool {
	return a.Kind != evidence.ProbeInvalid && a.Kind != evidence.ProbeStale
}

func (v *view) attributeDryRun(a *attempts, front, read time.Duration) {
	left := a.took - front
	if a.Kind != evidence.ProbeInvalid && a.Kind != evidence.ProbeWhoAmI && (a.OK() || a.Kind == evidence.ProbeStale || read >= v.warnAfter && a.Pending) {
		left -= read
	}
	left = max(left, 0)
	switch {
	case a.fault.Webhook && broke(a.Probe):
		phase, _ := v.phaseOf(a)
		v.add(share{stage: stageOf(phase), took: left, basis: FromProbe, probe: a, calls: []call{{name: a.fault.Culprit, took: left}}})
	case broke(a.Probe) && a.Code != http.StatusGatewayTimeout || a.Code == http.StatusForbidden && a.fault.Stage == stage.Authz:
	case v.measured:
		v.attributeMeasured(a, left)
	case !v.queueing():
		v.inferAdmission(a, left)
	}
}

func (v *view) attributeMeasured(a *attempts, left time.Duration) {
	if left = v.measureAdmission(a, left); left < v.warnAfter {
		return
	}
	if a.Pending || v.during.of(evidence.PluginTime).count() == 0 {
		// The metrics are those of another apiserver, or the call is not over yet.
		v.inferAdmission(a, left)
		return
	}
	v.attributeFilters(a, left)
}

// measureAdmission gives both phases what their histograms account for, and returns the rest.
func (v *view) measureAdmission(a *attempts, left time.Duration) time.Duration {
	calls := map[evidence.Phase][]call{}
	// The second pass admits what the prediction missed, or whose mean other clients' calls raised.
	for _, strict := range []bool{true, false} {
		for _, phase := range phases {
			if (strict || left >= v.warnAfter) && (phase == evidence.Mutating || a.reachesValidation()) {
				before := total(phase, calls[phase])
				calls[phase] = v.fitCalls(a, phase, calls[phase], left, strict)
				left -= total(phase, calls[phase]) - before
			}
		}
	}
	for _, phase := range phases {
		if found := calls[phase]; len(found) > 0 {
			slices.SortStableFunc(found, func(a, b call) int { return cmp.Compare(b.took, a.took) })
			v.add(share{stage: stageOf(phase), took: total(phase, found), basis: FromMetrics, probe: a, calls: found})
		}
	}
	return left
}

// total adds calls up, except validating webhooks, which run at once.
func total(phase evidence.Phase, calls []call) time.Duration {
	var serial, parallel time.Duration
	for _, c := range calls {
		if phase == evidence.Validating && !c.plugin {
			parallel = max(parallel, c.took)
		} else {
			serial += c.took
		}
	}
	return serial + parallel
}

// fitCalls adds to calls the webhooks and plugins of a phase whose times fit into budget, the slowest first.
func (v *view) fitCalls(a *attempts, phase evidence.Phase, calls []call, budget time.Duration, strict bool) []call {
	for _, family := range []evidence.Family{evidence.WebhookTime, evidence.PluginTime} {
		timed, plugin := v.during.of(family).in(phase), family == evidence.PluginTime
		names := timed.names()
		slices.SortStableFunc(names, func(x, y string) int {
			return cmp.Compare(v.slowTail(timed.named(y)).low, v.slowTail(timed.named(x)).low)
		})
		before := total(phase, calls)
		for _, name := range names {
			unmatched := !plugin && v.webhooksKnown(phase) && !a.meets(phase, name)
			if strict && unmatched || slices.ContainsFunc(calls, func(c call) bool { return c.name == name }) {
				continue
			}
			room := budget
			if plugin || phase == evidence.Mutating {
				room -= total(phase, calls) - before
			}
			if took := v.callTime(timed.named(name), room, strict); took > 0 {
				calls = append(calls, call{name: name, plugin: plugin, took: took})
			}
		}
		budget -= total(phase, calls) - before
	}
	return calls
}

func (v *view) callTime(timed series, room time.Duration, strict bool) time.Duration {
	t := v.slowTail(timed)
	switch {
	case strict && t.count == 0:
		return timed.histogram().mean()
	case strict:
		return t.fit(room)
	case t.count > 0 && t.floor <= room && room >= v.warnAfter:
		return min(room, t.high)
	default:
		return 0
	}
}

// inferAdmission splits a dry run's time between the phases by its invalid twin, which stops between them.
func (v *view) inferAdmission(a *attempts, left time.Duration) {
	review := v.find(evidence.ProbeWhoAmI, "")
	if left >= v.warnAfter && review != nil && review.took >= a.took*3/4 && review.took <= a.took*5/4 && len(review.Matches) == 0 &&
		(v.webhooksKnown(evidence.Mutating) || v.everySampleAsSlow(a)) {
		v.add(share{stage: stage.Audit, took: left, basis: Inferred, probe: a,
			reasoning: "reads are quick, while every write and review is equally slow, as under an audit policy for writes with a slow backend; a webhook that matches everything would look the same"})
		return
	}
	mutating, reasoning := left, ""
	switch twin := v.find(evidence.ProbeInvalid, a.Subject); {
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

// everySampleAsSlow reports whether every kind of sample is as slow as a, which few webhooks would cause.
func (v *view) everySampleAsSlow(a *attempts) bool {
	return !slices.ContainsFunc(v.all(evidence.ProbeInvalid), func(other *attempts) bool { return other.took < a.took*3/4 })
}

// suspects are the matching webhooks that no quick probe has cleared.
func (v *view) suspects(a *attempts, phase evidence.Phase, took time.Duration) (names []string) {
	for _, ref := range a.Matches {
		cleared := slices.ContainsFunc(v.all(dryRunKinds...), func(other *attempts) bool {
			return other.meets(phase, ref.Name) && other.OK() && other.took < took/2
		})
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
	mutating, validating := v.webhook(evidence.Mutating, name) != nil, v.webhook(evidence.Validating, name) != nil
	twin := v.find(evidence.ProbeInvalid, a.Subject)
	switch {
	case !a.reachesValidation() || mutating && !validating:
		return evidence.Mutating, true
	case validating && !mutating:
		return evidence.Validating, true
	case twin != nil && twin.fault.Culprit == name:
		return evidence.Mutating, true
	case twin != nil && twin.Code == http.StatusUnprocessableEntity:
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
