package rotation

import (
	"fmt"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func answered(kind evidence.ProbeKind, subject string, code int) sender.Probe {
	return sender.Probe{Probe: evidence.Probe{Kind: kind, Subject: subject, Exchange: evidence.Exchange{Code: code, FromAPIServer: true}}}
}

func tries(r *Rotation, runs int) map[string]int {
	counts := map[string]int{}
	for range runs {
		sent := r.Next()
		for _, p := range sent {
			counts[p.Subject]++
		}
		r.Note(sent, time.Second)
	}
	return counts
}

func TestEveryProbeGetsItsTurnAndSuspectsMore(t *testing.T) {
	planned := []sender.Probe{answered(evidence.ProbeCreate, "pod", 201), answered(evidence.ProbeWrite, "canary", 201)}
	for i := range 15 {
		planned = append(planned, answered(evidence.ProbeCoverage, fmt.Sprint(i), 201))
	}
	var r Rotation
	r.Plan(planned, func(sender.Probe) bool { return true })
	if counts := tries(&r, 5); len(counts) != 16 || counts["pod"] != 5 || counts["7"] != 1 {
		t.Errorf("in five runs: %v", counts)
	}
	r.Note([]sender.Probe{answered(evidence.ProbeCoverage, "7", 500)}, time.Second)
	if counts := tries(&r, suspectRuns); len(counts) != 16 || counts["7"] < suspectSlots*suspectRuns {
		t.Errorf("with a nextSuspect: %v", counts)
	}
	if counts := tries(&r, 5); counts["7"] != 1 {
		t.Errorf("once it is forgiven: %v", counts)
	}
}

func TestWhatMakesAPlanOutdated(t *testing.T) {
	for _, c := range []struct {
		planned int
		codes   []int
		want    bool
	}{
		{201, []int{201}, false}, {201, []int{404}, true}, {201, []int{400}, true}, {403, []int{403}, false}, {201, []int{429}, false},
		{201, []int{500, 201}, false}, {201, []int{500, 500}, true}, {500, []int{500, 500}, false},
	} {
		var r Rotation
		r.Plan([]sender.Probe{answered(evidence.ProbeCoverage, "a", c.planned)}, func(sender.Probe) bool { return true })
		var sent []sender.Probe
		for _, code := range c.codes {
			sent = append(sent, answered(evidence.ProbeCoverage, "a", code))
		}
		if r.Outdated(sent, time.Second) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
