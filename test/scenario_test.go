package test

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
	"github.com/reqpath/kubectl-reqpath/internal/lab/scenario"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var (
	coreOnly = flag.Bool("core", false, "run only the core scenarios")
	repeats  = flag.Int("repeats", 20, "how often each healthy scenario is diagnosed again")
	show     = flag.Bool("show", false, "log each scenario's report as a table")
)

func diagnoseJSON(t testing.TB, kubeconfig string, args ...string) (diagnose.Report, result) {
	t.Helper()
	r := reqpath(t, kubeconfig, append([]string{"diagnose", "-o", "json"}, args...)...)
	return decode[diagnose.Report](t, r), r
}

func fits(f diagnose.Finding, want scenario.Finding) bool {
	return f.ID == want.Check && string(f.Stage) == want.Stage && (want.Culprit == "" || f.Culprit == want.Culprit)
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenario.All() {
		if *coreOnly && !s.Core {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			s.Stage(l)
			kubeconfig, saved := l.Kubeconfig(l.Client), l.File("run-*.json", "")
			report, r := diagnoseJSON(t, kubeconfig, append([]string{"--save", saved}, s.Args...)...)
			checkReport(t, s, report, r)
			if again := reqpath(t, "", "diagnose", "-o", "json", "--from", saved); again.stdout != r.stdout || again.code != r.code {
				t.Errorf("the saved run is judged differently:\n%s", again)
			}
			if t.Failed() || *show {
				t.Log("\n" + reqpath(t, "", "diagnose", "--from", saved, "-o", map[bool]string{true: "wide", false: "table"}[t.Failed()]).stdout)
			}
			if s.Refused != nil && report.Cause != nil {
				checkExplainAgrees(t, kubectl(t, l, kubeconfig, s.Refused...), report.Cause.Stage)
			}
			if slices.ContainsFunc(scenario.Healthy(), func(h scenario.Scenario) bool { return h.Name == s.Name }) && !*coreOnly {
				checkNeverAlarms(t, kubeconfig, s.Args)
			}
		})
	}
}

func checkReport(t *testing.T, s scenario.Scenario, report diagnose.Report, r result) {
	t.Helper()
	switch cause := report.Cause; {
	case s.Cause.Check == "" && (cause != nil || r.code != 0):
		t.Errorf("false alarm, exit %d: %s", r.code, report.Summary)
	case s.Cause.Check != "" && (cause == nil || !fits(*cause, s.Cause) || r.code != 1):
		t.Errorf("want %v, got exit %d: %s", s.Cause, r.code, report.Summary)
	}
	for _, want := range s.Also {
		if !slices.ContainsFunc(report.Findings, func(f diagnose.Finding) bool { return fits(f, want) }) {
			t.Errorf("no finding %v", want)
		}
	}
	for i, f := range report.Findings {
		expected := i == 0 || f.SymptomOf != "" || slices.ContainsFunc(s.Also, func(want scenario.Finding) bool { return fits(f, want) })
		if f.Status != diagnose.Warn && !expected {
			t.Errorf("an innocent is blamed: %s: %s", f.ID, f.Summary)
		}
	}
	for _, phrase := range s.Says {
		if !strings.Contains(r.stdout, phrase) {
			t.Errorf("the report does not say %q", phrase)
		}
	}
	if len(report.Stages) != 11 || len(report.Gates) != 4 || strings.Contains(strings.Replace(r.stdout, `"cause": null`, "", 1), ": null") {
		t.Errorf("the report breaks its contract:\n%s", r.stdout)
	}
}

func checkExplainAgrees(t *testing.T, refusal result, cause stage.ID) {
	t.Helper()
	if refusal.code == 0 {
		t.Fatalf("kubectl should have failed:\n%s", refusal)
	}
	type explanation struct {
		Stage      stage.ID
		Candidates []stage.ID
	}
	r := reqpathReading(t, "", refusal.stderr, "explain", "-o", "json")
	found := decode[struct{ Explanations []explanation }](t, r).Explanations
	if len(found) == 0 || found[0].Stage != cause && !slices.Contains(found[0].Candidates, cause) {
		t.Errorf("diagnose says %s, but explain says %v of:\n%s", cause, found, refusal.stderr)
	}
}

// checkNeverAlarms repeats a healthy scenario while the other scenarios keep both cores busy.
func checkNeverAlarms(t *testing.T, kubeconfig string, args []string) {
	for range *repeats {
		if r := reqpath(t, kubeconfig, append([]string{"diagnose", "-o", "wide"}, args...)...); r.code != 0 {
			t.Fatalf("false alarm:\n%s", r)
		}
	}
}

func TestEveryStageAndGateHasAScenario(t *testing.T) {
	covered := map[string]bool{}
	for _, s := range scenario.All() {
		for _, f := range append(s.Also, s.Cause) {
			covered[f.Stage] = true
		}
	}
	for _, id := range stage.All() {
		if !covered[string(id)] {
			t.Errorf("no scenario blames or warns about %s", id)
		}
	}
}
