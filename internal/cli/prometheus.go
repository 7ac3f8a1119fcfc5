package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/reqpath/kubectl-reqpath/internal/gather/prometheus"
	"github.com/reqpath/kubectl-reqpath/internal/judge/episode"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// prometheusFlags say which Prometheus to query.
type prometheusFlags struct {
	address, selector string
	access            prometheus.Access
}

func (f *prometheusFlags) register(flags *pflag.FlagSet, usage string) {
	flags.StringVar(&f.address, "prometheus", "", usage)
	flags.StringVar(&f.selector, "selector", "", "Label matchers that pick one cluster in Prometheus, such as cluster=prod")
	flags.StringVar(&f.access.TokenFile, "prometheus-token-file", "", "File with a bearer token for a Prometheus at a URL")
	flags.StringVar(&f.access.CAFile, "prometheus-ca-file", "", "CA certificate of a Prometheus at a URL")
	flags.StringVar(&f.access.ConfigFile, "prometheus-http-config", "", "Prometheus HTTP client file, as for promtool: a password, a client certificate or OAuth")
	flags.StringArrayVar(&f.access.Headers, "prometheus-header", nil, `Header for a Prometheus at a URL, such as "X-Scope-OrgID: prod"`)
}

func (f prometheusFlags) hasAccess() bool {
	return f.access.TokenFile != "" || f.access.CAFile != "" || f.access.ConfigFile != "" || len(f.access.Headers) > 0
}

// historySource is a Prometheus, and one cluster in it.
type historySource struct {
	// server is nil where the way leads through cluster, to service or else to the usual one.
	server   *prometheus.Server
	cluster  *apiclient.Client
	service  string
	flags    []string
	selector prometheus.Selector
	// host is the cluster's, if the series are its own.
	host string
}

// openPrometheus sends nothing. It reads the kubeconfig only if the way leads through the cluster.
func (a *app) openPrometheus(f prometheusFlags) (source historySource, err error) {
	if source.selector, err = prometheus.ParseSelector(f.selector); err != nil {
		return source, fmt.Errorf("--selector: %w", err)
	}
	switch {
	case strings.Contains(f.address, "://"):
		source.server, err = prometheus.AtURL(f.address, f.access)
		return source, err
	case f.address != "" && !prometheus.IsService(f.address):
		return source, errors.New("--prometheus: write a URL such as http://localhost:9090, or namespace/service:port")
	case f.hasAccess():
		return source, errors.New("a token, a CA, a header or a client file for Prometheus needs --prometheus=URL")
	}
	target, err := a.cluster()
	if err != nil {
		return source, fmt.Errorf("%w; with --prometheus=URL no cluster is needed", err)
	}
	source.service, source.flags = f.address, a.clusterFlags()
	if server, err := url.Parse(target.config.Host); err == nil && f.selector == "" {
		source.host = server.Hostname()
	}
	source.cluster, err = apiclient.New(target.config)
	return source, err
}

