package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// slowAndFailing is a webhook that delays our dry runs, and fails half of other clients' calls.
func slowAndFailing() *sketch {
	s := healthyRun()
	s.creates(2010*ms, 2010*ms)
	errors := hookCalls
	errors.Family, errors.Outcome = evidence.WebhookRejections, "calling_webhook_error"
	s.counted(observed(hookCalls, mix(20, 0)...), evidence.Series{Labels: errors, Value: 10})
	return s
}

func TestAFailureIsNotLostBehindSlowness(t *testing.T) {
	s := slowAndFailing()
	if report := Judge(&s.Run); report.Cause.ID != "webhook-slow" || !report.Reaches(Fail) {
		t.Errorf("--fail-on=fail would pass: %+v", report.Findings)
	}
	s.Settings.Ignore = []string{"webhook-slow"}
	if report := Judge(&s.Run); report.Cause == nil || report.Cause.ID != "webhook-error" {
		t.Errorf("ignoring the slowness hides the failure: %+v", report.Findings)
	}
	s.Settings.Ignore = []string{"webhook-error"}
	if report := Judge(&s.Run); report.Cause == nil || report.Cause.ID != "webhook-slow" {
		t.Errorf("ignoring the failure hides the slowness: %+v", report.Findings)
	}
}

func TestTroubleThatNamesNoStageIsPlacedByTheOtherProbes(t *testing.T) {
	hang := func(kind evidence.ProbeKind) func(*sketch) {
		return func(s *sketch) {
			s.creates(5 * ms)
			p := s.probe(kind, "configmap", 0, 29*time.Second)
			p.Pending, p.Access.Resource = true, "configmaps"
			s.Cut = evidence.CutByDeadline
		}
	}
	twin := func(code int, message string) func(*sketch) {
		return func(s *sketch) {
			s.refused(500, "out of cheese")
			s.probe(evidence.ProbeInvalid, "pod create", code, ms).Message = message
		}
	}
	for name, c := range map[string]struct {
		spoil      func(*sketch)
		id         string
		stage      StageID
		candidates []string
	}{
		"a 500 with no twin": {
			func(s *sketch) { s.refused(500, "out of cheese") }, "request-failed", stage.Mutating, []string{"mutating-admission", "validating-admission"},
		},
		"a 500 whose twin got to validation": {twin(422, `Pod "x" is invalid: metadata.name: Invalid value`), "request-failed", stage.Validating, nil},
		"a 500 whose twin fails too":         {twin(500, "out of cheese"), "request-failed", stage.Mutating, nil},
		"a list that hangs":                  {hang(evidence.ProbeList), "request-pending", stage.Watch, []string{"watch", "etcd", "schema", "encryption"}},
		"a contested apply that hangs":       {hang(evidence.ProbeConflict), "time-unattributed", stage.Concurrency, []string{"concurrency", "audit"}},
	} {
		s := healthyRun()
		c.spoil(s)
		cause := Judge(&s.Run).Cause
		if cause == nil || cause.ID != c.id || cause.Stage != c.stage || !slices.Equal(cause.Candidates, c.candidates) {
			t.Errorf("%s: %+v", name, cause)
		} else if len(c.candidates) > 0 && cause.Culprit != "" {
			t.Errorf("%s: %s is named among candidates", name, cause.Culprit)
		}
	}
}
