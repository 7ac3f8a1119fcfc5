package explain

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func traceOf(header string, lines ...string) string {
	return "I0101 10:00:03.000000 1 trace.go:236] Trace[7]: " + header + "\nTrace[7]: " + strings.Join(lines, "\nTrace[7]: ")
}

const createHeader = `"Create" accept:application/json, */*,audit-id:1,resource:pods,verb:POST (01-Jan-2031 10:00:00.000) (total time: 3000ms):`

var webhookTrace = traceOf(createHeader,
	`["Call validating webhook" configuration:c,webhook:policy.shop.test,resource:/v1, Resource=pods,UID:1 2990ms (10:00:00.010)`,
	` ---"Request completed" 2900ms (10:00:02.910)]`, `---"Write to database call succeeded" len:9 80ms (10:00:02.990)`, `[3s] [3s] END`)

func TestTraces(t *testing.T) {
	for input, want := range map[string]string{
		webhookTrace: "validating-admission[] webhook policy.shop.test took 2.90s",
		fmt.Sprintf(`{"ts":1925028003.5,"msg":%q}`, webhookTrace): "validating-admission[] webhook policy.shop.test took 2.90s",
		// A nested trace is printed as if it lasted to the end.
		traceOf(createHeader, `["Call mutating webhook" configuration:c,webhook:a.test,UID:1 3000ms (10:00:00.000)]`,
			`["Create etcd3" key:/pods/a 2450ms (10:00:00.550)`, ` ---"Txn call succeeded" 2440ms (10:00:02.990)]`, `[3s] [3s] END`): "etcd[] etcd's commits took 2.44s",
		traceOf(createHeader, `["Create etcd3" key:/secrets/a 2990ms (10:00:00.010)`, ` ---"TransformToStorage succeeded" 2000ms (10:00:02.010)`,
			` ---"Txn call succeeded" 980ms (10:00:02.990)]`, `[3s] [3s] END`): "encryption[] encryption took 2s; etcd[] etcd's commits took 980ms",
		traceOf(createHeader, `---"Write to database call succeeded" len:9 2990ms (10:00:02.990)`, `[3s] [3s] END`):                 "[etcd validating-admission mutating-admission] admitting and storing the object took 2.99s",
		traceOf(`"List(recursive=true) etcd3" key:/pods,limit:0 (01-Jan-2031 10:00:00.000) (total time: 3000ms):`, `[3s] [3s] END`): "etcd[] reads from etcd took 3s",
		traceOf(`"Get" url:/api/v1/pods/a (started: 2031-01-01 10:00:00 +0000 UTC m=+3.1) (total time: 1.5s):`,
			`[1.4s] [1.4s] About to write a response`): "[etcd encryption watch] reading from storage took 1.40s",
		traceOf(`"DeltaFIFO Pop Process" ID:a (01-Jan-2031 10:00:00.000) (total time: 3000ms):`, `[3s] [3s] END`): "",
		traceOf(`"Reflector ListAndWatch" name:reflector.go:1 (01-Jan-2031 10:00:00.000) (total time: 3000ms):`,
			`---"Objects listed" error:etcdserver: leader changed 3000ms (10:00:03.000)`, `[3s] [3s] END`): "etcd[] etcd elected a new leader during the request",
	} {
		var got []string
		for _, e := range explained(t, input).Explanations {
			got = append(got, fmt.Sprintf("%s%v %s", e.Stage, e.Candidates, strings.TrimSuffix(e.Summary, " in 1 slow request")))
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s\n got %q\nwant %s", input, got, want)
		}
	}
}

func TestAPrefixOnEveryLineChangesNothing(t *testing.T) {
	const denial = "E0101 10:00:00.000000 1 c.go:1] admission webhook \"validate.kyverno.svc\" denied the request: \n\n" +
		"resource Pod/shop/a was blocked due to the following policies \n\nlookup:\n  rule: 'failed: etcdserver: request timed out'\nowners:\n  team: no team\n"
	lines := strings.Split(denial+webhookTrace+"\nE0101 10:00:09.000000 1 c.go:1] etcdserver: no leader", "\n")
	const want = "slow policy.shop.test x1, webhook-denied validate.kyverno.svc x1, etcd-unavailable x1"
	for name, log := range map[string]string{
		"none":    strings.Join(lines, "\n"),
		"CRI":     joined(lines, "2031-01-01T10:00:00.1Z stderr F %s", "\n"),
		"Docker":  joined(mapped(lines, func(l string) string { return l + "\n" }), `{"log":%q,"stream":"stderr","time":"2031-01-01T10:00:00.1Z"}`, "\n"),
		"journal": joined(lines, "Jan  1 10:00:00 node k3s[7]: %s", "\n"),
		"kubectl": joined(lines, "[pod/a/b] 2031-01-01T10:00:00.1Z %s", "\n"),
	} {
		if report := explained(t, log); brief(report) != want || len(report.Explanations[1].Policies) != 2 {
			t.Errorf("%s: got %+v", name, report.Explanations)
		}
	}
}

