package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/internal/feature/explain/live"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
)

type explainOptions struct {
	files        []string
	since, until string
	live         bool
	timeout      time.Duration
	output       *choice
}

func newExplain(a *app) *cobra.Command {
	var options explainOptions
	cmd := &cobra.Command{
		Use:   "explain [TEXT | -f FILE]",
		Short: "Say what an API error, a log or an audit log means",
		Long: `Names the stage that each error came from, who is to blame and what to run next.
It reads an argument, files or stdin. Only --live needs a cluster.

Exit code: 0 explained, 1 nothing recognised, 2 bad input.`,
		Example: `  # An error from any tool
  helm upgrade shop ./chart 2>&1 | kubectl reqpath explain
  kubectl reqpath explain 'etcdserver: request timed out'

  # A controller's log, asking the cluster about the webhooks in it
  kubectl logs deploy/operator | kubectl reqpath explain --live

  # Failures, slow stages and heavy clients in an audit log
  kubectl reqpath explain -f audit.log -f audit-1.log.gz

  # What the control plane logged around the incident
  kubectl reqpath explain -f kube-apiserver.log --since 02:45 --until 03:30`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.explain(cmd.Context(), options, args) },
	}
	cmd.Flags().StringArrayVarP(&options.files, "filename", "f", nil, "File to read, or - for stdin; may be repeated")
	cmd.Flags().StringVar(&options.since, "since", "", "Leave out what came before this age or time, such as 2h or 03:00")
	cmd.Flags().StringVar(&options.until, "until", "", "Leave out what came after this age or time")
	cmd.Flags().BoolVar(&options.live, "live", false, "Ask the cluster for the phase and state of each webhook named")
	cmd.Flags().DurationVar(&options.timeout, "timeout", 30*time.Second, "How long --live waits for the cluster")
	options.output = addOutput(cmd)
	return cmd
}

func (a *app) explain(ctx context.Context, options explainOptions, args []string) error {
	if options.timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	now := time.Now()
	since, until, err := parsePeriod(options.since, options.until, now)
	if err != nil {
		return err
	}
	// Before reading, so that a bad kubeconfig does not cost a pipe's only copy of the input.
	var cluster *session.Session
	if options.live {
		target, err := a.cluster()
		if err != nil {
			return fmt.Errorf("--live: %w", err)
		}
		if cluster, err = session.Open(target.config); err != nil {
			return fmt.Errorf("--live: %w", err)
		}
		defer cluster.Close()
	}
	explainer := explain.New(explain.Options{Since: since, Until: until, Now: now, Flags: a.clusterFlags()})
	report, err := a.readErrors(ctx, explainer, options.files, args)
	if err != nil {
		return err
	}
	if cluster != nil && ctx.Err() == nil {
		_, deadline := cluster.Client().LogIn(ctx, options.timeout)
		limited, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		live.AddWebhooks(limited, cluster, &report, a.clusterFlags())
	}
	switch err := printDocument(a, options.output, report, render.Explanations); {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return exitInterrupted
	case !report.Recognised():
		return exitNegative
	}
	return nil
}

func (a *app) readErrors(ctx context.Context, explainer *explain.Explainer, files, args []string) (explain.Report, error) {
	pasted := strings.Join(args, " ")
	switch {
	case len(args) > 0 && len(files) > 0:
		return explain.Report{}, errors.New("give either the text or -f, not both; repeat -f for each file")
	case len(args) > 0 && pasted != "-":
		return explainPasted(explainer, pasted)
	case len(args) == 0 && len(files) == 0 && isTerminal(a.In):
		return explain.Report{}, errors.New("nothing to explain: give the error as an argument, with -f FILE, or through a pipe")
	case len(files) == 0:
		files = []string{"-"}
	}
	for _, file := range files {
		if err := a.readLog(ctx, explainer, file); ctx.Err() != nil {
			report := explainer.Report()
			report.Notes = append(report.Notes, "interrupted: the rest of the input was not read")
			return report, nil
		} else if err != nil {
			return explain.Report{}, err
		}
	}
	return explainer.Report(), nil
}

func explainPasted(explainer *explain.Explainer, pasted string) (explain.Report, error) {
	if err := explainer.Read(strings.NewReader(pasted)); err != nil {
		return explain.Report{}, err
	}
	report := explainer.Report()
	if info, err := os.Stat(pasted); err == nil && info.Mode().IsRegular() && !report.Recognised() {
		return report, fmt.Errorf("%s is a file: read it with -f", pasted)
	}
	return report, nil
}

func (a *app) readLog(ctx context.Context, explainer *explain.Explainer, file string) error {
	input, name := a.In, "stdin"
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return err
		}
		defer opened.Close()
		input, name = opened, file
	}
	// A read from a pipe cannot be cancelled, so it is left behind in a goroutine.
	reader, writer := io.Pipe()
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	err := explainer.Read(reader)
	if pathError := new(os.PathError); errors.As(err, &pathError) {
		err = pathError.Err
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func isTerminal(input io.Reader) bool {
	file, ok := input.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
