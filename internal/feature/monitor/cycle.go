package monitor

import (
	"cmp"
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
	// Under 429s the interval grows to at most this many times what was asked for.
	longestBackoff = 8
	// The requests of a light run, until a healthy one has been counted.
	usualRequests = 15
	// A context whose delay may be our own load has this many cycles alone, unless the delay is confirmed sooner.
	soloCycles = 20
)

// Source makes the runs of one context. See rounds.Monitor.
type Source interface {
	Full(context.Context) (*evidence.Run, error)
	Light(context.Context) (run *evidence.Run, outdated bool)
}

// watcher makes the cycles of one context.
type watcher struct {
	Target
	scheduler *scheduler
	interval  time.Duration
	tracker   tracker
	window    window
	state     State
	// lastFull is the last cycle with a full run, and soloUntil the last that must run alone.
	lastFull, soloUntil int
	// healthyRequests is the size of the last light run that found nothing.
	healthyRequests int
	// erringSince is the end of the first of the latest cycles with 5xx errors, and zero after a cycle without.
	erringSince time.Time
	// changed is whether the last cycle's first run differed from what is announced.
	changed bool
}

func newWatcher(target Target, scheduler *scheduler, interval time.Duration) *watcher {
	state := State{Context: target.Context, Interval: interval, Limits: []string{}}
	return &watcher{Target: target, scheduler: scheduler, interval: interval, tracker: tracker{}, state: state, healthyRequests: usualRequests}
}

// probe makes a light run, and a full one if there is something to confirm. Where there can be no light run, the first is full too.
func (w *watcher) probe(ctx context.Context) (results []result, err error) {
	run, outdated := w.Source.Light(ctx)
	light := run != nil
	if !light {
		if run, err = w.Source.Full(ctx); err != nil {
			return nil, err
		}
	}
	first := newResult(run, diagnose.Judge(run), !light)
	// Lasting errors change what each probe meets, which is no sign that the cluster has changed.
	stillErring := first.serverErrors() && !w.erringSince.IsZero()
	due := light && (outdated && !stillErring || w.state.Cycles-w.lastFull >= fullEvery)
	stillThrottled := first.throttled() && w.state.Interval > w.interval
	changed, changedBefore := w.tracker.wantsFullRun(first), w.changed
	w.changed = changed
	if stillErring && slices.ContainsFunc(w.state.Findings, isFault) {
		// The alert is out and the server is ailing, so a change must show twice to be worth a full run.
		changed = changed && changedBefore
	}
	if ctx.Err() != nil || stillThrottled || !due && !changed {
		return []result{first}, nil
	}
	if run, err = w.Source.Full(ctx); err != nil {
		return nil, err
	}
	return []result{first, newResult(run, diagnose.Judge(run), true)}, nil
}

// cycle probes the cluster, and returns what has changed. A cycle that ctx cut short changes no finding.
func (w *watcher) cycle(ctx context.Context) ([]Change, error) {
	solo := w.state.Cycles < w.soloUntil
	release, err := w.scheduler.acquire(ctx, w.Server, solo)
	if err != nil {
		return nil, nil
	}
	results, err := w.probe(ctx)
	overlapped := release()
	if err != nil {
		return nil, err
	}
	for _, r := range results {
		w.state.Requests += r.run.Requests
		w.state.Stored += len(r.report.Run.Stored)
	}
	if ctx.Err() != nil {
		w.state.Unconfirmed = cmp.Or(w.unconfirmed(results...), w.state.Unconfirmed)
		return nil, nil
	}

	updated := w.tracker.clone()
	changes := updated.observe(time.Now().UTC(), results, w.judgeWindow(results))
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Step != Ended && loadSensitive(c.Finding) }) {
		w.soloUntil = 0
		if overlapped && !solo {
			// Our other cycles may have caused the delay, so this one is discarded and repeated alone.
			w.window, w.soloUntil = window{}, w.state.Cycles+soloCycles
			w.state.Unconfirmed = w.unconfirmed(results...)
			return w.cycle(ctx)
		}
	}
	w.tracker = updated
	if slices.ContainsFunc(changes, w.resetsWindow) {
		w.window = window{}
	}
	w.noteState(results)
	w.backOff(results)
	for i := range changes {
		c := &changes[i]
		c.APIVersion, c.Kind, c.Time, c.Context = evidence.APIVersion, "Change", w.state.LastCycle, w.state.Context
	}
	return changes, nil
}

