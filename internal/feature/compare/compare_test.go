package compare

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func TestFindings(t *testing.T) {
	deadAPI := func(run *evidence.Run) {
		run.APIServices = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}
	}
	wildcard := func(run *evidence.Run) {
		run.Webhooks[0].FailOpen = true
		run.Webhooks[0].Rules = []registration.RuleWithOperations{{Rule: registration.Rule{APIGroups: []string{"*"}, Resources: []string{"*"}}}}
	}
	slowOthers := othersCommit(2, 2, 2, 2)
	denied := applying("web", 400, `admission webhook "`+hook+`" denied the request: no`)
	for _, c := range []struct {
		name        string
		before, now []edit
		// want has each finding's change and check; note is part of the last one's.
		want, note string
	}{
		{"both healthy", nil, nil, "", ""},
		{"broke", nil, []edit{slowHook}, "new webhook-slow", ""},
		{"mended", []edit{slowHook}, nil, "gone webhook-slow", ""},
		{"about as slow", []edit{slowHook}, []edit{podsTake(1600 * ms)}, "same webhook-slow", ""},
		{"much slower", []edit{slowHook}, []edit{podsTake(5 * time.Second)}, "changed webhook-slow", ""},
		{"slow, then dead", []edit{slowHook}, []edit{deadHook}, "changed webhook-unreachable", ""},
		{"webhook removed", []edit{deadHook}, []edit{noHook}, "gone webhook-unreachable", "removed"},
		{"webhook added", []edit{noHook}, []edit{deadHook}, "new webhook-unreachable", "added"},
		{"a hazard outlives the fault", []edit{wildcard, deadHook}, []edit{wildcard}, "same webhook-wildcard, gone webhook-unreachable", ""},
		{"the cluster is back", []edit{unreachable}, nil, "gone server-unreachable", ""},
		{"commits mended", []edit{commitsTake(2 * time.Second)}, []edit{commitsTake(8 * ms)}, "gone etcd-commit-slow", ""},
		{"others' commits mended", []edit{slowOthers}, []edit{othersCommit(.002, .002, .002)}, "gone etcd-commit-slow", ""},
		{"manifest mended", []edit{denied}, []edit{applying("web", 201, "")}, "gone object-refused", ""},
		{"mended, as a user with fewer rights can tell", []edit{deadHook}, []edit{unlisted}, "gone webhook-unreachable", ""},

		{"the cluster is down", []edit{deadHook}, []edit{unreachable}, "new server-unreachable, unseen webhook-unreachable", "not reached"},
		{"cut short", []edit{slowHook}, []edit{func(run *evidence.Run) { run.Cut = evidence.CutByDeadline }}, "unseen webhook-slow", "ended early"},
		{"may no longer create pods", []edit{deadHook}, []edit{podsForbidden}, "unseen webhook-unreachable", "did not reach the webhook"},
		{"nor list webhooks", []edit{deadHook}, []edit{podsForbidden, unlisted}, "unseen webhook-unreachable", "same request"},
		{"a hazard that cannot be listed", []edit{wildcard}, []edit{unlisted}, "unseen webhook-wildcard", "could not list"},
		{"APIServices that cannot be listed", []edit{deadAPI}, []edit{unlisted}, "unseen apiservice-unavailable", "did not see the stage"},
		{"no --write", []edit{commitsTake(2 * time.Second)}, nil, "unseen etcd-commit-slow", "--write"},
		{"no --write before", nil, []edit{commitsTake(2 * time.Second)}, "new etcd-commit-slow", "may have been there before"},
		{"no metrics", []edit{slowOthers}, nil, "unseen etcd-commit-slow", "no metrics"},
		{"no --window", []edit{slowOthers}, []edit{metered}, "unseen etcd-commit-slow", "--window"},
		{"the other clients went quiet", []edit{slowOthers}, []edit{othersCommit(.002)}, "unseen etcd-commit-slow", "too little"},
		{"no manifest", []edit{denied}, nil, "unseen object-refused", "ConfigMap/web"},
		{"another manifest", []edit{denied}, []edit{applying("db", 201, "")}, "unseen object-refused", "ConfigMap/web"},
		{"a laxer threshold", []edit{slowHook}, []edit{slowHook, func(run *evidence.Run) {
			run.Settings.WarnAfter, run.Settings.SlowAfter = time.Minute, time.Minute
		}}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			before, now := sketch(c.before...), sketch(c.now...)
			untouched := encoded(t, []*evidence.Run{before, now})
			comparison := since(before, now)
			var got []string
			var note string
			for _, f := range comparison.Findings {
				got, note = append(got, fmt.Sprintf("%s %s", f.Change, f.ID)), f.Note
			}
			if strings.Join(got, ", ") != c.want || !strings.Contains(note, c.note) || c.note == "" && note != "" {
				t.Errorf("got %q (%s), want %q (%s)", got, note, c.want, c.note)
			}
			if document := encoded(t, comparison); strings.Contains(document, ":null") {
				t.Errorf("a list is null: %s", document)
			}
			if encoded(t, []*evidence.Run{before, now}) != untouched {
				t.Error("comparing changed the evidence")
			}
		})
	}
}

