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
	"slices"
	"strings"
	"syscall"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
	"github.com/reqpath/kubectl-reqpath/internal/lab/scenario"
)

// session stands in for a test.
type session struct{ cleanups []func() }

func (s *session) Helper()          {}
func (s *session) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *session) Fatalf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	s.end()
	os.Exit(1)
}

func (s *session) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func main() {
	keep := flag.Bool("keep", false, "keep the lab running until Ctrl-C")
	name := flag.String("scenario", "slow-webhook", "the scenario to stage")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	s := &session{}
	defer s.end()

	chosen := find(s, *name)
	fmt.Fprintf(os.Stderr, "Staging %s on a real control plane...\n", chosen.Name)
	l := lab.New(s)
	chosen.Stage(l)
	kubeconfig := l.Kubeconfig(l.Client)
	args := slices.Concat([]string{"reqpath", "diagnose"}, chosen.Args, flag.Args())
	if *keep {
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
		s.Fatalf("%v", err)
	}
}

func find(s *session, name string) scenario.Scenario {
	var names []string
	for _, candidate := range scenario.All() {
		if candidate.Name == name {
			return candidate
		}
		names = append(names, candidate.Name)
	}
	s.Fatalf("There is no scenario %q. Choose one of:\n  %s", name, strings.Join(names, "\n  "))
	return scenario.Scenario{}
}
