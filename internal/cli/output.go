package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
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

const brief = "brief"

// forOthers reports an output format that is made to be sent to someone else.
func forOthers(output *choice) bool {
	return slices.Contains([]string{brief, string(render.Markdown), string(render.HTML)}, output.value)
}

// Text is laid out for the terminal's width within these bounds, and for the usual width in a pipe.
const narrowest, defaultWidth, widest = 40, 80, 140

// printDocument writes document to stdout in the chosen format; draw makes all but JSON and YAML.
func printDocument[T any](a *app, output *choice, document T, draw func(io.Writer, T, render.Style) error) error {
	return encode(a.Out, output, a.style(output), document, draw)
}

func encode[T any](w io.Writer, output *choice, style render.Style, document T, draw func(io.Writer, T, render.Style) error) error {
	switch output.value {
	case "json":
		return render.JSON(w, document)
	case "yaml":
		return render.YAML(w, document)
	default:
		return draw(w, document, style)
	}
}

func (a *app) style(output *choice) render.Style {
	if markup := render.Markup(output.value); markup == render.Markdown || markup == render.HTML {
		return render.Style{Markup: markup, Wide: true}
	}
	style := render.Style{Width: defaultWidth, Wide: output.value == "wide", Brief: output.value == brief}
	if width, ok := terminalWidth(a.Out); ok {
		style.Terminal, style.Width = true, min(max(width, narrowest), widest)
		style.Color = os.Getenv("NO_COLOR") == "" && supportsANSI(a.Out)
	}
	return style
}

// supportsANSI reports whether a terminal acts on colour and cursor codes.
func supportsANSI(terminal io.Writer) bool {
	file, ok := terminal.(*os.File)
	return ok && os.Getenv("TERM") != "dumb" && enableEscapes(file)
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
		width = defaultWidth
	}
	return width, err == nil
}
