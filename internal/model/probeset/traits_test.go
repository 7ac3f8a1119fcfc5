package probeset

import (
	"os"
	"reflect"
	"regexp"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestEveryKindHasOneRow(t *testing.T) {
	source, err := os.ReadFile("../../../pkg/evidence/probe.go")
	if err != nil {
		t.Fatal(err)
	}
	kinds := regexp.MustCompile(`ProbeKind = "(.+)"`).FindAllSubmatch(source, -1)
	if len(kinds) != len(table) {
		t.Errorf("%d kinds and %d rows", len(kinds), len(table))
	}
	for _, kind := range kinds {
		if Rank(evidence.ProbeKind(kind[1])) < 0 {
			t.Errorf("kind %s has no row", kind[1])
		}
	}
}

func TestUpgradeTypesWhatFormatOneWorded(t *testing.T) {
	old := &evidence.Run{
		Probes:      []evidence.Probe{{Needs: "patch deployments.apps/scale"}, {Needs: "get /readyz/etcd"}, {}},
		Permissions: []evidence.Permission{{Needs: "access review of create jobs.batch"}, {Needs: "create pods"}},
		Canaries:    []evidence.Canary{{Skipped: "needs delete secrets"}, {Skipped: "the run ended first"}},
	}
	run := Upgrade(old)
	got := []evidence.Access{
		run.Probes[0].Access, run.Probes[1].Access, run.Probes[2].Access, run.Permissions[1].Access, run.Canaries[0].Lacks, run.Canaries[1].Lacks,
	}
	want := []evidence.Access{
		{Verb: "patch", Group: "apps", Resource: "deployments", Subresource: "scale"}, {Verb: "get", URL: "/readyz/etcd"}, {},
		{Verb: "create", Resource: "pods"}, {Verb: "delete", Resource: "secrets"}, {},
	}
	if !reflect.DeepEqual(got, want) || !run.Permissions[0].Optional || run.Permissions[1].Optional {
		t.Errorf("%+v", run)
	}
	if old.Probes[0].Access.Verb != "" || !reflect.DeepEqual(Upgrade(run), run) {
		t.Error("Upgrade must leave its argument alone, and change nothing the second time")
	}
}
