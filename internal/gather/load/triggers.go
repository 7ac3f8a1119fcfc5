package load

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Fewer requests than this in a queue, or turned away, are a passing burst.
	minDelayed = 3
	// Our own probes never hold more seats than this.
	ownSeats = 16
)

// oldestOfListStorm is how long the oldest list has run, if there are enough for a storm and that is long. It is 0 otherwise.
func oldestOfListStorm(d dump, long time.Duration) (oldest time.Duration) {
	lists := d.without(func(r request) bool { return r.access.Verb != "list" || r.queued() }).requests
	for _, r := range lists {
		oldest = max(oldest, d.at.Sub(r.started))
	}
	// A list that is seen at a random moment is half done.
	if len(lists) < clientload.StormLists || 2*oldest < long {
		return 0
	}
	return oldest
}

// mayHaveListStorm goes by the metrics alone: large lists have been slow, and others hold several seats now.
func mayHaveListStorm(history series.Set, s *session.Session) bool {
	holdsMany := func(held evidence.Series) bool {
		return held.Value > ownSeats || held.Value >= clientload.StormLists && !mayBeOurs(held.Operation, s)
	}
	return slices.ContainsFunc(history.Of(evidence.SeatsInUse), holdsMany) && hasSlowLargeLists(history, s.SlowAfter)
}

// mayBeOurs is true of a FlowSchema that classified a request of ours, and of all of them if they could not be read.
func mayBeOurs(flowSchema string, s *session.Session) bool {
	schemas := s.Seen().FlowSchemas
	at := slices.IndexFunc(schemas, func(schema evidence.FlowSchema) bool { return schema.Name == flowSchema })
	return at < 0 || slices.ContainsFunc(s.Sent(), func(p sender.Probe) bool { return p.FlowSchemaUID == schemas[at].UID })
}

func hasSlowLargeLists(in series.Set, slow time.Duration) bool {
	timed := in.Of(evidence.ListTime)
	return slices.ContainsFunc(timed.Resources(), func(resource string) bool {
		return timed.About(resource).Histogram().Over(slow).Count >= clientload.StormLists && clientload.ListSizeOf(in, resource).Large()
	})
}

// contended reports whether another user has requests at a level that has a queue, or no seat left.
func contended(others dump, history series.Set) bool {
	queued := map[string]int{}
	for _, r := range others.requests {
		if r.queued() {
			queued[r.level]++
		}
	}
	isFull := func(seats evidence.Series) bool {
		inUse, waiting := history.Of(evidence.SeatsInUse).Named(seats.Name).Count(), history.Of(evidence.Queued).Named(seats.Name).Count()
		return seats.Name != "exempt" && (inUse >= max(seats.Value, 1) || waiting >= minDelayed)
	}
	full := history.Of(evidence.Seats).Where(isFull).Names()
	return slices.ContainsFunc(others.requests, func(r request) bool {
		return queued[r.level] >= minDelayed || slices.Contains(full, r.level)
	})
}

// A healthy cluster updates these many times a second, so only --window looks for a loop among them.
var alwaysChanging = []string{"leases.coordination.k8s.io", "nodes", "pods", "events", "events.events.k8s.io"}

// A run takes a fraction of a second, so only a loop this fast, and with this many updates, stands out in it.
const obviousLoopRate, obviousLoopUpdates = 60, 10

// contestedResources have a storm of conflicts, or may have a hot loop.
func contestedResources(during evidence.Interval) (resources []string) {
	updates := series.Set(during.Series).Updates()
	for _, resource := range updates.Resources() {
		isFast := updates.About(resource).Count() >= max(obviousLoopUpdates, obviousLoopRate*during.Elapsed.Seconds())
		if isFast && !slices.Contains(alwaysChanging, resource) || clientload.IsConflictStorm(updates.About(resource), clientload.StormConflicts) {
			resources = append(resources, resource)
		}
	}
	return resources
}

// othersAreDelayed reports 429s, long queues or slow large lists, for which a finding should name the client.
func othersAreDelayed(during series.Set, s *session.Session) bool {
	throttled := !s.Throttled() && during.Of(evidence.Throttled).Count() >= minDelayed
	queued := during.Of(evidence.QueueTime).Histogram().Over(s.WarnAfter).Count >= minDelayed
	return throttled || queued || hasSlowLargeLists(during, s.WarnAfter)
}
