package main

import (
	"archive/zip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

func TestASeedFixesItsDrawAndEveryFaultIsDrawn(t *testing.T) {
	drawn := map[string]bool{}
	for seed := range uint64(1000) {
		d := newDraw(seed)
		if again := newDraw(seed); !reflect.DeepEqual(d, again) {
			t.Fatalf("seed %d gave %s, and then %s", seed, d, again)
		}
		for _, f := range d.Faults {
			drawn[f.Name] = true
		}
	}
	if len(drawn) != len(faultKinds) {
		t.Errorf("of %d kinds of fault, only these were drawn: %v", len(faultKinds), drawn)
	}
}

func TestScore(t *testing.T) {
	type findings = []scenario.Reported
	sure := func(id stage.ID, culprit string) scenario.Reported {
		return scenario.Reported{Status: "slow", Stage: id, Culprit: culprit}
	}
	unsure := func(candidates ...string) scenario.Reported {
		return scenario.Reported{Status: "slow", Stage: stage.Mutating, Candidates: candidates}
	}
	webhook := []fault{{Stage: stage.Mutating, Webhook: mutator}}
	asAdmin, asDeveloper := draw{User: admin, Path: direct, Faults: webhook}, draw{User: developer, Path: direct, Faults: webhook}
	blamed, network := sure(stage.Mutating, mutator), sure(stage.Network, "")
	blamed.ID = "webhook-slow"
	for name, c := range map[string]struct {
		draw     draw
		findings findings
		want     outcome
	}{
		"quiet when healthy":            {draw{Path: direct}, nil, right},
		"a warning is no alarm":         {draw{Path: direct}, findings{{Status: "warn", Stage: stage.Etcd}}, right},
		"unsure alarm when healthy":     {draw{Path: direct}, findings{unsure("etcd", "audit")}, falseAlarm},
		"network on a lossy link":       {draw{Path: lossy}, findings{network}, right},
		"network on a jittery link":     {draw{Path: jittery}, findings{network}, falseAlarm},
		"etcd on a lossy link":          {draw{Path: lossy}, findings{sure(stage.Etcd, "etcd")}, falseAlarm},
		"the lossy link hides a fault":  {draw{Path: lossy, Faults: webhook}, findings{network}, missed},
		"stage and culprit":             {asAdmin, findings{blamed}, right},
		"stage alone for an admin":      {asAdmin, findings{sure(stage.Mutating, "")}, amongCandidates},
		"stage alone for a developer":   {asDeveloper, findings{sure(stage.Mutating, "")}, right},
		"an innocent webhook":           {asAdmin, findings{sure(stage.Mutating, "owner.example.com")}, sureAndWrong},
		"an innocent in second place":   {asAdmin, findings{blamed, sure(stage.Etcd, "etcd")}, sureAndWrong},
		"a symptom":                     {asAdmin, findings{blamed, {ID: "queued", Status: "slow", Stage: stage.FlowControl, SymptomOf: "webhook-slow"}}, right},
		"a symptom with no path":        {asAdmin, findings{blamed, {ID: "etcd-slow", Status: "slow", Stage: stage.Etcd, SymptomOf: "webhook-slow"}}, sureAndWrong},
		"listed by name":                {asAdmin, findings{unsure("owner.example.com", mutator)}, amongCandidates},
		"listed by stage":               {asDeveloper, findings{unsure("etcd", "mutating-admission")}, amongCandidates},
		"listed among too many":         {asDeveloper, findings{unsure("etcd", "audit", "authz", "mutating-admission")}, missed},
		"not listed":                    {asDeveloper, findings{unsure("etcd", "audit")}, missed},
		"nothing said about the broken": {asAdmin, nil, missed},
	} {
		if got := scoreOf(c.draw, scenario.Report{Findings: c.findings}).outcome; got != c.want {
			t.Errorf("%s: want %s, got %s", name, c.want, got)
		}
	}
}

func TestNoKeptRunIsJudgedWorseThanWhenItWasPacked(t *testing.T) {
	archive, err := zip.OpenReader(keptArchive)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	runs := kept{archive}
	draws, err := runs.draws()
	if err != nil {
		t.Fatal(err)
	}
	outcomes, err := os.ReadFile(keptOutcomes)
	if err != nil {
		t.Fatal(err)
	}
	packed := sets.New(slices.Collect(strings.Lines(string(outcomes)))...)
	for _, d := range draws {
		got, err := runs.score(d)
		if err != nil {
			t.Fatal(err)
		}
		asGood := false
		for then := got; then.outcome <= falseAlarm; then.outcome++ {
			missedOne := then
			missedOne.notFound = d.Faults
			asGood = asGood || packed.HasAny(then.verdict(), missedOne.verdict())
		}
		if !asGood {
			t.Errorf("seed %d is now %s (not found: %v)\n  %s\n  %s", d.Seed, got.outcome, got.notFound, d, got.firstLine)
		}
	}
}
