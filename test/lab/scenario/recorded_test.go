package scenario

import (
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func TestRecordedScenarios(t *testing.T) {
	recordings := map[string]recorded.Recording{}
	for _, recording := range recorded.Scenarios() {
		recordings[recording.Name] = recording
	}
	for _, s := range All() {
		recording, found := recordings[s.Name]
		delete(recordings, s.Name)
		t.Run(s.Name, func(t *testing.T) {
			if !found {
				t.Fatalf("the name is taken, or there is no recording: run make record SCENARIO=%s", s.Name)
			}
			var text strings.Builder
			if err := render.JSON(&text, diagnose.Judge(recording.Run(t))); err != nil {
				t.Fatal(err)
			}
			report, err := ParseReport(text.String())
			if err != nil {
				t.Fatal(err)
			}
			for _, problem := range s.Check(report) {
				t.Error(problem)
			}
			for _, warning := range s.UnexpectedWarnings(report) {
				t.Errorf("unexpected: %s", warning)
			}
		})
	}
	for name := range recordings {
		t.Errorf("the recording %s has no scenario", name)
	}
}

func TestEveryStageAndGateHasAScenario(t *testing.T) {
	covered := map[stage.ID]bool{}
	for _, s := range All() {
		for _, f := range slices.Concat(s.Also, []Finding{s.Cause}) {
			covered[f.Stage] = true
		}
	}
	for _, id := range stage.All() {
		if !covered[id] {
			t.Errorf("no scenario blames or warns about %s", id)
		}
	}
}
