package attribution_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const seeds = 250

// draw picks faults of different stages, with delays between least and 8 s.
func draw(seed uint64, count int, least time.Duration) *simulation {
	r := rand.New(rand.NewPCG(seed, uint64(count)))
	s := &simulation{random: r, jitter: []time.Duration{5 * ms, 50 * ms, 300 * ms}[r.IntN(3)], gateway: r.IntN(3) == 0}
	for len(s.faults) < count {
		f := faults[r.IntN(len(faults))]
		f.delay = time.Duration(float64(least) * math.Pow(float64(8*time.Second)/float64(least), r.Float64()))
		if !slices.ContainsFunc(s.faults, func(other fault) bool { return other.stage == f.stage }) {
			s.faults = append(s.faults, f)
		}
	}
	return s
}

func (s *simulation) String() (words string) {
	for _, f := range s.faults {
		words += fmt.Sprintf("%s (%s, fails: %t), ", f.name, f.delay.Round(ms), f.fails)
	}
	return fmt.Sprintf("%sjitter %s, gateway: %t", words, s.jitter, s.gateway)
}

func alarms(report *diagnose.Report) []diagnose.Finding {
	return slices.DeleteFunc(slices.Clone(report.Findings), func(f diagnose.Finding) bool { return f.Status == diagnose.Warn })
}

func (f fault) isIn(finding diagnose.Finding) bool {
	return finding.Stage == f.stage || slices.Contains(finding.Candidates, string(f.stage))
}

func TestAHealthyStageIsNeverBlamed(t *testing.T) {
	for count := range 3 {
		for seed := range uint64(seeds) {
			s := draw(seed, count, 300*ms)
			for _, found := range alarms(diagnose.Judge(s.simulate())) {
				broken := slices.ContainsFunc(s.faults, func(f fault) bool { return f.isIn(found) })
				if !broken && (len(found.Candidates) == 0 || count == 0) {
					t.Errorf("seed %d: %s: %s", seed, s, found.Summary)
				}
			}
		}
	}
}

func TestASlowStageIsBlamedOrACandidate(t *testing.T) {
	for seed := range uint64(seeds) {
		s := draw(seed, 1, 1400*ms)
		if report := diagnose.Judge(s.simulate()); report.Cause == nil || !s.faults[0].isIn(*report.Cause) {
			t.Errorf("seed %d: %s: %s", seed, s, report.Summary)
		}
	}
}

// A second fault can hide in the tolerance of the first, or behind it if it is intermittent, so this is a rate.
func TestBothOfTwoSlowStagesAreMostlyFound(t *testing.T) {
	both := 0
	for seed := range uint64(seeds) {
		s := draw(seed, 2, 1400*ms)
		report := diagnose.Judge(s.simulate())
		if found := alarms(report); slices.ContainsFunc(found, s.faults[0].isIn) && slices.ContainsFunc(found, s.faults[1].isIn) {
			both++
		}
	}
	if t.Logf("both were found in %d of %d", both, seeds); both < seeds*80/100 {
		t.Fail()
	}
}

func TestAnUnknownErrorIsPlacedInItsStageOrAmongItsCandidates(t *testing.T) {
	for seed := range uint64(seeds) {
		s := draw(seed, 1, time.Second)
		s.faults[0].fails = true
		if s.faults[0].name == "queue" {
			// Flow control's only error is a 429 that says so.
			continue
		}
		report := diagnose.Judge(s.simulate())
		if report.Cause == nil || !s.faults[0].isIn(*report.Cause) {
			t.Errorf("seed %d: %s: %s", seed, s, report.Summary)
		}
	}
}

func TestNoFailedOrSlowTryVanishes(t *testing.T) {
	for seed := range uint64(seeds) {
		s := draw(seed, int(seed%2), 300*ms)
		run := s.simulate()
		p := &run.Probes[1+s.random.IntN(len(run.Probes)-1)]
		if !probeset.Has(p.Kind, probeset.TestsPath) {
			continue
		}
		// Longer than any fault of the draw, so that none explains it.
		p.Elapsed, p.FirstByte = 77*time.Second, 77*time.Second
		wanted := probeset.Name(*p)
		if seed%4 >= 2 {
			p.Elapsed, p.FirstByte, p.Code, p.Message, wanted = 5*ms, 5*ms, 500, "a stray error", "a stray error"
		}
		run.Settings = evidence.Settings{Ignore: []string{"admission-slow"}}
		report := diagnose.Judge(run)
		said, err := json.Marshal([]any{report.Findings, report.Run.Limits})
		if err != nil || !strings.Contains(string(said), wanted) {
			t.Errorf("seed %d: %s: the report lacks %q: %s", seed, s, wanted, said)
		}
	}
}

func BenchmarkJudgeTwoFaults(b *testing.B) {
	run := draw(1, 2, time.Second).simulate()
	for b.Loop() {
		diagnose.Judge(run)
	}
}
