package redact_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/diff"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func objectOf(t *testing.T, written string) (object redact.Object) {
	if err := json.Unmarshal([]byte(written), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestAllReachesEveryStringAndChangesOnlyACopy(t *testing.T) {
	type status struct{ Message string }
	type document struct {
		Inner    status
		Statuses []*status
		Labels   map[string]string
		Value    any
		Next     string `redact:"-"`
	}
	const said = "exit: DB_PASSWORD=hunter2"
	const hidden = "exit: DB_PASSWORD=" + redact.Mark
	of := func(s string) *document {
		return &document{status{s}, []*status{nil, {s}}, map[string]string{"a": s}, []any{1, map[string]any{"b": s}}, said}
	}
	original := of(said)
	if got := redact.All(redact.New(), original); !reflect.DeepEqual(got, of(hidden)) {
		t.Error(diff.Diff(of(hidden), got))
	}
	if !reflect.DeepEqual(original, of(said)) {
		t.Errorf("the original changed: %s", diff.Diff(of(said), original))
	}
}

func TestLearntValuesSpareNamesAndOrdinaryWords(t *testing.T) {
	r := redact.New()
	r.Learn(objectOf(t, `{"kind": "Secret", "metadata": {"name": "postgres"},
		"stringData": {"user": "postgres", "pw": "open sesame 42", "key": "k9x2-k9x2", "host": "example.com", "debug": "1"}}`))
	r.Learn(objectOf(t, `{"kind": "Pod", "spec": {"env": [{"name": "A", "value": "connection"}, {"name": "B", "value": "cache-main"}]}}`))
	// Each <...> is hidden.
	for _, marked := range []string{
		"login with <open sesame 42> failed", "GET /?p=<open+sesame+42> failed", "the message ends in <open sesa>...", "weak:<k9x2-k9x2>",
		"no route to <cache-main>", "no route to cache-main.shop.svc", "cache-main", "vault.example.com",
		"connection refused 1 time by pod postgres-0",
	} {
		before, rest, hides := strings.Cut(marked, "<")
		value, after, _ := strings.Cut(rest, ">")
		want := marked
		if hides {
			want = before + redact.Mark + after
		}
		if got := redact.All(r, before+value+after); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRecordedRunsHoldNothingToRedact(t *testing.T) {
	for _, recording := range append(recorded.Scenarios(), recorded.Engines()...) {
		run := recording.Run(t)
		if redacted := redact.All(redact.New(), run); redacted != run {
			t.Errorf("%s: %s", recording.Name, diff.Diff(run, redacted))
		}
	}
}

func BenchmarkAll(b *testing.B) {
	run := recorded.Scenarios()[0].Run(b)
	for b.Loop() {
		redact.All(redact.New(), run)
	}
}
