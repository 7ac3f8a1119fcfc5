package rota

import (
	"fmt"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/sender"
)

func answered(kind evidence.ProbeKind, subject string, code int) sender.Probe {
	return sender.Probe{Probe: evidence.Probe{Kind: kind, Subject: subject, Exchange: evidence.Exchange{Code: code, FromAPIServer: true}}}
}

func tries(r *Rota, runs int) map[string]int {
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
	for i := range 20 {
		planned = append(planned, answered(evidence.ProbeCoverage, fmt.Sprint(i), 201))
	}
	var r Rota
	r.Plan(planned, func(sender.Probe) bool { return true })
	if counts := tries(&r, 5); len(counts) != 21 || counts["pod"] != 5 || counts["7"] != 1 {
		t.Errorf("in five runs: %v", counts)
	}
	r.Note([]sender.Probe{answered(evidence.ProbeCoverage, "7", 500)}, time.Second)
	if counts := tries(&r, suspectRuns); len(counts) != 21 || counts["7"] < suspectPlaces*suspectRuns {
		t.Errorf("with a suspect: %v", counts)
	}
	if counts := tries(&r, 5); counts["7"] != 1 {
		t.Errorf("once it is forgiven: %v", counts)
	}
	if r.Outdated(planned) || !r.Outdated([]sender.Probe{answered(evidence.ProbeCoverage, "7", 404)}) {
		t.Error("only an object that is gone makes the plan outdated")
	}
}
