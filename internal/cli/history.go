package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/gather/prometheus"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
)

// The default range covers a night. --at allows for a time that is half an hour off.
const defaultRange, aroundAt = 6 * time.Hour, 30 * time.Minute

// historyFlags shares those of diagnose that say how to judge, print and save.
type historyFlags struct {
	diagnoseFlags
	since, until, at string
}

func newHistory(a *app) *cobra.Command {
	var f historyFlags
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Say what was slow or failing earlier, from Prometheus",
		Long: `Read what Prometheus, Thanos, Mimir or VictoriaMetrics recorded of the
apiservers, run the checks of diagnose on each step, and list the episodes.
Exits 0 when nothing was slow or failing, 1 when something was, and 2 on bad
input or when Prometheus cannot be asked.`,
		Example: `  # What went wrong in the last six hours? Finds the cluster's Prometheus
  kubectl reqpath history

  # It was broken at about three
  kubectl reqpath history --at 03:00

  # The cluster is down, and Thanos holds many
  kubectl reqpath history --prometheus https://thanos.example.com --selector cluster=prod

  # For the post-mortem
  kubectl reqpath history --since 02:00 --until 05:00 --save night.json -o markdown`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.history(cmd.Context(), &f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "Start of the range, as an age or a time: 2d, 03:00, 2031-01-31T03:00:00Z (default 6h before its end)")
	flags.StringVar(&f.until, "until", "", "End of the range, as an age or a time (default now)")
	flags.StringVar(&f.at, "at", "", "Look at the hour around this age or time")
	f.prometheus.register(flags, "A URL, or namespace/service:port through the apiserver's proxy (default the usual Service)")
	flags.DurationVar(&f.settings.Timeout, "timeout", evidence.DefaultTimeout, "Deadline for all queries")
	f.addThresholdFlags(cmd)
	flags.StringVar(&f.save, "save", "", "Also write what was read to this file")
	flags.StringVar(&f.from, "from", "", "Judge a saved history instead of asking Prometheus")
	f.output = addOutput(cmd, string(render.Markdown), string(render.HTML))
	return cmd
}

func (a *app) history(ctx context.Context, f *historyFlags) (err error) {
	if err = validateSettings(&f.settings); err == nil && f.save != "" {
		err = checkWritable(f.save)
	}
	if err != nil {
		return err
	}
	var past *evidence.History
	if f.from != "" {
		past, err = f.load()
	} else {
		past, err = a.readHistory(ctx, f)
	}
	if err != nil && ctx.Err() != nil {
		return exitInterrupted
	} else if err != nil {
		return err
	}
	var saveErr error
	if f.save != "" {
		saveErr = writeSaved(f.save, past, saved.WriteHistory)
	}
	history := diagnose.JudgeHistory(past)
	if err := cmp.Or(printDocument(a, f.output, history, render.History), saveErr); err != nil {
		return err
	}
	switch {
	case history.Reaches(diagnose.Status(f.failOn.value)):
		return exitNegative
	case history.Incomplete():
		return exitIncomplete
	default:
		return nil
	}
}

func (f *historyFlags) load() (*evidence.History, error) {
	if live := firstGiven(f.changed, "since", "until", "at", "prometheus", "selector"); live != "" {
		return nil, fmt.Errorf("--%s needs a Prometheus, and --from asks none", live)
	}
	past, err := readSaved(f.from, saved.ReadHistory)
	if err == nil {
		overrideSettings(&past.Settings, f.settings, f.changed)
	}
	return past, err
}

func (a *app) readHistory(ctx context.Context, f *historyFlags) (*evidence.History, error) {
	span, err := f.span(time.Now())
	if err != nil {
		return nil, err
	}
	source, err := a.openPrometheus(f.prometheus)
	if err != nil {
		return nil, err
	}
	progress := a.startProgress()
	defer progress.show("")
	past, err := source.read(ctx, span, f.settings, progress.show)
	if err == nil {
		past.Flags = a.clusterFlags()
	}
	return past, err
}

// span is the range that the flags ask for, up to now and in now's zone.
func (f *historyFlags) span(now time.Time) (span prometheus.Span, err error) {
	since, until, err := parsePeriod(f.since, f.until, now)
	if err != nil {
		return span, err
	}
	if f.at != "" {
		at, err := parseInstant(f.at, now, now)
		if err != nil {
			return span, fmt.Errorf("--at: %w", err)
		}
		if f.since != "" || f.until != "" {
			return span, errors.New("--at stands for --since and --until: give one or the others")
		}
		since, until = at.Add(-aroundAt), at.Add(aroundAt)
	}
	if until.IsZero() || until.After(now) {
		until = now
	}
	if since.IsZero() {
		since = until.Add(-defaultRange)
	}
	switch length := until.Sub(since); {
	case length < time.Second:
		return span, errors.New("the range is empty, or has not begun yet")
	case length > prometheus.LongestRange:
		return span, fmt.Errorf("the range is longer than the limit of %s", text.Span(prometheus.LongestRange))
	}
	return prometheus.Span{Start: since.In(now.Location()), End: until.In(now.Location())}, nil
}
