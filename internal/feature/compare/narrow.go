package compare

import (
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// cut takes from run, a shallow copy, one kind of evidence that the other run lacks.
// It words the lack, or returns "" if it took nothing.
type cut func(run *evidence.Run, other side) string

var (
	metricCuts = []cut{cutMetrics, cutTraffic}
	probeCuts  = []cut{cutManifest, cutWrites, cutLeftovers, cutProbes, cutWebhooks, cutLookups}
)

// narrowed is the report that is left after one more cut.
type narrowed struct {
	lack   string
	report *diagnose.Report
}

func narrow(run evidence.Run, other side, cuts []cut) (steps []narrowed) {
	for _, take := range cuts {
		if lack := take(&run, other); lack != "" {
			steps = append(steps, narrowed{lack, judged(run).report})
		}
	}
	return steps
}

// drop removes items from a copy of the list, and reports whether there were any.
func drop[T any](list *[]T, unwanted func(T) bool) bool {
	had := len(*list)
	*list = slices.DeleteFunc(slices.Clone(*list), unwanted)
	return len(*list) < had
}

func when(took bool, lack string) string {
	if took {
		return lack
	}
	return ""
}

func cutMetrics(run *evidence.Run, other side) string {
	own, theirs := run.Metrics, other.run.Metrics
	switch {
	case own == nil:
		return ""
	case theirs == nil:
		run.Metrics = nil
		return "had no metrics"
	case len(own.Window) > 0 && len(theirs.Window) == 0:
		run.Metrics = &evidence.Metrics{SinceStart: own.SinceStart, ProcessStart: own.ProcessStart}
		return "did not watch other clients (--window)"
	case len(theirs.Probing) == 0 && len(theirs.Window) == 0:
		run.Metrics = &evidence.Metrics{SinceStart: own.SinceStart, ProcessStart: own.ProcessStart}
		return "could not subtract its metrics"
	default:
		return ""
	}
}

// leastTraffic is the fewest observations with which other clients' traffic can show a fault.
const leastTraffic = 3

// activity names the calls that a series counts or times, whatever their outcome.
// A series that counts only errors has none: its absence is good news.
func activity(s evidence.Series) (calls evidence.Labels, counted bool) {
	calls = s.Labels
	calls.Outcome = ""
	if s.Family == evidence.EtcdErrors {
		calls.Family = evidence.EtcdTime
	}
	counters := []evidence.Family{evidence.EtcdErrors, evidence.EtcdCalls, evidence.Transforms, evidence.Requests}
	return calls, len(s.Buckets) > 0 || slices.Contains(counters, s.Family)
}

func cutTraffic(run *evidence.Run, other side) string {
	if run.Metrics == nil {
		return ""
	}
	theirs := series.Join(other.run.Metrics.Window)
	// What was found with a window is not cleared by the other run's own probes.
	if len(run.Metrics.Window) == 0 {
		theirs = slices.Concat(theirs, series.Join(other.run.Metrics.Probing))
	}
	seen := map[evidence.Labels]float64{}
	for _, s := range theirs {
		if calls, counted := activity(s); counted {
			seen[calls] += s.Value
		}
	}
	unmatched := func(s evidence.Series) bool {
		calls, counted := activity(s)
		return counted && seen[calls] < min(s.Value, leastTraffic)
	}
	metrics, took := *run.Metrics, false
	metrics.Probing, metrics.Window = slices.Clone(metrics.Probing), slices.Clone(metrics.Window)
	for _, intervals := range [][]evidence.Interval{metrics.Probing, metrics.Window} {
		for i := range intervals {
			took = drop(&intervals[i].Series, unmatched) || took
		}
	}
	run.Metrics = &metrics
	return when(took, "saw too little of that traffic")
}

func cutManifest(run *evidence.Run, other side) string {
	if run.Manifest == nil || other.run.Manifest != nil {
		return ""
	}
	run.Manifest = nil
	drop(&run.Probes, func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.OfManifest) })
	return "followed no manifest (-f)"
}

