package timing

import (
	"cmp"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// certainty is how well a histogram tells the time of our own call.
type certainty int

const (
	// uniform: a matching webhook's calls were all quick or all slow, so its mean is ours.
	uniform certainty = iota
	// fitting: the mean of the slow calls fits into the time that is unexplained.
	fitting
	// possible: some slow call would fit, though the prediction or the mean says otherwise.
	possible
)

// timer is the histogram of one webhook or plugin.
type timer struct {
	evidence.Labels
	all  series.Histogram
	slow series.Tail
}

// timers lists those that a probe may have met. The slowest come first, so that many small outliers cannot use up a long wait.
func (l *ledger) timers(a *facts.Attempts) (timers []timer) {
	for _, family := range []evidence.Family{evidence.WebhookTime, evidence.PluginTime} {
		for _, phase := range facts.Phases {
			if phase == evidence.Validating && a.Has(probeset.EndsAfterMutation) {
				continue
			}
			timed := l.During.Of(family).In(phase)
			for _, name := range timed.Names() {
				own := timed.Named(name)
				timers = append(timers, timer{own[0].Labels, own.Histogram(), l.tailNear(own, a.Took)})
			}
		}
	}
	slices.SortStableFunc(timers, func(x, y timer) int { return cmp.Compare(y.slow.Low, x.slow.Low) })
	return timers
}

// measureAdmission gives both phases what their histograms account for, the surest first, and returns the rest.
func (l *ledger) measureAdmission(a *facts.Attempts, left time.Duration) time.Duration {
	calls, timers := map[evidence.Phase][]Call{}, l.timers(a)
	for _, sure := range []certainty{uniform, fitting, possible} {
		if sure == possible {
			left = l.countReinvocations(calls[evidence.Mutating], left)
		}
		timers = slices.DeleteFunc(timers, func(t timer) bool {
			took := l.callTime(a, t, left, sure)
			if took > 0 {
				left += total(t.Phase, calls[t.Phase])
				calls[t.Phase] = append(calls[t.Phase], Call{Name: t.Name, Plugin: t.Family == evidence.PluginTime, Took: took})
				left -= total(t.Phase, calls[t.Phase])
			}
			return took > 0
		})
	}
	for _, phase := range facts.Phases {
		if found := calls[phase]; len(found) > 0 {
			slices.SortStableFunc(found, func(a, b Call) int { return cmp.Compare(b.Took, a.Took) })
			l.add(Share{Stage: facts.StageOf(phase), Took: total(phase, found), Basis: finding.FromMetrics, Probe: a, Calls: found})
		}
	}
	return left
}

// countReinvocations doubles the calls that may have run twice, where the unexplained time has room for it.
func (l *ledger) countReinvocations(calls []Call, left time.Duration) time.Duration {
	for i, c := range calls {
		w := l.Webhook(evidence.Mutating, c.Name)
		if !c.Plugin && (w == nil || w.Reinvoked) && c.Took >= facts.Noticeable && c.Took <= left+series.Slack(left) {
			calls[i].Took += c.Took
			calls[i].Twice = true
			left -= c.Took
		}
	}
	return left
}

// callTime is one webhook's or plugin's part of a probe, or 0 if it has none at this certainty.
func (l *ledger) callTime(a *facts.Attempts, t timer, left time.Duration, sure certainty) time.Duration {
	predicted := t.Family == evidence.WebhookTime && l.WebhooksKnown(t.Phase)
	switch {
	case sure == possible:
		if t.slow.Count > 0 && t.slow.Floor <= left && left >= l.WarnAfter {
			return min(left, t.slow.High)
		}
		return 0
	case predicted && !facts.Meets(a.Probe, t.Phase, t.Name):
		return 0
	case t.slow.Count == 0:
		return t.all.Mean()
	case sure == uniform && predicted && t.slow.Count == t.all.Count && t.slow.Floor <= a.Took:
		// A first call that had to connect can raise the mean past the whole of a later one.
		return cmp.Or(min(t.slow.Fit(a.Took), a.Took), max(left, t.slow.Floor))
	case sure == fitting:
		return t.slow.Fit(left)
	default:
		return 0
	}
}

// total adds calls up, except validating webhooks, which run at once.
func total(phase evidence.Phase, calls []Call) time.Duration {
	var serial, parallel time.Duration
	for _, c := range calls {
		if phase == evidence.Validating && !c.Plugin {
			parallel = max(parallel, c.Took)
		} else {
			serial += c.Took
		}
	}
	return serial + parallel
}
