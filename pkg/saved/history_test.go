package saved_test

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// The first release had no history.
func TestEveryFormatVersionOfAHistoryOpensWhole(t *testing.T) {
	for _, version := range []int{2, 3} {
		content, err := os.ReadFile(recorded.History(version).File(t))
		if err != nil {
			t.Fatal(err)
		}
		var stored struct {
			APIVersion, Kind string
			FormatVersion    int
			History          *evidence.History
		}
		strict := json.NewDecoder(bytes.NewReader(content))
		strict.DisallowUnknownFields()
		if err := strict.Decode(&stored); err != nil || stored.FormatVersion != version {
			t.Errorf("version %d is read as %d, or a field is lost: %v", version, stored.FormatVersion, err)
		}
		past, err := saved.ReadHistory(bytes.NewReader(content))
		if err != nil {
			t.Fatal(err)
		}
		const staged = 5
		if history := diagnose.JudgeHistory(past); len(history.Episodes) != staged {
			t.Errorf("version %d has %d episodes: %s", version, len(history.Episodes), history.Summary)
		}
	}
}
