package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const listStormID, listsFailingID, admissionSlowID = "list-storm", "lists-failing", "admission-slow"

const (
	// Three clients that list in a loop keep at least this many lists running, since each also has to read its answers.
	stormRunning = clientload.StormLists - 0.7
	// With no metrics to show that lists are large, only this many at once are worth a warning.
	minListsOfUnknownSize = 10
)

// slowLists are those of one resource.
type slowLists struct {
	resource string
	// running is how many were being served at a time, and took how long each was, without its wait in a queue.
	running float64
	took    time.Duration
	size    clientload.ListSize
	// ended are those that the metrics counted, and caught those in the samples.
	ended  series.Tail
	caught []evidence.Activity
}

func slowListsOf(in Input, resource string) slowLists {
	l := slowLists{resource: resource, size: clientload.ListSizeOf(in.During, resource)}
	if l.size == (clientload.ListSize{}) {
		l.size = clientload.ListSizeOf(in.SinceStart, resource)
	}
	timed := in.During.Of(evidence.ListTime).About(resource).Histogram()
	if l.ended = timed.Over(in.SlowAfter); l.ended.Count < in.MinCount(tries.MinBad) {
		l.ended = timed.Over(in.WarnAfter)
	}
	if l.ended.Count >= in.MinCount(tries.MinBad) {
		l.took = l.ended.Low
	}
	if in.Load == nil {
		// Any of the waits for a seat may have been theirs.
		queued := in.During.Of(evidence.QueueTime).Histogram().Sum
		l.took -= min(time.Duration(queued/max(l.ended.Count, 1)*float64(time.Second)), l.took)
		// An interval shorter than a list would make a few that happened to end in it look like many.
		l.running = l.ended.Count * l.took.Seconds() / max(measuredFor(in), l.took, time.Millisecond).Seconds()
		// The metrics do not tell the level of a list, so any of the seats that contain a client may have been theirs.
		for _, level := range atContainedLevels(in.During.Of(evidence.Dispatched)).Names() {
			l.running -= in.SinceStart.Of(evidence.Seats).Named(level).Count()
		}
		return l
	}
	l.caught = sampled(in, func(a evidence.Activity) bool {
		return a.Access.Verb == "list" && clientload.Resource(a.Access) == resource
	})
	if total := clientload.Total(l.caught); total.Running > 0 {
		l.running = total.Running
		l.took = max(time.Duration(float64(l.took)*total.Running/(total.Running+total.Queued)), clientload.MeanAge(l.caught))
	}
	return l
}

// stormingLists are the slow lists of each resource whose lists are large, the most at once first.
func stormingLists(in Input) (storming []slowLists) {
	resources := in.During.Of(evidence.ListTime).Resources()
	for _, a := range sampled(in, func(a evidence.Activity) bool { return a.Access.Verb == "list" }) {
		resources = append(resources, clientload.Resource(a.Access))
	}
	for _, resource := range text.Distinct(resources) {
		if l := slowListsOf(in, resource); l.running > 0 && l.took >= in.WarnAfter && (l.size.Large() || len(in.SinceStart) == 0) {
			storming = append(storming, l)
		}
	}
	slices.SortStableFunc(storming, func(a, b slowLists) int { return cmp.Compare(b.running, a.running) })
	return storming
}

// listStorm reports many large lists at once. One large list is slow by nature, and no fault.
func listStorm(in Input) []Finding {
	var running float64
	var caught []evidence.Activity
	storming := stormingLists(in)
	for _, l := range storming {
		running += l.running
		caught = append(caught, l.caught...)
	}
	if running < stormRunning || len(in.SinceStart) == 0 && running < minListsOfUnknownSize {
		return nil
	}
	listers := clientload.Rank(caught)
	if len(listers) > 0 {
		// The first line pairs the first client with a resource, which must be its own.
		own := clientload.Resource(listers[0].Requests[0].Access)
		slices.SortStableFunc(storming, func(a, b slowLists) int { return finding.TrueFirst(a.resource == own, b.resource == own) })
	}
	worst, what := storming[0], "lists of "
	if len(storming) > 1 {
		what = "lists, above all of "
	}
	f := Finding{
		Stage: stage.FlowControl, Status: in.Grade(worst.took), Culprit: worst.resource, Basis: finding.FromMetrics,
		Impact: finding.SlowsOthers, Took: worst.took, Evidence: stormEvidence(in, storming), Next: next(showTop),
		Summary: fmt.Sprintf("a storm of %s: %.0f run at a time, and take %s or more each",
			what+worst.resource, running, text.Duration(worst.took)),
	}
	if worst.size.ReachesEtcd() {
		f.Stage = stage.Etcd
	}
	f = nameListers(in, f, listers)
	if doubt := whyListsMayOnlyWait(in, worst); doubt != "" {
		f.Status, f.Basis, f.Evidence = finding.Warn, finding.Inferred, append(f.Evidence, doubt)
		return one(f)
	}
	return one(withStormSymptoms(in, f))
}

