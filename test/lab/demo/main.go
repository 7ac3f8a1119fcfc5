// Command demo stages a scenario in the lab, and runs the real plugin against it or keeps it running.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

func main() {
	keep := flag.Bool("keep", false, "keep the lab running until Ctrl-C")
	name := flag.String("scenario", "slow-webhook", "the scenario to stage")
	command := flag.String("command", "diagnose", "the plugin's command to run")
	flag.Parse()
	if err := lab.Run(func(t lab.T) { demo(t, *name, *command, *keep) }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func demo(t lab.T, name, command string, keep bool) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	chosen := find(t, name)
	fmt.Fprintf(os.Stderr, "Staging %s on a real control plane...\n", chosen.Name)
	l := lab.New(t)
	chosen.Stage(l)
	kubeconfig := l.Kubeconfig(l.Client)
	args := []string{"reqpath", command}
	if command == "diagnose" {
		args = append(args, chosen.Flags(l)...)
	}
	if command == "timeline" && chosen.Object != "" {
		args = append(args, chosen.Object)
	}
	args = append(args, flag.Args()...)
	if keep {
		fmt.Printf("export KUBECONFIG=%s PATH=%s:%s:$PATH\n", kubeconfig, os.Getenv("PLUGIN_DIR"), l.Binary(""))
		fmt.Fprintf(os.Stderr, "Paste that into another terminal and run: kubectl %s\nCtrl-C ends the lab.\n", strings.Join(args, " "))
		<-ctx.Done()
		return
	}
	fmt.Fprintf(os.Stderr, "\n$ kubectl %s\n", strings.Join(args, " "))
	cmd := exec.Command(l.Binary("kubectl"), args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "PATH="+os.Getenv("PLUGIN_DIR")+":"+os.Getenv("PATH"))
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Exit code 1 means that a cause was found, which is the point.
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && (!errors.As(err, &exit) || exit.ExitCode() != 1) {
		t.Fatalf("%v", err)
	}
}

func find(t lab.T, name string) scenario.Scenario {
	var names []string
	for _, candidate := range scenario.All() {
		if candidate.Name == name {
			return candidate
		}
		names = append(names, candidate.Name)
	}
	t.Fatalf("There is no scenario %q. Choose one of:\n  %s", name, strings.Join(names, "\n  "))
	return scenario.Scenario{}
}
