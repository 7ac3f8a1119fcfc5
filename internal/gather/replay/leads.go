package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	leases = "leases.coordination.k8s.io"
	// A watch cache grows beyond this only when its resource changes more often in 75 seconds.
	leastCapacity = 100
	// A loop that is too new for that shows in the totals of an apiserver that is new too.
	leastUpdates, leastMeanRate = 10, 0.2
	// A run may last a tenth of a second, in which a loop need show only one change.
	leadRate = 3
	// Each resource costs two requests. After the busiest, others are tried only if they change as fast as a loop.
	mostLeads = 3
	// Each Node renews a Lease every ten seconds. The leaders of controllers add some more.
	renewalsPerLease, leaderRenewals = 0.15, 5
)

// unsearched are Secrets, which the user did not name; Events, which have no watch cache; and the apiservers' own addresses.
var unsearched = []string{"secrets", "events", "events.events.k8s.io", "apiServerIPInfo"}

// busyBefore is the resource that was busiest before the run, if one stands out. It covers a loop that pauses for as long as a quick run takes.
func busyBefore(sinceStart series.Set, uptime time.Duration) []string {
	grown, updated := map[string]float64{}, map[string]float64{}
	for _, capacity := range sinceStart.Of(evidence.CacheCapacity) {
		if capacity.Value > leastCapacity {
			grown[capacity.Resource] = capacity.Value
		}
	}
	updates := sinceStart.Updates()
	for _, resource := range updates.Resources() {
		if count := updates.About(resource).Count(); count >= max(leastUpdates, leastMeanRate*uptime.Seconds()) {
			updated[resource] = count
		}
	}
	busy := slices.DeleteFunc(slices.Concat(busiestFirst(grown), busiestFirst(updated)), func(resource string) bool {
		// The first two are always busy, and an apiserver that starts updates its flow control.
		return resource == leases || resource == "nodes" || strings.HasSuffix(resource, ".flowcontrol.apiserver.k8s.io")
	})
	return busy[:min(len(busy), 1)]
}

// busyDuring are the resources that changed often during the run.
func busyDuring(run *evidence.Run) (busy []string) {
	rates := revision.ChangeRates(run)
	if len(rates) == 0 {
		return nil
	}
	rates[leases] -= leaderRenewals
	if stored := series.Set(run.Metrics.SinceStart).Of(evidence.ObjectCount).About(leases); len(stored) > 0 {
		rates[leases] -= renewalsPerLease * stored[0].Value
	}
	for i, resource := range busiestFirst(rates) {
		if i < mostLeads && rates[resource] >= revision.LoopingRate || i == 0 && rates[resource] >= leadRate {
			busy = append(busy, resource)
		}
	}
	return busy
}

func busiestFirst(counts map[string]float64) []string {
	resources := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	return slices.DeleteFunc(resources, func(resource string) bool { return slices.Contains(unsearched, resource) })
}
