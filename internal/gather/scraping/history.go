package scraping

import (
	"context"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
)

// AwaitHistory is History once the first scrape has been read. Finish would wait as long, so this adds nothing to a run.
func (a *APIServer) AwaitHistory(ctx context.Context) series.Set {
	if a.Await(ctx, Patience) {
		session.Await(ctx, a.done, session.ShortWait)
	}
	return a.History()
}
