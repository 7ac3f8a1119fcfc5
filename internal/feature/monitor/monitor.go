package monitor

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// Contexts start this far apart at most, so that their cycles seldom overlap.
	longestStagger = time.Second
	// After a cycle that outlasted its interval, the cluster gets a pause of this, or of the interval if that is less.
	rest = time.Second
)

// Target is a context to watch.
type Target struct {
	Context string
	// Server is its cluster's address. Contexts with the same one take turns.
	Server string
	Source Source
}

// Monitor watches its targets side by side. Its functions are called one at a time.
type Monitor struct {
	Targets  []Target
	Interval time.Duration
	// For ends the monitor, though not before each context's first cycle is over. With 0 there is no end.
	For time.Duration
	// Announce may set Saved. Its error ends the monitor.
	Announce func(*Change) error
	// Started is told of each context after its first cycle, and whenever it becomes unusable or usable again.
	Started func(State)

	// announcing keeps a slow reader of the changes from holding up States.
	announcing sync.Mutex
	log        episodes

	mu     sync.Mutex
	states map[string]State
}

// States has the latest of each context, in the order of the targets.
func (m *Monitor) States() (states []State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, target := range m.Targets {
		state, known := m.states[target.Context]
		if !known {
			state = newWatcher(target, nil, m.Interval).state
		}
		states = append(states, state)
	}
	return states
}

// Usable reports whether any context can be used, or has yet to be tried.
func Usable(states []State) bool {
	return slices.ContainsFunc(states, func(s State) bool { return s.Error == "" })
}

// Run goes on until For has passed or ctx ends. It also ends if no context can be used.
func (m *Monitor) Run(ctx context.Context) (*Summary, error) {
	started := time.Now().UTC()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	untilFor := ctx
	if m.For > 0 {
		var cancel context.CancelFunc
		untilFor, cancel = context.WithTimeout(ctx, m.For)
		defer cancel()
	}
	stagger := min(m.Interval/time.Duration(len(m.Targets)), longestStagger)
	scheduler := newScheduler(m.Targets)
	errs := make([]error, len(m.Targets))
	var watching sync.WaitGroup
	for i, target := range m.Targets {
		watching.Go(func() {
			sleep(ctx, time.Duration(i)*stagger)
			errs[i] = m.watch(ctx, untilFor, newWatcher(target, scheduler, m.Interval))
			if errs[i] != nil || !Usable(m.States()) {
				stop()
			}
		})
	}
	watching.Wait()
	return m.log.summary(started, m.States()), cmp.Or(errs...)
}

// watch makes the first cycle under ctx, and the others under untilFor.
func (m *Monitor) watch(ctx, untilFor context.Context, w *watcher) error {
	for ctx.Err() == nil {
		began := time.Now()
		changes, unusable := w.cycle(ctx)
		if unusable != nil {
			w.state.Error, w.state.Rows = unusable.Error(), nil
		}
		if err := m.publish(w.state, changes); err != nil || !Usable(m.States()) {
			return err
		}
		if unusable == nil && w.state.Cycles == 1 && w.state.Unconfirmed != "" && untilFor.Err() != nil {
			// However short --for is, a fault in the first cycle gets the second that can confirm it.
			continue
		}
		ctx = untilFor
		if left := w.state.Interval - time.Since(began); left > 0 {
			sleep(ctx, left)
		} else {
			sleep(ctx, min(rest, w.state.Interval))
		}
	}
	return nil
}

func (m *Monitor) publish(state State, changes []Change) error {
	m.mu.Lock()
	before, known := m.states[state.Context]
	if m.states == nil {
		m.states = map[string]State{}
	}
	m.states[state.Context] = state
	m.mu.Unlock()

	m.announcing.Lock()
	defer m.announcing.Unlock()
	if !known || before.Error != state.Error {
		m.Started(state)
	}
	for _, change := range changes {
		if err := m.Announce(&change); err != nil {
			return err
		}
		m.log.note(change)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
