package cli

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// stampedVersion is set by the release build; go install records the module's version instead.
var stampedVersion string

func version() string {
	if stampedVersion != "" {
		return stampedVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Build is the document that version prints.
type Build struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Version    string `json:"version"`
	GoVersion  string `json:"goVersion"`
	Platform   string `json:"platform"`
}

func newVersion(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version",
		Example: `  kubectl reqpath version
  kubectl reqpath version -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutput(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		this := Build{evidence.APIVersion, "Version", version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		return printDocument(a, output, this, func(w io.Writer, b Build, _ render.Style) error {
			_, err := fmt.Fprintf(w, "kubectl reqpath %s (%s, %s)\n", b.Version, b.GoVersion, b.Platform)
			return err
		})
	}
	return cmd
}