func cutWrites(run *evidence.Run, other side) string {
	if other.report.Run.Writes > 0 {
		return ""
	}
	run.Canaries = nil
	stores := func(p evidence.Probe) bool { return probeset.Has(p.Kind, probeset.Stores) }
	return when(drop(&run.Probes, stores), "wrote nothing (--write)")
}

func cutLeftovers(run *evidence.Run, _ side) string {
	return when(drop(&run.Canaries, func(c evidence.Canary) bool { return c.Left != "" }), "did not look for another run's canary")
}

func cutProbes(run *evidence.Run, other side) string {
	through := map[probeset.Purpose]bool{}
	for _, p := range other.run.Probes {
		if gotThrough(p) {
			through[probeset.PurposeOf(p)] = true
		}
	}
	return when(drop(&run.Probes, func(p evidence.Probe) bool {
		return probeset.Has(p.Kind, probeset.Conditional) && !through[probeset.PurposeOf(p)]
	}), "did not get the same request through")
}

// gotThrough reports whether a probe was judged on its merits.
func gotThrough(p evidence.Probe) bool {
	switch {
	case !p.Answered():
		return false
	case p.OK() || p.Code == http.StatusConflict || p.Code == http.StatusUnprocessableEntity:
		return true
	case probeset.Has(p.Kind, probeset.Baseline):
		// A read of something that need not exist.
		return p.Code == http.StatusNotFound
	}
	fault := probeset.FaultOf(p)
	return fault.Refusal && fault.Kind != classify.Forbidden && fault.Kind != classify.Anonymous
}

func cutWebhooks(run *evidence.Run, other side) string {
	return when(drop(&run.Webhooks, func(w evidence.Webhook) bool { return !other.listed(w.Phase) }), "could not list the webhooks")
}

func cutLookups(run *evidence.Run, other side) string {
	took := []bool{
		drop(&run.APIServices, func(evidence.APIService) bool { return !other.read("apiservices") && other.run.Metrics == nil }),
		drop(&run.FailedCreates, func(evidence.FailedCreate) bool {
			return !other.read("events") || other.run.Target.Namespace != run.Target.Namespace
		}),
		drop(&run.Leases, func(evidence.Lease) bool { return len(other.run.Leases) == 0 }),
		dropWorkloads(run, other),
		drop(&run.Watches, func(evidence.Watch) bool { return len(other.run.Watches) == 0 }),
		drop(&run.Caches, func(c evidence.Cache) bool {
			return !slices.ContainsFunc(other.run.Caches, func(theirs evidence.Cache) bool { return theirs.Of.Resource == c.Of.Resource })
		}),
		drop(&run.FullQuotas, func(evidence.Quota) bool { return !other.read("resourcequotas") }),
		drop(&run.Backends, other.missedBackend),
		drop(&run.Readiness, func(evidence.ReadyCheck) bool { return len(other.run.Readiness) == 0 }),
	}
	return when(slices.Contains(took, true), "could not read what showed it")
}

// dropWorkloads takes away a walk that the other run did not make from the same place.
func dropWorkloads(run *evidence.Run, other side) bool {
	own, theirs := run.Workloads, other.run.Workloads
	if own == nil || theirs != nil && theirs.Named == own.Named && other.run.Target.Namespace == run.Target.Namespace {
		return false
	}
	run.Workloads, run.ControllerWrites = nil, nil
	return true
}

// missedBackend reports whether a Service is still in use, and its state was not read.
func (s side) missedBackend(b evidence.Backend) bool {
	used := slices.ContainsFunc(s.run.Webhooks, func(w evidence.Webhook) bool {
		return w.Service != nil && w.Service.Namespace == b.Namespace && w.Service.Name == b.Name
	})
	same := func(read evidence.Backend) bool { return read.Namespace == b.Namespace && read.Name == b.Name }
	return used && !slices.ContainsFunc(s.run.Backends, same)
}