func since(before, now *evidence.Run) *Comparison {
	return Since(before, now, diagnose.Judge(now)).Comparison
}

func encoded[T any](t *testing.T, value T) string {
	t.Helper()
	content, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestStages(t *testing.T) {
	for _, c := range []struct {
		name        string
		before, now edit
		id          stage.ID
		want        Change
	}{
		{"slower", podsTake(5 * ms), slowHook, stage.Validating, Slower},
		{"faster", slowHook, podsTake(400 * ms), stage.Validating, Faster},
		{"noise on a quick stage", podsTake(5 * ms), podsTake(60 * ms), stage.Validating, Same},
		{"noise on a slow stage", slowHook, podsTake(1700 * ms), stage.Validating, Same},
		{"failing at once is not faster", slowHook, deadHook, stage.Validating, Changed},
		{"nor is a request that was not sent", commitsTake(2 * time.Second), metered, stage.Etcd, Unseen},
		{"nor a stage that was not reached", slowHook, unreachable, stage.Validating, Unseen},
	} {
		all := since(sketch(c.before), sketch(c.now)).Stages
		got := all[slices.Index(stage.All(), c.id)]
		if got.Change != c.want || got.Change == Unseen && got.DeltaSeconds != nil {
			t.Errorf("%s: got %s, want %s", c.name, encoded(t, got), c.want)
		}
	}
}

func TestWebhooksAndWarnings(t *testing.T) {
	elsewhere := func(run *evidence.Run) { run.Target.Server = "https://localhost:6443" }
	for _, c := range []struct {
		name              string
		now               edit
		webhook, warnings string
	}{
		{"alike", func(run *evidence.Run) { run.Webhooks[0].Rules = []registration.RuleWithOperations{} }, "", ""},
		{"removed", noHook, "removed []", ""},
		{"unlisted is not removed", unlisted, "", "this run could not list all webhooks"},
		{"loosened", func(run *evidence.Run) { run.Webhooks[0].FailOpen, run.Webhooks[0].ExactMatch = true, true },
			"changed [failurePolicy was Fail, is Ignore differs in matchPolicy]", ""},
		{"another address of the cluster", elsewhere, "", ""},
		{"another cluster", func(run *evidence.Run) { elsewhere(run); run.Probes[0].Dial.Chain[0].SHA256 = "second" }, "", "the runs are of different clusters"},
		{"another namespace", func(run *evidence.Run) { run.Target.Namespace = "bank" }, "", "the runs are of different namespaces: shop before, bank now"},
		{"another user", func(run *evidence.Run) { run.User.Name = "bo" }, "", "the runs are of different users: ana before, bo now"},
		{"impersonating", func(run *evidence.Run) { run.Target.As = "bo" }, "", "the runs are of different users: ana before, --as bo now"},
		{"swapped", func(run *evidence.Run) { run.Started = noon.Add(-3 * time.Hour) }, "", `the run called "before" is the later one, by 3 hours`},
		{"other thresholds", func(run *evidence.Run) { run.Settings.SlowAfter = 2 * time.Second }, "", "the saved run had other thresholds"},
	} {
		comparison := since(sketch(), sketch(c.now))
		var webhook string
		for _, w := range comparison.Webhooks {
			webhook += fmt.Sprint(w.Change, " ", w.Differences)
		}
		warnings := strings.Join(comparison.Warnings, "\n")
		if webhook != c.webhook || !strings.HasPrefix(warnings, c.warnings) || len(comparison.Warnings) != min(len(c.warnings), 1) {
			t.Errorf("%s: got %q and %q", c.name, webhook, warnings)
		}
	}
}
