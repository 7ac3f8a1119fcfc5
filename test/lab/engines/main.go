//go:build linux

// Command engines runs the real Gatekeeper, Kyverno and cert-manager webhook against the lab, stages incidents, and checks the reports.
//
// The folder ENGINES must hold these. Each program is a "go build" in its repository.
//
//   - kyverno and kyverno.yaml: ./cmd/kyverno and config/install-latest-testing.yaml of kyverno/kyverno v1.19.0.
//   - gatekeeper and gatekeeper.yaml: the root and deploy/gatekeeper.yaml of open-policy-agent/gatekeeper v3.23.0.
//   - cert-manager-webhook: cmd/webhook of cert-manager/cert-manager v1.21.1.
//   - cert-manager.yaml: its deploy/manifests/namespace.yaml, followed by the output of "helm template cert-manager
//     deploy/charts/cert-manager -n cert-manager --set crds.enabled=true --set startupapicheck.enabled=false".
//   - require-labels.yaml and require-pod-probes.yaml: best-practices/require-labels and require-probes of kyverno/policies.
//   - argocd.yaml: manifests/namespace-install.yaml of argoproj/argo-cd.
//
// INCIDENT picks incidents by a regular expression. RECORD=1 stores their runs, which "make test" judges again.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

var (
	folder = flag.String("engines", "", "the folder with the engines' programs and manifests")
	plugin = flag.String("plugin", "bin/kubectl-reqpath", "the build to test")
	only   = flag.String("only", "", "a regular expression that picks incidents")
	keep   = flag.String("keep", "", "a folder to keep each incident's run in")
	record = flag.Bool("record", false, "store the run of each incident that passes as its recording")
	extra  = flag.String("flags", "", "more flags for diagnose, such as a higher --warn-after on a busy machine")
	stay   = flag.Bool("stay", false, "keep the engines running, and take each line of stdin as another -only")
)

// needed is what the folder must hold.
var needed = []string{
	"gatekeeper", "kyverno", "cert-manager-webhook", "gatekeeper.yaml", "kyverno.yaml", "cert-manager.yaml",
	"argocd.yaml", "require-labels.yaml", "require-pod-probes.yaml",
}

const insideVariable = "REQPATH_OWN_NETWORK"

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	run := restartInOwnNetwork
	if os.Getenv(insideVariable) != "" {
		run = runIncidents
	}
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// restartInOwnNetwork is needed because the engines listen on every address, and may dial out.
func restartInOwnNetwork(ctx context.Context) error {
	for _, name := range needed {
		if _, err := os.Stat(filepath.Join(*folder, name)); err != nil || *folder == "" {
			return fmt.Errorf("ENGINES must be a folder that holds %s: see test/lab/engines/main.go", name)
		}
	}
	binaries, err := lab.Binaries()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, os.Args[0], os.Args[1:]...)
	cmd.Env = append(os.Environ(), insideVariable+"=1", "KUBEBUILDER_ASSETS="+binaries)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	lab.InOwnNetwork(cmd)
	return cmd.Run()
}

func runIncidents(ctx context.Context) error {
	if err := lab.BringUpLoopback(); err != nil {
		return err
	}
	var failures error
	err := lab.Run(func(t lab.T) {
		c := startCluster(t)
		failures = c.tryAll(ctx, *only)
		for lines := bufio.NewScanner(os.Stdin); *stay && ctx.Err() == nil && lines.Scan(); {
			failures = c.tryAll(ctx, lines.Text())
		}
	})
	return errors.Join(err, failures, ctx.Err())
}

func (c cluster) tryAll(ctx context.Context, pattern string) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	var tried int
	var failed []string
	for _, i := range incidents {
		if !wanted.MatchString(i.Name) || ctx.Err() != nil {
			continue
		}
		tried++
		if err := lab.Run(func(t lab.T) { c.with(t).try(i) }); err != nil {
			fmt.Printf("FAIL %s: %v\n", i.Name, err)
			failed = append(failed, i.Name)
		} else {
			fmt.Println("ok  ", i.Name)
		}
	}
	fmt.Printf("%d of %d incidents passed\n", tried-len(failed), tried)
	if len(failed) > 0 || tried == 0 {
		return fmt.Errorf("no incident was picked, or these failed: %v", failed)
	}
	return nil
}

func (c cluster) try(i incident) {
	saved := c.File("run-*.json", "")
	if *keep != "" {
		saved = filepath.Join(*keep, i.Name+".json")
	}
	args := append(strings.Fields(*extra), i.stage(c)...)
	report := c.diagnose(append(args, "--save", saved, "-o", "json")...)
	table := c.diagnose("--from", saved)
	if problems := i.check(report, table); len(problems) > 0 {
		c.T.Fatalf("%s\n%s", strings.Join(problems, "\n"), table)
	}
	c.showsPolicies(report)
	if i.afterwards != nil {
		i.afterwards(c, report)
	}
	if *record {
		c.Must(recorded.StoreOfEngines(".", i.Name, saved))
	}
}

func (c cluster) diagnose(args ...string) string {
	cmd := exec.Command(*plugin, append([]string{"diagnose"}, args...)...)
	cmd.Env, cmd.Stderr = c.environment(), os.Stderr
	// Exit code 1 means that a cause was found.
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != 1 {
		c.Must(err)
	}
	return string(out)
}
