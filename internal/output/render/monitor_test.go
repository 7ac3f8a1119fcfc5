package render

import (
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

func TestTheMonitorSaysWhatWasWritten(t *testing.T) {
	for stored, want := range []string{"nothing written", "2 dry runs TOOK EFFECT"} {
		var out strings.Builder
		summary := &monitor.Summary{Status: diagnose.OK, Contexts: []monitor.State{{Stored: stored}, {Stored: stored}}}
		if err := MonitorSummary(&out, summary, Style{Width: 120}); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%v: %s", err, &out)
		}
	}
}
