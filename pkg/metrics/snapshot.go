// Package metrics reads scrapes and subtracts them, and hides how metric names drift between releases.
package metrics

import (
	"errors"
	"io"
	"net/http"

	"github.com/reqpath/kubectl-reqpath/internal/gather/exposition"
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

// Accept is the header to scrape with: protobuf, or text where that is all there is.
const Accept = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited,text/plain;version=0.0.4;q=0.5"

// Read decodes an answer from /metrics, given its headers.
func Read(body io.Reader, header http.Header) (*Snapshot, error) {
	scrape, err := exposition.ReadAPIServer(body, header)
	if err != nil {
		return nil, err
	}
	return &Snapshot{scrape.ProcessStart, scrape.Series, header.Get("Process-Start-Time-Unix")}, nil
}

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
