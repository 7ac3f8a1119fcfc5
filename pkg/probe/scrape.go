package probe

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// scraper holds the first scrape, which runs beside the probes because /metrics hangs when etcd does.
type scraper struct {
	// gathered is closed once the server has taken its snapshot, and done once we have read it.
	gathered, done chan struct{}
	began          time.Time
	abandon        context.CancelFunc
	first, latest  scrape
}

type scrape struct {
	*metrics.Snapshot
	at   time.Time
	took time.Duration
}

func (s *scraper) succeeded() bool {
	select {
	case <-s.done:
		return s.first.Snapshot != nil
	default:
		return false
	}
}

func (g *gatherer) scrape(ctx context.Context, onHeaders func()) (got scrape) {
	p := readURL(evidence.ProbeScrape, "/metrics")
	p.request = p.request.Accepting(metrics.Accept).Caller()
	got.took = g.stream(ctx, p, func(response *http.Response) (err error) {
		got.at = time.Now()
		onHeaders()
		got.Snapshot, err = metrics.Read(response.Body, response.Header)
		return err
	}).Elapsed
	if got.Snapshot != nil {
		g.noteProcess(got.ProcessStart)
	}
	return got
}

func (g *gatherer) startScrape(ctx context.Context) {
	s := &g.scraper
	s.gathered, s.done, s.began = make(chan struct{}), make(chan struct{}), time.Now()
	ctx, s.abandon = context.WithCancel(ctx)
	gathered := sync.OnceFunc(func() { close(s.gathered) })
	go func() {
		defer close(s.done)
		defer gathered()
		s.first = g.scrape(ctx, gathered)
	}()
}

// The first scrape is given this long before the dry runs, so that they fall
// inside the interval, and a large cluster's this long in all.
const (
	scrapeHeadStart = time.Second
	scrapePatience  = 2500 * time.Millisecond
)

// awaitScrape waits until the first scrape is gathered, or has had the given time since it began.
func (g *gatherer) awaitScrape(ctx context.Context, age time.Duration) bool {
	return await(ctx, g.scraper.gathered, max(time.Until(g.scraper.began.Add(g.patience(age))), time.Millisecond))
}

// lookAgain lingers when the first scrape shows failures that no dry run can
// repeat and that healthy clusters never have, to see whether they go on.
func (g *gatherer) lookAgain(ctx context.Context) {
	grave := func(s evidence.Series) bool {
		return s.Family == evidence.Transforms && s.Outcome != "OK" || s.Family == evidence.EtcdCalls && s.Outcome == "ResourceExhausted"
	}
	if g.Window == 0 && g.scraper.succeeded() && slices.ContainsFunc(g.scraper.first.Series, grave) {
		g.Progress("checking whether past storage errors go on")
		deadline, _ := ctx.Deadline()
		// A cache that cannot decrypt its objects tries again every second or two.
		await(ctx, nil, min(2500*time.Millisecond, time.Until(deadline)/2))
	}
}

// finishScrapes takes the scrape after the probes, if the first one comes before it has that age.
func (g *gatherer) finishScrapes(ctx context.Context, age time.Duration) {
	s := &g.scraper
	if g.awaitScrape(ctx, age) {
		await(ctx, s.done, g.patience(3*time.Second))
	}
	s.abandon()
	if <-s.done; s.first.Snapshot == nil {
		return
	}
	s.latest = s.first
	g.run.Metrics = &evidence.Metrics{History: s.first.Series}
	if s.first.ProcessStart != 0 {
		g.run.Metrics.ProcessStart = time.Unix(int64(s.first.ProcessStart), 0).UTC()
	}
	g.run.Metrics.Probing = g.nextInterval(ctx)
}

// nextInterval scrapes again and subtracts the latest scrape.
func (g *gatherer) nextInterval(ctx context.Context) *evidence.Interval {
	s := &g.scraper
	ctx, cancel := context.WithTimeout(ctx, g.patience(2*time.Second+2*s.first.took))
	defer cancel()
	before := s.latest
	// Behind a balancer that picks a backend for each request, another try may reach the same one.
	for range 3 {
		after := g.scrape(ctx, func() {})
		if after.Snapshot == nil {
			g.run.Metrics.Gap = "a later scrape gave no answer"
			return nil
		}
		s.latest = after
		series, err := metrics.Subtract(after.Snapshot, before.Snapshot)
		if err == nil {
			g.run.Metrics.Gap = ""
			return &evidence.Interval{Start: before.at.UTC(), Elapsed: after.at.Sub(before.at), Series: series}
		}
		g.run.Metrics.Gap = err.Error()
	}
	return nil
}

// observeWindow lets other clients' traffic fill the counters. On Ctrl-C it reports the part that has passed.
func (g *gatherer) observeWindow(ctx context.Context, deadline time.Time) {
	if g.Window == 0 || g.run.Metrics == nil || ctx.Err() != nil {
		return
	}
	g.Progress("watching other clients' traffic for " + g.Window.String())
	await(ctx, nil, g.Window)
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	g.run.Metrics.Window = g.nextInterval(ctx)
}
