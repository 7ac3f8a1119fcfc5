// Package cli turns flags into calls, and results into output and an exit code.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// exitCode ends a command that has already printed all that it has to say.
type exitCode int

const (
	// exitNegative is an answer: a cause was found, access is denied, nothing was recognised.
	exitNegative exitCode = 1
	exitUsage    exitCode = 2
	// exitIncomplete is no answer: the deadline came first, or nothing that was asked could be tried.
	exitIncomplete  exitCode = 3
	exitInterrupted exitCode = 130
	// exitClosedPipe is what a shell reports for SIGPIPE, as after "| head".
	exitClosedPipe exitCode = 141
)

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// An error may quote its input, which can be of any length.
const longestError = 1000

// app is what every command shares.
type app struct {
	genericiooptions.IOStreams
	kube   *genericclioptions.ConfigFlags
	kuberc string
}

// Run executes the command line and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := NewRoot(streams)
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if errors.Is(err, syscall.EPIPE) {
		return int(exitClosedPipe)
	}
	var code exitCode
	if err != nil && !errors.As(err, &code) {
		fmt.Fprintln(streams.ErrOut, "error:", text.Shorten(text.Verbatim(redact.Text(err.Error())), longestError))
		code = exitUsage
	}
	return int(code)
}

// NewRoot returns the tree of commands.
func NewRoot(streams genericiooptions.IOStreams) *cobra.Command {
	// Not persistent, since the monitor reads the kubeconfig again and again.
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(false)}
	root := &cobra.Command{
		Use:         "kubectl-reqpath",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl reqpath"},
		Short:       "Find where the Kubernetes API is slow or refuses requests",
		Example: `  # The API is slow, or refuses writes. Start here
  kubectl reqpath diagnose -n shop

  # My apply fails, or it passed and nothing happened
  kubectl reqpath diagnose -f app.yaml
  kubectl reqpath diagnose deployment/web

  # A delete or a drain is stuck
  kubectl reqpath diagnose delete namespace/shop
  kubectl reqpath diagnose drain node-1

  # I get 401 or 403
  kubectl reqpath whoami-can create deployments -n shop

  # My change is reverted
  kubectl reqpath timeline deployment/web

  # Requests get 429, or the apiserver is overloaded
  kubectl reqpath top

  # It was broken last night
  kubectl reqpath history --at 03:00

  # I have only an error message
  kubectl reqpath explain 'etcdserver: request timed out'`,
		Long:          "No command changes the cluster, except diagnose with --write.",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	a.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVar(&a.kuberc, "kuberc", "", "Path to the kuberc file, which says what credential plugins may run")
	addVerbosity(root.PersistentFlags())
	a.completeClusterFlags(root)
	root.AddCommand(newDiagnose(a), newWhoamiCan(a), newWhoCan(a), newExplain(a))
	root.AddCommand(newTimeline(a), newTop(a), newHistory(a), newMonitor(a))
	addHelp(a, root)
	return root
}

func addVerbosity(flags *pflag.FlagSet) {
	klogFlags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(klogFlags)
	verbosity := pflag.PFlagFromGoFlag(klogFlags.Lookup("v"))
	verbosity.Usage = "Log level; 6 shows every request"
	flags.AddFlag(verbosity)
}
