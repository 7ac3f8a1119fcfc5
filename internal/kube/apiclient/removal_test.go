package apiclient

import (
	"bytes"
	"cmp"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestGuardOfRemovals(t *testing.T) {
	const pods, aggregated = "/api/v1/namespaces/shop/pods", "/apis/metrics.k8s.io/v1/nodes/a"
	guard := &Guard{pathPrefix: "/k8s"}
	for _, path := range []string{pods + "/web", pods, pods + "/web/status", aggregated, "/api/v1/namespaces/old"} {
		guard.AllowDelete(path)
	}
	guard.AllowEviction("shop", "db")
	deletion := func(path string) Request { return DryRunDelete(path, metav1.DeleteOptions{}) }
	remove, evict := deletion(pods+"/web"), DryRunEviction("shop", "db")
	changed := func(r Request, change func(*Request)) Request {
		change(&r)
		return r
	}
	withBody := func(r Request, body string) Request { return changed(r, func(r *Request) { r.Body = []byte(body) }) }
	replacing := func(r Request, from, to string) Request {
		return withBody(r, string(bytes.Replace(r.Body, []byte(from), []byte(to), 1)))
	}
	passes := func(r Request) bool {
		request, err := http.NewRequest(r.Method, "https://localhost/k8s"+r.Path+"?"+r.Query.Encode(), bytes.NewReader(r.Body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Content-Type", cmp.Or(r.ContentType, JSON))
		return guard.objection(request) == ""
	}
	for _, r := range []Request{
		remove, evict, deletion("/api/v1/namespaces/old"), DryRunDelete(pods+"/web", metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}),
	} {
		if !passes(r) {
			t.Errorf("refused %s %s", r.Method, r.Path)
		}
	}
	refused := map[string]Request{
		"another object":                deletion(pods + "/other"),
		"its namespace":                 deletion("/api/v1/namespaces/shop"),
		"a collection":                  deletion(pods),
		"a subresource":                 deletion(pods + "/web/status"),
		"an aggregated group":           deletion(aggregated),
		"a delete of a Pod to evict":    deletion(pods + "/db"),
		"a delete of the eviction":      deletion(evict.Path),
		"an eviction of another Pod":    DryRunEviction("shop", "web"),
		"an eviction elsewhere":         DryRunEviction("other", "db"),
		"an eviction by PUT":            changed(evict, func(r *Request) { r.Method = http.MethodPut }),
		"another Pod in the body":       replacing(evict, `"db"`, `"web"`),
		"an eviction with no options":   replacing(evict, `,"deleteOptions":{"dryRun":["All"]}`, ""),
		"a delete with only conditions": withBody(remove, `{"preconditions":{"uid":"1"}}`),
	}
	for name, r := range map[string]Request{"delete": remove, "eviction": evict} {
		refused[name+" with no query"] = changed(r, func(r *Request) { r.Query = nil })
		refused[name+" with an empty dryRun"] = r.With("dryRun", "")
		refused[name+" with no body"] = withBody(r, "")
		refused[name+" with an empty body"] = withBody(r, "{}")
		refused[name+" with an empty list"] = replacing(r, `["All"]`, `[]`)
		refused[name+" in the wrong case"] = replacing(r, `"dryRun"`, `"DryRun"`)
		refused[name+" with the key twice"] = replacing(r, `"dryRun":`, `"dryRun":[],"dryRun":`)
		refused[name+" in another format"] = changed(r, func(r *Request) { r.ContentType = Protobuf })
	}
	for name, r := range refused {
		if passes(r) {
			t.Errorf("passed %s: %s %s %s", name, r.Method, r.Path, r.Body)
		}
	}
}

func TestRemovalsStayDryWithoutTheirQueryOrBody(t *testing.T) {
	l := lab.Start(t)
	l.Apply("apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec: {containers: [{name: web, image: nginx}]}")
	const pod = "/api/v1/namespaces/default/pods/web"
	stored := func() string {
		body, err := l.Admin.RESTClient().Get().AbsPath(pod).DoRaw(t.Context())
		l.Must(err)
		return string(body)
	}
	before := stored()
	for name, c := range map[string]struct {
		damage       func(*http.Request)
		evictionCode int
	}{
		"nothing":   {func(*http.Request) {}, http.StatusCreated},
		"the query": {lab.DropQuery, http.StatusCreated},
		"the body":  {lab.DropBody, http.StatusBadRequest},
	} {
		// The proxy begins its damage after the checks.
		client, err := New(l.RESTConfig(l.Damaging(func(r *http.Request) {
			if len(r.URL.Query()["dryRun"]) == 1 {
				c.damage(r)
			}
		})))
		l.Must(err)
		client.AllowDelete(pod)
		client.AllowEviction("default", "web")
		client.Check(t.Context(), DryRunDelete(pod, metav1.DeleteOptions{}))
		client.Check(t.Context(), DryRunEviction("default", "web"))
		deleted := client.Do(t.Context(), DryRunDelete(pod, metav1.DeleteOptions{}))
		evicted := client.Do(t.Context(), DryRunEviction("default", "web"))
		if !deleted.OK() || evicted.Code != c.evictionCode || stored() != before {
			t.Errorf("dropping %s: delete %+v, eviction %+v, and the Pod is %s", name, deleted.Exchange, evicted.Exchange, stored())
		}
		client.Close()
	}
}
