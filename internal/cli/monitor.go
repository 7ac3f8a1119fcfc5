package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor/exporter"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	defaultInterval = 30 * time.Second
	// A scraper's request is one packet, and its connection is of use only until the next scrape.
	headerTimeout, idleTimeout = 10 * time.Second, 5 * time.Minute
)

type monitorFlags struct {
	// The thresholds, --ignore, --contexts, -o and --fail-on are those of diagnose.
	diagnoseFlags
	interval, duration time.Duration
	listen             string
	recorder           recorder
}

func newMonitor(a *app) *cobra.Command {
	var f monitorFlags
	cmd := &cobra.Command{
		Use:   "monitor",
		Short: "Keep diagnosing, and say when a finding begins, changes or ends",
		Long: `Send about 15 reads and dry runs every --interval, and a whole diagnose when they
show something new. Evidence adds up over cycles, so a rare failure is caught and
a one-off is not announced. Nothing is written to the cluster. --for, Ctrl-C and
SIGTERM end it with a summary. Exits 1 if something was slow or failing.`,
		Example: `  # Catch a fault that comes and goes, and keep the evidence
  kubectl reqpath monitor -n shop --save-dir runs

  # Watch several clusters through an upgrade
  kubectl reqpath monitor --contexts 'prod-*' --interval=10s --for=1h

  # Feed Prometheus and a log pipeline
  kubectl reqpath monitor --listen 127.0.0.1:9747 -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.monitor(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.DurationVar(&f.interval, "interval", defaultInterval, "Time from one cycle to the next")
	flags.DurationVar(&f.duration, "for", 0, "End after this long (default: never)")
	flags.StringVar(&f.listen, "listen", "", "Serve /metrics and /healthz at this HOST:PORT")
	flags.DurationVar(&f.settings.Timeout, "timeout", evidence.DefaultTimeout, "Deadline for each run")
	f.recorder.register(cmd)
	f.addThresholdFlags(cmd)
	a.addContexts(cmd, &f.contexts, "Watch these contexts side by side")
	f.output = addOutput(cmd)
	return cmd
}

func (a *app) monitor(ctx context.Context, f *monitorFlags) error {
	if f.interval <= 0 || f.duration <= 0 && f.changed("for") {
		return errors.New("--interval and --for must be above zero")
	}
	sources, err := a.sources(f)
	if err != nil {
		return err
	}
	if err := f.recorder.prepare(f.changed); err != nil {
		return err
	}
	m := &monitor.Monitor{Interval: f.interval, For: f.duration}
	for _, s := range sources {
		defer s.prober.Close()
		m.Targets = append(m.Targets, monitor.Target{Context: s.name, Server: s.server, Source: s})
	}
	m.Started = func(state monitor.State) { a.reportStart(state, len(sources) == 1) }
	m.Announce = func(change *monitor.Change) error {
		// A full disk must not silence the monitor.
		if err := f.recorder.record(change); err != nil {
			a.printStderr("warning: " + err.Error())
		}
		return printInStream(a, f.output, change, render.Change)
	}
	if f.changed("listen") {
		stop, err := a.serve(f.listen, exporter.Handler(m.States, f.settings.Timeout))
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer func() { _ = stop() }()
	}
	summary, err := m.Run(ctx)
	if err != nil {
		return err
	}
	if !monitor.Usable(summary.Contexts) {
		if len(sources) == 1 {
			return errors.New(summary.Contexts[0].Error)
		}
		return exitUsage
	}
	switch err := printInStream(a, f.output, summary, render.MonitorSummary); {
	case err != nil:
		return err
	case summary.Reaches(diagnose.Status(f.failOn.value)):
		return exitNegative
	case ctx.Err() != nil && (f.duration > 0 || summary.Status == diagnose.Unknown):
		return exitInterrupted
	case summary.Status == diagnose.Unknown:
		return exitIncomplete
	default:
		return nil
	}
}

func (a *app) printStderr(line string) {
	fmt.Fprintln(a.ErrOut, text.Shorten(text.Inert(line), longestError))
}

// reportStart warns of a context that cannot be used. On a terminal it also says what is watched, since silence follows.
func (a *app) reportStart(state monitor.State, only bool) {
	if state.Error != "" && !only {
		a.printStderr("warning: " + state.Context + " is not watched until this is fixed: " + state.Error)
	}
	if _, terminal := terminalWidth(a.ErrOut); !terminal || state.Cycles == 0 {
		return
	}
	a.printStderr(fmt.Sprintf("probing %s every %s; silent until something changes", state.Context, state.Interval))
	for _, limit := range state.Limits {
		a.printStderr("note: " + limit)
	}
}

func (a *app) serve(address string, handler http.Handler) (stop func() error, err error) {
	// An empty address would mean any port of every interface.
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%q is not HOST:PORT or :PORT", address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	a.printStderr("serving http://" + listener.Addr().String() + "/metrics")
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	go func() { _ = server.Serve(listener) }()
	return server.Close, nil
}

// printInStream is printDocument for one of many documents: JSON takes one line, and YAML begins with its separator.
func printInStream[T any](a *app, output *choice, document T, draw func(io.Writer, T, render.Style) error) error {
	switch output.value {
	case "json":
		return render.JSONLine(a.Out, document)
	case "yaml":
		fmt.Fprintln(a.Out, "---")
	}
	return printDocument(a, output, document, draw)
}
