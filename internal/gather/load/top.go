package load

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// An overloaded server is the reason to be here, so its answers are waited for.
	topPatience      = 10 * time.Second
	shortestInterval = time.Second
	// The live view is of the last few seconds, and moves on this often.
	liveSpan, liveRefresh = 10 * time.Second, time.Second
	// It scrapes again soon, to have rates to show. After that, gathering metrics takes about a hundredth of the server's time.
	firstScrapePause, leastScrapePause, mostScrapePause, scrapePauseFactor = 2 * time.Second, 10 * time.Second, time.Minute, 100
)

// Top samples every apiserver that can be reached.
type Top struct {
	s       *session.Session
	scrapes *scrapeSet

	mu sync.Mutex
	// requests has the last request of each purpose, which says why something could not be seen.
	requests  map[probeset.Purpose]evidence.Probe
	workloads map[string][]evidence.Workload
	// lookingUp has the paths of our own lists that are in flight.
	lookingUp []string
}

// NewTop connects to the apiservers. The session's first connection must be open.
func NewTop(ctx context.Context, s *session.Session) *Top {
	return &Top{
		s: s, scrapes: &scrapeSet{s: s, via: connect(ctx, s)},
		requests: map[probeset.Purpose]evidence.Probe{}, workloads: map[string][]evidence.Workload{},
	}
}

// Close ends the connections that NewTop opened.
func (t *Top) Close() {
	for _, via := range t.scrapes.via[1:] {
		via.Close()
	}
}

// sampleAll gives take each dump, and the number of its apiserver. Only one call of take runs at a time.
func (t *Top) sampleAll(ctx context.Context, end time.Time, take func(server int, d dump)) {
	var running sync.WaitGroup
	for server, via := range t.scrapes.via {
		running.Go(func() {
			sampler{s: t.s, via: via, patience: topPatience, unpaced: true}.run(ctx, end, shortestSlot, func(d dump) bool {
				t.mu.Lock()
				defer t.mu.Unlock()
				take(server, d.without(func(r request) bool {
					return slices.Contains(d.samplers, r.user) && slices.Contains(t.lookingUp, r.path)
				}))
				t.drain()
				return true
			})
		})
	}
	running.Wait()
}

// drain runs under the lock. A request that we cut short says less than the one before it.
func (t *Top) drain() {
	for _, p := range t.s.Drain() {
		if _, known := t.requests[probeset.PurposeOf(p.Probe)]; !known || !p.Pending {
			t.requests[probeset.PurposeOf(p.Probe)] = p.Probe
		}
	}
}

func (t *Top) newTallies() []*tally {
	tallies := make([]*tally, len(t.scrapes.via))
	for i := range tallies {
		tallies[i] = new(tally)
	}
	return tallies
}

// For samples for a span of time, or until ctx ends.
func (t *Top) For(ctx context.Context, span time.Duration) *evidence.Run {
	began, tallies := time.Now(), t.newTallies()
	var running sync.WaitGroup
	running.Go(func() { t.sampleAll(ctx, began.Add(span), func(server int, d dump) { tallies[server].add(d) }) })
	t.scrapes.read(ctx, topPatience)
	if t.scrapes.forbidden {
		// With neither permission there is nothing to wait for.
		running.Wait()
	} else {
		// However late the first scrape came, rates need some time between the two.
		session.Await(ctx, nil, max(time.Until(began.Add(span)), min(span, shortestInterval)))
	}
	elapsed, patience := min(time.Since(began), span), topPatience
	if ctx.Err() != nil {
		// After Ctrl-C the rates are still worth a short wait.
		ctx, patience = context.WithoutCancel(ctx), session.ShortWait
	}
	if len(t.scrapes.latest) > 0 {
		t.scrapes.read(ctx, patience)
	}
	running.Wait()
	load := sum(elapsed, tallies...)
	t.lookUpWorkloads(ctx, load)
	return t.evidence(began, load)
}

// Live calls show with the last few seconds, again and again until ctx ends. It returns what it showed last.
func (t *Top) Live(ctx context.Context, show func(*evidence.Run)) *evidence.Run {
	type sample struct {
		dump
		server int
		taken  time.Time
	}
	var recent []sample
	var running sync.WaitGroup
	defer running.Wait()
	began := time.Now()
	running.Go(func() {
		t.sampleAll(ctx, began.Add(math.MaxInt64), func(server int, d dump) { recent = append(recent, sample{d, server, time.Now()}) })
	})
	running.Go(func() { t.keepScraping(ctx) })
	for {
		lasted := sleepUntil(ctx, time.Now().Add(liveRefresh))
		elapsed, tallies := min(time.Since(began), liveSpan), t.newTallies()
		t.mu.Lock()
		recent = slices.DeleteFunc(recent, func(s sample) bool { return time.Since(s.taken) > liveSpan })
		for _, s := range recent {
			tallies[s.server].add(s.dump)
		}
		t.mu.Unlock()
		load := sum(elapsed, tallies...)
		run := t.evidence(time.Now().Add(-elapsed), load)
		if !lasted {
			return run
		}
		show(run)
		running.Go(func() { t.lookUpWorkloads(ctx, load) })
	}
}

func (t *Top) keepScraping(ctx context.Context) {
	t.scrapes.read(ctx, topPatience)
	for pause := firstScrapePause; sleepUntil(ctx, time.Now().Add(pause)); {
		took := t.scrapes.read(ctx, topPatience)
		pause = min(max(scrapePauseFactor*took, leastScrapePause), mostScrapePause)
	}
}

// lookUpWorkloads asks once about each ServiceAccount.
func (t *Top) lookUpWorkloads(ctx context.Context, load *evidence.Load) {
	session.Each(leadingAccounts(load), func(user string) {
		p := podsOf(t.s, user)
		p.Unbudgeted = true
		t.mu.Lock()
		_, asked := t.workloads[user]
		if !asked {
			t.workloads[user], t.lookingUp = nil, append(t.lookingUp, p.Request.Path)
		}
		t.mu.Unlock()
		if asked {
			return
		}
		found := workloadsIn(t.s.Send(ctx, p), user)
		t.mu.Lock()
		defer t.mu.Unlock()
		at := slices.Index(t.lookingUp, p.Request.Path)
		t.workloads[user], t.lookingUp = found, slices.Delete(t.lookingUp, at, at+1)
	})
}

func (t *Top) evidence(began time.Time, load *evidence.Load) *evidence.Run {
	t.scrapes.addTo(load)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drain()
	for _, user := range slices.Sorted(maps.Keys(t.workloads)) {
		load.Workloads = append(load.Workloads, t.workloads[user]...)
	}
	run := t.s.Seen()
	run.Started, run.Elapsed, run.Load = began.UTC(), load.Elapsed, load
	run.Probes = slices.SortedFunc(maps.Values(t.requests), func(a, b evidence.Probe) int { return a.Start.Compare(b.Start) })
	return redact.All(t.s.Client().Redactor(), &run)
}
