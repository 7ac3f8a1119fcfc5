package scraping

import (
	"context"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
)

// Reading is one scrape. It has no Snapshot if that failed.
type Reading struct {
	*metrics.Snapshot
	evidence.Exchange
	// At is when the server had gathered its metrics.
	At time.Time
}

// Scrape reads a metrics endpoint of the apiserver behind one connection, for a caller who keeps its own pace.
func Scrape(ctx context.Context, s *session.Session, via *apiclient.Client, path string, patience time.Duration) (r Reading) {
	p := metricsProbe(evidence.ProbeLookup, path)
	if path == "/metrics" {
		p.Kind = evidence.ProbeScrape
	}
	p.Via, p.Patience, p.Urgent = via, patience, true
	p.Amend = func(exchange *evidence.Exchange) { r.Exchange = *exchange }
	got := read(ctx, s, p, func() {})
	r.Snapshot, r.At = got.Snapshot, got.at
	return r
}
