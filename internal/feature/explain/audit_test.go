package explain

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// request describes an audit event; the zero value is a quick, successful pod create.
type request struct {
	id, stage, verb, user, resource, subresource, message, body string

	code        int
	took        time.Duration
	annotations map[string]string
}

func (r request) String() string {
	received := time.Date(2031, 1, 1, 10, 0, 0, 0, time.UTC)
	const layout = "2006-01-02T15:04:05.000000Z"
	annotations, _ := json.Marshal(r.annotations)
	return fmt.Sprintf(`{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Request","auditID":%q,"stage":%q,`+
		`"requestURI":"/api/v1/namespaces/shop/pods?token=tellnobody","verb":%q,"user":{"username":%q,"groups":["system:authenticated"]},`+
		`"sourceIPs":["127.0.0.1"],"userAgent":"operator/v1.2.0 (linux/amd64) kubernetes/abcdef",`+
		`"objectRef":{"resource":%q,"subresource":%q,"namespace":"shop","name":"cart","apiVersion":"v1"},`+
		`"responseStatus":{"metadata":{},"message":%q,"code":%d},"requestObject":%s,`+
		`"requestReceivedTimestamp":%q,"stageTimestamp":%q,"annotations":%s}`+"\n",
		r.id, cmp.Or(r.stage, "ResponseComplete"), cmp.Or(r.verb, "create"), cmp.Or(r.user, "ana"), cmp.Or(r.resource, "pods"), r.subresource,
		r.message, cmp.Or(r.code, 201), cmp.Or(r.body, "null"), received.Format(layout), received.Add(r.took).Format(layout), annotations)
}

func logOf(requests ...request) string {
	var log strings.Builder
	for i, r := range requests {
		r.id = cmp.Or(r.id, fmt.Sprint("id-", i))
		log.WriteString(r.String())
	}
	return log.String()
}

func latencies(pairs ...string) map[string]string {
	annotations := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		annotations["apiserver.latency.k8s.io/"+pairs[i]] = pairs[i+1]
	}
	return annotations
}

const mutationKey = "mutation.webhook.admission.k8s.io/round_0_index_0"

func TestARequestCountsOnce(t *testing.T) {
	audit := explained(t, logOf(
		request{id: "a", stage: "RequestReceived"}, request{id: "a"}, request{id: "a"},
		request{id: "w", verb: "watch", stage: "ResponseStarted"}, request{id: "w", verb: "watch", took: time.Hour},
		request{id: "u", stage: "ResponseStarted", code: 401, message: "Unauthorized"},
		request{subresource: "exec", code: 101, took: time.Hour},
		request{verb: "get", resource: "namespaces", code: 404, message: `namespaces "shop" not found`},
	)).Audit
	got := fmt.Sprint(audit.Events, audit.Requests, audit.SkippedWatches, audit.Failed, audit.NotFound, audit.Slow)
	if want := "8 4 1 1 1 0"; got != want {
		t.Errorf("events, requests, watches, failed, not found, slow: got %s, want %s", got, want)
	}
}

func TestFailuresByStageUserAndResource(t *testing.T) {
	quota := request{code: 403, message: `pods "cart" is forbidden: exceeded quota: compute`}
	audit := explained(t, logOf(
		quota, quota,
		request{code: 403, user: "bob", resource: "secrets", annotations: map[string]string{"authorization.k8s.io/decision": "forbid"}},
		request{code: 400, message: `admission webhook "b.test" denied the request`, annotations: map[string]string{mutationKey: `{"webhook":"a.test"}`}},
		request{code: 400, message: `admission webhook "a.test" denied the request`, annotations: map[string]string{mutationKey: `{"webhook":"a.test"}`}},
		request{code: 404, message: `namespaces "shop" not found`},
	)).Audit
	want := []Failure{
		{stage.Validating, []stage.ID{}, 403, "ana", "pods", 2},
		{stage.Authz, []stage.ID{}, 403, "bob", "secrets", 1},
		{stage.Validating, []stage.ID{}, 400, "ana", "pods", 1},
		{"", []stage.ID{stage.Mutating, stage.Validating}, 400, "ana", "pods", 1},
		{stage.Mutating, []stage.ID{}, 404, "ana", "pods", 1},
	}
	if !reflect.DeepEqual(audit.Failures, want) {
		t.Errorf("got %v\nwant %v", audit.Failures, want)
	}
}

func TestTimeLandsOnStages(t *testing.T) {
	hooked := latencies("total", "2.1s", "mutating-webhook", "2s", "etcd", "50ms")
	hooked[mutationKey] = `{"configuration":"mesh","webhook":"inject.test","mutated":true}`
	report := explained(t, logOf(
		request{id: "hooked", annotations: hooked},
		request{id: "stored", annotations: latencies("total", "3s", "etcd", "3s")},
		request{id: "listed", verb: "list", annotations: latencies("total", "1s", "serialize-response-object", "1s", "response-write", "900ms")},
		request{id: "old", took: 600 * time.Millisecond},
		request{id: "quick", took: 400 * time.Millisecond},
	))
	want := []TimeSpent{
		{stage.Etcd, "etcd", 3.05, 3, 2}, {stage.Mutating, "mutating-admission", 2, 2, 1}, {stage.Network, "network", 0.9, 0.9, 1},
		{"", "unattributed", 0.6, 0.6, 1}, {"", "encoding", 0.1, 0.1, 1}, {"", "likely-commit", 0.05, 0.05, 1},
	}
	if !reflect.DeepEqual(report.Audit.Time, want) {
		t.Errorf("got %v\nwant %v", report.Audit.Time, want)
	}
	var slowest []string
	for _, r := range report.Audit.Slowest {
		slowest = append(slowest, r.AuditID+" "+r.Part)
	}
	if got := strings.Join(slowest, ", "); got != "stored etcd, hooked mutating-admission, listed network, old unattributed" {
		t.Errorf("slowest: %s", got)
	}
	if brief(report) != "slow x1, slow inject.test x1, slow x1, slow x1" || report.Explanations[0].Stage != stage.Etcd || !hasNote(report, "1 slow request") {
		t.Errorf("got %s, %q", brief(report), report.Notes)
	}
}

