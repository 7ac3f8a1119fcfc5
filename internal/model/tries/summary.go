package tries

import (
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Summary is every try at one probe. The embedded one stands for them all:
// a bad one if most were bad or they recur, and otherwise a typical one.
type Summary struct {
	evidence.Probe
	Tries []evidence.Probe
	// Took is net of the round trip.
	Took time.Duration
	// Affected counts the bad tries of a probe that was bad only at times.
	Affected int
	// Confirmed is true when Took is the probe's own time, and not a stall of the way to the server.
	Confirmed bool
}

// Summarize picks the try that stands for a probe.
func (r Rules) Summarize(tries []evidence.Probe) Summary {
	usual := r.SummarizeBy(r.typical(tries), tries)
	if !probeset.Has(usual.Kind, probeset.Resampled) {
		return usual
	}
	for _, isBad := range []func(evidence.Probe) bool{r.failing, r.slow} {
		bad, s := where(tries, isBad), usual
		if len(bad) == 0 {
			continue
		}
		if !isBad(usual.Probe) {
			// A probe's tries count with its twin's.
			related := where(r.sent, func(p evidence.Probe) bool {
				return p.Subject == usual.Subject && probeset.Has(p.Kind, probeset.Resampled)
			})
			relatedBad := where(related, isBad)
			if !slices.ContainsFunc(bad, r.timedOut) && !Enough(float64(probeset.Occasions(relatedBad)), float64(len(related))) {
				continue
			}
			s = r.SummarizeBy(r.typical(bad), tries)
			recurs := r.Controls.UnstalledOccasions(bad) > 0 && r.Controls.UnstalledOccasions(relatedBad) >= MinBad
			s.Confirmed = s.Pending || recurs && r.clearsGateway(s.Took, len(bad), len(tries))
		}
		if len(bad) < len(tries) && len(tries) > MinBad {
			// We may have given up on some a moment before they would have counted as bad.
			s.Affected = len(where(tries, func(p evidence.Probe) bool { return isBad(p) || s.Pending && p.Pending && p.Elapsed >= r.SlowAfter }))
		}
		return s
	}
	return usual
}

// SummarizeBy has a chosen try stand for the rest.
func (r Rules) SummarizeBy(p evidence.Probe, tries []evidence.Probe) Summary {
	s := Summary{Probe: p, Tries: tries, Took: r.net(p)}
	s.Confirmed = r.confirmed(s)
	return s
}

func (r Rules) timedOut(p evidence.Probe) bool {
	return probeset.LongWait(p.Elapsed, r.SlowAfter) && (probeset.Malfunctioned(p) || p.Pending && r.Controls.Unstalled(p))
}

func (r Rules) failing(p evidence.Probe) bool { return probeset.Malfunctioned(p) || r.timedOut(p) }
func (r Rules) slow(p evidence.Probe) bool    { return OutcomeOf(p, r.RoundTrip, r.SlowAfter) == Slow }

// typical is the median try. Noise only adds time, so on a noisy path it is the lower quartile.
func (r Rules) typical(tries []evidence.Probe) evidence.Probe {
	c := r.Count(tries, r.WarnAfter)
	most := slices.Concat(c.Quick, c.Slow)
	if len(c.Failed) > len(most) {
		most = c.Failed
	}
	if len(most) == 0 {
		return tries[0]
	}
	slices.SortStableFunc(most, byElapsed)
	slow := where(most, func(p evidence.Probe) bool { return r.net(p) >= r.WarnAfter })
	// The writes of -f are different objects, which are sent together by design.
	sameRequest := !probeset.Has(most[0].Kind, probeset.OfManifest)
	switch {
	case sameRequest && len(slow) < len(most) && probeset.Occasions(slow) == 1:
		return most[0]
	case r.Controls.Noisy():
		return most[(len(most)-1)/4]
	default:
		return most[(len(most)-1)/2]
	}
}

// significance is the level of the binomial test in clearsGateway.
const significance = 0.02

// clearsGateway reports whether the controls escaped an intermittent delay too often for a gateway to be its origin.
func (r Rules) clearsGateway(took time.Duration, bad, tries int) bool {
	allEscape := math.Pow(1-float64(bad)/float64(tries), float64(r.Controls.Count))
	return !r.Controls.Gateway || r.Controls.Noise < took/2 && allEscape < significance
}

// confirmed reports whether the tries show a probe's time to be its own, and not a stall of the way to the server.
func (r Rules) confirmed(s Summary) bool {
	if s.Took < r.WarnAfter {
		return true
	}
	slow := where(s.Tries, func(p evidence.Probe) bool { return p.Pending || r.net(p) >= s.Took/2 })
	clean, always := r.Controls.UnstalledOccasions(slow), len(slow) == len(s.Tries)
	filtersOnly := probeset.Has(s.Kind, probeset.FiltersOnly)
	switch {
	case clean > 1 || filtersOnly && r.filtersAlwaysTake(s.Took/2):
		return true
	case always && probeset.Occasions(slow) >= probeset.ManyOccasions:
		return s.Kind == evidence.ProbeControl || r.Controls.SeldomDelayedBy(s.Took/2)
	case s.Pending && always:
		return clean > 0 || r.Controls.Overtaken(s.Probe) || filtersOnly
	default:
		// Behind a noisy gateway, a control that overtakes one try shows nothing: each request goes its own way.
		return clean > 0 && always && (!r.Controls.Gateway || r.Controls.Noise < s.Took/2)
	}
}

// filtersAlwaysTake reports a delay that no cheap request of any kind escaped, on more occasions than a stall would spoil in a row.
func (r Rules) filtersAlwaysTake(took time.Duration) bool {
	cheap := where(r.sent, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.FiltersOnly) })
	slow := where(cheap, func(p evidence.Probe) bool { return r.net(p) >= took })
	escaped := slices.ContainsFunc(cheap, func(p evidence.Probe) bool { return p.Answered() && r.net(p) < took })
	return !escaped && probeset.Occasions(slow) >= probeset.ManyOccasions
}
