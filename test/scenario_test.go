package test

import (
	"flag"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

var (
	subset  = flag.String("scenarios", "all", "the scenarios to run: all, core or rest")
	repeats = flag.Int("repeats", 20, "how often each healthy scenario is diagnosed again")
	show    = flag.Bool("show", false, "log each scenario's report as a table")
	keep    = flag.String("keep", "", "a folder to save each scenario's run in, whether it passes or not")
	record  = flag.Bool("record", false, "store the run of each scenario that passes as its recording")
)

// A delay from a busy machine seldom hits the same stage in this many further runs. One from a defect does.
const runsToConfirmAWarning = 2

func diagnoseJSON(t testing.TB, kubeconfig string, args ...string) (diagnose.Report, result) {
	t.Helper()
	r := reqpath(t, kubeconfig, append([]string{"diagnose", "-o", "json"}, args...)...)
	return decode[diagnose.Report](t, r), r
}

func reportOf(t testing.TB, kubeconfig string, args ...string) (scenario.Report, result) {
	t.Helper()
	r := reqpath(t, kubeconfig, append([]string{"diagnose", "-o", "json"}, args...)...)
	report, err := scenario.ParseReport(r.stdout)
	if err != nil {
		t.Fatalf("%v\n%s", err, r)
	}
	return report, r
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	if !slices.Contains([]string{"all", "core", "rest"}, *subset) {
		t.Fatalf("-scenarios=%s is not all, core or rest", *subset)
	}
	for _, s := range scenario.All() {
		if *subset == "all" || s.Core == (*subset == "core") {
			t.Run(s.Name, func(t *testing.T) {
				t.Parallel()
				runScenario(t, s)
			})
		}
	}
}

func runScenario(t *testing.T, s scenario.Scenario) {
	newLab := planes.New
	// A recording should hold the metrics of an apiserver that nobody has reset.
	if s.OwnControlPlane || *record {
		newLab = lab.New
	}
	l := newLab(t)
	s.Stage(l)
	kubeconfig, flags, saved := l.Kubeconfig(l.Client), s.Flags(l), l.File("run-*.json", "")
	if *keep != "" {
		saved = filepath.Join(*keep, s.Name+".json")
	}
	report, r := reportOf(t, kubeconfig, slices.Concat([]string{"--save", saved}, flags)...)
	for _, problem := range s.Check(report) {
		t.Error(problem)
	}
	if incomplete := r.code == 3 && report.Status != "ok"; r.code > 1 && !incomplete || (r.code == 1) != (report.Cause != nil) {
		t.Errorf("exit %d: %s", r.code, report.Summary)
	}
	for _, warning := range s.UnexpectedWarnings(report) {
		if *record || !causedByLoad(t, warning.Finding(), saved, kubeconfig, flags) {
			t.Errorf("unexpected: %s", warning)
		}
	}
	if _, again := reportOf(t, "", "--from", saved); !sameReport(r, again) {
		t.Errorf("the saved run is judged differently:\n%s", again)
	}
	switch {
	case t.Failed():
		t.Fatal("\n" + reqpath(t, "", "diagnose", "--from", saved, "-o", "wide").stdout)
	case *show:
		t.Log("\n" + reqpath(t, "", "diagnose", "--from", saved).stdout)
	}
	if *record {
		l.Must(recorded.Store("..", s.Name, saved))
		return
	}
	if s.Refused != nil && report.Cause != nil {
		checkExplainAgrees(t, kubectl(t, l, kubeconfig, s.Refused...), report.Cause.Stage)
	}
	checkKubectlAgrees(t, l, kubeconfig, s)
	if s.Repeated() {
		checkNeverAlarms(t, kubeconfig, flags)
	}
}

// causedByLoad reports whether a warning is only about time, and does not come back. On a busy machine such a warning is true.
func causedByLoad(t *testing.T, warning scenario.Finding, saved, kubeconfig string, args []string) bool {
	if lenient, _ := reportOf(t, "", "--from", saved, "--warn-after", evidence.DefaultSlowAfter.String()); lenient.Has(warning) {
		return false
	}
	for range runsToConfirmAWarning {
		if again, _ := reportOf(t, kubeconfig, args...); !again.Has(warning) {
			t.Logf("%v did not come back", warning)
			return true
		}
	}
	return false
}

// checkKubectlAgrees really makes the request, so it comes after every diagnosis.
func checkKubectlAgrees(t *testing.T, l *lab.Lab, kubeconfig string, s scenario.Scenario) {
	if s.Passes != nil {
		if r := kubectl(t, l, kubeconfig, s.Passes...); r.code != 0 {
			t.Errorf("kubectl should have passed:\n%s", r)
		}
	}
	if s.Fails != nil {
		if r := kubectl(t, l, kubeconfig, s.Fails...); r.code == 0 {
			t.Errorf("kubectl should have failed:\n%s", r)
		}
	}
	if s.Hangs != nil {
		if r := kubectl(t, l, kubeconfig, append(slices.Clip(s.Hangs), "--timeout=2s")...); !gaveUp.MatchString(r.stderr) {
			t.Errorf("kubectl should have hung:\n%s", r)
		}
	}
}

var gaveUp = regexp.MustCompile("timed out waiting|global timeout reached|context deadline exceeded")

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