// judgeWindow judges the evidence of recent cycles as one run. A run that shows a new fault by itself stays out:
// if that is an outlier, it would be found again in every cycle.
func (w *watcher) judgeWindow(results []result) result {
	added := false
	for _, r := range results {
		if !w.tracker.hasNewFault(r) && !compare.StoppedBefore(r.report, stage.Etcd) {
			w.window.add(w.state.Cycles, r.run)
			added = true
		}
	}
	sum := w.window.sum()
	if !added || sum == nil {
		return result{}
	}
	return newResult(sum, diagnose.Judge(sum), false)
}

// resetsWindow reports a change after which old and new evidence must not be mixed.
func (w *watcher) resetsWindow(c Change) bool {
	return !c.Finding.Hazard && (c.Step == Ended || isFault(c.Finding) && w.tracker[keyOf(c.Finding)].steady())
}

// unconfirmed words the first cause among the results that has not been announced, or is empty.
func (w *watcher) unconfirmed(results ...result) string {
	for _, r := range results {
		if cause := r.report.Cause; cause != nil && !w.tracker.announces(keyOf(*cause)) {
			return cause.Summary
		}
	}
	return ""
}

func (w *watcher) noteState(results []result) {
	last := results[len(results)-1]
	w.state.Cycles++
	w.state.Error, w.state.Unconfirmed = "", w.unconfirmed(last)
	w.state.LastCycle, w.state.Findings = time.Now().UTC(), w.tracker.findings()
	w.state.Rows = currentRows(w.state.Rows, last)
	if last.full {
		w.lastFull, w.state.Limits = w.state.Cycles, last.report.Run.Limits
		w.state.Unexercised = slices.DeleteFunc(slices.Clone(last.report.Webhooks), func(s diagnose.WebhookStatus) bool { return s.Exercised })
	}
	stray := false
	for _, r := range results {
		for key, f := range r.findings {
			stray = stray || (isFault(f) || f.ID == strayCheck) && !w.tracker.announces(key)
		}
	}
	if stray {
		w.state.Strays++
	}
}

// backOff sets the next interval. It doubles under 429s. While 5xx errors last, it stretches
// so that repeats and full runs add nothing to the healthy rate of requests. It never stretches
// beyond the time that they have lasted, or the alert of a brief stall would outlast it many times over.
func (w *watcher) backOff(results []result) {
	requests := 0
	for _, r := range results {
		requests += r.run.Requests
	}
	next := w.interval
	serverErrors := slices.ContainsFunc(results, result.serverErrors)
	switch first := results[0]; {
	case slices.ContainsFunc(results, result.throttled):
		next = min(2*w.state.Interval, longestBackoff*w.interval)
	case serverErrors && !w.erringSince.IsZero():
		inProportion := w.interval * time.Duration(requests) / time.Duration(w.healthyRequests)
		next = max(min(inProportion, time.Since(w.erringSince)), w.interval)
	case !first.full && len(first.report.Findings) == 0 && !first.report.Incomplete:
		w.healthyRequests = max(first.run.Requests, 1)
	}
	w.state.Interval = next
	if !serverErrors {
		w.erringSince = time.Time{}
	} else if w.erringSince.IsZero() {
		w.erringSince = time.Now()
	}
}

// currentRows are those of the last result. A stage that light runs do not try stays ok if a full run found it so.
func currentRows(before []diagnose.Row, last result) []diagnose.Row {
	rows := last.report.Rows()
	for i, was := range before {
		if !last.full && rows[i].Status == diagnose.Unknown && was.Status == diagnose.OK && !compare.StoppedBefore(last.report, was.ID) {
			rows[i].Status = diagnose.OK
		}
	}
	return rows
}
