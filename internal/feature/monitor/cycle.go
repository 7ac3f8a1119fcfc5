package monitor

import (
	"context"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	// A full run finds what light ones do not look for: hazards, new kinds and namespaces, and other apiservers.
	fullEvery = 60
	// Under 429s the interval doubles, up to this many times what was asked for.
	longestBackoff = 8
)

// Source makes the runs of one context. See rounds.Monitor.
type Source interface {
	Full(context.Context) (*evidence.Run, error)
	Light(context.Context) (run *evidence.Run, outdated bool)
}

// watcher makes the cycles of one context.
type watcher struct {
	source   Source
	interval time.Duration
	tracker  tracker
	memory   memory
	state    State
	lastFull int
}

func newWatcher(context string, source Source, interval time.Duration) *watcher {
	state := State{Context: context, Interval: interval, Limits: []string{}}
	return &watcher{source: source, interval: interval, tracker: tracker{}, state: state}
}

// look makes a light run, and a full one if that leaves a doubt. Where there can be no light run, it makes one or two full ones.
func (w *watcher) look(ctx context.Context) (looks []look, err error) {
	run, outdated := w.source.Light(ctx)
	light := run != nil
	if !light {
		if run, err = w.source.Full(ctx); err != nil {
			return nil, err
		}
	}
	first := newLook(run, diagnose.Judge(run), !light)
	due := light && (outdated || w.state.Cycles-w.lastFull >= fullEvery)
	stillThrottled := first.throttled() && w.state.Interval > w.interval
	if ctx.Err() != nil || stillThrottled || !due && !w.tracker.wantsFullLook(first) {
		return []look{first}, nil
	}
	if run, err = w.source.Full(ctx); err != nil {
		return nil, err
	}
	return []look{first, newLook(run, diagnose.Judge(run), true)}, nil
}

// cycle looks at the cluster, and returns what has changed. A cycle that ctx cut short counts for nothing.
func (w *watcher) cycle(ctx context.Context) ([]Change, error) {
	looks, err := w.look(ctx)
	if err != nil || ctx.Err() != nil {
		return nil, err
	}
	w.state.Cycles++
	changes := w.tracker.observe(time.Now().UTC(), looks, w.addUp(looks))
	if slices.ContainsFunc(changes, func(c Change) bool { return !c.Finding.Hazard && w.spoilsMemory(c) }) {
		w.memory = memory{}
	}
	w.noteState(looks)
	for i := range changes {
		c := &changes[i]
		c.APIVersion, c.Kind, c.Time, c.Context = evidence.APIVersion, "Change", w.state.LastCycle, w.state.Context
	}
	return changes, nil
}

// addUp judges the evidence of recent cycles as one run. A run that shows a new fault by itself stays out:
// if that is a stray, it would be found again in every cycle.
func (w *watcher) addUp(looks []look) look {
	added := false
	for _, l := range looks {
		if !w.tracker.hasNewFault(l) && !compare.StoppedBefore(l.report, stage.Etcd) {
			w.memory.add(w.state.Cycles, l.run)
			added = true
		}
	}
	sum := w.memory.sum()
	if !added || sum == nil {
		return look{}
	}
	return newLook(sum, diagnose.Judge(sum), false)
}

// spoilsMemory reports a change after which old and new evidence must not be mixed.
func (w *watcher) spoilsMemory(c Change) bool {
	return c.Step == Ended || isFault(c.Finding) && w.tracker[subjectOf(c.Finding)].steady()
}

func (w *watcher) noteState(looks []look) {
	last := looks[len(looks)-1]
	w.state.LastCycle, w.state.Findings = time.Now().UTC(), w.tracker.findings()
	w.state.Rows = currentRows(w.state.Rows, last)
	if last.full {
		w.lastFull, w.state.Limits = w.state.Cycles, last.report.Run.Limits
	}
	stray := false
	for _, l := range looks {
		w.state.Requests += l.run.Requests
		for about, f := range l.findings {
			stray = stray || (isFault(f) || f.ID == strayCheck) && !w.tracker.announces(about)
		}
	}
	if stray {
		w.state.Strays++
	}
	if slices.ContainsFunc(looks, look.throttled) {
		w.state.Interval = min(2*w.state.Interval, longestBackoff*w.interval)
	} else {
		w.state.Interval = w.interval
	}
}

// currentRows are those of the last look. A stage that light runs do not try stays ok if a full run found it so.
func currentRows(before []diagnose.Row, last look) []diagnose.Row {
	rows := last.report.Rows()
	for i, was := range before {
		if !last.full && rows[i].Status == diagnose.Unknown && was.Status == diagnose.OK && !compare.StoppedBefore(last.report, was.ID) {
			rows[i].Status = diagnose.OK
		}
	}
	return rows
}
