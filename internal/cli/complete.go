package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// The shell is frozen until completion ends.
const completionTimeout = 3 * time.Second

// completeClusterFlags completes kubectl's standard -n and --context.
func (a *app) completeClusterFlags(root *cobra.Command) {
	_ = root.RegisterFlagCompletionFunc("namespace", completing(func(ctx context.Context, _ []string) []string {
		return a.wordsFromCluster(ctx, inquiry.Namespaces)
	}))
	_ = root.RegisterFlagCompletionFunc("context", completing(func(context.Context, []string) []string {
		config, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts))
	}))
}

// questionWords offers a verb, and then a resource or URL.
func (a *app) questionWords(ctx context.Context, typed []string) []string {
	switch {
	case len(typed) == 1:
		return rbac.Verbs()
	case len(typed) > 2:
		return nil
	case strings.HasPrefix(typed[1], "/"):
		return rbac.WellKnownURLs
	}
	return a.wordsFromCluster(ctx, func(ctx context.Context, do apiclient.Doer) ([]string, error) {
		served, err := apiclient.Discover(ctx, do)
		return rbac.NewAPI(served).Names(), err
	})
}

func (a *app) subresourceWords(ctx context.Context, typed []string) []string {
	if len(typed) <= 2 {
		return nil
	}
	return a.wordsFromCluster(ctx, func(ctx context.Context, do apiclient.Doer) ([]string, error) {
		served, err := apiclient.Discover(ctx, do)
		return rbac.NewAPI(served).Subresources(typed[1]), err
	})
}

// wordsFromCluster offers nothing when anything fails, as an error would garble the prompt.
func (a *app) wordsFromCluster(ctx context.Context, fetch func(context.Context, apiclient.Doer) ([]string, error)) []string {
	target, err := a.cluster()
	if err != nil {
		return nil
	}
	client, err := apiclient.New(unattended(target.config))
	if err != nil {
		return nil
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	words, err := fetch(ctx, client.Do)
	if err != nil {
		return nil
	}
	return words
}

// completing keeps the offered words that fit. The last of typed is the unfinished one.
func completing(offer func(ctx context.Context, typed []string) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) (matching []string, _ cobra.ShellCompDirective) {
		for _, word := range offer(cmd.Context(), append(slices.Clip(args), prefix)) {
			if strings.HasPrefix(word, prefix) && word == text.Inert(word) {
				matching = append(matching, word)
			}
		}
		return matching, cobra.ShellCompDirectiveNoFileComp
	}
}
