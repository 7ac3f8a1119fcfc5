package saved

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func readRun(t *testing.T, version int, fields string) *evidence.Run {
	t.Helper()
	const file = `{"kind":"SavedRun","formatVersion":%d,"run":{"started":"2026-01-01T00:00:00Z",%s}}`
	run, err := Read(strings.NewReader(fmt.Sprintf(file, version, fields)))
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestFormat1GainsTypedFields(t *testing.T) {
	run := readRun(t, 1, `"probes":[{"needs":"patch deployments.apps/scale"},{"needs":"get /readyz/etcd"},{}],
		"permissions":[{"needs":"access review of create jobs.batch"},{"needs":"create pods"}],
		"canaries":[{"skipped":"needs delete secrets"},{"skipped":"the run ended first"}]`)
	got := []evidence.Access{
		run.Probes[0].Access, run.Probes[1].Access, run.Probes[2].Access, run.Permissions[1].Access, run.Canaries[0].Lacks, run.Canaries[1].Lacks,
	}
	want := []evidence.Access{
		{Verb: "patch", Group: "apps", Resource: "deployments", Subresource: "scale"}, {Verb: "get", URL: "/readyz/etcd"}, {},
		{Verb: "create", Resource: "pods"}, {Verb: "delete", Resource: "secrets"}, {},
	}
	if !slices.Equal(got, want) || !run.Permissions[0].Optional || run.Permissions[1].Optional {
		t.Errorf("%+v", run)
	}
}

func TestFormat1OccupantsBecomeOneSampleWithoutOurProbes(t *testing.T) {
	run := readRun(t, 1, `"user":{"name":"ana"},"occupants":[
		{"priorityLevel":"narrow","user":"ana","requests":15},{"priorityLevel":"narrow","user":"batch","requests":2}]`)
	want := []evidence.Activity{{User: "batch", PriorityLevel: "narrow", Running: 2, Seats: 2, Caught: 2}}
	if run.Load == nil || run.Load.Samples != 1 || !slices.Equal(run.Load.Activities, want) {
		t.Errorf("%+v", run.Load)
	}
}

func TestFormat2KeepsEveryAPIServer(t *testing.T) {
	run := readRun(t, 2, `"metrics":{"probing":{"instance":"a"},"otherProbing":[{"instance":"b"}],
		"window":{"instance":"c"},"otherWindows":[{"instance":"d"}]}`)
	probing, window := []evidence.Interval{{Instance: "a"}, {Instance: "b"}}, []evidence.Interval{{Instance: "c"}, {Instance: "d"}}
	if !reflect.DeepEqual(run.Metrics, &evidence.Metrics{Probing: probing, Window: window}) {
		t.Errorf("%+v", run.Metrics)
	}
}

func TestAnUpgradedRunIsSavedWhole(t *testing.T) {
	for _, name := range []string{"v1-cluster.json", "v1-manifest.json", "v2-cluster.json", "v2-manifest.json"} {
		upgraded, err := Read(bytes.NewReader(fixture(t, name)))
		if err != nil {
			t.Fatal(err)
		}
		var file bytes.Buffer
		if err := Write(&file, upgraded); err != nil {
			t.Fatal(err)
		}
		again, err := Read(&file)
		if err != nil || !reflect.DeepEqual(diagnose.Judge(again), diagnose.Judge(upgraded)) {
			t.Errorf("%s is judged otherwise once saved again: %v", name, err)
		}
	}
}

func TestFormat2KeepsWhatItsDryRunChecksShowed(t *testing.T) {
	const review = `{"kind":"dry-run-check","access":{"verb":"create","resource":"selfsubjectaccessreviews"},"fromAPIServer":true,`
	const read = `,{"kind":"query-check","start":"2026-01-01T00:00:01Z","fromAPIServer":true,`
	for probes, want := range map[string][2]bool{
		review + `"code":422,"message":"CreateOptions.meta.k8s.io is invalid"}`: {false, false},
		review + `"code":201}`: {true, false},
		review + `"code":403}` + read + `"code":400,"message":"invalid timeout"}`: {false, false},
		review + `"code":403}` + read + `"code":200}`:                             {false, true},
	} {
		got := readRun(t, 2, `"probes":[`+probes+`]`).DryRuns
		if lostAndUnconfirmed := [2]bool{got.Lost != "", got.Unconfirmed != ""}; lostAndUnconfirmed != want {
			t.Errorf("%s: %+v", probes, got)
		}
	}
}
