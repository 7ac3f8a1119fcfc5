package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/gather/apply"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/gather/scraping"
	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/kube/helm"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

type diagnoseFlags struct {
	settings       evidence.Settings
	webhookMetrics []string
	output, failOn *choice
	manifests      applyFlags
	request        requestFlags
	helm           *helm.Command
	prometheus     prometheusFlags
	save, from     string
	compare        string
	contexts       []string
	parallel       int
	// changed reports whether a flag was given.
	changed func(name string) bool
}

func newDiagnose(a *app) *cobra.Command {
	var f diagnoseFlags
	cmd := &cobra.Command{
		Use:   "diagnose [[VERB] TYPE/NAME]",
		Short: "Say which stage is slow or failing, and who is to blame",
		Long: `The first line is the answer. A row that says unknown was not seen, and says
why. Only reads, reviews and dry runs are sent, unless you add --write.

VERB is delete, evict, drain, scale, get, list, logs or exec. Nothing is
deleted, evicted, cordoned or run. To try a Helm install or upgrade:
  kubectl reqpath diagnose -- helm upgrade --install web ./chart -n shop

Exit code: 0 nothing slow or failing, 1 cause found, 2 bad input, 3 no answer.`,
		Example: `  # What is wrong right now? Name the namespace that has the trouble
  kubectl reqpath diagnose -n shop

  # Nothing found? Watch other clients' requests, then try real writes
  kubectl reqpath diagnose --window=30s
  kubectl reqpath diagnose --write

  # Why does this apply fail, hang or change my objects?
  kubectl reqpath diagnose -f app.yaml

  # Why does this workload not run?
  kubectl reqpath diagnose deployment/web

  # Why is this request stuck, slow or refused?
  kubectl reqpath diagnose delete namespace/shop
  kubectl reqpath diagnose drain node-1
  kubectl reqpath diagnose list pods -A

  # Keep the evidence, and after the fix show what changed
  kubectl reqpath diagnose --save before.json
  kubectl reqpath diagnose --compare before.json -o markdown

  # Which of my clusters is in trouble?
  kubectl reqpath diagnose --contexts 'prod-*,edge-1'`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if f.helm, err = a.helmAfterDash(cmd, &f, args); err != nil {
				return err
			}
			if f.helm != nil {
				args = nil
			}
			return a.diagnose(cmd.Context(), &f, args)
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&f.settings.Timeout, "timeout", evidence.DefaultTimeout, "Deadline for the run, not counting --window")
	flags.DurationVar(&f.settings.Window, "window", 0, "Also watch other clients' traffic for this long")
	flags.BoolVar(&f.settings.Write, "write", false, "Also time encryption, etcd commits and watches, by really writing and deleting a ConfigMap and a Secret")
	flags.BoolVar(&f.settings.Deep, "deep", false, "Also dry-run RBAC objects, Nodes and kube-* namespaces, and try more webhooks")
	flags.StringArrayVar(&f.webhookMetrics, "webhook-metrics", nil, "A webhook's own metrics: WEBHOOK=namespace/service:port or WEBHOOK=URL")
	f.manifests.register(cmd)
	f.request.register(a, cmd)
	f.prometheus.register(flags, "Ask this Prometheus when the cause began: a URL, or namespace/service:port")
	flags.StringVar(&f.save, "save", "", "Save the run to this file; with --contexts, to this folder")
	flags.StringVar(&f.from, "from", "", "Report on a saved run, with no cluster")
	flags.StringVar(&f.compare, "compare", "", "Also show what changed since this saved run")
	a.addContexts(cmd, &f.contexts, "Examine these contexts side by side")
	flags.IntVar(&f.parallel, "parallel", defaultParallel, "With --contexts, examine at most this many at once")
	f.addThresholdFlags(cmd)
	f.output = addOutput(cmd, brief, string(render.Markdown), string(render.HTML))
	return cmd
}

// addThresholdFlags adds the flags that say what counts as a finding.
func (f *diagnoseFlags) addThresholdFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.DurationVar(&f.settings.WarnAfter, "warn-after", evidence.DefaultWarnAfter, "Time in one stage that is a warning")
	flags.DurationVar(&f.settings.SlowAfter, "slow-after", evidence.DefaultSlowAfter, "Time in one stage that is slow")
	flags.StringSliceVar(&f.settings.Ignore, "ignore", nil, "Accept a known finding: CHECK or CHECK=CULPRIT")
	f.changed = flags.Changed
	f.failOn = addChoice(cmd, "fail-on", "", "Least status that exits 1", "slow", "unknown", "warn", "slow", "fail")
	_ = cmd.RegisterFlagCompletionFunc("ignore", cobra.FixedCompletions(checks.IDs(), cobra.ShellCompDirectiveNoFileComp))
}

func (f *diagnoseFlags) options() (rounds.Options, error) {
	options := rounds.Options{Settings: f.settings}
	if err := validateSettings(&options.Settings); err != nil {
		return options, err
	}
	for _, value := range f.webhookMetrics {
		source, err := scraping.ParseSource(value)
		if err != nil {
			return options, fmt.Errorf("--webhook-metrics: %w", err)
		}
		options.WebhookMetrics = append(options.WebhookMetrics, source)
	}
	return options, nil
}

