package prometheus

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// totals are one process's counters as they stood at some of its scrapes. We subtract them ourselves, as we do two
// scrapes: rate() would miss the first failures of a counter that they create, and whatever waited through a gap.
type totals struct {
	series  map[evidence.Labels]*columns
	width   int
	scrapes map[model.Time]row
}

// columns say where a row has the parts of one series. Column 0 is never filled.
type columns struct {
	value, sum int
	buckets    map[float64]int
}

// row holds NaN for what a scrape lacked.
type row []float64

func (r row) at(column int) float64 {
	if column >= len(r) {
		return math.NaN()
	}
	return r[column]
}

func newTotals() *totals {
	return &totals{series: map[evidence.Labels]*columns{}, scrapes: map[model.Time]row{}, width: 1}
}

func (t *totals) column(labels evidence.Labels, part families.Part, bound float64) int {
	c := t.series[labels]
	if c == nil {
		c = &columns{buckets: map[float64]int{}}
		t.series[labels] = c
	}
	place := func(column int) int {
		if column == 0 {
			column, t.width = t.width, t.width+1
		}
		return column
	}
	switch {
	case part == families.Sum:
		c.sum = place(c.sum)
		return c.sum
	case part == families.Value || math.IsInf(bound, 1):
		// The last bucket stands in where the count was dropped.
		c.value = place(c.value)
		return c.value
	default:
		c.buckets[bound] = place(c.buckets[bound])
		return c.buckets[bound]
	}
}

// set keeps the larger of two values: le="1" and le="1.0" are one bucket, and both are there just after an upgrade of Prometheus.
func (t *totals) set(at model.Time, column int, value float64) {
	r := t.scrapes[at]
	if len(r) <= column {
		r = append(r, slices.Repeat(row{math.NaN()}, t.width-len(r))...)
		t.scrapes[at] = r
	}
	if math.IsNaN(r[column]) || value > r[column] {
		r[column] = value
	}
}

// process is what the last scrape of one process showed.
type process struct {
	started float64
	seen    model.Time
	// known has the last value of each series, so that one that is missing for a moment does not count from zero again.
	known map[evidence.Labels]evidence.Series
}

// A node's clock may be this far behind that of Prometheus.
const clockSkew = 2 * time.Minute

// intervals subtracts each scrape from the next of the same process, and tells when a new process started.
// A target that is a load balancer gives the scrapes of several processes in turn.
func (t *totals) intervals(instance string, zone *time.Location) (intervals []evidence.Interval, restarts []time.Time) {
	var processes []*process
	var last *process
	for at, now := range t.inOrder() {
		started := now.Of(families.ProcessStart).Count()
		same := slices.IndexFunc(processes, func(p *process) bool { return math.Abs(p.started-started) <= startJitter })
		p := last
		switch {
		case same >= 0:
			p = processes[same]
		case last == nil || started > 0 && last.started > 0 && !last.succeededBy(started):
			p = &process{started: started, known: map[evidence.Labels]evidence.Series{}}
			processes = append(processes, p)
		}
		if len(p.known) > 0 {
			interval := evidence.Interval{Instance: instance, Start: p.seen.Time().In(zone), Elapsed: at.Sub(p.seen)}
			if restart, restarted := restartIn(interval, p.known, now); restarted {
				restarts = append(restarts, restart.In(zone))
				// The ended process is kept: behind a balancer it may answer again.
				p = &process{started: started, known: lingering(p.known, now)}
				processes = slices.Insert(processes, 0, p)
			}
			interval.Series = growth(p.known, now)
			intervals = append(intervals, interval)
		}
		for _, s := range now {
			p.known[s.Labels] = s
		}
		p.started, p.seen, last = cmp.Or(started, p.started), at, p
	}
	return intervals, restarts
}

// succeededBy is false for a process that was running already when this one was last seen.
func (p *process) succeededBy(started float64) bool {
	return started > p.started && time.Unix(int64(started), 0).After(p.seen.Time().Add(-clockSkew))
}