// read logs in and finds the Service if need be, and reads a span within the timeout.
func (s historySource) read(ctx context.Context, span prometheus.Span, settings evidence.Settings, show func(string)) (_ *evidence.History, err error) {
	deadline := time.Now().Add(settings.Timeout)
	if s.cluster != nil {
		defer s.cluster.Close()
		var credential evidence.Credential
		credential, deadline = s.cluster.LogIn(ctx, settings.Timeout)
		if problem := credential.Plugin.Problem(); problem != "" {
			return nil, errors.New(problem + "; with --prometheus=URL no cluster is needed")
		}
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if s.cluster != nil {
		if s.server, err = prometheus.AtService(ctx, s.cluster, s.service, s.flags); err != nil {
			return nil, err
		}
	}
	return s.query(ctx, span, settings, show)
}

// query takes an overview, and looks closer at the edges of the episodes in it, the worst first.
func (s historySource) query(ctx context.Context, span prometheus.Span, settings evidence.Settings, show func(string)) (*evidence.History, error) {
	show("reading the range from Prometheus")
	reader, err := prometheus.Read(ctx, s.server, span, s.selector)
	if err != nil {
		return nil, err
	}
	soFar := func() *evidence.History {
		history := reader.History()
		history.Settings, history.Host = settings, s.host
		return history
	}
	history := soFar()
	if spans := spansOf(episode.WorthZooming(history)); len(spans) > 0 {
		show("finding when each episode began and ended")
		reader.LookCloser(ctx, history.Intervals, spans)
		history = soFar()
	}
	if spans := spansOf(episode.Overloads(history)); len(spans) > 0 {
		reader.ReadLoad(ctx, spans)
		history = soFar()
	}
	return history, nil
}

func spansOf(periods []episode.Span) (spans []prometheus.Span) {
	for _, period := range periods {
		spans = append(spans, prometheus.Span(period))
	}
	return spans
}

// withOnset asks Prometheus while a live run gathers, so that both keep one deadline. If Prometheus fails, only the onset is missing.
func (a *app) withOnset(
	ctx context.Context, f prometheusFlags, settings evidence.Settings, gather func() (*evidence.Run, error),
) (*evidence.Run, error) {
	if f.address == "" && (f.selector != "" || f.hasAccess()) {
		return nil, errors.New("--selector and the --prometheus-* flags need --prometheus")
	}
	if f.address == "" {
		return gather()
	}
	source, err := a.openPrometheus(f)
	if err != nil {
		return nil, err
	}
	// Waiting for the reader lets it end a credential plugin that it has started.
	var reader sync.WaitGroup
	defer reader.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var past *evidence.History
	asked := make(chan error, 1)
	reader.Go(func() {
		var err error
		now := time.Now()
		past, err = source.read(ctx, prometheus.Span{Start: now.Add(-defaultRange), End: now}, settings, func(string) {})
		asked <- err
	})
	run, err := gather()
	if err != nil {
		return nil, err
	}
	cause := diagnose.Judge(run).Cause
	if cause == nil {
		return run, nil
	}
	run.Onset = &evidence.Onset{Stage: string(cause.Stage), Culprit: cause.Culprit}
	select {
	case err = <-asked:
	case <-time.After(settings.Timeout / onsetWaitDivisor):
		err = errors.New("the answer of Prometheus did not come in time")
	}
	if err != nil {
		run.Onset.Problem = err.Error()
	} else {
		run.Onset.Began, run.Onset.AtLeast = onsetOf(*cause, diagnose.JudgeHistory(past))
	}
	return run, nil
}

// A finished diagnosis waits for its onset no longer than a third of --timeout.
const onsetWaitDivisor = 3

// An episode that ended this recently is taken to be the live fault: between two requests, nothing shows it.
const ongoingWithin = 5 * time.Minute

// onsetOf is the start of the latest episode with the cause's stage and culprit.
func onsetOf(cause diagnose.Finding, past *diagnose.History) (began time.Time, atLeast bool) {
	for _, e := range past.Episodes {
		// Calls that went well after its end show that it was another incident.
		margin := time.Duration(e.WithinSeconds * float64(time.Second))
		recovered := slices.ContainsFunc(e.Latency, func(p diagnose.LatencyPoint) bool { return p.Time.Sub(e.End) > margin })
		recent := e.End.IsZero() || past.Range.Until.Sub(e.End) <= ongoingWithin && !recovered
		// The live run may know the culprit where the metrics do not, or the reverse.
		sameCulprit := e.Finding.Culprit == cause.Culprit || e.Finding.Culprit == "" || cause.Culprit == ""
		if recent && e.Finding.Stage == cause.Stage && sameCulprit && e.Start.After(began) {
			began, atLeast = e.Start, e.BeganEarlier
		}
	}
	return began, atLeast
}
