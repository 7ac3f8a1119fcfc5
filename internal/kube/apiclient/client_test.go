package apiclient

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestGuard(t *testing.T) {
	const core = "/api/v1/namespaces/shop/"
	const stale, check = `{"metadata":{"resourceVersion":"1"}}`, "?dryRun=All&dryRun=Check"
	harmless := string(checkOf(Request{}).Body)
	guard := &Guard{pathPrefix: "/k8s/clusters/c1"}
	guard.AllowCanary("shop", "canary")
	guard.AllowSecret("shop", "named")
	guard.NoteGroup("example.com", true)
	guard.NoteGroup("metrics.k8s.io", false)
	guard.NoteGroup("metrics.k8s.io", true)
	for _, c := range []struct {
		request, body string
		allowed       bool
	}{
		{"GET /metrics", "", true},
		{"DELETE /metrics", "", false},
		{"POST /metrics?dryRun=All", "", false},
		{"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "", true},
		{"POST " + core + "pods?dryRun=All", stale, true},
		{"POST " + core + "pods?dryRun=All", `{"metadata":{"name":"web"}}`, false},
		{"POST " + core + "pods?dryRun=All", `{"metadata":{"ResourceVersion":"1"}}`, false},
		{"PATCH " + core + "pods/web" + check, harmless, true},
		{"PATCH " + core + "pods/web" + check, `{"spec":{}}`, false},
		{"DELETE " + core + "pods/reqpath-absent-x" + check, "", true},
		{"DELETE " + core + "pods/web" + check, harmless, false},
		{"DELETE " + core + "pods" + check, harmless, false},
		{"POST " + core + "pods/web/exec" + check, harmless, false},
		{"POST /apis/metrics.k8s.io/v1/nodes" + check, harmless, false},
		{"POST " + core + "pods", "", false},
		{"PATCH " + core + "pods/web?dryRun=", "", false},
		{"DELETE " + core + "pods/web?dryRun=All", "", false},
		{"GET " + core + "pods/web/exec", "", false},
		{"POST " + core + "pods/web/attach?dryRun=All", "", false},
		{"GET " + core + "services/hook:8080/proxy/metrics", "", true},
		{"GET " + core + "services/hook:8080/proxy/quit", "", false},
		{"GET " + core + "services/prometheus:9090/proxy/api/v1/query_range", "", true},
		{"GET " + core + "services/mimir:80/proxy/prometheus/api/v1/query", "", true},
		{"GET " + core + "services/prometheus:9090/proxy/api/v1/admin/tsdb/snapshot", "", false},
		{"POST " + core + "services/prometheus:9090/proxy/api/v1/query", "", false},
		{"POST " + core + "services/hook:8080/proxy/metrics?dryRun=All", "", false},
		{"GET " + core + "configmaps/../secrets/db", "", false},
		{"GET " + core + "secrets", "", false},
		{"GET " + core + "secrets?fieldSelector=metadata.name!%3Dnamed", "", false},
		{"GET " + core + "services/hook:8080/proxy", "", false},
		{"GET /api/v1/watch/secrets", "", false},
		{"PATCH " + core + "secrets/db?dryRun=All", "", false},
		{"GET " + core + "secrets/named", "", true},
		{"PATCH " + core + "secrets/named", "", false},
		{"POST /apis/example.com/v1/widgets?dryRun=All", stale, true},
		{"POST /apis/metrics.k8s.io/v1/nodes?dryRun=All", stale, false},
		{"POST /apis/unheard.of/v1/things?dryRun=All", stale, false},
		{"POST " + core + "secrets", `{"metadata":{"name":"canary"}}`, true},
		{"POST " + core + "secrets", `{"metadata":{"name":"other"}}`, false},
		{"GET " + core + "secrets?watch=true&fieldSelector=metadata.name%3Dcanary", "", true},
		{"DELETE " + core + "configmaps/canary", "", true},
		{"DELETE " + core + "configmaps?fieldSelector=metadata.name%3Dcanary", "", false},
		{"DELETE " + core + "pods/canary", "", false},
		{"DELETE /api/v1/namespaces/other/configmaps/canary", "", false},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequest(method, "https://localhost/k8s/clusters/c1"+path, strings.NewReader(c.body))
		if err != nil {
			t.Fatal(err)
		}
		if why := guard.objection(request); (why == "") != c.allowed {
			t.Errorf("%s: objection %q, want allowed=%v", c.request, why, c.allowed)
		}
	}
}

func TestOnlyTheMetadataOfOurOwnSecretsIsListed(t *testing.T) {
	const ours = "?labelSelector=app.kubernetes.io/managed-by%3Dkubectl-reqpath"
	for _, c := range []struct {
		method, rest, accept string
		allowed              bool
	}{
		{"GET", ours, MetadataList, true},
		{"GET", ours, JSON, false},
		{"GET", "", MetadataList, false},
		{"GET", "/db" + ours, MetadataList, false},
		{"DELETE", ours, MetadataList, false},
	} {
		request := httptest.NewRequest(c.method, "/api/v1/namespaces/shop/secrets"+c.rest, nil)
		request.Header.Set("Accept", c.accept)
		if why := new(Guard).objection(request); (why == "") != c.allowed {
			t.Errorf("%+v: objection %q", c, why)
		}
	}
}

func TestGuardListsSecretsOnlyByNameAndOnRequest(t *testing.T) {
	guard := &Guard{}
	passes := func(r Request) bool {
		request := httptest.NewRequest(r.Method, r.Path+"?"+r.Query.Encode(), nil)
		request.Header.Set("Accept", r.Accept)
		return guard.objection(request) == ""
	}
	list := Get("/api/v1/secrets")
	unasked := passes(list.NamesOnly())
	guard.AllowSecretNames()
	if unasked || !passes(list.NamesOnly()) {
		t.Error("the names must pass after AllowSecretNames, and not before")
	}
	for _, r := range []Request{list, list.Accepting(table), list.NamesOnly().Accepting(JSON), list.NamesOnly().With("watch", "true")} {
		if passes(r) {
			t.Errorf("passed %+v", r)
		}
	}
}

func TestAnEchoedTokenIsRedactedAndNothingIsRetried(t *testing.T) {
	l := lab.New(t)
	var received atomic.Int32
	server := l.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received.Add(1)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "no room for "+r.Header.Get("Authorization"), http.StatusTooManyRequests)
	}))
	client, err := New(&rest.Config{Host: server, BearerToken: "very-secret", TLSClientConfig: rest.TLSClientConfig{CAData: l.CA.PEM}})
	l.Must(err)
	got := client.Do(t.Context(), Get("/version"))
	if got.Message != "no room for Bearer [redacted]" || got.FromAPIServer || received.Load() != 1 {
		t.Errorf("after %d requests: %+v", received.Load(), got.Exchange)
	}
}