// inOrder gives each scrape's series.
func (t *totals) inOrder() iter.Seq2[model.Time, series.Set] {
	order := slices.SortedFunc(maps.Keys(t.series), series.Compare)
	bounds := make([][]float64, len(order))
	for i, labels := range order {
		bounds[i] = slices.Sorted(maps.Keys(t.series[labels].buckets))
	}
	return func(yield func(model.Time, series.Set) bool) {
		for _, at := range slices.Sorted(maps.Keys(t.scrapes)) {
			now := make(series.Set, 0, len(order))
			for i, labels := range order {
				if s := t.read(t.scrapes[at], labels, bounds[i]); !math.IsNaN(s.Value) {
					now = append(now, s)
				}
			}
			if !yield(at, now) {
				return
			}
		}
	}
}

func (t *totals) read(r row, labels evidence.Labels, bounds []float64) evidence.Series {
	c := t.series[labels]
	s := evidence.Series{Labels: labels, Value: r.at(c.value)}
	if sum := r.at(c.sum); !math.IsNaN(sum) {
		s.Sum = sum
	}
	for _, bound := range bounds {
		if count := r.at(c.buckets[bound]); !math.IsNaN(count) {
			s.Buckets = append(s.Buckets, evidence.Bucket{UpTo: bound, Count: count})
		}
	}
	return s
}

// A process's start is derived from the boot time, which moves by this many seconds as the clock is adjusted.
const startJitter = 2

// restartIn goes by the process's start. Where that is not kept, most counters falling at once tell of it, but not when.
func restartIn(interval evidence.Interval, before map[evidence.Labels]evidence.Series, now series.Set) (time.Time, bool) {
	was, is := before[evidence.Labels{Family: families.ProcessStart}].Value, now.Of(families.ProcessStart).Count()
	if was > 0 && is > 0 {
		return time.UnixMilli(int64(is * 1000)), is > was+startJitter
	}
	var fell, rose int
	for _, s := range now {
		switch earlier, seen := before[s.Labels]; {
		case !seen || families.IsGauge(s.Family):
		case s.Value < earlier.Value:
			fell++
		case s.Value > earlier.Value:
			rose++
		}
	}
	return interval.End().Add(-time.Second - time.Millisecond), fell > rose
}

// lingering keeps the series of an ended process that are still given, as they are for five minutes where nothing marks them stale.
func lingering(before map[evidence.Labels]evidence.Series, now series.Set) map[evidence.Labels]evidence.Series {
	kept := map[evidence.Labels]evidence.Series{}
	for _, s := range now {
		if was := before[s.Labels]; was.Value == s.Value && was.Sum == s.Sum {
			kept[s.Labels] = was
		}
	}
	return kept
}

// growth has the counters that grew, and the gauges.
func growth(before map[evidence.Labels]evidence.Series, now series.Set) (grown []evidence.Series) {
	for i, s := range now {
		if families.IsGauge(s.Family) {
			// One zero shows that the family is kept.
			if s.Value != 0 || i == 0 || now[i-1].Family != s.Family {
				grown = append(grown, s)
			}
			continue
		}
		if was := before[s.Labels]; was.Value > 0 {
			s.Value, s.Sum, s.Buckets = s.Value-was.Value, s.Sum-was.Sum, series.AddBuckets(s.Buckets, was.Buckets, -1)
		}
		if s.Value > 0 && consistent(s) {
			grown = append(grown, s)
		}
	}
	return grown
}

// consistent is false for a histogram whose parts are from different scrapes, as remote write and replicas can give them.
// A count that is ahead of its buckets would read as observations slower than any bound.
func consistent(s evidence.Series) bool {
	var least, bound, below float64
	for _, bucket := range append(slices.Clip(s.Buckets), evidence.Bucket{Count: s.Value}) {
		if bucket.Count < below {
			return false
		}
		least += (bucket.Count - below) * bound
		bound, below = bucket.UpTo, bucket.Count
	}
	const rounding = 1e-3
	// A sum of zero is one that was dropped.
	return s.Sum == 0 || least <= s.Sum+rounding
}
