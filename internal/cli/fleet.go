package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reqpath/kubectl-reqpath/internal/feature/fleet"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A run mostly waits, so this many cost little, and a few silent clusters leave room for the rest.
const defaultParallel = 32

// diagnoseFleet is diagnose with --contexts.
func (a *app) diagnoseFleet(ctx context.Context, f *diagnoseFlags, options rounds.Options) (err error) {
	if err := refuseBesideContexts(f.changed, "compare", "prometheus"); err != nil {
		return err
	}
	if f.parallel < 1 {
		return errors.New("--parallel must be 1 or more")
	}
	var results []fleet.Result
	if f.from != "" {
		results, err = f.loadFleet()
	} else {
		results, err = a.gatherFleet(ctx, f, options)
	}
	if err != nil {
		return err
	}
	var clusters []fleet.Cluster
	var saveErr error
	for _, result := range results {
		if result.Report != nil {
			if printed := f.asPrinted(result.Run); printed != result.Run {
				result.Report = diagnose.Judge(printed)
			}
		}
		clusters = append(clusters, result.Cluster)
		if f.save != "" && result.Run != nil {
			saveErr = cmp.Or(saveErr, writeRun(filepath.Join(f.save, fileNameFor(result.Context)+".json"), result.Run))
		}
	}
	report := fleet.Sum(clusters)
	if err := cmp.Or(printDocument(a, f.output, report, render.Fleet), saveErr); err != nil {
		return err
	}
	level := diagnose.Status(f.failOn.value)
	switch {
	case ctx.Err() != nil && !slices.ContainsFunc(clusters, func(c fleet.Cluster) bool { return c.Report != nil && c.Report.Reaches(level) }):
		return exitInterrupted
	case !slices.ContainsFunc(clusters, func(c fleet.Cluster) bool { return c.Report != nil }):
		return exitUsage
	case report.Reaches(level):
		return exitNegative
	case slices.ContainsFunc(clusters, func(c fleet.Cluster) bool { return c.Report.Incomplete }):
		return exitIncomplete
	default:
		return nil
	}
}

func (a *app) gatherFleet(ctx context.Context, f *diagnoseFlags, options rounds.Options) ([]fleet.Result, error) {
	kubeconfig, names, err := a.selectContexts(f.contexts, f.changed)
	if err != nil {
		return nil, err
	}
	for _, pattern := range f.contexts {
		if options.Write && kubeconfig.Contexts[pattern] == nil {
			return nil, fmt.Errorf("--write needs each context named in full, and %q is a glob", pattern)
		}
	}
	if options.Apply, err = f.manifests.load(ctx, f.changed, a.In); err != nil {
		return nil, err
	}
	if err := makeFolder(f.save); err != nil {
		return nil, err
	}
	var members []fleet.Member
	for _, name := range names {
		members = append(members, a.member(kubeconfig, name, options))
	}
	progress := a.startProgress()
	defer progress.show("")
	return fleet.Examine(ctx, members, f.parallel, progress.show), nil
}

func (a *app) member(kubeconfig clientcmdapi.Config, name string, options rounds.Options) fleet.Member {
	target, err := a.clusterOf(kubeconfig, name)
	gather := func(ctx context.Context, turn fleet.Turn) (*evidence.Run, error) {
		if err != nil {
			return nil, err
		}
		target, options := target, options
		target.config, options.Authenticated = unattended(target.config), turn.Authenticated
		if plugin := target.config.ExecProvider; plugin != nil && turn.Alone {
			// Each distinct plugin configuration has one cached result, and the plugin is to be timed again.
			plugin.Env = append(plugin.Env, clientcmdapi.ExecEnvVar{Name: "REQPATH_ALONE", Value: name})
		}
		return target.probe(ctx, options)
	}
	return fleet.Member{Context: name, RunsPlugin: err == nil && target.config.ExecProvider != nil, Gather: gather}
}

// loadFleet judges the runs that --save wrote to a folder. Of several runs of one context, the latest counts.
func (f *diagnoseFlags) loadFleet() (results []fleet.Result, err error) {
	if len(f.contexts) == 0 {
		return nil, errNoPattern
	}
	entries, err := os.ReadDir(f.from)
	if err != nil {
		return nil, fmt.Errorf("with --contexts, --from takes a folder: %w", err)
	}
	runs := map[string]*evidence.Run{}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		run, err := f.load(filepath.Join(f.from, entry.Name()))
		if err != nil {
			return nil, err
		}
		if other := runs[run.Target.Context]; other == nil || other.Started.Before(run.Started) {
			runs[run.Target.Context] = run
		}
	}
	names, err := fleet.Select(f.contexts, slices.Collect(maps.Keys(runs)))
	if err != nil {
		return nil, fmt.Errorf("--contexts, in %s: %w", f.from, err)
	}
	for _, name := range names {
		results = append(results, fleet.Judge(name, runs[name], nil))
	}
	return results, makeFolder(f.save)
}
