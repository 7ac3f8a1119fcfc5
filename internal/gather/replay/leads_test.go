package replay

import (
	"slices"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func counted(family evidence.Family, resource string, value float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: family, Resource: resource, Operation: "PUT"}, Value: value}
}

func TestAHealthyClusterGivesNoLeadAndALoopDoes(t *testing.T) {
	const day = 24 * time.Hour
	sinceStart := []evidence.Series{
		counted(evidence.ObjectCount, leases, 1000), counted(evidence.CacheCapacity, leases, 12800), counted(evidence.CacheCapacity, "pods", 100),
		counted(evidence.Requests, leases, 9e6), counted(evidence.Requests, "configmaps", 8640),
	}
	during := []evidence.Series{counted(evidence.CachedChanges, leases, 110), counted(evidence.CachedChanges, "pods", 2)}
	leads := func() []string {
		metrics := &evidence.Metrics{SinceStart: sinceStart, Probing: []evidence.Interval{{Elapsed: time.Second, Series: during}}}
		return append(busyBefore(sinceStart, day), busyDuring(&evidence.Run{Metrics: metrics})...)
	}
	if got := leads(); len(got) > 0 {
		t.Errorf("a healthy cluster: %q", got)
	}
	sinceStart = append(sinceStart, counted(evidence.CacheCapacity, "services", 1600))
	during = append(during, counted(evidence.CachedChanges, "secrets", 50), counted(evidence.CachedChanges, "nodes", 20))
	if got := leads(); !slices.Equal(got, []string{"services", "nodes"}) {
		t.Errorf("with loops: %q", got)
	}
}