func TestAgainstARealServer(t *testing.T) {
	l := lab.Start(t)
	client, err := New(l.RESTConfig(l.Client))
	l.Must(err)

	first := client.Do(t.Context(), Get("/version"))
	if !first.OK() || first.Dial == nil || first.Dial.TLS == 0 || first.Dial.StoppedAt != "" || len(first.Dial.ClientCAs) != 1 {
		t.Errorf("first request: %+v, dial %+v", first.Exchange, first.Dial)
	}
	create := Post("/api/v1/namespaces/default/configmaps", corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "Bad"}})
	if got := client.Do(t.Context(), create); !got.Withheld || got.Code != 0 {
		t.Errorf("a real write: %+v", got.Exchange)
	}
	if got := client.Do(t.Context(), create.DryRun()); !got.Withheld {
		t.Errorf("a dry run before any check: %+v", got.Exchange)
	}
	client.Check(t.Context(), create.DryRun())
	if got := client.Do(t.Context(), create.DryRun()); got.Code != 422 || len(got.Causes) != 1 || got.Dial != nil {
		t.Errorf("an invalid dry run on the same connection: %+v", got.Exchange)
	}
	client.dialer.CloseAll()
	for !client.Do(t.Context(), Get("/version")).OK() {
	}
	if got := client.Do(t.Context(), create.DryRun()); !got.Moved || !got.Withheld || !client.NeedsCheck(create.DryRun()) {
		t.Errorf("a dry run on another connection than its check: %+v", got)
	}
}
