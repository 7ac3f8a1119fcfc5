package monitor

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// replay gives each cycle the recorded run of a scenario, and stays with the last.
type replay struct {
	runs []*evidence.Run
	// cycles has the start of each, and full the cycles that made a full run.
	cycles []time.Time
	full   []int
}

func replayOf(t *testing.T, scenarios ...string) *replay {
	r, all := &replay{}, recorded.Scenarios()
	for _, name := range scenarios {
		r.runs = append(r.runs, all[slices.IndexFunc(all, func(r recorded.Recording) bool { return r.Name == name })].Run(t))
	}
	return r
}

func (r *replay) now() *evidence.Run { return r.runs[min(len(r.cycles), len(r.runs))-1] }

func (r *replay) Light(context.Context) (*evidence.Run, bool) {
	if r.cycles = append(r.cycles, time.Now()); len(r.cycles) == 1 {
		return nil, true
	}
	return r.now(), false
}

func (r *replay) Full(context.Context) (*evidence.Run, error) {
	if len(r.runs) == 0 {
		return nil, errors.New("no such user")
	}
	r.full = append(r.full, len(r.cycles))
	return r.now(), nil
}

func watch(t *testing.T, lasts time.Duration, announce error, targets ...Target) (summary *Summary, err error) {
	synctest.Test(t, func(t *testing.T) {
		m := &Monitor{Targets: targets, Interval: time.Minute, For: lasts, Started: func(State) {}}
		m.Announce = func(*Change) error { return announce }
		summary, err = m.Run(t.Context())
	})
	return summary, err
}

func TestItBacksOffUnder429(t *testing.T) {
	source := replayOf(t, "healthy", "throttled", "throttled", "throttled", "throttled", "healthy")
	summary, _ := watch(t, 25*time.Minute+time.Second, nil, Target{"a", source})
	var gaps []float64
	for i, start := range source.cycles[1:] {
		gaps = append(gaps, start.Sub(source.cycles[i]).Minutes())
	}
	if !slices.Equal(gaps, []float64{1, 2, 4, 8, 8, 1, 1}) || !slices.Equal(source.full, []int{1, 2, 6, 7}) {
		t.Errorf("minutes between cycles %v, full runs in cycles %v", gaps, source.full)
	}
	if e := summary.Episodes; len(e) != 1 || e[0].Finding.ID != "throttled" || e[0].End.IsZero() || !summary.Reaches(diagnose.Slow) {
		t.Errorf("%+v", summary)
	}
}

func TestAContextThatCannotBeUsedStopsNoOther(t *testing.T) {
	summary, err := watch(t, 3*time.Minute, nil, Target{"broken", replayOf(t)}, Target{"good", replayOf(t, "healthy")})
	if states := summary.Contexts; err != nil || states[0].Error == "" || states[1].Cycles != 3 || summary.Status != diagnose.Fail {
		t.Errorf("%v: %+v", err, summary)
	}
}

func TestAClosedPipeEndsIt(t *testing.T) {
	_, err := watch(t, 0, syscall.EPIPE, Target{"a", replayOf(t, "closed-port")}, Target{"b", replayOf(t, "healthy")})
	if !errors.Is(err, syscall.EPIPE) {
		t.Error(err)
	}
}

func TestTheSummaryIsBounded(t *testing.T) {
	var log episodes
	lasting, f := ofWebhook("webhook-timeout", diagnose.Fail), ofWebhook("webhook-slow", diagnose.Slow)
	log.note(Change{Context: "a", Step: Began, Time: time.Now(), Finding: lasting})
	for range 2 * maxEpisodes {
		log.note(Change{Context: "b", Step: Began, Time: time.Now(), Finding: f})
		log.note(Change{Context: "b", Step: Ended, Time: time.Now(), Finding: f})
	}
	s := log.summary(time.Now(), []State{{Cycles: 1}})
	if len(s.Episodes) != maxEpisodes || s.Omitted != maxEpisodes+1 || s.Episodes[0].Context != "a" || s.Status != diagnose.Fail {
		t.Errorf("%d episodes, %d omitted: %s", len(s.Episodes), s.Omitted, s.Summary)
	}
}
