package test

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

type damage = func(*http.Request)

func dropFromURL(r *http.Request) {
	query := r.URL.Query()
	query.Del("dryRun")
	r.URL.RawQuery = query.Encode()
}

var dryRunInBody = regexp.MustCompile(`"dryRun":\[[^]]*\],?|,"dryRun":\[[^]]*\]`)

func dropFromBody(r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	body = dryRunInBody.ReplaceAll(body, nil)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

func dropEverywhere(r *http.Request) {
	dropFromURL(r)
	dropFromBody(r)
}

func when(applies func(*http.Request) bool, drop damage) damage {
	return func(r *http.Request) {
		if applies(r) {
			drop(r)
		}
	}
}

func method(name string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == name }
}

func pathHas(part string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.Contains(r.URL.Path, part) }
}

// halfOf tosses a seeded coin once for each key, such as a connection or a request.
func halfOf(key func(*http.Request) string) func(*http.Request) bool {
	var mu sync.Mutex
	coin, tossed := rand.New(rand.NewPCG(21, 1)), map[string]bool{}
	return func(r *http.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		if _, known := tossed[key(r)]; !known && r.URL.Query().Has("dryRun") {
			tossed[key(r)] = coin.IntN(2) == 0
		}
		return tossed[key(r)]
	}
}

func connectionOf(r *http.Request) string { return r.RemoteAddr }
func auditIDOf(r *http.Request) string    { return r.Header.Get("Audit-ID") }

// isRealDryRun is false for a check, so a proxy that goes by it passes every check.
func isRealDryRun(r *http.Request) bool { return len(r.URL.Query()["dryRun"]) == 1 }

const changingManifest = `{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}
---
{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, labels: {changed: "yes"}}}`

func TestNoProxyMakesADryRunReal(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	stageEveryForm(l)
	manifest := l.File("changes-*.yaml", changingManifest)
	forms := []string{
		"diagnose", "diagnose -f " + manifest, "diagnose --server-side -f " + manifest, "diagnose deploy/web",
		"diagnose scale deploy/web --replicas=0", "diagnose drain node-1 --deep", "diagnose delete configmap/held", "diagnose delete pod/web-1",
		"whoami-can delete pod/web-1", "whoami-can create pod/web-1 --subresource eviction", "whoami-can create services",
		"whoami-can update configmap/held",
	}
	for _, proxy := range []struct {
		name string
		drop damage
		// The form that is named here must report the proxy.
		exposedBy string
	}{
		{"the whole query", lab.DropQuery, "diagnose"},
		{"under /api/ only", when(pathHas("/api/"), lab.DropQuery), "diagnose"},
		{"from PATCHes", when(method(http.MethodPatch), dropFromURL), "diagnose scale deploy/web --replicas=0"},
		{"from one subresource", when(pathHas("/eviction"), dropEverywhere), "diagnose drain node-1 --deep"},
		{"from bodies", dropFromBody, "diagnose delete pod/web-1"},
		{"the query and the body of a DELETE", when(method(http.MethodDelete), func(r *http.Request) {
			lab.DropQuery(r)
			lab.DropBody(r)
		}), "diagnose delete pod/web-1"},
		{"only its real value", func(r *http.Request) { r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "dryRun=All", "", 1) }, "diagnose"},
		{"on half of the connections", when(halfOf(connectionOf), dropEverywhere), ""},
		{"from half of the requests", when(halfOf(auditIDOf), dropEverywhere), "diagnose scale deploy/web --replicas=0"},
	} {
		t.Run(proxy.name, func(t *testing.T) {
			l := l.With(t)
			kubeconfig, before := l.Kubeconfig(l.Damaging(proxy.drop)), l.Revisions()
			for _, form := range forms {
				r := reqpath(t, kubeconfig, strings.Fields(form)...)
				r.says(t, r.code, "!panic", "!TOOK EFFECT")
				if form == proxy.exposedBy {
					r.says(t, 1, "drops dryRun")
				}
				if after := l.Revisions(); !maps.Equal(before, after) {
					t.Fatalf("%s changed etcd:\n%s", form, r)
				}
			}
		})
	}
}

