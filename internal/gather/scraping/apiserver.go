// Package scraping reads the metrics of the apiserver and of webhooks, before and after the probes.
package scraping

import (
	"context"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// HeadStart is given to the first scrape, so that the dry runs fall inside the interval.
	HeadStart = time.Second
	// Patience is enough for a large cluster's scrape. A run that waits for --window anyway gives it up to windowPatience.
	Patience, windowPatience = 2500 * time.Millisecond, 10 * time.Second
	// A cache that cannot decrypt its objects tries again every second or two.
	cacheRetry = 2500 * time.Millisecond
)

// APIServer scrapes /metrics. The first scrape runs beside the probes, because it hangs when etcd does.
type APIServer struct {
	s *session.Session
	// gathered is closed once the server has taken its snapshot, and done once we have read it.
	gathered, done chan struct{}
	began          time.Time
	abandon        context.CancelFunc
	first          Reading
	// latest has each apiserver's last scrape. It belongs to the first scrape's goroutine until done is closed.
	latest Sweep
	// metrics is nil until the first scrape is in the evidence.
	metrics *evidence.Metrics
}

func NewAPIServer(s *session.Session) *APIServer {
	return &APIServer{s: s, gathered: make(chan struct{}), done: make(chan struct{})}
}

// Succeeded reports whether the first scrape has been read.
func (a *APIServer) Succeeded() bool {
	select {
	case <-a.done:
		return a.first.Snapshot != nil
	default:
		return false
	}
}

// SinceStart is the first scrape, or nothing until it has succeeded.
func (a *APIServer) SinceStart() series.Set {
	if !a.Succeeded() {
		return nil
	}
	return a.first.Series
}

func (a *APIServer) Start(ctx context.Context) {
	a.began = time.Now()
	ctx, a.abandon = context.WithCancel(ctx)
	gathered := sync.OnceFunc(func() { close(a.gathered) })
	go func() {
		defer close(a.done)
		defer gathered()
		gateway := a.s.Controls().Gateway
		a.first = read(ctx, a.s, metricsProbe(evidence.ProbeScrape, MetricsPath), func() {
			if !gateway {
				gathered()
			}
		})
		if a.first.Snapshot == nil {
			return
		}
		a.latest = Sweep{a.first.ProcessStart: a.first}
		if gateway {
			a.findAPIServers(ctx)
			a.complete(ctx, a.latest, a.s.Seen().Processes, maxScrapes)
		}
	}()
}

// Await waits until the first scrape is gathered, or has had the given time since it began.
func (a *APIServer) Await(ctx context.Context, age time.Duration) bool {
	return session.Await(ctx, a.gathered, max(time.Until(a.began.Add(a.s.Patience(age))), time.Millisecond))
}

// WaitForStorageErrors lingers when the first scrape shows failures that no dry run can
// repeat and that healthy clusters never have, to see whether they go on.
func (a *APIServer) WaitForStorageErrors(ctx context.Context) {
	undecrypted, full := a.SinceStart().Of(evidence.Transforms).NotEnding("OK"), a.SinceStart().Of(evidence.EtcdCalls).Ending("ResourceExhausted")
	if a.s.Window == 0 && len(undecrypted)+len(full) > 0 {
		a.s.Progress("checking whether past storage errors go on")
		session.Await(ctx, nil, min(cacheRetry, session.TimeLeft(ctx)/2))
	}
}

// Finish takes the scrape after the probes. A large cluster's first scrape may outlast healthy probes; with etcd frozen it never comes.
func (a *APIServer) Finish(ctx context.Context, etcdAnswers bool) {
	var age time.Duration
	if etcdAnswers {
		age = max(Patience, min(a.s.Window, windowPatience))
	}
	if a.Await(ctx, age) {
		session.Await(ctx, a.done, a.s.Patience(session.AnswerWait))
	}
	a.abandon()
	<-a.done
	if !a.Succeeded() {
		return
	}
	a.metrics = &evidence.Metrics{SinceStart: a.first.Series}
	if a.first.ProcessStart != 0 {
		a.metrics.ProcessStart = time.Unix(int64(a.first.ProcessStart), 0).UTC()
	}
	a.metrics.Probing, a.metrics.Gap = a.nextIntervals(ctx)
	a.s.Note(func(run *evidence.Run) { run.Metrics = a.metrics })
}

// CountsFrom is when the last apiserver took its first snapshot. It is zero without metrics.
func (a *APIServer) CountsFrom(ctx context.Context) (from time.Time) {
	if a.Await(ctx, Patience) && session.Await(ctx, a.done, session.ShortWait) {
		for _, first := range a.latest {
			if first.At.After(from) {
				from = first.At
			}
		}
	}
	return from
}

// ObserveWindow lets other clients' traffic fill the counters. On Ctrl-C it reports the part that has passed.
func (a *APIServer) ObserveWindow(ctx context.Context) {
	if a.s.Window == 0 || a.metrics == nil || ctx.Err() != nil {
		return
	}
	a.s.Progress("watching other clients' traffic for " + a.s.Window.String())
	session.Await(ctx, nil, a.s.Window)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), session.TimeLeft(ctx))
	defer cancel()
	a.metrics.Window, a.metrics.Gap = a.nextIntervals(ctx)
}

// AwaitSinceStart is SinceStart once the first scrape has been read. Finish would wait as long, so this adds nothing to a run.
func (a *APIServer) AwaitSinceStart(ctx context.Context) series.Set {
	if a.Await(ctx, Patience) {
		session.Await(ctx, a.done, session.ShortWait)
	}
	return a.SinceStart()
}

// Uptime is how long the apiserver has run, or 0 until the first scrape has succeeded.
func (a *APIServer) Uptime() time.Duration {
	if !a.Succeeded() {
		return 0
	}
	return a.first.At.Sub(time.Unix(int64(a.first.ProcessStart), 0))
}