func (a *app) diagnose(ctx context.Context, f *diagnoseFlags, args []string) error {
	options, err := f.options()
	if err != nil {
		return err
	}
	if options.Request, err = f.request.parse(args, f.changed); err != nil {
		return err
	}
	if f.changed("contexts") {
		return a.diagnoseFleet(ctx, f, options)
	}
	if f.changed("parallel") {
		return errors.New("--parallel needs --contexts")
	}
	var before *evidence.Run
	if f.changed("compare") {
		if before, err = readRun(f.compare); err != nil {
			return fmt.Errorf("--compare: %w", err)
		}
	}
	if options.Apply, err = f.manifests.load(ctx, f.changed, a.In); err != nil {
		return err
	}
	if f.helm != nil {
		options.Apply = &apply.Options{Helm: f.helm}
	}
	if f.save != "" {
		if err := checkWritable(f.save); err != nil {
			return err
		}
	}
	var run *evidence.Run
	if f.from != "" {
		run, err = f.load(f.from)
	} else {
		run, err = a.withOnset(ctx, f.prometheus, options.Settings, func() (*evidence.Run, error) { return a.gather(ctx, options) })
	}
	if err != nil {
		return err
	}
	// Saved first: a closed pipe must not lose the evidence, nor a full disk the report.
	var saveErr error
	if f.save != "" {
		saveErr = writeRun(f.save, run)
	}
	report, err := a.judgeAndPrint(f, before, run)
	switch {
	case err != nil || saveErr != nil:
		return cmp.Or(err, saveErr)
	case report.Reaches(diagnose.Status(f.failOn.value)):
		return exitNegative
	case run.Cut == evidence.CutByInterrupt:
		return exitInterrupted
	case report.Incomplete:
		return exitIncomplete
	default:
		return nil
	}
}

// judgeAndPrint gives up on a file that takes longer than --timeout to judge and lay out. Writing the output,
// which may wait for a pager, does not count.
func (a *app) judgeAndPrint(f *diagnoseFlags, before, run *evidence.Run) (*diagnose.Report, error) {
	var report *diagnose.Report
	var out bytes.Buffer
	done := make(chan error, 1)
	go func() {
		if f.from != "" || before != nil {
			defer refuseOnPanic(done)
		}
		run := f.asPrinted(run)
		report = diagnose.Judge(run)
		if before == nil {
			done <- encode(&out, f.output, a.style(f.output), report, render.Report)
		} else {
			done <- encode(&out, f.output, a.style(f.output), compare.Since(before, run, report), render.Compared)
		}
	}()
	select {
	case err := <-done:
		if err == nil {
			_, err = out.WriteTo(a.Out)
		}
		return report, err
	case <-time.After(max(f.settings.Timeout, leastJudgingTime)):
		return nil, errors.New("the run is too large to judge within --timeout")
	}
}

// asPrinted has the flags for the report's reader, who may not be the one who made the run.
func (f *diagnoseFlags) asPrinted(run *evidence.Run) *evidence.Run {
	if f.from == "" && !forOthers(f.output) {
		return run
	}
	shared := *run
	shared.Target.Flags = command.ForSharing(run.Target.Flags, run.Target.Context)
	return &shared
}

// refuseOnPanic is the last resort for an edited file with a contradiction that saved.Read does not know.
func refuseOnPanic(done chan<- error) {
	if cause := recover(); cause != nil {
		done <- fmt.Errorf("the saved run cannot be judged, and may be damaged: %v", cause)
	}
}

// However short --timeout is, what was gathered in it still gets its report.
const leastJudgingTime = 5 * time.Second

// load reads a saved run, which keeps its own thresholds and accepted findings except where a flag replaces one.
func (f *diagnoseFlags) load(path string) (*evidence.Run, error) {
	if live := firstGiven(f.changed, "window", "write", "deep", "webhook-metrics", "prometheus", "filename", "kustomize"); live != "" {
		return nil, fmt.Errorf("--%s needs a cluster, and --from uses none", live)
	}
	run, err := readRun(path)
	if err != nil {
		return nil, err
	}
	overrideSettings(&run.Settings, f.settings, f.changed)
	return run, nil
}

func (a *app) gather(ctx context.Context, options rounds.Options) (*evidence.Run, error) {
	target, err := a.cluster()
	if err != nil {
		return nil, err
	}
	progress := a.startProgress()
	defer progress.show("")
	options.Progress = progress.show
	if progress.shown() {
		options.Interim = progress.showSuspect
	}
	return target.probe(ctx, options)
}

// probe makes one run against the cluster.
func (c cluster) probe(ctx context.Context, options rounds.Options) (*evidence.Run, error) {
	run, err := rounds.Run(ctx, c.config, c.withNamespace(options))
	if err != nil {
		return nil, err
	}
	return c.annotate(run), nil
}

func (c cluster) withNamespace(options rounds.Options) rounds.Options {
	options.Namespace, options.NamespaceChosen = c.namespace, c.namespaceGiven
	return options
}

// annotate adds to a run what only the kubeconfig and the flags know.
func (c cluster) annotate(run *evidence.Run) *evidence.Run {
	run.Target.Context, run.Target.Flags = c.context, c.flags
	return run
}
