package diagnose_test

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func TestTheOrderOfChecksChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, recording := range recorded.All() {
		run := recording.Run(t)
		want := diagnose.Judge(run)
		reports, factsKept := diagnose.JudgeShuffled(run, 4, random.Shuffle)
		for _, got := range reports {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%s: shuffled checks give\n%+v\nand not\n%+v", recording.Name, got.Findings, want.Findings)
			}
		}
		if !factsKept || !reflect.DeepEqual(run, recording.Run(t)) {
			t.Errorf("%s: judging changed the facts or the evidence", recording.Name)
		}
	}
}
