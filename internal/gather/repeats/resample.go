package repeats

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Tries that are sent together make the apiserver open new connections, which may reach a webhook's other replicas.
	burst, maxBursts = 4, 3
	// Spot checks leave room in the budget to follow up what they find.
	maxSpotChecks, followUpRoom = 24, 24
	// A webhook that delays every other call spares this many in a row once in 256 runs.
	twinTries = 8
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
		return !probeset.Has(p.Kind, probeset.EndsAfterMutation) && len(s.Matching(p)) > 0 && !onlyAddsEvents(s, p)
	}
	session.Sending(resampled(s.Sent(), s.Settings).spotChecks(hooked, s.BudgetLeft(), s.TimeToSpare(ctx))...)(ctx, s)
	gateway := s.Controls().Gateway
	for n := range maxBursts {
		// Behind a balancer, a few slow tries in a row may all have met one apiserver.
		again := resampled(s.Sent(), s.Settings).followUp(s.TimeToSpare(ctx), gateway && n == 0)
		if len(again) == 0 || s.Throttled() {
			return
		}
		if gateway {
			again = append(again, slices.Repeat([]sender.Probe{sender.Control()}, burst)...)
		}
		s.Progress("trying again what fails only at times")
		session.Sending(again...)(ctx, s)
	}
}

// resampled leaves out 429s, which say nothing about what lies behind flow control.
func resampled(sent []sender.Probe, settings evidence.Settings) tallies {
	telling := slices.DeleteFunc(sent, func(p sender.Probe) bool { return p.Code == http.StatusTooManyRequests })
	rules := rulesOf(telling, settings)
	return tallyAll(telling, probeset.Resampled, rules, rules.Baseline()+settings.SlowAfter)
}

// worstSettled is the first of the settled faults that took about the longest, or nil.
func (all tallies) worstSettled() (worst *tally) {
	for i, t := range all {
		if t.Settled() && (worst == nil || t.probe.Elapsed > worst.probe.Elapsed+series.Slack(worst.probe.Elapsed)) {
			worst = &all[i]
		}
	}
	return worst
}

// spotChecks plans a burst in all at each dry run that has passed its webhooks so far. A settled fault's twin is tried too.
func (all tallies) spotChecks(hooked func(sender.Probe) bool, budget int, timeLeft time.Duration) (again []sender.Probe) {
	if fault := all.worstSettled(); fault != nil {
		again = all.twinChecks(*fault, hooked, budget, timeLeft)
	}
	room := min(budget-followUpRoom, maxSpotChecks)
	for _, t := range all {
		wanted := t.accepted && probeset.Has(t.probe.Kind, probeset.Sample|probeset.OffPath)
		if more := burst - len(t.Quick); wanted && t.Bad() == 0 && more > 0 && len(again)+more <= room && hooked(t.probe) {
			again = append(again, slices.Repeat([]sender.Probe{t.probe}, more)...)
		}
	}
	return again
}

// twinChecks tries a twin that was quicker than the fault again, since a lucky twin would put the fault in the wrong phase.
func (all tallies) twinChecks(fault tally, hooked func(sender.Probe) bool, budget int, timeLeft time.Duration) []sender.Probe {
	quicker := func(p evidence.Probe) bool { return p.Elapsed+series.Slack(fault.probe.Elapsed) < fault.probe.Elapsed }
	for _, t := range all {
		isTwin := t.probe.Subject == fault.probe.Subject && probeset.Has(t.probe.Kind, probeset.EndsAfterMutation)
		spared := t.Lost() == 0 && (len(t.Quick) > 0 || slices.ContainsFunc(t.Slow, quicker))
		more := min(twinTries-t.All(), budget-followUpRoom/2)
		if isTwin && spared && more > 0 && tries.TimeForAnother(t.Longest, timeLeft) && hooked(t.probe) {
			return slices.Repeat([]sender.Probe{t.probe}, more)
		}
	}
	return nil
}

// meetsSettledFault reports a probe that a settled fault lies on the way of: one of its own resource, or of etcd.
func (all tallies) meetsSettledFault(t tally) bool {
	return slices.ContainsFunc(all, func(other tally) bool {
		return other.Settled() && (other.probe.Access.Resource == t.probe.Access.Resource || other.probe.Kind == evidence.ProbeUncachedRead)
	})
}

// followUp plans a burst at the probe that was most often bad, if only at times. Its twin
// tells the phase of admission, and the uncached read whether it is etcd instead.
func (all tallies) followUp(timeLeft time.Duration, evenIfAlwaysSlow bool) (again []sender.Probe) {
	if len(all) == 0 {
		return nil
	}
	byBadTries := func(a, b tally) int { return cmp.Or(a.Bad()-b.Bad(), cmp.Compare(a.probe.Elapsed, b.probe.Elapsed)) }
	worst := slices.MaxFunc(all, byBadTries)
	if slices.ContainsFunc(all, tally.Settled) && (!evenIfAlwaysSlow || worst.Lost() > 0) {
		// A second fault may hit another resource at times.
		others := slices.DeleteFunc(slices.Clone(all), all.meetsSettledFault)
		if len(others) == 0 {
			return nil
		}
		worst = slices.MaxFunc(others, byBadTries)
	}
	if worst.Bad() == 0 || !tries.TimeForAnother(worst.Longest, timeLeft) {
		return nil
	}
	for _, t := range all {
		if t.probe.Subject == worst.probe.Subject || t.probe.Kind == evidence.ProbeUncachedRead {
			again = append(again, slices.Repeat([]sender.Probe{t.probe}, burst)...)
		}
	}
	return again
}
