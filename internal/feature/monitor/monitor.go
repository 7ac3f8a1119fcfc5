package monitor

import (
	"cmp"
	"context"
	"sync"
	"time"
)

const (
	// Contexts start this far apart at most, and then keep their distance, so that their runs do not delay each other.
	longestStagger = time.Second
	// After a cycle that outlasted its interval, the cluster gets a pause of this, or of the interval if that is less.
	rest = time.Second
)

// Target is a context to watch.
type Target struct {
	Context string
	Source  Source
}

// Monitor watches its targets side by side. Its functions are called one at a time.
type Monitor struct {
	Targets  []Target
	Interval time.Duration
	// For ends the monitor, though not before each context's first cycle is over. With 0 there is no end.
	For time.Duration
	// Announce may set Saved. Its error ends the monitor.
	Announce func(*Change) error
	// Started is told of each context after its first cycle, or when it turns out that it cannot be used.
	Started func(State)

	// speaking keeps a slow reader of the changes from holding up States.
	speaking sync.Mutex
	log      episodes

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
			state = newWatcher(target.Context, nil, m.Interval).state
		}
		states = append(states, state)
	}
	return states
}

// Run goes on until For has passed or ctx ends. It also ends if no context can be used.
func (m *Monitor) Run(ctx context.Context) (*Summary, error) {
	started := time.Now().UTC()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	inTime := ctx
	if m.For > 0 {
		var cancel context.CancelFunc
		inTime, cancel = context.WithTimeout(ctx, m.For)
		defer cancel()
	}
	stagger := min(m.Interval/time.Duration(len(m.Targets)), longestStagger)
	errs := make([]error, len(m.Targets))
	var watching sync.WaitGroup
	for i, target := range m.Targets {
		watching.Go(func() {
			sleep(ctx, time.Duration(i)*stagger)
			if errs[i] = m.watch(ctx, inTime, newWatcher(target.Context, target.Source, m.Interval)); errs[i] != nil {
				fail()
			}
		})
	}
	watching.Wait()
	return m.log.summary(started, m.States()), cmp.Or(errs...)
}

// watch makes the first cycle under ctx, and the others under inTime.
func (m *Monitor) watch(ctx, inTime context.Context, w *watcher) error {
	for ctx.Err() == nil {
		began := time.Now()
		changes, unusable := w.cycle(ctx)
		if unusable != nil {
			w.state.Error = unusable.Error()
		}
		if err := m.publish(w.state, changes); err != nil || unusable != nil {
			return err
		}
		ctx = inTime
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
	_, known := m.states[state.Context]
	if m.states == nil {
		m.states = map[string]State{}
	}
	m.states[state.Context] = state
	m.mu.Unlock()

	m.speaking.Lock()
	defer m.speaking.Unlock()
	if !known {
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
