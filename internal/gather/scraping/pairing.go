package scraping

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Requests that are sent together reach one backend after another, so this many find the usual three apiservers.
	usualAPIServers = 3
	// One sweep sends no more scrapes than this, however many apiservers it misses.
	maxScrapes = 6
	// Without known apiservers to look for, a third try may reach the first of three again.
	pairingTries = 3
)

// Sweep has one scrape of each apiserver, by its start time.
type Sweep map[float64]Reading

// slowest is the longest that one of the scrapes took. An apiserver with a slow way to etcd is slow to scrape too.
func (s Sweep) slowest() (longest time.Duration) {
	for _, one := range s {
		longest = max(longest, one.Elapsed)
	}
	return longest
}

// findAPIServers asks a gateway for the start times of those behind it. A direct connection stays with one.
func (a *APIServer) findAPIServers(ctx context.Context) {
	session.Each(make([]struct{}, usualAPIServers), func(struct{}) { Identify(ctx, a.s, nil) })
}

// complete scrapes until it has each of the wanted apiservers, or has sent limit scrapes.
func (a *APIServer) complete(ctx context.Context, got Sweep, wanted []float64, limit int) Sweep {
	missing := func(process float64) bool { return got[process].Snapshot == nil }
	for sent := 0; sent < limit && slices.ContainsFunc(wanted, missing); {
		batch := make([]Reading, min(len(wanted), limit-sent))
		var scraping sync.WaitGroup
		for i := range batch {
			scraping.Go(func() { batch[i] = read(ctx, a.s, metricsProbe(evidence.ProbeScrape, MetricsPath), func() {}) })
		}
		scraping.Wait()
		sent += len(batch)
		batch = slices.DeleteFunc(batch, func(one Reading) bool { return one.Snapshot == nil })
		if len(batch) == 0 {
			break
		}
		for _, one := range batch {
			got[one.ProcessStart] = one
		}
	}
	return got
}

// nextIntervals scrapes again and subtracts each apiserver's latest scrape, or says why it cannot.
func (a *APIServer) nextIntervals(ctx context.Context) (intervals []evidence.Interval, gap string) {
	ctx, cancel := context.WithTimeout(ctx, a.s.Patience(session.ShortWait+2*a.latest.slowest()))
	defer cancel()
	before, wanted := a.latest, slices.Sorted(maps.Keys(a.latest))
	after := a.complete(ctx, Sweep{}, wanted, min(pairingTries*len(wanted), maxScrapes))
	if len(after) == 0 {
		return nil, "a later scrape gave no answer"
	}
	a.latest = after
	intervals, err := after.Since(before)
	if len(intervals) == 0 {
		return nil, err.Error()
	}
	return intervals, ""
}

// Since pairs the scrapes by their process, whichever connection brought them. The error says why some have no interval.
func (s Sweep) Since(before Sweep) (intervals []evidence.Interval, why error) {
	why = errors.New("the scrapes came from different apiserver processes")
	for _, process := range slices.Sorted(maps.Keys(s)) {
		was, paired := before[process]
		if !paired {
			continue
		}
		if interval, err := s[process].Since(was); err != nil {
			why = err
		} else {
			intervals = append(intervals, interval)
		}
	}
	return intervals, why
}
