package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reqpath/kubectl-reqpath/internal/feature/fleet"
)

// addContexts adds --contexts, which completes the name after the last comma.
func (a *app) addContexts(cmd *cobra.Command, patterns *[]string, usage string) {
	cmd.Flags().StringSliceVar(patterns, "contexts", nil, usage+": names or globs, with commas between")
	_ = cmd.RegisterFlagCompletionFunc("contexts", completing(func(_ context.Context, typed []string) (words []string) {
		last := typed[len(typed)-1]
		config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
		for _, name := range slices.Sorted(maps.Keys(config.Contexts)) {
			words = append(words, last[:strings.LastIndex(last, ",")+1]+name)
		}
		return words
	}))
}

// These flags pick one cluster, or would send one cluster's credential to all the others.
var flagsOfOneCluster = []string{
	"context", "cluster", "server", "user", "token", "client-certificate", "client-key", "certificate-authority", "tls-server-name",
}

func refuseBesideContexts(given func(flag string) bool, flags ...string) error {
	if flag := firstGiven(given, flags...); flag != "" {
		return fmt.Errorf("--%s is for one cluster, and does not go with --contexts", flag)
	}
	return nil
}

var errNoPattern = errors.New("--contexts needs a name or a glob")

// selectContexts reads the kubeconfig, and returns it with the contexts that --contexts picks.
func (a *app) selectContexts(patterns []string, given func(flag string) bool) (kubeconfig clientcmdapi.Config, names []string, err error) {
	if len(patterns) == 0 {
		return kubeconfig, nil, errNoPattern
	}
	if err := refuseBesideContexts(given, flagsOfOneCluster...); err != nil {
		return kubeconfig, nil, err
	}
	if kubeconfig, err = a.kube.ToRawKubeConfigLoader().RawConfig(); err != nil {
		return kubeconfig, nil, kubeconfigError(err)
	}
	if names, err = fleet.Select(patterns, slices.Collect(maps.Keys(kubeconfig.Contexts))); err != nil {
		return kubeconfig, nil, fmt.Errorf("--contexts: %w", err)
	}
	return kubeconfig, names, nil
}

// clusterOf resolves one of many contexts, without reading the kubeconfig again.
func (a *app) clusterOf(kubeconfig clientcmdapi.Config, name string) (cluster, error) {
	overrides := &clientcmd.ConfigOverrides{CurrentContext: name, Timeout: *a.kube.Timeout}
	overrides.Context.Namespace = *a.kube.Namespace
	overrides.ClusterInfo = clientcmdapi.Cluster{
		InsecureSkipTLSVerify: *a.kube.Insecure, DisableCompression: *a.kube.DisableCompression, ProxyURL: *a.kube.ProxyURL,
	}
	overrides.AuthInfo = clientcmdapi.AuthInfo{
		Impersonate: *a.kube.Impersonate, ImpersonateUID: *a.kube.ImpersonateUID, ImpersonateGroups: *a.kube.ImpersonateGroup,
		ImpersonateUserExtra: userExtra(*a.kube.ImpersonateUserExtra),
	}
	loader := clientcmd.NewNonInteractiveClientConfig(kubeconfig, name, overrides, a.kube.ToRawKubeConfigLoader().ConfigAccess())
	c, err := a.resolve(loader, name)
	if errors.Is(err, errNoCluster) {
		return c, errNoServer(name)
	}
	return c, err
}

// userExtra reads the KEY=VALUE pairs of --as-user-extra.
func userExtra(pairs []string) (extra map[string][]string) {
	for _, pair := range pairs {
		if key, value, found := strings.Cut(pair, "="); found {
			if extra == nil {
				extra = map[string][]string{}
			}
			extra[key] = append(extra[key], value)
		}
	}
	return extra
}

// unattended returns a config whose credential plugin is not given the terminal, and is told so.
func unattended(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	if config.ExecProvider != nil {
		config.ExecProvider = config.ExecProvider.DeepCopy()
		config.ExecProvider.StdinUnavailable = true
		config.ExecProvider.StdinUnavailableMessage = "log in with kubectl first"
	}
	return config
}
