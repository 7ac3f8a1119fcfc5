package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reqpath/kubectl-reqpath/internal/render"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return "string" }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("choose one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

func addChoice(cmd *cobra.Command, name, short, usage, initial string, allowed ...string) *choice {
	c := &choice{value: initial, allowed: allowed}
	cmd.Flags().VarP(c, name, short, usage+": "+strings.Join(allowed, ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

// addOutput adds -o with the formats that every command has, and any more.
func addOutput(cmd *cobra.Command, more ...string) *choice {
	return addChoice(cmd, "output", "o", "Output format", "table", append([]string{"table", "wide", "json", "yaml"}, more...)...)
}

// printDocument writes document to stdout in the chosen format; asText draws table and wide.
func printDocument[T any](a *app, output *choice, document T, asText func(io.Writer, T, render.Style) error) error {
	switch output.value {
	case "json":
		return render.JSON(a.Out, document)
	case "yaml":
		return render.YAML(a.Out, document)
	}
	const pipedWidth, narrowest, widest = 80, 60, 140
	style := render.Style{Width: pipedWidth, Wide: output.value == "wide"}
	if width, ok := terminalWidth(a.Out); ok {
		style.Terminal, style.Width = true, min(max(width, narrowest), widest)
		style.Color = os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return asText(a.Out, document, style)
}

// terminalWidth reports whether w is a terminal, and how wide.
func terminalWidth(w io.Writer) (int, bool) {
	file, ok := w.(*os.File)
	if !ok {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if width == 0 {
		// A terminal that was never given a size.
		width = 80
	}
	return width, err == nil
}
