package probeset

import (
	"os"
	"regexp"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestEveryKindHasOneRow(t *testing.T) {
	source, err := os.ReadFile("../../../pkg/evidence/probe.go")
	if err != nil {
		t.Fatal(err)
	}
	kinds := regexp.MustCompile(`ProbeKind = "(.+)"`).FindAllSubmatch(source, -1)
	if len(kinds) != len(table) {
		t.Errorf("%d kinds and %d rows", len(kinds), len(table))
	}
	for _, kind := range kinds {
		if Rank(evidence.ProbeKind(kind[1])) < 0 {
			t.Errorf("kind %s has no row", kind[1])
		}
	}
}
