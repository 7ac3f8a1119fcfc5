package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// watchDelay is the slower canary's quicker event, so each delay was seen twice.
func (v *view) watchDelay() (delay evidence.Delivery, resource string) {
	for _, canary := range v.Canaries {
		if len(canary.Events) == 0 {
			continue
		}
		quickest := slices.MinFunc(canary.Events, func(a, b evidence.Delivery) int { return cmp.Compare(a.Delay, b.Delay) })
		if (resource == "" || quickest.Delay > delay.Delay) && (!quickest.Missing || quickest.Delay >= v.slowAfter) {
			delay, resource = quickest, canary.Resource
		}
	}
	return delay, resource
}

func watchSlow(v *view) []Finding {
	f := Finding{
		Stage: stage.Watch, Culprit: "watch cache", Next: []string{serverLog("cacher"), etcdStatus},
		Evidence: []string{"writes succeed, but controllers and caches learn of them late"},
	}
	s := slowness{status: OK}
	if delay, resource := v.watchDelay(); resource != "" {
		s = slowness{status: v.grade(delay.Delay), took: delay.Delay, basis: FromProbe, impact: slows}
		f.Summary = fmt.Sprintf("watch events for %s arrive %s after the write", resource, text.Duration(delay.Delay))
		if delay.Missing {
			f.Summary = fmt.Sprintf("no watch event for %s arrived within %s of the write", resource, text.Duration(delay.Delay))
		}
	}
	for _, other := range []slowness{
		v.cacheLag(),
		v.othersSlowness(v.during.of(evidence.WatchDispatchTime).histogram(), "deliveries of an event", func(evidence.Probe) bool { return false }),
	} {
		if other.status.severity() > s.status.severity() {
			s, f.Summary = other, "waiting for the watch cache takes "+other.phrase()
		}
	}
	return s.finding(f)
}

// cacheLag is our consistent list's wait for the watch cache to catch up with etcd. Other waits
// convict nothing: the apiserver's own pollers time out there on an idle resource with an older etcd.
func (v *view) cacheLag() slowness {
	list, waits := v.find(evidence.ProbeList, ""), v.slowTail(v.during.of(evidence.CacheWaitTime))
	took := time.Duration(0)
	if list != nil && len(list.tries) > 1 && waits.count > 1 {
		took = waits.fit(list.took)
	}
	return v.ownSlowness(share{took: took, basis: FromMetrics, probe: list, reasoning: "a list waits until the cache has every event up to now"})
}

func watchersDropped(v *view) (findings []Finding) {
	dropped := v.during.of(evidence.WatchersDropped)
	for _, resource := range dropped.resources() {
		n, open := dropped.about(resource).count(), v.history.of(evidence.Watchers).about(resource).count()
		f := Finding{
			Stage: stage.Watch, Status: Warn, Culprit: resource, Basis: FromMetrics, impact: degrades,
			Summary:  fmt.Sprintf("the apiserver dropped %s of %s that did not keep up", text.Count(n, "watcher"), resource),
			Evidence: []string{fmt.Sprintf("%d were open when the run began; each dropped client must list everything again", open)},
			Next:     []string{serverLog("Forcing .* watcher close")},
		}
		if enough(n, open) {
			f.Status = Fail
		}
		findings = append(findings, f)
	}
	return findings
}
