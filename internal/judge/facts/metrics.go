package facts

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Enough is tries.Enough, except that one bad observation will do while Screening.
func (f *Facts) Enough(bad, total float64) bool {
	return bad >= f.MinCount(tries.MinBad) && bad >= tries.MinBadShare*total
}

// MinCount is the usual count that shows some fault, or a third of it while Screening.
func (f *Facts) MinCount(usual float64) float64 {
	if f.Screening {
		return usual / tries.MinBad
	}
	return usual
}

// addMetrics drops the metrics if they are a gateway's own, and not an apiserver's.
func (f *Facts) addMetrics() {
	m := f.Metrics
	if m == nil {
		return
	}
	if f.Lookup("get", "/metrics") != nil && !series.Set(m.SinceStart).FromAPIServer() {
		f.Metrics = nil
		return
	}
	f.SinceStart, f.Intervals = m.SinceStart, slices.Concat(m.Probing, m.Window)
	f.Measured = len(f.Intervals) > 0
	f.useCounts(series.Join(f.Intervals))
}

func (f *Facts) useCounts(counted series.Set) {
	f.During = counted
	f.admissionTimers, f.timedNames = map[evidence.Labels]series.Set{}, map[evidence.Labels][]string{}
	for _, s := range slices.Concat(f.During.Of(evidence.WebhookTime), f.During.Of(evidence.PluginTime)) {
		phase, key := evidence.Labels{Family: s.Family, Phase: s.Phase}, evidence.Labels{Family: s.Family, Phase: s.Phase, Name: s.Name}
		if f.admissionTimers[key] == nil {
			f.timedNames[phase] = append(f.timedNames[phase], s.Name)
		}
		f.admissionTimers[key] = append(f.admissionTimers[key], s)
	}
}

// ByAPIServer is During, split by the apiserver that counted it.
func (f *Facts) ByAPIServer() map[string]series.Set {
	counted := map[string]series.Set{}
	for _, interval := range f.Intervals {
		counted[interval.Instance] = append(counted[interval.Instance], interval.Series...)
	}
	return counted
}

// AllPaired reports whether every apiserver that was seen was scraped both before and after the probes.
func (f *Facts) AllPaired() bool {
	return f.Metrics != nil && len(f.Metrics.Probing) >= max(f.APIServers(), 1)
}

// Noticeable is more than a healthy stage takes. It is a bucket bound of every histogram that we read, so counts beyond it are exact.
const Noticeable = 100 * time.Millisecond

// SlowTail is the observations that took a noticeable time.
func (f *Facts) SlowTail(s series.Set) series.Tail {
	return s.Histogram().From(min(Noticeable, f.WarnAfter))
}

// Counted reports whether the metrics are sure to include a probe.
func (f *Facts) Counted(p evidence.Probe) bool {
	late := func(interval evidence.Interval) bool { return !p.Start.After(interval.Start) }
	return f.AllPaired() && !slices.ContainsFunc(f.Metrics.Probing, late)
}

// APIServers counts processes by their start times, or else by their certificates, which they may share.
func (f *Facts) APIServers() int {
	certificates := sets.New[string]()
	for _, dial := range f.Dials {
		if len(dial.Chain) > 0 {
			certificates.Insert(dial.Chain[0].SHA256)
		}
	}
	if certificates.Len() > max(len(f.Processes), 1) {
		return certificates.Len()
	}
	return len(f.Processes)
}
