package manual

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/reqpath/kubectl-reqpath/internal/cli"
)

const flagsIntroduction = `# Flags

<!-- "make docs" writes this page from the commands. -->

Every command takes kubectl's connection flags, which ` + "`kubectl reqpath options`" + ` explains: %s. Each command also takes the [shared flags](#shared-flags) that name it.
`

func TestGeneratedFlagReference(t *testing.T) {
	keepCurrent(t, "docs/flags.md", flagReference(cli.NewRoot(genericiooptions.NewTestIOStreamsDiscard())))
}

// flagReference has a section for each command. A flag that is the very same in several is listed once, at the end.
func flagReference(root *cobra.Command) string {
	var entries []string
	commandsOf := map[string][]string{}
	for _, command := range root.Commands() {
		for _, group := range cli.FlagGroups(command) {
			group.Flags.VisitAll(func(flag *pflag.Flag) {
				entry := flagEntry(flag)
				if commandsOf[entry] == nil {
					entries = append(entries, entry)
				}
				commandsOf[entry] = append(commandsOf[entry], command.Name())
			})
		}
	}
	sections, shared := map[string]string{}, ""
	for _, entry := range entries {
		if commands := commandsOf[entry]; len(commands) == 1 {
			sections[commands[0]] += entry + "\n"
		} else {
			shared += entry + " In " + strings.Join(commands, ", ") + ".\n"
		}
	}

	var connection []string
	root.PersistentFlags().VisitAll(func(flag *pflag.Flag) { connection = append(connection, "`--"+flag.Name+"`") })
	page := fmt.Sprintf(flagsIntroduction, strings.Join(connection, ", "))
	for _, command := range slices.Sorted(maps.Keys(sections)) {
		page += "\n## " + command + "\n\n" + sections[command]
	}
	return page + "\n## Shared flags\n\n" + shared
}

func flagEntry(flag *pflag.Flag) string {
	name := "--" + flag.Name
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	valueType, usage := pflag.UnquoteUsage(flag)
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return fmt.Sprintf("- `%s`: %s.", strings.TrimSpace(name+" "+valueType), strings.ReplaceAll(usage, "*", `\*`))
}
