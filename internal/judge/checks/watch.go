package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const watchSlowID = "watch-slow"

func watchRow(in Input) Row {
	if delay, resource := watchDelay(in); resource != "" {
		return works("watch events arrive").timed(delay.Delay, finding.FromProbe)
	}
	if n := in.During.Of(evidence.WatchDispatchTime).Count(); n >= tries.MinBad {
		return works(text.Count(n, "event") + " delivered")
	}
	if in.Shed {
		return unseen("not tested: add --deep")
	}
	if acting := in.Controllers.Row(); acting != "" {
		return works(acting)
	}
	if watch := in.Lookup("watch", "configmaps"); in.Settings.Write && watch != nil && watch.Code != http.StatusOK {
		return unseen(wording.Obstacle(watch))
	}
	return unseen(unwritten(in, "configmaps"))
}

// watchDelay is the worst delay among the canaries. Each canary counts with its
// quickest event, so that one late event is not blamed.
func watchDelay(in Input) (delay evidence.Delivery, resource string) {
	for _, canary := range facts.Where(in.Canaries, func(c evidence.Canary) bool { return len(c.Events) > 0 }) {
		quickest := quickestEvent(canary)
		// An event may still be on its way, or have been held up there.
		overdue := quickest.Delay >= in.SlowAfter+in.RoundTrip
		stalled := len(canary.Events) == 1 && quickest.Delay >= in.WarnAfter && quickest.Delay < 2*in.Controls.Noise
		if (resource == "" || quickest.Delay > delay.Delay) && (!quickest.Missing || overdue) && !stalled {
			delay, resource = quickest, canary.Resource
		}
	}
	return delay, resource
}

func quickestEvent(canary evidence.Canary) evidence.Delivery {
	return slices.MinFunc(canary.Events, func(a, b evidence.Delivery) int { return cmp.Compare(a.Delay, b.Delay) })
}

func watchSlow(in Input) []Finding {
	delay, resource := watchDelay(in)
	s, took := measured(in, delay.Delay), text.Duration(delay.Delay)
	f := Finding{
		Stage: stage.Watch, Culprit: "watch cache", Summary: "watch events for " + resource + " arrive " + took + " after the write",
		Evidence: []string{"writes succeed, but controllers and caches learn of them late"}, Next: next(serverLog("cacher"), etcdStatus),
	}
	if delay.Missing {
		f.Summary = "no watch event for " + resource + " arrived within " + took + " of the write"
	}
	noProbe := func(evidence.Probe) bool { return false }
	for _, c := range in.Caches {
		if lag := measured(in, c.Lag); c.Lag >= in.SlowAfter && finding.Worse(lag.status, s.status) {
			s, f.Summary = lag, "a write to "+c.Of.Resource+" took at least "+text.Duration(c.Lag)+" to reach the watch cache"
		}
	}
	other := cacheLag(in).or(othersSlowness(in, in.During.Of(evidence.WatchDispatchTime), "deliveries of an event", noProbe))
	switch {
	case finding.Worse(other.status, s.status):
		s, f.Summary = other, "waiting for the watch cache takes "+other.phrase(in)
	case mayBeDecrypting(in, delay.Delay):
		f.Evidence = append(f.Evidence, "no ConfigMap's event was seen to be as late, and the apiserver may need its KMS plugin to read a Secret's")
		f.Next = append(f.Next, serverLog("kms"))
		f.Follows = []stage.ID{stage.Encryption}
		f = f.Among([]stage.ID{stage.Encryption, stage.Watch})
	}
	return s.report(f)
}

// mayBeDecrypting reports a delay that no ConfigMap's event showed, where nothing clears the KMS plugin of it.
func mayBeDecrypting(in Input, delay time.Duration) bool {
	plainIsLate := slices.ContainsFunc(in.Canaries, func(c evidence.Canary) bool {
		return c.Resource != "secrets" && len(c.Events) > 0 && attribution.Mostly(quickestEvent(c).Delay, delay)
	})
	decryptions := in.During.Decryptions()
	cleared := in.AllPaired() && decryptions.Count() > 0 && in.SlowTail(decryptions).Count == 0
	return in.HasKMS() && !plainIsLate && !cleared
}

// cacheLag is our consistent list's wait for the watch cache to catch up with etcd. Other waits
// show no fault: the apiserver's own pollers time out there on an idle resource with an older etcd.
func cacheLag(in Input) slowness {
	list, cached := in.Find(evidence.ProbeList), in.Find(evidence.ProbeCachedRead)
	if list == nil || cached == nil || len(list.Tries) == 1 {
		return slowness{}
	}
	ofList := func(s evidence.Series) bool { return strings.HasSuffix(s.Resource, list.Access.Resource) }
	waits := in.SlowTail(in.During.Of(evidence.CacheWaitTime).Where(ofList))
	// The cached read passes the same filters, and waits for nothing.
	beyondFilters := list.Took - cached.Took
	if waits.Count <= 1 || beyondFilters < in.WarnAfter {
		return slowness{}
	}
	const reasoning = "a list waits until the cache has every event up to now"
	return ownSlowness(in, attribution.Share{Took: waits.Fit(beyondFilters), Basis: finding.FromMetrics, Probe: list, Reasoning: reasoning})
}

func watchersDropped(in Input) (findings []Finding) {
	dropped := in.During.Of(evidence.WatchersDropped)
	for _, resource := range dropped.Resources() {
		n, open := dropped.About(resource).Count(), in.SinceStart.Of(evidence.Watchers).About(resource).Count()
		f := Finding{
			Stage: stage.Watch, Status: finding.Warn, Culprit: resource, Basis: finding.FromMetrics, Impact: finding.Degrades,
			Summary:  "the apiserver dropped " + text.Count(n, "watcher") + " of " + resource + " that did not keep up",
			Evidence: []string{fmt.Sprintf("%.0f were open%s; each dropped client must list everything again", open, in.Say.AtStart)},
			Next:     next(serverLog("Forcing .* watcher close")),
		}
		if in.Enough(n, open) {
			f.Status = finding.Fail
		}
		findings = append(findings, f)
	}
	return findings
}
