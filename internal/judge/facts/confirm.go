package facts

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// typical is the median of the commoner outcome. Noise only ever adds time, so on a noisy path it is the lower quartile.
func (f *Facts) typical(tries []evidence.Probe) evidence.Probe {
	failed := Where(tries, probeset.Failed)
	most := Where(tries, func(p evidence.Probe) bool { return !p.Pending && !probeset.Failed(p) })
	if len(failed) > len(most) {
		most = failed
	}
	if len(most) == 0 {
		return tries[0]
	}
	slices.SortStableFunc(most, func(a, b evidence.Probe) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
	median, lowerQuartile := (len(most)-1)/2, (len(most)-1)/4
	slow := Where(most, func(p evidence.Probe) bool { return f.Net(p) >= f.WarnAfter })
	// The writes of -f are different objects, which are sent together by design.
	sameRequest := !probeset.Has(most[0].Kind, probeset.OfManifest)
	switch {
	case sameRequest && len(slow) < len(most) && probeset.Occasions(slow) == 1:
		return most[0]
	case f.Controls.Noisy():
		return most[lowerQuartile]
	default:
		return most[median]
	}
}

// attempts picks the representative try. It is a bad one if bad ones recur, even though most pass.
func (f *Facts) attempts(tries []evidence.Probe) *Attempts {
	usual := f.RepresentedBy(f.typical(tries), tries)
	if !usual.Has(probeset.Resampled) {
		return usual
	}
	timedOut := func(p evidence.Probe) bool {
		return probeset.LongWait(p.Elapsed, f.SlowAfter) && (probeset.Malfunctioned(p) || p.Pending && f.Controls.Unstalled(p))
	}
	failing := func(p evidence.Probe) bool { return probeset.Malfunctioned(p) || timedOut(p) }
	slow := func(p evidence.Probe) bool { return !probeset.Failed(p) && !p.Pending && f.Net(p) >= f.SlowAfter }
	for _, isBad := range []func(evidence.Probe) bool{failing, slow} {
		bad, a := Where(tries, isBad), usual
		if len(bad) == 0 {
			continue
		}
		if !isBad(usual.Probe) {
			// A probe's tries count with its twin's.
			related := Where(f.Sent, func(p evidence.Probe) bool {
				return p.Subject == usual.Subject && probeset.Has(p.Kind, probeset.Resampled)
			})
			recurring := Where(related, isBad)
			if !slices.ContainsFunc(bad, timedOut) && !Enough(float64(probeset.Occasions(recurring)), float64(len(related))) {
				continue
			}
			a = f.RepresentedBy(f.typical(bad), tries)
			recurs := f.Controls.UnstalledOccasions(bad) > 0 && f.Controls.UnstalledOccasions(recurring) >= MinBad
			a.Confirmed = a.Pending || recurs && f.sparedControls(a.Took, len(bad), len(tries))
		}
		if len(bad) < len(tries) && len(tries) > MinBad {
			a.Affected = len(bad)
		}
		return a
	}
	return usual
}

// significance is the level of the binomial test in sparedControls.
const significance = 0.02

// sparedControls reports whether an intermittent delay missed too many controls to come from a gateway,
// which would delay them as often as it does the probe.
func (f *Facts) sparedControls(took time.Duration, bad, tries int) bool {
	chance := math.Pow(1-float64(bad)/float64(tries), float64(f.Controls.Count))
	return !f.Controls.Gateway || f.Controls.Noise < took/2 && chance < significance
}

// confirmed reports whether the tries show that a's time was spent in the server, and not in a stall on the way.
func (f *Facts) confirmed(a *Attempts) bool {
	slow := Where(a.Tries, func(p evidence.Probe) bool { return p.Pending || f.Net(p) >= a.Took/2 })
	clean, always := f.Controls.UnstalledOccasions(slow), len(slow) == len(a.Tries)
	switch {
	case a.Took < f.WarnAfter || clean > 1:
		return true
	case a.Has(probeset.FiltersOnly) && f.filtersAlwaysTake(a.Took/2):
		return true
	case always && probeset.Occasions(slow) >= probeset.ManyOccasions:
		return a.Kind == evidence.ProbeControl || f.Controls.SeldomDelayedBy(a.Took/2)
	case a.Pending && always:
		return clean > 0 || f.Controls.Overtaken(a.Probe) || a.Has(probeset.FiltersOnly)
	default:
		// Behind a noisy gateway, a control that overtakes one try shows nothing: each request goes its own way.
		return clean > 0 && always && (!f.Controls.Gateway || f.Controls.Noise < a.Took/2)
	}
}

// filtersAlwaysTake reports a delay that every cheap request met, on too many occasions for stalls to explain.
func (f *Facts) filtersAlwaysTake(took time.Duration) bool {
	cheap := Where(f.Sent, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.FiltersOnly) })
	slow := Where(cheap, func(p evidence.Probe) bool { return f.Net(p) >= took })
	escaped := slices.ContainsFunc(cheap, func(p evidence.Probe) bool { return p.Answered() && f.Net(p) < took })
	return !escaped && probeset.Occasions(slow) >= probeset.ManyOccasions
}

// findHangs returns the requests that a gateway lost while it passed others like them, as when one of its apiservers is frozen.
func (f *Facts) findHangs() []evidence.Probe {
	// The baseline is subtracted: where every request waits, as in a queue, an unanswered one need not have hung.
	hung := Where(f.Sent, func(p evidence.Probe) bool { return p.Pending && p.Elapsed-f.Controls.Usual >= f.HangsAfter() })
	unexplained := slices.ContainsFunc(hung, func(p evidence.Probe) bool {
		return probeset.Has(p.Kind, probeset.FiltersOnly) && p.Kind != evidence.ProbeCachedRead && f.Controls.Overtaken(p)
	})
	if !f.Controls.Gateway || !unexplained || len(hung) < 2 {
		return nil
	}
	return hung
}
