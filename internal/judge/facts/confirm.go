package facts

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// typical is the try that stands for most. Noise only ever adds time, so on a noisy path it is one of the quickest.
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

// attempts picks the try that speaks for a probe. The bad ones do when they keep coming, though others pass.
func (f *Facts) attempts(tries []evidence.Probe) *Attempts {
	usual := f.RepresentedBy(f.typical(tries), tries)
	if !usual.Has(probeset.Resampled) {
		return usual
	}
	timedOut := func(p evidence.Probe) bool {
		return probeset.LongWait(p.Elapsed, f.SlowAfter) && (probeset.Malfunctioned(p) || p.Pending && f.Controls.Clean(p))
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
			recurs := f.Controls.CleanOccasions(bad) > 0 && f.Controls.CleanOccasions(recurring) >= MinBad
			a.Confirmed = a.Pending || recurs && f.standsOut(a.Took, len(bad), len(tries))
		}
		if len(bad) < len(tries) && len(tries) > MinBad {
			a.Affected = len(bad)
		}
		return a
	}
	return usual
}

// A gateway is cleared of a delay that comes at times if the controls would all have escaped it once in this many runs.
const oddsAgainstChance = 50

// standsOut reports whether a delay that came only at times spared too many controls to be a gateway's.
func (f *Facts) standsOut(took time.Duration, bad, tries int) bool {
	spared := math.Pow(1-float64(bad)/float64(tries), float64(f.Controls.Count))
	return !f.Controls.Gateway || f.Controls.Noise < took/2 && spared*oddsAgainstChance < 1
}

// confirmed reports whether the tries show a's time to be its own, and not a stall of the way to the server.
func (f *Facts) confirmed(a *Attempts) bool {
	slow := Where(a.Tries, func(p evidence.Probe) bool { return p.Pending || f.Net(p) >= a.Took/2 })
	clean, always := f.Controls.CleanOccasions(slow), len(slow) == len(a.Tries)
	switch {
	case a.Took < f.WarnAfter || clean > 1:
		return true
	case a.Has(probeset.FiltersOnly) && f.filtersAlwaysTake(a.Took/2):
		return true
	case always && probeset.Occasions(slow) >= probeset.ManyOccasions:
		return a.Kind == evidence.ProbeControl || f.Controls.SeldomTake(a.Took/2)
	case a.Pending && always:
		return clean > 0 || f.Controls.Overtaken(a.Probe) || a.Has(probeset.FiltersOnly)
	default:
		// Behind a noisy gateway, a control that overtakes one try shows nothing: each request goes its own way.
		return clean > 0 && always && (!f.Controls.Gateway || f.Controls.Noise < a.Took/2)
	}
}

// filtersAlwaysTake reports a delay that no cheap request of any kind escaped, on more occasions than a stall would spoil in a row.
func (f *Facts) filtersAlwaysTake(took time.Duration) bool {
	cheap := Where(f.Sent, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.FiltersOnly) })
	slow := Where(cheap, func(p evidence.Probe) bool { return f.Net(p) >= took })
	escaped := slices.ContainsFunc(cheap, func(p evidence.Probe) bool { return p.Answered() && f.Net(p) < took })
	return !escaped && probeset.Occasions(slow) >= probeset.ManyOccasions
}

// findHangs returns the requests that a gateway lost while it passed others like them, as when one of its apiservers is frozen.
func (f *Facts) findHangs() []evidence.Probe {
	// Where every request waits, as in a queue, one that we gave up on a little later has not hung.
	hung := Where(f.Sent, func(p evidence.Probe) bool { return p.Pending && p.Elapsed-f.Controls.Usual >= f.HangsAfter() })
	unexplained := slices.ContainsFunc(hung, func(p evidence.Probe) bool {
		return probeset.Has(p.Kind, probeset.FiltersOnly) && p.Kind != evidence.ProbeCachedRead && f.Controls.Overtaken(p)
	})
	if !f.Controls.Gateway || !unexplained || len(hung) < 2 {
		return nil
	}
	return hung
}
