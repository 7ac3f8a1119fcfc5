package rounds

import (
	"context"
	"errors"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/connection"
	"github.com/reqpath/kubectl-reqpath/internal/gather/load"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/replay"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// The last scrape names the webhook that a pending probe waits for, so a tenth of the run is kept for it, up to a second.
	lastScrapeShare, lastScrapeTime = 10, time.Second
	// Where every request is slow, up to a fifth is kept: enough for a canary's delete and two tries at the scrape.
	slowScrapeShare, requestsAfterProbes = 5, 3
	// The report on a long manifest may keep up to a quarter of the run.
	judgingShare = 4
)

// rounds is the order of one run. Each round is planned from what the ones before it saw.
type rounds struct {
	*session.Session
	scraper  *scraping.APIServer
	handlers *scraping.Webhooks
	load     load.Attribution
	// apply is nil without -f.
	apply *apply.Input
	// authenticated may be nil.
	authenticated func()
	// named is nil unless the user named a request.
	named *named.Input
	// readsAll keeps the reads off the path in a run on an overloaded apiserver too.
	readsAll bool
	// repeated is true once a probe has been sent again.
	repeated bool
}

// gather connects, examines the cluster if that works, and reads the metrics.
func (r *rounds) gather(interruptible context.Context, examine func(sending, whole context.Context) (etcdAnswers bool)) {
	deadline, usable := connection.Credential(interruptible, r.Session)
	if r.authenticated != nil {
		r.authenticated()
	}
	if !usable {
		return
	}
	if r.apply != nil {
		deadline = deadline.Add(-min(r.apply.JudgingTime(), r.Timeout/judgingShare))
	}
	whole, cancel := context.WithDeadline(interruptible, deadline)
	defer cancel()
	sending, cancel := context.WithDeadline(whole, deadline.Add(-min(r.Timeout/lastScrapeShare, lastScrapeTime)))
	defer cancel()
	sending, stop := context.WithCancelCause(sending)

	reached := connection.Open(sending, r.Session)
	defer r.keepTimeForSlowScrape(deadline, stop).Stop()
	etcdAnswers := reached && examine(sending, whole)
	if errors.Is(context.Cause(sending), context.DeadlineExceeded) {
		r.Note(func(run *evidence.Run) { run.Cut = evidence.CutByDeadline })
	}
	stop(nil)
	r.Wait()
	if !reached {
		return
	}
	r.load.BeforeLastScrape(whole, r.Session, r.scraper.SinceStart(), etcdAnswers)
	r.Progress("reading metrics")
	r.Begin(whole, connection.CheckStillThere)
	r.scraper.Finish(whole, etcdAnswers)
	r.Wait()

	closing, cancel := context.WithDeadline(interruptible, deadline.Add(r.Window))
	defer cancel()
	metrics := r.Seen().Metrics
	sampled := r.Begin(closing, func(ctx context.Context, s *session.Session) { r.load.AfterLastScrape(ctx, s, metrics) })
	r.scraper.ObserveWindow(closing)
	if r.isPlain() && !r.load.Off {
		r.Begin(closing, replay.FindLoops)
	}
	<-sampled
	r.Begin(closing, connection.CheckStillThere)
	r.handlers.Finish(closing)
	r.Wait()
}

// keepTimeForSlowScrape stops the probes early where every request is slow. The last scrape tells more than they would.
func (r *rounds) keepTimeForSlowScrape(deadline time.Time, stop context.CancelCauseFunc) *time.Timer {
	kept := min(requestsAfterProbes*r.FirstAnswer, r.Timeout/slowScrapeShare)
	return time.AfterFunc(time.Until(deadline)-kept, func() {
		if r.scraper.Succeeded() {
			stop(context.DeadlineExceeded)
		}
	})
}
