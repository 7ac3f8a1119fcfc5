package fleet

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A run needs about this much of a core. Starts are this far apart, so that runs do not wait for each other's work.
	startGap = 150 * time.Millisecond
	// A cloud CLI needs a core for about a second, and is timed twice. One that takes longer is waiting, not working.
	longestPluginTurn = 2 * time.Second
)

// Member is one context to examine.
type Member struct {
	Context string
	// RunsPlugin is true when its credential comes from another program.
	RunsPlugin bool
	// Gather makes one run, under a deadline of its own. An error means that the context cannot be used.
	Gather func(context.Context, Turn) (*evidence.Run, error)
}

// Turn is what a member is told about one run.
type Turn struct {
	// Alone is true when the run checks an earlier one, with nothing else running.
	Alone bool
	// Authenticated is to be called when the credential plugin has finished.
	Authenticated func()
}

// Result is a cluster, and the evidence behind its report.
type Result struct {
	Cluster
	Run *evidence.Run
}

var errNotStarted = errors.New("interrupted before its turn")

// Examine runs the members, at most parallel at once, and returns their results in the same order.
func Examine(ctx context.Context, members []Member, parallel int, progress func(step string)) []Result {
	results := make([]Result, len(members))
	seats, pluginSeats := make(chan struct{}, parallel), make(chan struct{}, runtime.GOMAXPROCS(0))
	done := countdown(members, progress)
	var running sync.WaitGroup
	for i, member := range members {
		leave := take(ctx, seats)
		running.Go(func() {
			defer done(member.Context)
			defer leave()
			turn := Turn{Authenticated: func() {}}
			if member.RunsPlugin {
				turn.Authenticated = take(ctx, pluginSeats)
				time.AfterFunc(longestPluginTurn, turn.Authenticated)
			}
			results[i] = member.examine(ctx, turn)
		})
		if i < len(members)-1 {
			select {
			case <-time.After(startGap):
			case <-ctx.Done():
			}
		}
	}
	running.Wait()
	if min(parallel, len(members)) > 1 {
		recheckAlone(ctx, members, results, progress)
	}
	return results
}

// take waits for a seat, or for ctx to end, and returns what gives the seat back.
func take(ctx context.Context, seats chan struct{}) (leave func()) {
	select {
	case seats <- struct{}{}:
		return sync.OnceFunc(func() { <-seats })
	case <-ctx.Done():
		return func() {}
	}
}

// countdown keeps the progress line naming the contexts that are not done.
func countdown(members []Member, progress func(string)) (done func(context string)) {
	var mu sync.Mutex
	var left []string
	for _, member := range members {
		left = append(left, member.Context)
	}
	done = func(context string) {
		mu.Lock()
		defer mu.Unlock()
		left = slices.DeleteFunc(left, func(name string) bool { return name == context })
		progress(fmt.Sprintf("%d of %d contexts done; waiting for %s", len(members)-len(left), len(members), text.List(left, contextsNamed)))
	}
	done("")
	return done
}

func (m Member) examine(ctx context.Context, turn Turn) Result {
	if ctx.Err() != nil {
		return Judge(m.Context, nil, errNotStarted)
	}
	run, err := m.Gather(ctx, turn)
	return Judge(m.Context, run, err)
}

// Judge makes the result of a context's run, or of the error that came in its place.
func Judge(context string, run *evidence.Run, err error) Result {
	if err != nil {
		return Result{Cluster: Cluster{Context: context, Error: err.Error()}}
	}
	return Result{Cluster{Context: context, Report: diagnose.Judge(run)}, run}
}
