package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// everydayFlags are the connection flags that each command's help shows. "options" has them all.
var everydayFlags = []struct{ name, usage string }{
	{"namespace", "Namespace to examine"},
	{"context", "Context of the kubeconfig"},
	{"kubeconfig", "Path of the kubeconfig"},
	{"as", "User or service account to impersonate"},
}

// addHelp adds the commands that are about the plugin itself, and help that leads with examples.
func addHelp(a *app, root *cobra.Command) {
	options := &cobra.Command{
		Use:               "options",
		Short:             "List kubectl's connection flags, which every command takes",
		Example:           "  kubectl reqpath options",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.Out, "Every command takes these flags:\n"+flagUsages(root.PersistentFlags()))
			return err
		},
	}
	offline := []*cobra.Command{root, newVersion(a), newCompletion(a), options}
	root.AddCommand(offline[1:]...)
	root.Version = version()
	root.SetVersionTemplate("kubectl reqpath {{.Version}}\n")
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		sections := helpSections(cmd)
		if cmd.Name() != "help" && !slices.Contains(offline, cmd) {
			sections = append(sections, connectionHelp(root))
		}
		fmt.Fprintln(a.Out, strings.Join(sections, "\n\n"))
	})
}

func helpSections(cmd *cobra.Command) []string {
	sections := []string{cmd.Short + "."}
	if cmd.HasExample() {
		sections = append(sections, "Examples:\n"+cmd.Example)
	}
	if cmd.Long != "" {
		sections = append(sections, cmd.Long)
	}
	if cmd.HasAvailableSubCommands() {
		list := "Commands:"
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				list += fmt.Sprintf("\n  %-10s  %s", sub.Name(), sub.Short)
			}
		}
		return append(sections, list, "Usage:\n  kubectl reqpath COMMAND [flags]\n  kubectl reqpath COMMAND --help")
	}
	sections = append(sections, "Usage:\n  "+cmd.UseLine())
	for _, group := range FlagGroups(cmd) {
		sections = append(sections, group.Title+":\n"+strings.TrimRight(flagUsages(group.Flags), "\n"))
	}
	return sections
}

// flagTopics keep the flags that only some runs need out of a command's main list.
var flagTopics = []struct {
	title string
	// A command without the first of names has no such topic.
	names []string
}{
	{"Manifests, as in kubectl apply", []string{"kustomize", "filename", "recursive", "server-side", "force-conflicts", "field-manager", "validate"}},
	{"Named requests", []string{"replicas", "all-namespaces", "node-selector"}},
	{"Saved runs", []string{"compare", "save", "from"}},
	{"Several clusters", []string{"parallel", "contexts"}},
	{"Thresholds", []string{"fail-on", "warn-after", "slow-after", "ignore"}},
	{"Prometheus", []string{"prometheus", "selector"}},
}

// FlagGroup is a titled part of a command's flags.
type FlagGroup struct {
	Title string
	Flags *pflag.FlagSet
}

// FlagGroups returns a command's own flags by topic, the main ones first.
func FlagGroups(cmd *cobra.Command) []FlagGroup {
	groups := []FlagGroup{{"Flags", pflag.NewFlagSet("", pflag.ContinueOnError)}}
	groupOf := map[string]int{}
	for _, topic := range flagTopics {
		if cmd.LocalFlags().Lookup(topic.names[0]) == nil {
			continue
		}
		for _, name := range topic.names {
			groupOf[name] = len(groups)
		}
		groups = append(groups, FlagGroup{topic.title, pflag.NewFlagSet("", pflag.ContinueOnError)})
	}
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name := flag.Name
		if strings.HasPrefix(name, "prometheus-") {
			name = "prometheus"
		}
		if name != "help" {
			groups[groupOf[name]].Flags.AddFlag(flag)
		}
	})
	return slices.DeleteFunc(groups, func(group FlagGroup) bool { return !group.Flags.HasFlags() })
}

func connectionHelp(root *cobra.Command) string {
	shown := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, everyday := range everydayFlags {
		flag := *root.PersistentFlags().Lookup(everyday.name)
		flag.Usage = everyday.usage
		shown.AddFlag(&flag)
	}
	return "Connection flags (\"kubectl reqpath options\" lists them all):\n" + strings.TrimRight(flagUsages(shown), "\n")
}

func flagUsages(flags *pflag.FlagSet) string { return flags.FlagUsagesWrapped(defaultWidth) }
