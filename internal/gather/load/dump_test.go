package load

import (
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"pgregory.net/rapid"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// listed is a request in the server's table. It is queued unless it has run for some time.
type listed struct {
	user, verb, path, name, resource string
	running                          time.Duration
}

// table writes what dumpRequests in k8s.io/apiserver does.
func table(requests ...listed) string {
	var out strings.Builder
	writer := tabwriter.NewWriter(&out, 8, 0, 1, ' ', 0)
	fmt.Fprintln(writer, strings.Join(columns, ",\t"))
	for _, r := range requests {
		arrived, started := noon.Add(-r.running), time.Time{}
		if r.running > 0 {
			started = arrived
		}
		fmt.Fprintln(writer, strings.Join([]string{
			"workload-low", "service-accounts", "3", "-1", r.user, arrived.Format(time.RFC3339Nano), "2", "0", "0s",
			started.Format(time.RFC3339Nano), r.user, r.verb, r.path, "shop", r.name, "apps/v1", r.resource, "",
		}, ",\t"))
	}
	_ = writer.Flush()
	return out.String()
}

var sampling = listed{user: "ana", verb: "get", path: clientload.DumpPath, running: time.Nanosecond}

func TestOddNamesShiftNoColumn(t *testing.T) {
	pieces := func(more ...string) *rapid.Generator[string] {
		piece := rapid.SampledFrom(append(more, "a", ",", ", ", "é", "漢", `"`, "\x1b[2J", "/"))
		return rapid.Map(rapid.SliceOfN(piece, 0, 6), func(parts []string) string { return "x" + strings.Join(parts, "") + "x" })
	}
	for seed := range 300 {
		requests := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) listed {
			name := pieces("\t", "\n", "\xff").Draw(t, "name")
			return listed{pieces(", get, /api").Draw(t, "user"), "update", "/apis/apps/v1/deployments/" + name, name, "deployments", time.Second}
		}), 1, 4).Example(seed)
		d, err := parseDump(table(requests...))
		if err != nil || len(d.requests) != len(requests) {
			t.Fatalf("%v, %d rows of:\n%s", err, len(d.requests), table(requests...))
		}
		for i, got := range d.requests {
			if got.user != requests[i].user || got.access.String() != "update deployments.apps" || got.seats != 2 {
				t.Fatalf("got %+v from:\n%s", got, table(requests...))
			}
		}
	}
}

func TestAnotherAnswerIsNoDump(t *testing.T) {
	for _, body := range []string{"", "<html>", "PriorityLevelName, FlowSchemaName\n"} {
		if _, err := parseDump(body); err == nil {
			t.Errorf("%q was read", body)
		}
	}
}

func TestTally(t *testing.T) {
	list := listed{user: "ana", verb: "list", path: "/apis/apps/v1/deployments", resource: "deployments", running: 2 * time.Second}
	waiting := list
	waiting.running = 0
	scrape := listed{user: "ana", verb: "get", path: "/metrics", running: time.Second}
	var counted tally
	for _, body := range []string{table(sampling, scrape, list, list, waiting), table(sampling, list), table(sampling)} {
		d, err := parseDump(body)
		if err != nil {
			t.Fatal(err)
		}
		counted.add(d.withoutSampling())
	}
	load := sum(time.Second, &counted, new(tally))
	if load.Samples != 3 || load.APIServers != 1 || len(load.Activities) != 1 {
		t.Fatalf("%+v", load)
	}
	// A request that two samples show is caught once.
	a := load.Activities[0]
	if a.Running != 1 || a.Seats != 2 || a.Queued != 1.0/3 || a.Caught != 3 || a.Age.Round(time.Second) != 2*time.Second {
		t.Errorf("%+v", a)
	}
}
