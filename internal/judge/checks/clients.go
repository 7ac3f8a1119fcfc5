package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var showTop = command.New("kubectl reqpath top")

// sampled keeps some of what the samples caught, but for requests that are contained.
// There is nothing in a run that had no reason to sample.
func sampled(in Input, keep func(evidence.Activity) bool) []evidence.Activity {
	if in.Load == nil {
		return nil
	}
	return facts.Where(in.Load.Activities, func(a evidence.Activity) bool { return keep(a) && !clientload.IsContainment(a.PriorityLevel) })
}

// atContainedLevels and atOrdinaryLevels divide the series of flow control.
func atContainedLevels(of series.Set) series.Set {
	return of.Where(func(s evidence.Series) bool { return clientload.IsContainment(s.Name) })
}

func atOrdinaryLevels(of series.Set) series.Set {
	return of.Where(func(s evidence.Series) bool { return !clientload.IsContainment(s.Name) })
}

// measuredFor is the time that During covers.
func measuredFor(in Input) (elapsed time.Duration) {
	if in.Metrics == nil {
		return in.PastLength
	}
	// The apiservers were measured side by side, so the first stands for all.
	for _, intervals := range [][]evidence.Interval{in.Metrics.Probing, in.Metrics.Window} {
		if len(intervals) > 0 {
			elapsed += intervals[0].Elapsed
		}
	}
	return elapsed
}

// sharesOf words sampled clients, each with its share and its heaviest request.
func sharesOf(in Input, ranked []clientload.Client) string {
	var shares []string
	for _, c := range ranked {
		shares = append(shares, fmt.Sprintf("%s (%s, %s)", c.Name(), clientload.Percent(c.Share), c.Requests[0]))
	}
	return wording.Few(shares) + ", in " + text.Count(in.Load.Samples, "sample")
}

// whyNoClient is empty for evidence that does not come from a live run of this release.
func whyNoClient(in Input) string {
	switch dump := in.Lookup("get", clientload.DumpPath); {
	case in.Load != nil:
		return "the client was not seen in " + text.Count(in.Load.Samples, "sample") + " of running requests"
	case dump != nil && probeset.Forbidden(*dump):
		return "naming the client needs get " + clientload.DumpPath
	default:
		return ""
	}
}

// aboutClient adds where a sampled client runs, and how to contain it.
func aboutClient(in Input, f Finding, c clientload.Client) Finding {
	var workloads []string
	for _, w := range c.Workloads(in.Load) {
		workloads = append(workloads, clientload.DescribeWorkload(w.Kind, w.Name, len(w.Pods)))
	}
	if len(workloads) > 0 {
		f.Evidence = append(f.Evidence, c.User+" is used by "+wording.Few(workloads))
	}
	f.Next = slices.Concat(c.Find(), f.Next)
	for _, containment := range clientload.Containments(c, in.Load) {
		f.Mitigations = append(f.Mitigations, finding.Mitigation(containment))
	}
	if c.Exempt() {
		f.Evidence = append(f.Evidence, clientload.ExemptNote)
	}
	return f
}
