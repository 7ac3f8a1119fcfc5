package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// live runs the plugin against staged draws.
type live struct {
	plugin string
	into   folder
	// clusters run at once. A draw mostly waits, so there can be more than there are cores.
	clusters int
}

// drawsPerCluster is about how many draws it takes to repay the start of another cluster.
const drawsPerCluster = 3

func (l live) run(ctx context.Context, draws []draw) error {
	forBalancer, forAny := make(chan draw, len(draws)), make(chan draw, len(draws))
	for _, d := range draws {
		if d.Path == balancer {
			forBalancer <- d
		} else {
			forAny <- d
		}
	}
	close(forBalancer)
	close(forAny)

	failures := make([]error, min(l.clusters, 1+len(draws)/drawsPerCluster))
	// Only these clusters pay for further apiservers, and they take the balancer's draws first.
	large := min(len(forBalancer), 1+len(failures)/3)
	var working sync.WaitGroup
	for i := range failures {
		working.Go(func() {
			failures[i] = lab.Run(func(t lab.T) {
				if i < large {
					l.work(ctx, startCluster(t, balanced), forBalancer, forAny)
				} else {
					l.work(ctx, startCluster(t, 1), forAny)
				}
			})
		})
	}
	working.Wait()
	return errors.Join(append(failures, ctx.Err())...)
}

// work ends at a draw that cannot be staged, since the cluster may then be broken in ways that no truth records.
func (l live) work(ctx context.Context, c *cluster, queues ...chan draw) {
	for _, queue := range queues {
		for d := range queue {
			if ctx.Err() != nil {
				return
			}
			started := time.Now()
			if err := lab.Run(func(t lab.T) { c.base.With(t).Must(l.diagnose(ctx, d, c.stage(t, d))) }); err != nil {
				c.base.T.Fatalf("seed %d (%s): %v", d.Seed, d, err)
			}
			fmt.Fprintf(os.Stderr, "seed %d took %.0fs: %s\n", d.Seed, time.Since(started).Seconds(), d)
		}
	}
}

func (l live) diagnose(ctx context.Context, d draw, kubeconfig string) error {
	cmd := exec.CommandContext(ctx, l.plugin, "diagnose", "--kubeconfig", kubeconfig, "--save", l.into.runFile(d))
	if d.Write {
		cmd.Args = append(cmd.Args, "--write")
	}
	// Exit code 1 means that a cause was found, and 3 that the run could not tell.
	out, err := cmd.CombinedOutput()
	if code := cmd.ProcessState.ExitCode(); err != nil && code != 1 && code != 3 {
		return fmt.Errorf("%w: %s", err, out)
	}
	return l.into.writeTruth(d)
}