func TestASlowDiskLeadsItsSymptoms(t *testing.T) {
	report := explained(t, strings.Repeat(`{"level":"warn","msg":"apply request took too long","took":"300ms"}`+"\n", 5)+
		`{"level":"warn","msg":"slow fdatasync","took":"1.5s"}`+"\n"+`{"level":"warn","msg":"slow fdatasync","took":"2.5s"}`)
	if got := report.Explanations; len(got) != 2 || got[0].Summary != "etcd's disk is slow: up to 2.50s" || got[1].Count != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestABurstOfRefusalsIsOneEntry(t *testing.T) {
	refusals := func(user string, minutesApart int) (log string) {
		for i, resource := range []string{"nodes", "pods", "services", "nodes"} {
			log += fmt.Sprintf("E0101 10:%02d:00.000000 1 reflector.go:1] User %q cannot list resource %q at the cluster scope\n", i*minutesApart, user, resource)
		}
		return log
	}
	const other = "E0101 10:00:00.000000 1 c.go:1] etcdserver: no leader\n"
	for input, want := range map[string]string{
		refusals("system:kube-scheduler", 0) + other: "etcd-unavailable x1, forbidden system:kube-scheduler x4",
		refusals("system:kube-scheduler", 9) + other: "forbidden system:kube-scheduler x4, etcd-unavailable x1",
		refusals("operator", 0) + other:              "forbidden operator x4, etcd-unavailable x1",
		refusals("operator", 9):                      "forbidden operator x2, forbidden operator x1, forbidden operator x1",
	} {
		if got := brief(explained(t, input)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func explainedWith(t *testing.T, options Options, input string) Report {
	t.Helper()
	e := New(options)
	if err := e.Read(strings.NewReader(input)); err != nil {
		t.Fatal(err)
	}
	return e.Report()
}

func TestSinceAndUntil(t *testing.T) {
	// The window spans New Year, and this machine is an hour ahead of UTC.
	since := time.Date(2030, 12, 31, 23, 30, 0, 0, time.UTC)
	options := Options{Since: since, Until: since.Add(time.Hour), Now: since.AddDate(3, 0, 0).In(time.FixedZone("", 3600))}
	for name, stamp := range map[string]func(time.Time) string{
		"RFC 3339": func(at time.Time) string { return at.In(time.FixedZone("", -7200)).Format(time.RFC3339) + " %s" },
		"klog":     func(at time.Time) string { return at.Format("E0102 15:04:05.000000") + " 1 c.go:1] %s" },
		"syslog":   func(at time.Time) string { return at.Add(time.Hour).Format(time.Stamp) + " node k3s[1]: %s" },
		"audit": func(at time.Time) string {
			return `{"auditID":"a","stage":"ResponseComplete","responseStatus":{"code":500,"message":%q},"requestReceivedTimestamp":"` + at.Format(time.RFC3339) + `"}`
		},
	} {
		var log string
		for _, minutes := range []time.Duration{-1, 0, 20, 60, 61} {
			log += fmt.Sprintf(stamp(since.Add(minutes*time.Minute)), "etcdserver: no leader") + "\n"
		}
		report := explainedWith(t, options, log+"Error: etcdserver: mvcc: database space exceeded")
		if brief(report) != "etcd-unavailable x3, etcd-no-space x1" || !hasNote(report, "left out 2") || !hasNote(report, "kept 1 error") {
			t.Errorf("%s: got %s, %q", name, brief(report), report.Notes)
		}
		if want := (&Timeline{since, 300, 13}); !reflect.DeepEqual(report.Timeline, want) {
			t.Errorf("%s: got %+v", name, report.Timeline)
		}
	}
}

func TestTimelineCountsEachFaultInItsStep(t *testing.T) {
	start := time.Date(2031, 1, 1, 10, 0, 0, 0, time.UTC)
	var lines []string
	for second := range 1200 {
		lines = append(lines, start.Add(time.Duration(second)*time.Second).Format(time.RFC3339)+" etcdserver: no leader")
	}
	lines = append(lines, "2031-01-01T10:07:30Z etcdserver: no space")
	want := [][]int{slices.Repeat([]int{60}, 20), slices.Insert(make([]int, 19), 7, 1)}
	for range 2 {
		report := explained(t, strings.Join(lines, "\n"))
		if got := [][]int{report.Explanations[0].Timeline, report.Explanations[1].Timeline}; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v along %+v", got, report.Timeline)
		}
		slices.Reverse(lines)
	}
}
