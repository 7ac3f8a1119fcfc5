package exposition

import (
	"io"
	"math"
	"net/http"

	dto "github.com/prometheus/client_model/go"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Scrape is the series that we use of one answer, sorted by their labels. ProcessStart is in Unix seconds, or 0.
type Scrape struct {
	ProcessStart float64
	Series       []evidence.Series
}

// ReadAPIServer decodes an apiserver's answer.
func ReadAPIServer(body io.Reader, header http.Header) (Scrape, error) {
	return read(body, header, families.Wanted, func(family string, metric *dto.Metric) []evidence.Labels {
		return families.Identify(family, func(name string) string { return label(metric, name) })
	})
}

// labeller lists those of our series toward which an exported one counts.
type labeller func(family string, metric *dto.Metric) []evidence.Labels

func read(body io.Reader, header http.Header, wants func(family string) bool, labelsOf labeller) (scrape Scrape, err error) {
	const processStart = "process_start_time_seconds"
	totals := map[evidence.Labels]evidence.Series{}
	err = decode(body, header, visitor{
		wants: func(family string) bool { return family == processStart || wants(family) },
		visit: func(family string, metric *dto.Metric) {
			if family == processStart {
				scrape.ProcessStart = value(metric)
				return
			}
			for _, labels := range labelsOf(family, metric) {
				totals[labels] = accumulate(totals[labels], labels, metric)
			}
		},
	})
	scrape.Series = series.Sorted(totals)
	return scrape, err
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
	if !families.KeepsBuckets(labels.Family) {
		return total
	}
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
