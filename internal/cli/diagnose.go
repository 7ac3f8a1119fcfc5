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
		Long: `Send reads, reviews and dry runs to the cluster, read its metrics, and map every
failure or delay onto the eleven stages of the request path. Nothing is written
without --write. Exits 0 when nothing is slow or failing, 1 when a cause was
found, 2 on bad input, and 3 when time ran out or nothing named could be tried.

To follow one request, name it: delete, evict, scale, get, logs or exec with
TYPE/NAME, list TYPE, or drain NODE... TYPE/NAME alone tries a live workload, its
ReplicaSet and its Pod. Nothing is deleted, evicted, cordoned or run.

To foretell Helm, put -- and then your helm install or helm upgrade command
after diagnose. Helm runs as a dry run, and each object is tried as it would
send it.`,
		Example: `  # What is wrong right now?
  kubectl reqpath diagnose -n shop

  # Why does this apply fail, hang or change my objects?
  kubectl reqpath diagnose -f app.yaml

  # Why is this namespace stuck, or this drain?
  kubectl reqpath diagnose delete namespace/shop
  kubectl reqpath diagnose drain node-1

  # Also watch other clients' requests for a while
  kubectl reqpath diagnose --window=30s

  # Measure encryption, the etcd commit and watch delay with real writes
  kubectl reqpath diagnose --write

  # Keep the evidence, and later write a ticket that shows what changed
  kubectl reqpath diagnose --save before.json
  kubectl reqpath diagnose --compare before.json -o markdown

  # Which of my clusters is in trouble, and where would this apply fail?
  kubectl reqpath diagnose --contexts 'prod-*,edge-1'
  kubectl reqpath diagnose --contexts 'prod-*' -f app.yaml

  # In a pipeline, accepting a known fault
  kubectl reqpath diagnose -o json --ignore=apiservice-unavailable=v1beta1.metrics.k8s.io`,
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
	flags.DurationVar(&f.settings.Timeout, "timeout", evidence.DefaultTimeout, "Deadline for the whole run, apart from --window and waiting for stdin")
	flags.DurationVar(&f.settings.Window, "window", 0, "Also watch other clients' traffic for this long")
	flags.BoolVar(&f.settings.Write, "write", false, "Create, update and delete one canary ConfigMap and Secret")
	flags.BoolVar(&f.settings.Deep, "deep", false, "Also dry-run RBAC objects, Nodes and kube-* namespaces, with a larger request budget")
	flags.StringArrayVar(&f.webhookMetrics, "webhook-metrics", nil, "A webhook's own metrics: WEBHOOK=namespace/service:port or WEBHOOK=URL")
	f.manifests.register(cmd)
	f.request.register(a, cmd)
	f.prometheus.register(flags, "Ask this Prometheus when the cause began: a URL, or namespace/service:port")
	flags.StringVar(&f.save, "save", "", "Also write the run's evidence to this file, or with --contexts to this folder")
	flags.StringVar(&f.from, "from", "", "Judge a saved run instead of a cluster")
	flags.StringVar(&f.compare, "compare", "", "Also show what changed since this saved run")
	a.addContexts(cmd, &f.contexts, "Examine these contexts side by side")
	flags.IntVar(&f.parallel, "parallel", defaultParallel, "With --contexts, examine at most this many at once")
	f.addThresholdFlags(cmd)
	f.output = addOutput(cmd, string(render.Markdown), string(render.HTML))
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