func TestFailedOpenWebhooksAndHeavyClients(t *testing.T) {
	report := explained(t, logOf(
		request{user: "bob", annotations: map[string]string{
			"failed-open.mutation.webhook.admission.k8s.io/round_0_index_0":   "a.test",
			"failed-open.mutation.webhook.admission.k8s.io/round_1_index_0":   "a.test",
			"failed-open.validating.webhook.admission.k8s.io/round_0_index_0": "b.test",
		}},
		request{verb: "list", took: 250 * time.Millisecond}, request{code: 409},
	))
	if want := []FailedOpen{{stage.Mutating, "a.test", 1}, {stage.Validating, "b.test", 1}}; !reflect.DeepEqual(report.Audit.FailedOpen, want) {
		t.Errorf("got %v", report.Audit.FailedOpen)
	}
	if want := []Client{{"ana", "operator", 2, 1, 1, 0.25}, {"bob", "operator", 1, 0, 0, 0}}; !reflect.DeepEqual(report.Audit.Clients, want) {
		t.Errorf("got %v", report.Audit.Clients)
	}
	if got := brief(report); got != "webhook-failed-open a.test x1, webhook-failed-open b.test x1, conflict x1" {
		t.Errorf("got %s", got)
	}
}

func TestEventsInEnvelopes(t *testing.T) {
	event := strings.TrimSpace(logOf(request{code: 500, message: "etcdserver: no leader"}))
	for name, line := range map[string]string{
		"export":          "2031-01-01T10:00:00.000Z " + event,
		"container log":   fmt.Sprintf(`{"log":%q,"stream":"stdout"}`, event),
		"Azure":           fmt.Sprintf(`{"category":"kube-audit","properties":{"log":%q}}`, event),
		"webhook backend": `{"kind":"EventList","apiVersion":"audit.k8s.io/v1","items":[` + event + `]}`,
	} {
		if report := explained(t, line); report.Audit == nil || report.Audit.Failed != 1 || brief(report) != "etcd-unavailable x1" {
			t.Errorf("%s: got %+v", name, report)
		}
	}
}

func TestDamageIsCountedAndNotFatal(t *testing.T) {
	cut := request{id: "cut", body: `{"data":"etcdserver: no leader"}`}.String()
	report := explained(t, request{id: "a"}.String()+cut[:len(cut)-40]+"\ngarbage\n\n"+request{id: "b"}.String()+cut[:60])
	if report.Audit.Requests != 2 || report.Audit.MalformedLines != 3 || brief(report) != "" || !hasNote(report, "2 lines, first line 2") {
		t.Errorf("got %+v, %s, %q", report.Audit, brief(report), report.Notes)
	}

	whole := zipped(logOf(make([]request, 500)...))
	report = explained(t, whole[:len(whole)/2])
	if report.Audit.Requests == 0 || !hasNote(report, "gzip stream breaks off") {
		t.Errorf("got %+v, %q", report.Audit, report.Notes)
	}
}

func TestClientsAreRankedByTheServersTime(t *testing.T) {
	requests := []request{
		{user: "lister", verb: "list", took: 3 * time.Second},
		{user: "queued", annotations: latencies("total", "5s", "apf-queue-wait", "4.9s")},
		{user: "watcher", verb: "watch", took: time.Hour},
	}
	// Each of these has more requests, and together they overflow the tally.
	for i := range 2 * (maxRows + 1) {
		requests = append(requests, request{user: fmt.Sprint("quick-", i/2), took: time.Millisecond})
	}
	clients := explained(t, logOf(requests...)).Audit.Clients
	if got := fmt.Sprint(clients[:2]); got != "[{lister operator 1 1 0 3} {queued operator 1 0 0 0.1}]" {
		t.Errorf("got %s", got)
	}
}

func TestCallersOfDeprecatedAPIs(t *testing.T) {
	kept := request{resource: "endpoints", annotations: map[string]string{"k8s.io/deprecated": "true"}}
	removed := request{verb: "watch", user: "old", annotations: map[string]string{"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.99"}}
	got := explained(t, logOf(kept, kept, removed, request{})).Audit.Deprecated
	if want := []DeprecatedCall{{"v1", "pods", "1.99", "old", "operator", 1}, {"v1", "endpoints", "", "ana", "operator", 2}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestNoBodyOrQueryIsRepeated(t *testing.T) {
	printed, _ := json.Marshal(explained(t, logOf(request{
		resource: "secrets", code: 422, took: time.Second, body: `{"stringData":{"a":"tellnobody"}}`,
		message: `Secret "cart" is invalid: patch: Invalid value: "map[stringData:map[a:tellnobody]]": bad`,
	}, request{resource: "secrets", code: 400, message: `admission webhook "a.test" denied the request: tellnobody is too short`})))
	if strings.Contains(string(printed), "tellnobody") || !strings.Contains(string(printed), `"slowest":[{`) {
		t.Errorf("got %s", printed)
	}
}
