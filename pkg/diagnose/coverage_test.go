package diagnose_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// Recordings are held to their scenarios in test/lab, so each of the three sources is a test that asserts the finding.
func TestEveryCheckFiresInATest(t *testing.T) {
	fired := sets.New(diagnose.ChecksInJudgeCases()...)
	for _, c := range episodeCases {
		for _, outline := range c.want {
			fired.Insert(strings.Fields(outline)[1])
		}
	}
	for _, recording := range recorded.All() {
		for _, f := range diagnose.Judge(recording.Run(t)).Findings {
			fired.Insert(f.ID)
		}
	}
	for _, id := range checks.IDs() {
		if !fired.Has(id) {
			t.Errorf("no test makes %s fire: add a scenario, or a row to judgeCases or episodeCases", id)
		}
	}
}
