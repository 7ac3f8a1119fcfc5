// Package probe talks to a cluster and records what happened. It judges nothing.
package probe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options says what to examine. The zero value probes the namespace "default" with the usual thresholds.
type Options struct {
	evidence.Settings
	Namespace string
	// NamespaceChosen permits dry runs in a kube-* namespace, because the user asked for it by name.
	NamespaceChosen bool
	// WebhookMetrics says where webhooks keep their own metrics, when that cannot be found.
	WebhookMetrics []WebhookMetrics
	// Apply, if set, is followed by dry run in place of the sample objects.
	Apply *Apply
	// Progress is told each step as it begins, and "" when the terminal is needed for a login.
	Progress func(step string)
}

func (o Options) withDefaults() Options {
	o.WarnAfter = cmp.Or(o.WarnAfter, evidence.DefaultWarnAfter)
	o.SlowAfter = cmp.Or(o.SlowAfter, evidence.DefaultSlowAfter)
	o.Timeout = cmp.Or(o.Timeout, evidence.DefaultTimeout)
	if o.Namespace == "" || strings.HasPrefix(o.Namespace, "kube-") && !o.NamespaceChosen && !o.Deep && o.Apply == nil {
		o.Namespace = metav1.NamespaceDefault
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	return o
}

// gatherer is the state of one run.
type gatherer struct {
	Options
	client  *apiclient.Client
	pace    *pace
	scraper scraper
	// tasks are all the goroutines, including those that a round stopped waiting for.
	tasks sync.WaitGroup
	// first is the exchange that proved the connection, set before any round.
	first evidence.Exchange

	mu       sync.Mutex
	run      evidence.Run
	sent     []sentProbe
	handlers []*handlerScrape
}

// Run probes the cluster until it is done, the timeout passes or ctx ends, and
// returns what it saw. A fault of the cluster is evidence; an error means that config is unusable.
func Run(ctx context.Context, config *rest.Config, options Options) (*evidence.Run, error) {
	client, err := apiclient.New(config)
	if err != nil {
		return nil, err
	}
	options = options.withDefaults()
	g := &gatherer{Options: options, client: client, pace: newPace(), run: evidence.Run{
		Started: time.Now().UTC(), Settings: options.Settings,
		Target: evidence.Target{
			Server: client.Server(), Proxy: client.Proxy(), Insecure: config.Insecure,
			Namespace: options.Namespace, As: config.Impersonate.UserName, RequestTimeout: config.Timeout,
		},
	}}
	g.listObjects()
	g.gather(ctx)
	g.client.Close()

	if ctx.Err() != nil {
		g.run.Cut = evidence.CutByInterrupt
	}
	slices.SortStableFunc(g.sent, func(a, b sentProbe) int { return a.record.Start.Compare(b.record.Start) })
	for _, sent := range g.sent {
		sent.record.Matches = g.matching(sent.probe)
		g.run.Probes = append(g.run.Probes, sent.record)
	}
	g.run.Requests, g.run.Elapsed = client.Sent(), time.Since(g.run.Started)
	return &g.run, nil
}

func (g *gatherer) gather(interruptible context.Context) {
	deadline, usable := g.resolveCredential(interruptible)
	if !usable {
		return
	}
	whole, cancel := context.WithDeadline(interruptible, deadline)
	defer cancel()
	// The last scrape names the webhook that a pending probe waits for, so time is kept for it.
	probing, stop := context.WithDeadline(whole, deadline.Add(-min(g.Timeout/10, time.Second)))
	defer stop()

	reached := g.connect(probing)
	// A large cluster's first scrape may outlast healthy probes. With etcd frozen it never comes.
	var scrapeAge time.Duration
	if reached && g.examine(probing, whole) {
		scrapeAge = max(scrapePatience, min(g.Window, 10*time.Second))
	}
	if errors.Is(probing.Err(), context.DeadlineExceeded) {
		g.locked(func() { g.run.Cut = evidence.CutByDeadline })
	}
	stop()
	g.tasks.Wait()
	if !reached {
		return
	}
	g.Progress("reading metrics")
	g.round(whole, 0, g.checkStillThere, func(ctx context.Context) { g.finishScrapes(ctx, scrapeAge) })
	g.observeWindow(interruptible, deadline.Add(g.Window))
	closing, cancel := context.WithDeadline(interruptible, deadline.Add(g.Window))
	defer cancel()
	g.round(closing, 0, g.checkStillThere, g.finishHandlerScrapes)
}

// examine runs the rounds; each is planned from what the ones before it saw.
func (g *gatherer) examine(ctx, whole context.Context) (etcdAnswers bool) {
	g.Progress("reading identity, permissions and webhooks")
	g.startScrape(whole)
	surveyed := g.round(ctx, g.patience(3*time.Second), g.survey()...)
	g.awaitScrape(ctx, scrapeHeadStart)
	g.round(ctx, g.patience(2*time.Second), g.namedHandlerScrapes()...)

	g.Progress("sending dry runs")
	if !g.walkPath(ctx) {
		// If this hangs as well, the fault lies before etcd.
		g.round(ctx, g.patience(2*time.Second), g.task(g.cachedRead()))
		return false
	}
	await(ctx, surveyed, g.patience(5*time.Second))
	if g.Write {
		g.Progress("writing the canaries")
		g.round(ctx, 0, g.canaries()...)
	}
	g.confirm(ctx)
	g.resample(ctx)
	g.lookAgain(ctx)
	return true
}

type task = func(context.Context)

// round runs tasks at once, and waits for them for at most patience, or without
// limit if that is 0. Those still running go on, and close done when they end.
func (g *gatherer) round(ctx context.Context, patience time.Duration, tasks ...task) (done chan struct{}) {
	var running sync.WaitGroup
	for _, run := range tasks {
		running.Go(func() { run(ctx) })
	}
	done = make(chan struct{})
	g.tasks.Go(func() { running.Wait(); close(done) })
	if patience == 0 {
		<-done
	} else {
		await(ctx, done, patience)
	}
	return done
}

// await reports whether done was closed in time.
func await(ctx context.Context, done <-chan struct{}, patience time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return false
}

// patience stretches a wait for a cluster where every request is slow.
func (g *gatherer) patience(base time.Duration) time.Duration { return base + 3*g.first.Elapsed }

func (g *gatherer) locked(access func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	access()
}
