package monitor

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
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
	// unusableFor is the number of cycles in which the kubeconfig is broken.
	unusableFor int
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
	if r.cycles = append(r.cycles, time.Now()); len(r.full) == 0 {
		return nil, true
	}
	return r.now(), false
}

func (r *replay) Full(context.Context) (*evidence.Run, error) {
	if len(r.runs) == 0 || len(r.cycles) <= r.unusableFor {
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
	summary, _ := watch(t, 25*time.Minute+time.Second, nil, Target{"a", "a", source})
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
	summary, err := watch(t, 3*time.Minute, nil, Target{"broken", "broken", replayOf(t)}, Target{"good", "good", replayOf(t, "healthy")})
	if states := summary.Contexts; err != nil || states[0].Error == "" || states[1].Cycles != 3 || summary.Status != diagnose.Fail {
		t.Errorf("%v: %+v", err, summary)
	}
}

func TestAnUnusableContextIsTriedAgain(t *testing.T) {
	mended := replayOf(t, "closed-port")
	mended.unusableFor = 2
	summary, _ := watch(t, 270*time.Second, nil, Target{"mended", "a", mended}, Target{"good", "b", replayOf(t, "healthy")})
	if state := summary.Contexts[0]; state.Error != "" || state.Cycles != 3 || len(summary.Episodes) != 1 {
		t.Errorf("%+v", summary)
	}
}

func TestItEndsIfNoContextCanBeUsed(t *testing.T) {
	if summary, _ := watch(t, 0, nil, Target{"a", "", replayOf(t)}, Target{"b", "", replayOf(t)}); Usable(summary.Contexts) {
		t.Errorf("%+v", summary)
	}
}

func TestAFaultThatIsYetToBeConfirmedIsNotOK(t *testing.T) {
	runs := replayOf(t, "healthy", "closed-port").runs
	broken := runs[1]
	source := &timed{took: 20 * time.Second, load: &load{}, calm: runs[0], brokenAfter: broken}
	// This ends in the middle of the second cycle.
	summary, _ := watch(t, 70*time.Second, nil, Target{"a", "a", source})
	if summary.Status != diagnose.Unknown || !strings.Contains(summary.Summary, diagnose.Judge(broken).Cause.Summary) {
		t.Errorf("%+v", summary)
	}
}

// load counts the runs in flight.
type load struct{ now, peak atomic.Int32 }

// timed is a cluster whose runs take time. It gives the run busy while another is in flight, if that is set.
type timed struct {
	took       time.Duration
	load       *load
	calm, busy *evidence.Run
	// brokenAfter, if set, replaces every run but the first.
	brokenAfter *evidence.Run
	runs        int
}

func (s *timed) Light(context.Context) (*evidence.Run, bool) { return nil, true }

func (s *timed) Full(ctx context.Context) (*evidence.Run, error) {
	inFlight := s.load.now.Add(1)
	defer s.load.now.Add(-1)
	if inFlight > s.load.peak.Load() {
		s.load.peak.Store(inFlight)
	}
	sleep(ctx, s.took)
	switch s.runs++; {
	case s.runs > 1 && s.brokenAfter != nil:
		return s.brokenAfter, nil
	case inFlight > 1 && s.busy != nil:
		return s.busy, nil
	default:
		return s.calm, nil
	}
}

func TestManyContexts(t *testing.T) {
	const contexts = 10
	runs := replayOf(t, "healthy", "slow-etcd", "throttled").runs
	healthy, slow, throttled := runs[0], runs[1], runs[2]
	for name, c := range map[string]struct {
		servers      int
		calm, busy   *evidence.Run
		peak         int32
		announcement int
	}{
		"share a few seats":                           {contexts, healthy, nil, seats, 0},
		"take turns at one server":                    {1, healthy, nil, 1, 0},
		"do not announce the delay that they cause":   {contexts, healthy, slow, seats, 0},
		"do not announce the 429s that they cause":    {contexts, healthy, throttled, seats, 0},
		"each announce a delay that shows when alone": {contexts, slow, nil, seats, contexts},
	} {
		t.Run(name, func(t *testing.T) {
			shared := &load{}
			var targets []Target
			for i := range contexts {
				source := &timed{took: 2 * time.Second, load: shared, calm: c.calm, busy: c.busy}
				targets = append(targets, Target{strconv.Itoa(i), strconv.Itoa(i % c.servers), source})
			}
			synctest.Test(t, func(t *testing.T) {
				m := &Monitor{Targets: targets, Interval: time.Second, For: 90 * time.Second, Started: func(State) {}}
				m.Announce = func(*Change) error { return nil }
				summary, _ := m.Run(t.Context())
				if peak := shared.peak.Load(); peak > c.peak || len(summary.Episodes) != c.announcement {
					t.Errorf("%d runs at once: %s", peak, summary.Summary)
				}
				if slices.ContainsFunc(summary.Contexts, func(s State) bool { return s.Cycles == 0 }) {
					t.Errorf("a context had no turn: %s", summary.Summary)
				}
			})
		})
	}
}

func TestAClosedPipeEndsIt(t *testing.T) {
	_, err := watch(t, 0, syscall.EPIPE, Target{"a", "a", replayOf(t, "closed-port")}, Target{"b", "b", replayOf(t, "healthy")})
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

func TestDryRunsThatTookEffectAreCounted(t *testing.T) {
	source := replayOf(t, "healthy", "healthy", "healthy")
	source.runs[1].DryRuns.Stored = []string{"configmap/a", "pod/b"}
	if summary, _ := watch(t, 150*time.Second, nil, Target{"a", "a", source}); summary.Contexts[0].Stored != 2 {
		t.Errorf("%+v", summary.Contexts)
	}
}

func TestBackoffDoesNotMakeAnAlertOutlastABriefOutage(t *testing.T) {
	source := replayOf(t, "healthy", "balancer-502", "balancer-502", "healthy")
	source.runs[1].Requests, source.runs[2].Requests = 1000, 1000
	summary, _ := watch(t, 4*time.Minute+time.Second, nil, Target{"a", "a", source})
	if e := summary.Episodes; len(e) != 1 || e[0].End.IsZero() {
		t.Errorf("after %d cycles: %s", len(source.cycles), summary.Summary)
	}
}
