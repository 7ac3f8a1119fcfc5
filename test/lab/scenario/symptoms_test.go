package scenario

import (
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func TestASymptomNeedsAPathFromItsCause(t *testing.T) {
	cause := Reported{ID: "etcd-slow", Stage: stage.Etcd, Status: "slow"}
	s := Scenario{Cause: cause.Finding()}
	for name, c := range map[string]struct {
		symptom Reported
		passes  bool
	}{
		"caches are fed from etcd":  {Reported{ID: "watch-slow", Stage: stage.Watch, Status: "slow", SymptomOf: "etcd-slow"}, true},
		"TLS does not wait for it":  {Reported{ID: "tls-slow", Stage: stage.TLS, Status: "slow", SymptomOf: "etcd-slow"}, false},
		"nor does a webhook":        {Reported{ID: "webhook-slow", Stage: stage.Mutating, Status: "warn", SymptomOf: "etcd-slow"}, false},
		"its cause is not reported": {Reported{ID: "watch-slow", Stage: stage.Watch, Status: "slow", SymptomOf: "kms-down"}, false},
	} {
		report := Report{Cause: &cause, Findings: []Reported{cause, c.symptom}}
		if passes := s.expects(report, c.symptom); passes != c.passes {
			t.Errorf("%s: passes is %t", name, passes)
		}
	}
}