func nameListers(in Input, f Finding, listers []clientload.Client) Finding {
	if len(listers) == 0 {
		f.Evidence = append(f.Evidence, whyNoClient(in))
		return f
	}
	f.Evidence = append(f.Evidence, "they come from "+sharesOf(in, listers))
	first := listers[0].Narrowed()
	if first.Share < fillingShare {
		f.Summary += ", from " + text.Count(len(listers), "client")
		return f
	}
	f.Culprit, f.Summary = first.User, first.Name()+" sends "+f.Summary
	return aboutClient(in, f, listers[0])
}

func stormEvidence(in Input, storming []slowLists) []string {
	var lines, others []string
	worst := storming[0]
	if worst.ended.Count > 0 {
		lines = append(lines, fmt.Sprintf("%s of %s ended%s after %s or more on average",
			text.Count(worst.ended.Count, "list"), worst.resource, in.Say.During, text.Duration(worst.ended.Low)))
	}
	if size := worst.size; size.Large() {
		source := "the watch cache"
		if size.ReachesEtcd() {
			source = "etcd"
		}
		lines = append(lines, fmt.Sprintf("a list reads %s from %s on average, and returns %.0f in %s",
			text.Count(size.Fetched, "object"), source, size.Returned, text.Bytes(int64(size.Bytes))))
	}
	if failed := failedLists(in).About(worst.resource).Count(); failed > 0 {
		lines = append(lines, text.Count(failed, "list")+" failed")
	}
	for _, l := range storming[1:] {
		others = append(others, l.resource)
	}
	if len(others) > 0 {
		lines = append(lines, "the storm also lists "+wording.Few(others))
	}
	return lines
}

// whyListsMayOnlyWait is empty if the lists are slow because they are large. Lists also pile up when something else is slow.
func whyListsMayOnlyWait(in Input, l slowLists) string {
	if len(in.SinceStart) == 0 {
		return "without the metrics, it is not known whether they are large, or only wait"
	}
	common := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Probe.Has(probeset.Baseline) && s.Stage != stage.FlowControl && len(s.Calls) == 0
	}).Took
	common = max(common, in.During.Of(evidence.CacheWaitTime).About(l.resource).Histogram().Mean())
	if attribution.Mostly(common, l.took) {
		return "a small read waits " + text.Duration(common) + " too, so the lists may be held up and not be the cause"
	}
	return ""
}

// withStormSymptoms claims the shorter delays that a storm brings about: in etcd if it reaches that, and anywhere that is short of CPU.
func withStormSymptoms(in Input, storm Finding) Finding {
	explains := func(id stage.ID, took time.Duration) bool {
		starved := took < in.SlowAfter && id != stage.Mutating && id != stage.Validating && id != stage.FlowControl
		behindInEtcd := storm.Stage == stage.Etcd && (id == stage.Etcd || id == stage.Watch)
		return took >= in.WarnAfter && took <= storm.Took && (starved || behindInEtcd)
	}
	storm.Causes = func(f Finding) bool {
		starvedPlugin := f.ID == admissionSlowID && f.Status == finding.Warn
		return f.ID == listsFailingID || starvedPlugin || f.ID != listStormID && f.Status != finding.Fail && explains(f.Stage, f.Took)
	}
	// A storm that slows the usual requests is on their path.
	slowed := in.Shares.Longest(func(s attribution.Share) bool { return explains(s.Stage, s.Took) })
	reads := othersSlowness(in, in.During.Reads(), "reads", anyProbe)
	if slowed.Probe != nil || explains(stage.Etcd, commitSlowness(in).took) || explains(stage.Etcd, reads.took) {
		storm.Impact = finding.Slows
	}
	return storm
}

func failedLists(in Input) series.Set {
	return in.During.Of(evidence.Unsuccessful).Doing("LIST").ServerErrors()
}

// listsFailing judges each resource by itself, since one that cannot be listed stops its controllers however well the rest do.
func listsFailing(in Input) (findings []Finding) {
	failed := failedLists(in)
	for _, resource := range failed.Resources() {
		ours := facts.Where(in.Sent, func(p evidence.Probe) bool {
			return p.Access.Verb == "list" && clientload.Resource(p.Access) == resource && (p.Pending || p.Code >= http.StatusInternalServerError)
		})
		bad := failed.About(resource)
		f := Finding{
			Culprit: resource, Summary: in.Say.Their + "lists of " + resource + " get " + text.Either(bad.Outcomes()),
			Next: next(command.New("kubectl get %s -A --chunk-size=100", resource), serverLog(resource)),
		}
		listers := clientload.Rank(slowListsOf(in, resource).caught)
		if len(listers) > 0 {
			f.Evidence = []string{"they are listed by " + sharesOf(in, listers)}
		}
		stages := []stage.ID{stage.Watch, stage.Etcd, stage.Encryption}
		if in.During.Of(evidence.EtcdErrors).Doing("list").Count() >= bad.Count()/2 {
			stages = []stage.ID{stage.Etcd}
		}
		all := in.During.Of(evidence.ListTime).About(resource).Count()
		findings = append(findings, othersFailing(in, f.Among(stages), bad.Count()-float64(len(ours)), all, "lists of "+resource+" failed")...)
	}
	return findings
}
