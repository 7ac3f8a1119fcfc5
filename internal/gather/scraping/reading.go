package scraping

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// The second is the one metrics endpoint that is small. It has the start time of the process, which tells apiservers apart.
const MetricsPath, IdentityPath = "/metrics", "/metrics/slis"

// Reading is one scrape. It has no Snapshot if that failed.
type Reading struct {
	*metrics.Snapshot
	evidence.Exchange
	// At is when the server had gathered its metrics.
	At time.Time
}

// Since is what one apiserver counted between an earlier reading and this one.
func (r Reading) Since(before Reading) (evidence.Interval, error) {
	grown, err := metrics.Subtract(r.Snapshot, before.Snapshot)
	interval := evidence.Interval{Start: before.At.UTC(), Elapsed: r.At.Sub(before.At), Series: grown}
	if r.ProcessStart != 0 {
		interval.Instance = strconv.FormatFloat(r.ProcessStart, 'f', -1, 64)
	}
	return interval, err
}

// Scrape reads the metrics of the apiserver behind one connection, for a caller who keeps its own pace.
func Scrape(ctx context.Context, s *session.Session, via *apiclient.Client, patience time.Duration) Reading {
	p := metricsProbe(evidence.ProbeScrape, MetricsPath)
	p.Via, p.Patience, p.Urgent = via, patience, true
	return read(ctx, s, p, func() {})
}

func metricsProbe(kind evidence.ProbeKind, path string) sender.Probe {
	return sender.URL(kind, apiclient.Get(path).Accepting(metrics.Accept).Caller())
}

// read sends a probe for an apiserver's metrics, and notes the process that answered.
func read(ctx context.Context, s *session.Session, p sender.Probe, onHeaders func()) (got Reading) {
	p.Unbudgeted = p.Kind == evidence.ProbeScrape
	p.Read = func(response *http.Response) (err error) {
		got.At = time.Now()
		onHeaders()
		got.Snapshot, err = metrics.Read(response.Body, response.Header)
		if err == nil && p.Kind == evidence.ProbeScrape && !series.Set(got.Series).FromAPIServer() {
			got.Snapshot, err = nil, errors.New("a gateway answers with metrics of its own")
		}
		return err
	}
	got.Exchange = s.Send(ctx, p).Exchange
	if got.Snapshot != nil && got.ProcessStart != 0 {
		s.Note(func(run *evidence.Run) {
			run.Processes = sets.List(sets.New(run.Processes...).Insert(got.ProcessStart))
		})
	}
	return got
}

// Identify returns the start time of the apiserver behind a connection, or 0.
func Identify(ctx context.Context, s *session.Session, via *apiclient.Client) (processStart float64) {
	p := metricsProbe(evidence.ProbeLookup, IdentityPath)
	p.Via, p.Patience = via, s.Patience(session.ShortWait)
	if got := read(ctx, s, p, func() {}); got.Snapshot != nil {
		return got.ProcessStart
	}
	return 0
}
