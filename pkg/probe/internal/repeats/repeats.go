// Package repeats plans further tries from the probes so far, so that one stray answer is not blamed.
package repeats

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/probing"
	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
)

// tally is how the tries at one probe have fared. A bad try failed, hung or was slow.
type tally struct {
	// probe is the latest try.
	probe     sender.Probe
	good, bad int
	accepted  bool
	longest   time.Duration
	// timedOut is true when a try failed after a long wait, which needs no repeat.
	timedOut bool
}

type tallies []tally

// tallyAll covers the probes that have a trait, in the order of the table of traits.
func tallyAll(sent []sender.Probe, trait probing.Trait, threshold, slowAfter time.Duration) (all tallies) {
	roundTrip := probing.RoundTrip(sender.Records(sent))
	for _, try := range sent {
		if !probing.Has(try.Kind, trait) {
			continue
		}
		at := slices.IndexFunc(all, func(t tally) bool { return probing.PurposeOf(t.probe.Probe) == probing.PurposeOf(try.Probe) })
		if at < 0 {
			at, all = len(all), append(all, tally{})
		}
		t, failed := &all[at], try.Pending || probing.Failed(try.Probe)
		if failed || try.Elapsed-roundTrip >= threshold && !waitedForServiceAccount(try) {
			t.bad++
		} else {
			t.good++
		}
		t.probe, t.accepted, t.longest = try, t.accepted || try.OK(), max(t.longest, try.Elapsed)
		t.timedOut = t.timedOut || failed && probing.LongWait(try.Elapsed, slowAfter)
	}
	slices.SortStableFunc(all, func(a, b tally) int { return probing.Rank(a.probe.Kind) - probing.Rank(b.probe.Kind) })
	return all
}

// Due lists what was bad once, and what two tries disagree about. A long wait needs no repeat if an error or another one confirms it.
func Due(sent []sender.Probe, settings evidence.Settings, timeLeft time.Duration) (again []sender.Probe) {
	quick := func(p sender.Probe) bool { return !probing.LongWait(p.Elapsed, settings.SlowAfter) }
	longWaits := len(slices.DeleteFunc(slices.Clone(sent), quick))
	for _, t := range tallyAll(sent, probing.Repeated, settings.WarnAfter, settings.SlowAfter) {
		confirmed := !quick(t.probe) && (longWaits > 1 || t.timedOut)
		if t.bad == 1 && t.good <= 1 && !confirmed && timeForAnother(t.probe.Elapsed, timeLeft) {
			again = append(again, t.probe)
		}
	}
	return again
}

func timeForAnother(took, timeLeft time.Duration) bool { return took+series.Slack(took) < timeLeft }

// The ServiceAccount plugin looks for a second or two before it refuses, every time.
func waitedForServiceAccount(p sender.Probe) bool {
	return probing.FaultOf(p.Probe).Kind == classify.ServiceAccountMissing
}

const (
	// Tries that are sent together make the apiserver open new connections, which may reach a webhook's other replicas.
	burst, maxBursts = 4, 3
	// Spot checks leave room in the budget to follow up what they find.
	maxSpotChecks, followUpRoom = 24, 24
)

// Resample looks for a fault that only some requests meet, such as one bad replica of a webhook.
func Resample(ctx context.Context, s *session.Session) {
	if s.Throttled() {
		return
	}
	hooked := func(p sender.Probe) bool {
		if s.WebhooksHidden.Load() {
			return p.Kind != evidence.ProbeCoverage
		}
		// The configurations tell a webhook's phase, so twins need no more tries.
		return p.Kind != evidence.ProbeInvalid && len(s.Matching(p)) > 0
	}
	session.Sending(resampled(s.Sent(), s.SlowAfter).spotChecks(hooked, s.BudgetLeft()-followUpRoom)...)(ctx, s)
	for range maxBursts {
		again := resampled(s.Sent(), s.SlowAfter).followUp(session.TimeLeft(ctx))
		if len(again) == 0 || s.Throttled() {
			return
		}
		s.Progress("trying again what fails only at times")
		session.Sending(again...)(ctx, s)
	}
}

// resampled leaves out 429s, which say nothing about what lies behind flow control.
func resampled(sent []sender.Probe, slowAfter time.Duration) tallies {
	telling := slices.DeleteFunc(sent, func(p sender.Probe) bool { return p.Code == http.StatusTooManyRequests })
	return tallyAll(telling, probing.Resampled, slowAfter, slowAfter)
}

// settled reports a fault that needs no more tries.
func (t tally) settled() bool { return t.bad > t.good || t.timedOut }

// spotChecks plans a burst in all, up to room, at each dry run that has passed its webhooks so far.
// Once a fault is settled only its twin gets one, since a lucky twin would put it in the wrong phase.
func (all tallies) spotChecks(hooked func(sender.Probe) bool, room int) (again []sender.Probe) {
	fault := slices.IndexFunc(all, tally.settled)
	for _, t := range all {
		wanted := t.accepted && probing.Has(t.probe.Kind, probing.Sample|probing.OffPath)
		if fault >= 0 {
			wanted = t.probe.Kind == evidence.ProbeInvalid && t.probe.Subject == all[fault].probe.Subject
		}
		if more := burst - t.good; wanted && t.bad == 0 && more > 0 && len(again)+more <= min(room, maxSpotChecks) && hooked(t.probe) {
			again = append(again, slices.Repeat([]sender.Probe{t.probe}, more)...)
		}
	}
	return again
}

// followUp plans a burst at the probe that was most often bad, if only at times. Its twin
// tells the phase of admission, and the uncached read whether it is etcd instead.
func (all tallies) followUp(timeLeft time.Duration) (again []sender.Probe) {
	if len(all) == 0 || slices.ContainsFunc(all, tally.settled) {
		return nil
	}
	worst := slices.MaxFunc(all, func(a, b tally) int { return a.bad - b.bad })
	if worst.bad == 0 || !timeForAnother(worst.longest, timeLeft) {
		return nil
	}
	for _, t := range all {
		if t.probe.Subject == worst.probe.Subject || t.probe.Kind == evidence.ProbeUncachedRead {
			again = append(again, slices.Repeat([]sender.Probe{t.probe}, burst)...)
		}
	}
	return again
}
