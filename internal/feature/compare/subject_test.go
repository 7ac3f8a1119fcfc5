package compare

import (
	"slices"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func TestTheSameFault(t *testing.T) {
	slow := diagnose.Finding{ID: "webhook-slow", Stage: stage.Mutating, Culprit: "a.example.com"}
	storm := diagnose.Finding{ID: "list-storm", Stage: stage.FlowControl, Culprit: "configmaps"}
	suspects := diagnose.Finding{ID: "webhook-slow", Stage: stage.Mutating, Candidates: []string{"a", "b"}}
	for name, c := range map[string]struct {
		a, b diagnose.Finding
		same bool
	}{
		"a slow webhook times out":       {slow, diagnose.Finding{ID: "webhook-timeout", Stage: slow.Stage, Culprit: slow.Culprit}, true},
		"another webhook":                {slow, diagnose.Finding{ID: slow.ID, Stage: slow.Stage, Culprit: "b.example.com"}, false},
		"a hazard of the slow webhook":   {slow, diagnose.Finding{ID: "webhook-wildcard", Stage: slow.Stage, Culprit: slow.Culprit, Hazard: true}, false},
		"a storm whose client was named": {storm, diagnose.Finding{ID: storm.ID, Stage: stage.Etcd, Culprit: "exporter"}, true},
		"the same suspects hang":         {suspects, diagnose.Finding{ID: "request-pending", Stage: slow.Stage, Candidates: []string{"b", "a"}}, true},
		"other suspects":                 {suspects, diagnose.Finding{ID: slow.ID, Stage: slow.Stage, Candidates: []string{"a", "c"}}, false},
	} {
		if !slices.Contains(checks.IDs(), c.a.ID) || !slices.Contains(checks.IDs(), c.b.ID) {
			t.Errorf("%s: a check does not exist", name)
		}
		if same := SubjectOf(c.a) == SubjectOf(c.b); same != c.same {
			t.Errorf("%s: same is %t", name, same)
		}
	}
}
