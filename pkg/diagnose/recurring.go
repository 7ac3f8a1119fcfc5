package diagnose

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/repeat"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// failedUnthrottled is broke without a 429, which flow control's own checks judge.
func failedUnthrottled(p evidence.Probe) bool {
	return broke(p) && p.Code != http.StatusTooManyRequests
}

// noteRecurrence lets the bad tries speak for a probe when they keep coming, though others pass.
func (v *view) noteRecurrence(a *attempts) {
	// A manifest's tries are different objects.
	if v.Manifest != nil || !slices.Contains(repeat.Resampled, a.Kind) {
		return
	}
	failing := func(p evidence.Probe) bool {
		return failedUnthrottled(p) || p.Pending && repeat.LongWait(p.Elapsed, v.slowAfter)
	}
	slow := func(p evidence.Probe) bool { return !broke(p) && !p.Pending && v.net(p) >= v.slowAfter }
	for _, isBad := range []func(evidence.Probe) bool{failing, slow} {
		bad := triesWhere(a.tries, isBad)
		if len(bad) == 0 {
			continue
		}
		if !isBad(a.Probe) {
			timedOut := slices.ContainsFunc(bad, func(p evidence.Probe) bool { return failing(p) && repeat.LongWait(p.Elapsed, v.slowAfter) })
			if !timedOut && !v.recurs(a, isBad) {
				continue
			}
			a.Probe = typical(bad)
		}
		if len(bad) < len(a.tries) && len(a.tries) > minBad {
			a.affected = len(bad)
		}
		return
	}
}

// recurs counts a probe's bad tries with its twin's. Those that overlap count once, as one stall delays them all.
func (v *view) recurs(a *attempts, isBad func(evidence.Probe) bool) bool {
	tries := triesWhere(v.Probes, func(p evidence.Probe) bool {
		return p.Subject == a.Subject && slices.Contains(repeat.Resampled, p.Kind)
	})
	var occasions int
	var over time.Time
	for _, p := range triesWhere(tries, isBad) {
		if !p.Start.Before(over) {
			occasions++
		}
		if end := p.Start.Add(p.Elapsed); end.After(over) {
			over = end
		}
	}
	return enough(occasions, len(tries))
}

func triesWhere(tries []evidence.Probe, keep func(evidence.Probe) bool) []evidence.Probe {
	return slices.DeleteFunc(slices.Clone(tries), func(p evidence.Probe) bool { return !keep(p) })
}

// howOften ends a sentence about a probe that was bad only at times, and is empty for any other.
func (a *attempts) howOften() string {
	if a.affected == 0 {
		return ""
	}
	return fmt.Sprintf(" in %d of %d attempts", a.affected, len(a.tries))
}
