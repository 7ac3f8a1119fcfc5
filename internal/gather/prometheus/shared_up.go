package prometheus

import (
	"context"
	"time"
)

// An "up" with this many times the good scrapes of /metrics is also another target's.
const sharedFactor = 1.5

// withoutOtherTargets mends an "up" that two targets share, as /metrics and /metrics/slis do in kube-prometheus.
func (r *Reader) withoutOtherTargets(ctx context.Context, ups scrapesByInstance) (scrapesByInstance, error) {
	var shared []string
	for instance, tries := range ups {
		if good := len(tries) - tries.count(func(s scrape) bool { return s.failed }); float64(good) > sharedFactor*(r.targets.samples[instance]+1) {
			shared = append(shared, instance)
		}
	}
	if len(shared) == 0 {
		return ups, nil
	}
	good, err := r.readGoodScrapes(ctx)
	if interval := scrapeInterval(good); interval > 0 {
		for _, instance := range shared {
			if len(good[instance]) > 0 {
				ups[instance] = good[instance].withFailures(ups[instance], interval)
			}
		}
	}
	return ups, err
}

// withFailures adds to good scrapes those that were due while the other target was tried.
// Prometheus drops the "up" of one that hung as out of order, since the other target has written later samples meanwhile.
func (s scrapes) withFailures(up scrapes, interval time.Duration) (all scrapes) {
	for i, good := range s {
		all = append(all, good)
		// The last scrape that was due may still be running.
		until := up[len(up)-1].at.Add(-interval)
		if i+1 < len(s) {
			until = s[i+1].at.Add(-interval / 2)
		}
		for due := good.at.Add(interval); due < until; due = due.Add(interval) {
			near := up[up.latest(due.Add(-interval/2))+1 : up.latest(due.Add(interval/2))+1]
			refused := near.count(func(s scrape) bool { return s.failed }) > 0 && near.count(func(s scrape) bool { return s.hung }) == 0
			if len(near) > 0 {
				all = append(all, scrape{at: due, failed: true, hung: !refused})
			}
		}
	}
	return all
}
