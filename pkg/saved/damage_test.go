package saved

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// thin drops about one in odds of a JSON value's fields and elements, at every depth.
func thin(value json.RawMessage, random *rand.Rand, odds int) json.RawMessage {
	var fields map[string]json.RawMessage
	var elements, kept []json.RawMessage
	switch {
	case value[0] == '{' && json.Unmarshal(value, &fields) == nil:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if fields[name] = thin(fields[name], random, odds); random.IntN(odds) == 0 {
				delete(fields, name)
			}
		}
		value, _ = json.Marshal(fields)
	case value[0] == '[' && json.Unmarshal(value, &elements) == nil:
		for _, element := range elements {
			if random.IntN(odds) != 0 {
				kept = append(kept, thin(element, random, odds))
			}
		}
		value, _ = json.Marshal(kept)
	}
	return value
}

// Evidence may lack anything: a run can end at any point, and a file can be edited.
func TestIncompleteEvidenceStillGivesAWholeReport(t *testing.T) {
	random, judged := rand.New(rand.NewPCG(1, 2)), 0
	for _, name := range []string{"v1-cluster.json", "v1-manifest.json"} {
		for round := range 100 {
			run, err := Read(bytes.NewReader(thin(fixture(t, name), random, 4+round/4)))
			if err != nil {
				continue
			}
			judged++
			report := diagnose.Judge(run)
			if err := render.Report(io.Discard, report, render.Style{Width: 80, Wide: true}); err != nil || len(report.Stages) != 11 || report.Summary == "" {
				t.Fatalf("%s, round %d: %v\n%+v", name, round, err, report)
			}
		}
	}
	if judged < 100 {
		t.Errorf("only %d of 200 files were judged", judged)
	}
}
