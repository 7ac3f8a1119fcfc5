// Package metrics reads scrapes and subtracts them, and hides how metric names drift between releases.
package metrics

import (
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Snapshot is one scrape of an apiserver, cut down to the families that judging uses.
type Snapshot struct {
	// ProcessStart is in Unix seconds, or 0 where the platform does not export it.
	ProcessStart float64
	// Series are sorted by their labels.
	Series []evidence.Series

	startHeader string
}

const processStart = "process_start_time_seconds"

// Read decodes an answer from /metrics, given its headers.
func Read(body io.Reader, header http.Header) (*Snapshot, error) {
	snapshot := &Snapshot{startHeader: header.Get("Process-Start-Time-Unix")}
	totals := map[evidence.Labels]evidence.Series{}
	err := decode(body, header, visitor{
		wants: func(family string) bool {
			return families.Wanted(family) || describesLoad(family) || family == processStart
		},
		visit: func(family string, metric *dto.Metric) {
			addLoad(totals, family, metric)
			if family == processStart {
				snapshot.ProcessStart = value(metric)
			} else if labels, kept := families.Identify(family, func(name string) string { return label(metric, name) }); kept {
				totals[labels] = accumulate(totals[labels], labels, metric)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	snapshot.Series = sortedSeries(totals)
	return snapshot, nil
}

func sortedSeries(totals map[evidence.Labels]evidence.Series) []evidence.Series {
	all := slices.AppendSeq(make([]evidence.Series, 0, len(totals)), maps.Values(totals))
	slices.SortFunc(all, func(a, b evidence.Series) int { return series.Compare(a.Labels, b.Labels) })
	return all
}

// accumulate adds a series to the total of those that differ only in labels that we drop.
func accumulate(total evidence.Series, labels evidence.Labels, metric *dto.Metric) evidence.Series {
	first := total.Labels != labels
	total.Labels = labels
	histogram := metric.GetHistogram()
	switch {
	case !finite(value(metric)) || !finite(histogram.GetSampleSum()):
		return total
	case labels.Family == evidence.ObjectCount && !first:
		total.Value = max(total.Value, value(metric))
	default:
		total.Value += value(metric) + observations(histogram)
	}
	total.Sum += histogram.GetSampleSum()
	var buckets []evidence.Bucket
	for _, bucket := range histogram.GetBucket() {
		// Text has a +Inf bucket and protobuf has none; the count stands for it.
		if finite(bucket.GetUpperBound()) {
			count := float64(bucket.GetCumulativeCount()) + bucket.GetCumulativeCountFloat()
			buckets = append(buckets, evidence.Bucket{UpTo: bucket.GetUpperBound(), Count: count})
		}
	}
	if !first {
		buckets = series.AddBuckets(total.Buckets, buckets, 1)
	}
	total.Buckets = buckets
	return total
}

func observations(histogram *dto.Histogram) float64 {
	return float64(histogram.GetSampleCount()) + histogram.GetSampleCountFloat()
}

func finite(x float64) bool { return !math.IsInf(x, 0) && !math.IsNaN(x) }

// Subtract returns the series that grew from before to after. It refuses
// scrapes of two processes, whose difference would mean nothing.
func Subtract(after, before *Snapshot) ([]evidence.Series, error) {
	if after.ProcessStart != before.ProcessStart || after.startHeader != before.startHeader {
		return nil, errors.New("the scrapes came from different apiserver processes")
	}
	earlier := make(map[evidence.Labels]evidence.Series, len(before.Series))
	for _, was := range before.Series {
		earlier[was.Labels] = was
	}
	var grown []evidence.Series
	for _, now := range after.Series {
		was := earlier[now.Labels]
		// Other series may shrink when a CRD is deleted; every request passes the filters.
		if now.Family == evidence.FilterTime && now.Value < was.Value {
			return nil, errors.New("the apiserver's counters fell between the scrapes")
		}
		if families.IsGauge(now.Family) || now.Value <= was.Value {
			continue
		}
		now.Value, now.Sum = now.Value-was.Value, now.Sum-was.Sum
		if was.Value > 0 {
			now.Buckets = series.AddBuckets(now.Buckets, was.Buckets, -1)
		}
		grown = append(grown, now)
	}
	return grown, nil
}
