package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// after is what a terminal is given that long into a run.
func after(elapsed time.Duration, whole *evidence.Run) *evidence.Run {
	run, now := probeset.Interim(*whole), whole.Started.Add(elapsed)
	probes := run.Probes
	run.Probes = nil
	for _, p := range probes {
		if probeset.End(p).After(now) {
			p.Exchange = evidence.Exchange{Method: p.Method, Path: p.Path, Start: p.Start, Elapsed: now.Sub(p.Start), Pending: true}
		}
		if p.Start.Before(now) {
			run.Probes = append(run.Probes, p)
		}
	}
	return &run
}

func TestARunThatGoesOnHasItsSuspectWithinThreeSeconds(t *testing.T) {
	suspects := map[string]string{
		"webhook-outlasts-deadline": "check.policy.example.com", "slow-validator-as-developer": "validating",
		"queue-never-moves": "priority level", "frozen-etcd": "etcd",
	}
	// Every recording is judged, since no check may trip over evidence that is not whole.
	for _, recording := range recorded.Scenarios() {
		run := recording.Run(t)
		diagnose.Judge(after(500*time.Millisecond, run))
		cause := diagnose.Judge(after(3*time.Second, run)).Cause
		want, listed := suspects[recording.Name]
		if listed && (cause == nil || !strings.Contains(cause.Culprit+strings.Join(cause.Candidates, " "), want)) {
			t.Errorf("%s: want %s, got %+v", recording.Name, want, cause)
		}
	}
}
