package cli

import (
	"cmp"
	"context"

	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// source makes the monitor's runs for one context.
type source struct {
	name string
	// server is empty for a context that cannot be used at the start.
	server  string
	options rounds.Options
	prober  rounds.Monitor
	// resolve reads the kubeconfig again, since a login may have renewed it.
	resolve func() (cluster, error)
	// target is the last that could be used. Its config is nil before the first.
	target cluster
}

func (a *app) sources(f *monitorFlags) (sources []*source, err error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	if !f.changed("contexts") {
		first, err := a.cluster()
		if err != nil {
			return nil, err
		}
		// The monitor stays with its context when kubectl is switched to another.
		*a.kube.Context = first.context
		name := cmp.Or(first.context, text.WithoutUserinfo(first.config.Host))
		return []*source{{name: name, options: options, resolve: a.cluster}}, nil
	}
	kubeconfig, names, err := a.selectContexts(f.contexts, f.changed)
	for _, name := range names {
		s := &source{name: name, options: options}
		s.resolve = func() (cluster, error) {
			latest, err := a.kube.ToRawKubeConfigLoader().RawConfig()
			if err != nil {
				return cluster{}, kubeconfigError(err)
			}
			return a.clusterOf(latest, name)
		}
		if first, err := a.clusterOf(kubeconfig, name); err == nil {
			s.server = first.config.Host
		}
		sources = append(sources, s)
	}
	return sources, err
}

// Full falls back on the last good kubeconfig, since the file may be in the middle of being written.
func (s *source) Full(ctx context.Context) (run *evidence.Run, err error) {
	target, err := s.resolve()
	if err == nil {
		run, err = s.runAgainst(ctx, target)
	}
	if err != nil && s.target.config != nil {
		return s.runAgainst(ctx, s.target)
	}
	return run, err
}

func (s *source) runAgainst(ctx context.Context, target cluster) (*evidence.Run, error) {
	run, err := s.prober.Full(ctx, unattended(target.config), target.withNamespace(s.options))
	if err != nil {
		return nil, err
	}
	s.target = target
	return target.annotate(run), nil
}

func (s *source) Light(ctx context.Context) (*evidence.Run, bool) {
	run, outdated := s.prober.Light(ctx)
	if run == nil {
		return nil, outdated
	}
	return s.target.annotate(run), outdated
}
