//go:build linux

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/output/render"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func TestRecordedIncidents(t *testing.T) {
	recordings := recorded.Engines()
	if len(recordings) != len(incidents) {
		t.Errorf("%d recordings for %d incidents", len(recordings), len(incidents))
	}
	for _, i := range incidents {
		t.Run(i.Name, func(t *testing.T) {
			at := slices.IndexFunc(recordings, func(r recorded.Recording) bool { return r.Name == i.Name })
			if at < 0 {
				t.Fatalf("there is no recording: run make test-engines ENGINES=DIR INCIDENT=%s RECORD=1", i.Name)
			}
			report := diagnose.Judge(recordings[at].Run(t))
			var document, table strings.Builder
			if err := errors.Join(render.JSON(&document, report), render.Report(&table, report, render.Style{Width: 80})); err != nil {
				t.Fatal(err)
			}
			if problems := i.check(document.String(), table.String()); len(problems) > 0 {
				t.Errorf("%s\n%s", strings.Join(problems, "\n"), &table)
			}
		})
	}
}
