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
	// A diagnosis samples for the first, or for up to the second to see slow lists end or to catch quick writes.
	shortestLook, longestLook = 2 * time.Second, 5 * time.Second
	// Without samples, this long lets the metrics count some lists of a storm.
	blindLook = 3 * time.Second
	// More samples than this would not change who comes first, and would fill the list of requests.
	mostSamples = 45
	// This is room for a dozen samples, and for finding the first clients' workloads.
	reservedRequests = 15
	// Catching this many writes shows who sends them, and whether they are all for one object.
	enoughWrites = 6
)

// Inquiry is a diagnosis's look at who loads the apiserver. A healthy run pays for one dump, beside other
// probes; sampling begins only when that dump or the metrics give a reason, or during --window.
type Inquiry struct {
	// Off keeps a run that must stay light from sampling.
	Off bool
	// glance is that one dump, if it came. closed is true when it is no use asking for more.
	glance          *dump
	glanced, closed bool
	// reserved is the part of the budget that is kept for sampling.
	reserved int
	// wanted is true once there is a reason to name clients.
	wanted bool
	tally  tally
	// sampled is for how long.
	sampled time.Duration
}

func diagnosing(s *session.Session) sampler {
	return sampler{s: s, patience: s.Patience(session.AnswerWait)}
}

// Glance takes the one dump. It asks nothing of a user who may not even read the metrics, unless a 429 has made it matter.
func (q *Inquiry) Glance(ctx context.Context, s *session.Session) {
	noMetrics := slices.ContainsFunc(s.Sent(), func(p sender.Probe) bool { return p.Kind == evidence.ProbeScrape && refused(p.Exchange) })
	q.glanced, q.closed = true, noMetrics && !s.Throttled()
	if q.closed {
		return
	}
	d, exchange := diagnosing(s).read(ctx)
	if q.closed = refused(exchange) || exchange.Broken; !exchange.OK() {
		return
	}
	// Our probes travel beside it. Of our own user's requests, only lists are taken to be another program's.
	ours := d.samplers
	if user := s.Seen().User; user != nil {
		ours = append(ours, user.Name)
	}
	q.glance = new(d.without(func(r request) bool { return slices.Contains(ours, r.user) && r.access.Verb != "list" }))
	if oldestOfListPile(*q.glance, s.WarnAfter) > 0 || contended(*q.glance, nil) {
		// Under load every probe is slow, and their repeats would leave nothing.
		q.reserved = min(reservedRequests, max(s.BudgetLeft(), 0)/2)
		s.Reserve(q.reserved)
	}
}

// BeforeLastScrape samples a pile of lists or a full level, which also lets the metrics count more of them.
// None of our probes may be in flight.
func (q *Inquiry) BeforeLastScrape(ctx context.Context, s *session.Session, history series.Set, etcdAnswers bool) {
	if q.Off {
		return
	}
	if !q.glanced {
		brief, cancel := context.WithTimeout(ctx, min(time.Second, session.TimeLeft(ctx)/2))
		defer cancel()
		q.Glance(brief, s)
	}
	if q.reserved > 0 {
		s.Release(q.reserved)
	}
	var others dump
	if q.glance != nil {
		others = *q.glance
	}
	oldest, full := oldestOfListPile(others, s.WarnAfter), contended(others, history) || q.glance == nil && s.Throttled()
	q.wanted = oldest > 0 || full || s.Throttled()
	// The last scrape needs time too.
	atMost := min(longestLook, session.TimeLeft(ctx)/2)
	switch {
	case !etcdAnswers:
		// Every request piles up then, and no scrape would count them.
	case q.glance == nil && s.Window == 0 && mayHaveListPile(history, s):
		s.Progress("checking whether slow lists go on")
		waited := time.Now().Add(min(blindLook, atMost))
		q.sample(ctx, s, time.Until(waited), never)
		sleepUntil(ctx, waited)
	case oldest > 0:
		q.sample(ctx, s, min(max(oldest, shortestLook), atMost), never)
	case full:
		q.sample(ctx, s, min(shortestLook, atMost), never)
	}
}

// AfterLastScrape samples during --window, or else if the metrics have shown trouble that has no name yet.
func (q *Inquiry) AfterLastScrape(ctx context.Context, s *session.Session, metrics *evidence.Metrics) {
	if q.Off {
		return
	}
	var probing evidence.Interval
	if metrics != nil && len(metrics.Probing) > 0 {
		probing = metrics.Probing[0]
	}
	contested, atMost := contestedResources(probing), min(longestLook, session.TimeLeft(ctx)/2)
	switch {
	case s.Window > 0 && metrics != nil:
		q.sample(ctx, s, s.Window, never)
	case len(contested) > 0:
		q.sample(ctx, s, atMost, func() bool { return q.tally.updatesCaught(contested) >= enoughWrites })
	case q.sampled == 0 && othersSuffer(probing.Series, s):
		q.sample(ctx, s, min(shortestLook, atMost), never)
	}
	if q.tally.samples == 0 && q.wanted && q.glance != nil {
		// There was no time or budget for more.
		q.tally.add(*q.glance)
	}
	if q.tally.samples == 0 {
		return
	}
	load := sum(q.sampled, &q.tally)
	for _, user := range leadingAccounts(load) {
		load.Workloads = append(load.Workloads, workloadsIn(s.Send(ctx, podsOf(s, user)), user)...)
	}
	s.Note(func(run *evidence.Run) { run.Load = load })
}

func never() bool { return false }

// sample spreads what is left of the budget over a span of time, unless it has seen enough before that.
func (q *Inquiry) sample(ctx context.Context, s *session.Session, span time.Duration, enough func() bool) {
	q.wanted = true
	affordable := func() int { return s.BudgetLeft() - clientload.MaxLeading }
	if q.closed || affordable() <= 0 || ctx.Err() != nil {
		return
	}
	if span != s.Window {
		s.Progress("sampling who loads the apiserver")
	}
	began := time.Now()
	diagnosing(s).run(ctx, began.Add(span), span/time.Duration(min(affordable(), mostSamples)), func(d dump) bool {
		q.tally.add(d)
		return affordable() > 0 && !enough()
	})
	q.sampled += time.Since(began)
}
