package load

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Behind a balancer that picks at random, the first six connections all reach one of three apiservers once in 240 times.
	// If they find several, twelve miss one of three once in 40 times.
	firstConnections, connections = 6, 12
	// A balancer of requests may send a scrape to an apiserver that has already been read.
	scrapeTries = 4
)

// connect returns a connection for each apiserver that can be told from the others. The first is the main one.
func connect(ctx context.Context, s *session.Session) []*apiclient.Client {
	found, seen := []*apiclient.Client{s.Client()}, []float64{scraping.Identify(ctx, s, s.Client())}
	if seen[0] == 0 {
		// Two connections to one apiserver would count its load twice.
		return found
	}
	var mu sync.Mutex
	tryAnother := func(struct{}) {
		via := s.Client().Fork()
		start := scraping.Identify(ctx, s, via)
		mu.Lock()
		defer mu.Unlock()
		if start == 0 || slices.Contains(seen, start) {
			via.Close()
			return
		}
		found, seen = append(found, via), append(seen, start)
	}
	session.Each(make([]struct{}, firstConnections-1), tryAnother)
	if len(found) > 1 {
		session.Each(make([]struct{}, connections-firstConnections), tryAnother)
	}
	return found
}

// scrapeSet keeps the latest interval of each apiserver.
type scrapeSet struct {
	s   *session.Session
	via []*apiclient.Client

	mu        sync.Mutex
	latest    scraping.Sweep
	intervals []evidence.Interval
	forbidden bool
}

// read scrapes each apiserver once, and returns the longest that one took to gather its metrics.
func (m *scrapeSet) read(ctx context.Context, patience time.Duration) (longest time.Duration) {
	fresh := scraping.Sweep{}
	var mu sync.Mutex
	for try, repeated := 0, true; try < scrapeTries && repeated && !m.forbidden; try++ {
		repeated = false
		session.Each(m.via[len(fresh):], func(via *apiclient.Client) {
			got := scraping.Scrape(ctx, m.s, via, patience)
			mu.Lock()
			defer mu.Unlock()
			m.forbidden = m.forbidden || got.Code == http.StatusForbidden
			if got.Snapshot == nil {
				return
			}
			_, known := fresh[got.ProcessStart]
			fresh[got.ProcessStart] = got
			repeated = repeated || known
			longest = max(longest, got.FirstByte)
		})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.intervals, _ = fresh.Since(m.latest)
	m.latest = fresh
	return longest
}

func (m *scrapeSet) addTo(load *evidence.Load) {
	m.mu.Lock()
	defer m.mu.Unlock()
	load.Intervals = append(load.Intervals, m.intervals...)
	for _, process := range slices.Sorted(maps.Keys(m.latest)) {
		load.Deprecated = append(load.Deprecated, series.Set(m.latest[process].Series).Of(evidence.DeprecatedAPIs)...)
	}
}
