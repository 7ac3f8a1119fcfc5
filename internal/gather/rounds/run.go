// Package rounds puts the kinds of gathering in order: for one run, for the monitor's cycles, and for top.
package rounds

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

	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/named"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options are those of probe.Options, which describes them.
type Options struct {
	evidence.Settings
	Namespace       string
	NamespaceChosen bool
	WebhookMetrics  []scraping.Source
	Apply           *apply.Options
	Request         *named.Request
	Progress        func(step string)
	Authenticated   func()
	Interim         func(soFar *evidence.Run)
}

// Run is one full run. See probe.Run.
func Run(ctx context.Context, config *rest.Config, options Options) (*evidence.Run, error) {
	if err := options.Request.Validate(); err != nil {
		return nil, err
	}
	through, err := sender.New(config)
	if err != nil {
		return nil, err
	}
	defer through.Close()
	run := runOver(ctx, through, options)
	if run.Request != nil && run.Request.Mistake != "" {
		return nil, errors.New(run.Request.Mistake)
	}
	if run.Manifest != nil && run.Manifest.Release != nil && run.Manifest.Release.Mistake != "" {
		return nil, errors.New(run.Manifest.Release.Mistake)
	}
	return run, nil
}

// runOver is one run over a sender, which may go on to serve others.
func runOver(ctx context.Context, through *sender.Sender, options Options) *evidence.Run {
	r := newRounds(through, options)
	stop := r.showEvery(interimEvery, options.Interim)
	r.gather(ctx, r.examine)
	stop()
	return r.Finish(ctx)
}

func newRounds(through *sender.Sender, options Options) *rounds {
	options = options.withDefaults()
	s := session.New(through, options.Settings, options.Namespace, options.Progress)
	r := &rounds{Session: s, scraper: scraping.NewAPIServer(s), authenticated: options.Authenticated}
	r.handlers = &scraping.Webhooks{Session: s, Named: slices.Clone(options.WebhookMetrics)}
	switch {
	case options.Apply != nil:
		r.apply = &apply.Input{
			Options: *options.Apply, NamespaceChosen: options.NamespaceChosen, Measured: r.scraper.Succeeded, Suspect: r.handlers.BeginAmong,
		}
		r.apply.List(s)
	case options.Request != nil:
		r.named = &named.Input{Request: *options.Request, Measured: r.scraper.Succeeded}
		r.named.Announce(s)
	}
	return r
}

func (o Options) withDefaults() Options {
	o.WarnAfter = cmp.Or(o.WarnAfter, evidence.DefaultWarnAfter)
	o.SlowAfter = cmp.Or(o.SlowAfter, evidence.DefaultSlowAfter)
	o.Timeout = cmp.Or(o.Timeout, evidence.DefaultTimeout)
	chosen := o.NamespaceChosen || o.Deep || o.Apply != nil || o.Request != nil
	if o.Namespace == "" || strings.HasPrefix(o.Namespace, "kube-") && !chosen {
		o.Namespace = metav1.NamespaceDefault
	}
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	return o
}

// interimEvery is how often Options.Interim is called.
const interimEvery = 500 * time.Millisecond

// showEvery gives show the evidence so far, until stop is called. show may be nil.
func (r *rounds) showEvery(interval time.Duration, show func(*evidence.Run)) (stop func()) {
	if show == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		for session.Await(ctx, nil, interval); ctx.Err() == nil; session.Await(ctx, nil, interval) {
			show(r.SoFar())
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}