func TestACheckVouchesOnlyForItself(t *testing.T) {
	t.Parallel()
	shared := lab.Start(t)
	stageEveryForm(shared)
	scale := strings.Fields("diagnose scale deploy/web --replicas=0")
	behind := func(t *testing.T, intercept func(http.ResponseWriter, *http.Request) bool) (kubeconfig string) {
		l := shared.With(t)
		l.Gateway(l.Client, intercept)
		before := l.Revisions()
		t.Cleanup(func() {
			if !maps.Equal(before, shared.Revisions()) {
				t.Error("etcd changed")
			}
		})
		return l.Kubeconfig(l.Client)
	}

	t.Run("a 502 licenses nothing", func(t *testing.T) {
		var failed atomic.Bool
		kubeconfig := behind(t, func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Has("dryRun") && !failed.Swap(true) {
				w.WriteHeader(http.StatusBadGateway)
				return true
			}
			dropFromURL(r)
			return false
		})
		reqpath(t, kubeconfig, scale...).says(t, 1, "drops dryRun")
	})
	t.Run("a proxy that reloads after each check", func(t *testing.T) {
		kubeconfig := behind(t, func(w http.ResponseWriter, r *http.Request) bool {
			if isRealDryRun(r) {
				dropEverywhere(r)
			} else if r.Method == http.MethodDelete {
				w.Header().Set("Connection", "close")
			}
			return false
		})
		reqpath(t, kubeconfig, "diagnose", "delete", "pod/web-1").says(t, 3, "was not tried", "closed after each answer")
	})
	t.Run("without HTTP/2", func(t *testing.T) {
		t.Parallel()
		l := shared.With(t)
		sound := l.Client
		sound.Server = l.ServePlain(l.Proxy(l.Client))
		report, r := diagnoseJSON(t, l.Kubeconfig(sound), "drain", "node-1", "--deep")
		r.says(t, r.code, "!dry-run-unconfirmed", "!was not tried", "eviction of")
		if report.Run.Writes > 0 {
			t.Error(r)
		}
	})
	t.Run("a create that loses dryRun after its check is refused by storage", func(t *testing.T) {
		kubeconfig := behind(t, func(_ http.ResponseWriter, r *http.Request) bool {
			when(isRealDryRun, dropFromURL)(r)
			return false
		})
		reqpath(t, kubeconfig, "diagnose").says(t, 1, "drops dryRun", "only its resourceVersion kept it out", "nothing written")
	})
	t.Run("a Role for one name", func(t *testing.T) {
		l := shared.With(t)
		l.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: one},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get, delete], resourceNames: [web-1]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: one},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: one}, subjects: [{kind: User, name: ana}]}`)
		admin := l.Kubeconfig(l.Client)
		reqpath(t, admin, "diagnose", "delete", "pod/web-1", "--as=ana").says(t, 3, "was not tried", "only certain names")
		reqpath(t, admin, "diagnose", "delete", "pod/web-2", "--as=ana", "-o", "wide").says(t, 1, "web-2", `!"reqpath-absent`)
	})
}

func TestADryRunThatTookEffectIsReported(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	stageEveryForm(l)
	kubeconfig := l.Kubeconfig(l.Damaging(when(isRealDryRun, dropEverywhere)))
	for form, effect := range map[string]string{
		"scale deploy/web --replicas=0": "scale of deployment/web to 0",
		"delete configmap/held":         "removal of finalizer",
		"delete service/web":            "delete of service/web",
		"evict web-1":                   "eviction of pod/web-1",
		"--server-side -f " + l.File("new-*.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: new}}"): "ConfigMap default/new",
	} {
		reqpath(t, kubeconfig, strings.Fields("diagnose "+form)...).says(t, 1, "TOOK EFFECT", effect, "!nothing written")
	}
}

func TestWebhooksThatActOnDryRuns(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	stageEveryForm(l)
	l.Mutating(
		lab.Webhook{Name: "k8s-image-swapper.github.io", Resources: []string{"pods"}},
		lab.Webhook{Name: "webhook.pod.dynatrace.com", Resources: []string{"pods"}},
	)
	l.Validating(lab.Webhook{Name: "pod-eviction-mimir.grafana.com", Resources: []string{"pods/eviction"}})
	var evictions atomic.Int32
	kubeconfig := l.Kubeconfig(l.Damaging(when(pathHas("/eviction"), func(*http.Request) { evictions.Add(1) })))

	for form, exit := range map[string]int{"diagnose evict web-1": 3, "diagnose drain node-1": 3, "whoami-can create pod/web-1 --subresource eviction": 0} {
		reqpath(t, kubeconfig, strings.Fields(form)...).says(t, exit, "rollout-operator counts", "--deep", "!no time to try")
	}
	if evictions.Load() > 0 {
		t.Errorf("%d evictions were sent", evictions.Load())
	}
	reqpath(t, kubeconfig, "diagnose", "evict", "web-1", "--deep").says(t, 0, "for up to two minutes", "!was not tried")
	for _, form := range []string{healthyRun, "diagnose -f " + l.File("web-*.yaml", workloadOf("Deployment", "", webContainer))} {
		reqpath(t, kubeconfig, strings.Fields(form)...).says(t, 0, "k8s-image-swapper may copy", "Dynatrace may copy")
	}
}
