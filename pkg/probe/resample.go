package probe

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/repeat"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Tries that are sent together make the apiserver open new connections, which may reach a webhook's other replicas.
	burst     = 4
	maxBursts = 3
	// Spot checks leave room in the budget to pursue what they find.
	maxSpotChecks, pursuitRoom = 24, 24
)

// resample looks for a fault that only some requests meet, such as one bad replica of a webhook.
func (g *gatherer) resample(ctx context.Context) {
	if g.pace.throttled.Load() {
		return
	}
	hidden := g.webhooksHidden()
	hooked := func(p probe) bool {
		if hidden {
			return p.Kind != evidence.ProbeCoverage
		}
		// The configurations tell a webhook's phase, so twins need no more tries.
		return p.Kind != evidence.ProbeInvalid && len(g.matching(p)) > 0
	}
	room := int(g.budget()-g.pace.spent.Load()) - pursuitRoom
	g.round(ctx, 0, g.tasksFor(g.samplings().spotChecks(hooked, room))...)
	for range maxBursts {
		deadline, _ := ctx.Deadline()
		again := g.samplings().pursuit(time.Until(deadline))
		if len(again) == 0 || g.pace.throttled.Load() {
			return
		}
		g.Progress("trying again what fails only at times")
		g.round(ctx, 0, g.tasksFor(again)...)
	}
}

// sampling is how one probe has fared. A bad try failed or was slow.
type sampling struct {
	probe     probe
	good, bad int
	accepted  bool
	longest   time.Duration
	// timedOut is true when a try failed after a long wait, which needs no repeat.
	timedOut bool
}

type samplings []sampling

func (g *gatherer) samplings() (all samplings) {
	g.locked(func() { all = tallySamples(g.sent, g.SlowAfter) })
	return all
}

func tallySamples(sent []sentProbe, slowAfter time.Duration) (all samplings) {
	floor := roundTrip(sent)
	telling := slices.DeleteFunc(slices.Clone(sent), func(s sentProbe) bool {
		return !slices.Contains(repeat.Resampled, s.record.Kind) || s.record.Code == http.StatusTooManyRequests || waitedForServiceAccount(s.record)
	})
	for _, tries := range byPurpose(telling) {
		tally := sampling{probe: tries[0].probe}
		for _, s := range tries {
			try := s.record
			if failed(try) || try.Elapsed-floor >= slowAfter {
				tally.bad++
			} else {
				tally.good++
			}
			tally.accepted, tally.longest = tally.accepted || try.OK(), max(tally.longest, try.Elapsed)
			tally.timedOut = tally.timedOut || failed(try) && repeat.LongWait(try.Elapsed, slowAfter)
		}
		all = append(all, tally)
	}
	slices.SortStableFunc(all, func(a, b sampling) int {
		return slices.Index(repeat.Resampled, a.probe.Kind) - slices.Index(repeat.Resampled, b.probe.Kind)
	})
	return all
}

// settled reports a fault that needs no more tries.
func (s sampling) settled() bool { return s.bad > s.good || s.timedOut }

// spotChecks plans a burst in all, up to room, at each dry run that has passed its webhooks so far.
// Once a fault is settled only its twin gets one, since a lucky twin would put it in the wrong phase.
func (all samplings) spotChecks(hooked func(probe) bool, room int) (again []probe) {
	fault := slices.IndexFunc(all, sampling.settled)
	for _, s := range all {
		wanted := s.accepted && (s.probe.Kind == evidence.ProbeCreate || s.probe.Kind == evidence.ProbeCoverage)
		if fault >= 0 {
			wanted = s.probe.Kind == evidence.ProbeInvalid && s.probe.Subject == all[fault].probe.Subject
		}
		if more := burst - s.good; wanted && s.bad == 0 && more > 0 && len(again)+more <= min(room, maxSpotChecks) && hooked(s.probe) {
			again = append(again, slices.Repeat([]probe{s.probe}, more)...)
		}
	}
	return again
}

// pursuit plans a burst at the probe that was most often bad, if only at times. Its twin
// tells the phase of admission, and the uncached read whether it is etcd instead.
func (all samplings) pursuit(timeLeft time.Duration) (again []probe) {
	if len(all) == 0 || slices.ContainsFunc(all, sampling.settled) {
		return nil
	}
	worst := slices.MaxFunc(all, func(a, b sampling) int { return a.bad - b.bad })
	if worst.bad == 0 || !timeForAnother(worst.longest, timeLeft) {
		return nil
	}
	for _, s := range all {
		if s.probe.Subject == worst.probe.Subject || s.probe.Kind == evidence.ProbeUncachedRead {
			again = append(again, slices.Repeat([]probe{s.probe}, burst)...)
		}
	}
	return again
}
