package load

import (
	"context"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A diagnosis samples for the shorter time, or up to the longer one to see slow lists end or to catch quick writes.
	shortestSampling, longestSampling = 2 * time.Second, 5 * time.Second
	// Without samples, this long lets the metrics count some lists of a storm.
	metricsOnlyWait = 3 * time.Second
	// More samples than this would not change who comes first, and would fill the list of requests.
	mostSamples = 45
	// This is room for a dozen samples, and for finding the first clients' workloads.
	reservedRequests = 15
	// Catching this many writes shows who sends them, and whether they are all for one object.
	enoughWrites = 6
)

// Attribution finds out, during a diagnosis, who loads the apiserver. A healthy run pays for one dump, beside other
// probes; sampling begins only when that dump or the metrics give a reason, or during --window.
type Attribution struct {
	// Off keeps a run that must stay light from sampling.
	Off bool
	// snapshot is that one dump, if it came. denied is true when further dumps would be refused.
	snapshot              *dump
	snapshotTaken, denied bool
	// reserved is the part of the budget that is kept for sampling.
	reserved int
	// wanted is true once there is a reason to name clients.
	wanted bool
	tally  tally
	// sampled is the time spent sampling.
	sampled time.Duration
}

func diagnoseSampler(s *session.Session) sampler {
	return sampler{s: s, patience: s.Patience(session.AnswerWait)}
}

// Snapshot takes the one dump. It asks nothing of a user who may not even read the metrics, unless a 429 has made it matter.
func (a *Attribution) Snapshot(ctx context.Context, s *session.Session) {
	noMetrics := slices.ContainsFunc(s.Sent(), func(p sender.Probe) bool { return p.Kind == evidence.ProbeScrape && refused(p.Exchange) })
	a.snapshotTaken, a.denied = true, noMetrics && !s.Throttled()
	if a.denied {
		return
	}
	d, exchange := diagnoseSampler(s).read(ctx)
	if a.denied = refused(exchange) || exchange.Broken; !exchange.OK() {
		return
	}
	// Our own probes are in the dump too. Of our own user's requests, only lists are taken to be another program's.
	ours := d.samplers
	if user := s.Seen().User; user != nil {
		ours = append(ours, user.Name)
	}
	a.snapshot = new(d.without(func(r request) bool { return slices.Contains(ours, r.user) && r.access.Verb != "list" }))
	if oldestOfListStorm(*a.snapshot, s.WarnAfter) > 0 || contended(*a.snapshot, nil) {
		// Under load every probe is slow, and their repeats would leave nothing.
		a.reserved = min(reservedRequests, max(s.BudgetLeft(), 0)/2)
		s.Reserve(a.reserved)
	}
}

// BeforeLastScrape samples a list storm or a full priority level, which also lets the metrics count more of them.
// None of our probes may be in flight.
func (a *Attribution) BeforeLastScrape(ctx context.Context, s *session.Session, history series.Set, etcdAnswers bool) {
	if a.Off {
		return
	}
	if !a.snapshotTaken {
		brief, cancel := context.WithTimeout(ctx, min(time.Second, session.TimeLeft(ctx)/2))
		defer cancel()
		a.Snapshot(brief, s)
	}
	if a.reserved > 0 {
		s.Release(a.reserved)
	}
	var others dump
	if a.snapshot != nil {
		others = *a.snapshot
	}
	oldest, full := oldestOfListStorm(others, s.WarnAfter), contended(others, history) || a.snapshot == nil && s.Throttled()
	a.wanted = oldest > 0 || full || s.Throttled()
	// The last scrape needs time too.
	atMost := min(longestSampling, session.TimeLeft(ctx)/2)
	switch {
	case !etcdAnswers:
		// Every request piles up then, and no scrape would count them.
	case a.snapshot == nil && s.Window == 0 && mayHaveListStorm(history, s):
		s.Progress("checking whether slow lists go on")
		waited := time.Now().Add(min(metricsOnlyWait, atMost))
		a.sample(ctx, s, time.Until(waited), never)
		sleepUntil(ctx, waited)
	case oldest > 0:
		a.sample(ctx, s, min(max(oldest, shortestSampling), atMost), never)
	case full:
		a.sample(ctx, s, min(shortestSampling, atMost), never)
	}
}

// AfterLastScrape samples during --window, or else if the metrics have shown trouble whose client is not known yet.
func (a *Attribution) AfterLastScrape(ctx context.Context, s *session.Session, metrics *evidence.Metrics) {
	if a.Off {
		return
	}
	var probing evidence.Interval
	if metrics != nil && len(metrics.Probing) > 0 {
		probing = metrics.Probing[0]
	}
	contested, atMost := contestedResources(probing), min(longestSampling, session.TimeLeft(ctx)/2)
	switch {
	case s.Window > 0 && metrics != nil:
		a.sample(ctx, s, s.Window, never)
	case len(contested) > 0:
		a.sample(ctx, s, atMost, func() bool { return a.tally.updatesCaught(contested) >= enoughWrites })
	case a.sampled == 0 && othersAreDelayed(probing.Series, s):
		a.sample(ctx, s, min(shortestSampling, atMost), never)
	}
	if a.tally.samples == 0 && a.wanted && a.snapshot != nil {
		// There was no time or budget for more.
		a.tally.add(*a.snapshot)
	}
	if a.tally.samples == 0 {
		return
	}
	load := sum(a.sampled, &a.tally)
	for _, user := range leadingAccounts(load) {
		load.Workloads = append(load.Workloads, workloadsIn(s.Send(ctx, podsOf(s, user)), user)...)
	}
	s.Note(func(run *evidence.Run) { run.Load = load })
}

func never() bool { return false }

// sample spreads what is left of the budget over a span of time, unless it has seen enough before that.
func (a *Attribution) sample(ctx context.Context, s *session.Session, span time.Duration, enough func() bool) {
	a.wanted = true
	affordable := func() int { return s.BudgetLeft() - clientload.MaxLeading }
	if a.denied || affordable() <= 0 || ctx.Err() != nil {
		return
	}
	if span != s.Window {
		s.Progress("sampling who loads the apiserver")
	}
	began := time.Now()
	diagnoseSampler(s).run(ctx, began.Add(span), span/time.Duration(min(affordable(), mostSamples)), func(d dump) bool {
		a.tally.add(d)
		return affordable() > 0 && !enough()
	})
	a.sampled += time.Since(began)
}
