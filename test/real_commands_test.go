package test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// TestRealCommands gives our verdict, and then runs the command that it is about.
func TestRealCommands(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	// envtest would turn the ServiceAccount plugin off.
	l.Flag("disable-admission-plugins", "TaintNodesByCondition")
	// Hooks need their Jobs run. No other controller is started, so that only we could change etcd.
	l.Start().StartControllers("job")
	l.AddWorker("hooks")
	l.Apply("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: default}")
	stands := 0
	run := func(name string, check func(stand)) {
		stands++
		namespace := fmt.Sprintf("case%03d", stands)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(newStand(t, l, namespace))
		})
	}
	for _, c := range drainCases() {
		run("drain/"+c.name, c.check)
	}
	run("drain/many budgets", testManyBudgetsPrintLittle)
	run("exec/a container that is not running", testExecNeedsARunningContainer)
	for _, release := range lab.HelmReleases {
		helm, major := l.Helm(release), release[:1]
		for _, c := range helmCases() {
			if name, only4 := strings.CutPrefix(c.name, "4/"); !only4 || major == "4" {
				run("helm"+major+"/"+name, func(s stand) { c.check(helmStand{s, helm}, major) })
			}
		}
		run("helm"+major+"/command lines", func(s stand) { testHelmCommandLines(helmStand{s, helm}) })
	}
}

// foretell runs diagnose, and fails if that changes a key in etcd that has the stand's namespace in it.
func (s stand) foretell(args ...string) result {
	s.t.Helper()
	own := func() map[string]int64 {
		revisions := s.Revisions()
		maps.DeleteFunc(revisions, func(key string, _ int64) bool {
			// The Job controller's Events come late.
			return !strings.Contains(key, s.namespace) || strings.HasPrefix(key, "/registry/events/")
		})
		return revisions
	}
	before := own()
	r := reqpath(s.t, s.kubeconfig, slices.Concat([]string{"diagnose", "--warn-after=10s", "--slow-after=20s", "--timeout=2m"}, args)...)
	if after := own(); !maps.Equal(before, after) {
		s.t.Errorf("etcd changed from %v to %v", before, after)
	}
	if *show {
		s.t.Log(r)
	}
	return r
}
