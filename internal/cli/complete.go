package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/access"
	"github.com/reqpath/kubectl-reqpath/internal/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/text"
)

// The shell is frozen until completion ends.
const completionTimeout = 3 * time.Second

// completeClusterFlags completes kubectl's standard -n and --context.
func (a *app) completeClusterFlags(root *cobra.Command) {
	_ = root.RegisterFlagCompletionFunc("namespace", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return a.completeFromCluster(cmd, prefix, inquiry.Namespaces)
	})
	_ = root.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
		return completions(slices.Sorted(maps.Keys(config.Contexts)), prefix)
	})
}

func (a *app) completeQuestion(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	switch {
	case len(args) == 0:
		return completions(access.Verbs(), prefix)
	case len(args) > 1:
		return completions(nil, prefix)
	case strings.HasPrefix(prefix, "/"):
		return completions(access.WellKnownURLs, prefix)
	}
	return a.completeFromCluster(cmd, prefix, func(ctx context.Context, client *apiclient.Client) ([]string, error) {
		served, err := client.Discover(ctx)
		return access.NewAPI(served).Names(), err
	})
}

func (a *app) completeSubresource(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) < 2 {
		return completions(nil, prefix)
	}
	return a.completeFromCluster(cmd, prefix, func(ctx context.Context, client *apiclient.Client) ([]string, error) {
		served, err := client.Discover(ctx)
		return access.NewAPI(served).Subresources(args[1]), err
	})
}

// completeFromCluster offers nothing when anything fails, as an error would garble the prompt.
func (a *app) completeFromCluster(cmd *cobra.Command, prefix string, fetch func(context.Context, *apiclient.Client) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	target, err := a.cluster()
	if err != nil {
		return completions(nil, prefix)
	}
	if plugin := target.config.ExecProvider; plugin != nil {
		plugin.StdinUnavailable = true
	}
	client, err := apiclient.New(target.config)
	if err != nil {
		return completions(nil, prefix)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	// Only here can a credential plugin that hangs be abandoned.
	if plugin := client.Credential(ctx).Plugin; plugin != nil && (plugin.Pending || plugin.Error != "") {
		return completions(nil, prefix)
	}
	words, err := fetch(ctx, client)
	if err != nil {
		return completions(nil, prefix)
	}
	return completions(words, prefix)
}

func completions(words []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var matching []string
	for _, word := range words {
		if strings.HasPrefix(word, prefix) && word == text.Inert(word) {
			matching = append(matching, word)
		}
	}
	return matching, cobra.ShellCompDirectiveNoFileComp
}
