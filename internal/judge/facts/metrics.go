package facts

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Other clients' traffic shows a fault only with this many bad observations, making up this share.
const (
	MinBad      = 3
	minBadShare = 0.01
)

// Enough reports whether bad observations are too many to be strays.
func Enough(bad, total float64) bool { return bad >= MinBad && bad >= minBadShare*total }

// addMetrics leaves out a scrape that a gateway answered with its own.
func (f *Facts) addMetrics() {
	m := f.Metrics
	if m == nil {
		return
	}
	if f.Lookup("get", "/metrics") != nil && !series.Set(m.History).FromAPIServer() {
		f.Metrics = nil
		return
	}
	f.History = m.History
	for _, interval := range []*evidence.Interval{m.Probing, m.Window} {
		if interval != nil {
			f.Intervals = append(f.Intervals, *interval)
		}
	}
	f.Intervals = slices.Concat(f.Intervals, m.OtherProbing, m.OtherWindows)
	f.Measured = len(f.Intervals) > 0
	for _, interval := range f.Intervals {
		f.During = append(f.During, interval.Series...)
	}
	f.webhookTimers = map[evidence.Labels]series.Set{}
	for _, s := range f.During.Of(evidence.WebhookTime) {
		key := evidence.Labels{Phase: s.Phase, Name: s.Name}
		f.webhookTimers[key] = append(f.webhookTimers[key], s)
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

// AllPaired reports whether every apiserver that was seen was also measured while we probed.
func (f *Facts) AllPaired() bool {
	return f.Measured && f.Metrics.Probing != nil && f.APIServers() <= 1+len(f.Metrics.OtherProbing)
}

// Noticeable is where a healthy stage ends, and a bound of every histogram that we read.
const Noticeable = 100 * time.Millisecond

// SlowTail is the observations that took a noticeable time.
func (f *Facts) SlowTail(s series.Set) series.Tail {
	return s.Histogram().From(min(Noticeable, f.WarnAfter))
}

var filterNames = map[stage.ID]string{
	stage.Authn: "authentication", stage.Audit: "audit", stage.FlowControl: "priorityandfairness", stage.Authz: "authorization",
}

// Filter selects the timer of a stage that every request passes. It is empty for the others.
func Filter(in series.Set, id stage.ID) series.Set {
	return in.Of(evidence.FilterTime).Named(filterNames[id])
}

// EtcdWrites keeps the writes among series of etcd's operations.
func EtcdWrites(operations series.Set) series.Set {
	return operations.Doing("create", "update", "delete")
}

// Commits and Reads time etcd during the run. Lists are slow by nature, and left out.
func (f *Facts) Commits() series.Set { return EtcdWrites(f.During.Of(evidence.EtcdTime)) }
func (f *Facts) Reads() series.Set   { return f.During.Of(evidence.EtcdTime).Doing("get") }

// RefusedForSpace counts the writes that etcd refused as full, or as too large.
func RefusedForSpace(in series.Set) float64 {
	return in.Of(evidence.EtcdCalls).Doing("Txn", "Put").Ending("ResourceExhausted").Count()
}

// WebhookErrors are the calls that failed, whether the request was then refused or not.
func WebhookErrors(in series.Set) series.Set {
	return append(in.Of(evidence.WebhookRejections).NotEnding("no_error"), in.Of(evidence.WebhookFailOpen)...)
}

// Auditing reports whether audit events were logged during the run.
func (f *Facts) Auditing() bool { return f.During.Of(evidence.AuditEvents).Count() > 0 }

// Counted reports whether the metrics are sure to include a probe.
func (f *Facts) Counted(p evidence.Probe) bool {
	late := func(interval evidence.Interval) bool { return !p.Start.After(interval.Start) }
	return f.AllPaired() && !late(*f.Metrics.Probing) && !slices.ContainsFunc(f.Metrics.OtherProbing, late)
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

// Storage is how much etcd holds.
type Storage struct {
	Bytes int64 `json:"bytes"`
	// Largest are ranked by their size from Kubernetes 1.34, and by their number before.
	Largest []StoredKind `json:"largest"`
	Summary string       `json:"summary"`
}

// StoredKind is the objects of one resource. Bytes is the apiserver's estimate, where it has one.
type StoredKind struct {
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	Bytes    int64  `json:"bytes,omitempty"`
}

const kindsNamed = 3

// Storage is zero without the size gauge.
func (f *Facts) Storage() (storage Storage) {
	// Events often have an etcd cluster of their own.
	for _, s := range f.History.Of(evidence.EtcdSize) {
		storage.Bytes = max(storage.Bytes, int64(s.Value))
	}
	if storage.Bytes == 0 {
		return storage
	}
	kinds, caveat := f.StoredKinds(), ""
	if slices.ContainsFunc(f.History.Of(evidence.ObjectCount), func(s evidence.Series) bool { return s.Value < 0 }) {
		caveat = ", but the apiserver failed to count some others"
	}
	storage.Largest = kinds[:min(len(kinds), kindsNamed)]
	storage.Summary = "the database is " + text.Bytes(storage.Bytes)
	var largest []string
	for _, kind := range storage.Largest {
		words := fmt.Sprintf("%d %s", kind.Objects, kind.Resource)
		if kind.Bytes > 0 {
			words += " (" + text.Bytes(kind.Bytes) + ")"
		}
		largest = append(largest, words)
	}
	if len(largest) > 0 {
		storage.Summary += "; the largest kinds are " + strings.Join(largest, ", ") + caveat
	}
	return storage
}
