package test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestWatchesThroughAGateway(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	l.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}")
	direct := l.Proxy(l.Client)
	var onWatch atomic.Pointer[http.HandlerFunc]
	l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
		handler := onWatch.Load()
		if handler == nil || !r.URL.Query().Has("watch") {
			return false
		}
		(*handler)(w, r)
		return true
	})
	hang := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	kubeconfig := l.Kubeconfig(l.Client)
	for _, c := range []struct {
		says    string
		args    []string
		handler http.HandlerFunc
	}{
		{"does not open", []string{"--write"}, hang},
		{"delivers no event for settings", nil, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = http.NewResponseController(w).Flush()
			hang(w, r)
		}},
		{"does not open", nil, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.URL.RawQuery, "settings") {
				direct.ServeHTTP(w, r)
			} else {
				hang(w, r)
			}
		}},
		{"refuses watches", nil, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no streaming", http.StatusNotImplemented) }},
	} {
		onWatch.Store(&c.handler)
		report, r := diagnoseJSON(t, kubeconfig, c.args...)
		if report.Cause == nil || report.Cause.ID != "watch-blocked" || !strings.Contains(report.Summary, c.says) || r.code != 1 ||
			strings.Contains(r.stdout, "deadline") {
			t.Errorf("want %q:\n%s", c.says, r)
		} else if *show {
			t.Log(report.Summary, report.Cause.Evidence, report.Cause.Next)
		}
	}

	onWatch.Store(nil)
	s := startStepped(t, l, l.Client)
	s.silentFor(2)
	onWatch.Store(&hang)
	s.hears(4, monitor.Began, "watch-blocked")
	onWatch.Store(nil)
	s.hears(4, monitor.Ended, "watch-blocked")
}

func TestAStuckCacheExplainsAnIdleController(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	lag := l.RelayEtcdWatches()
	n := newNamespace(l.Start(), "shop")
	s := startStepped(t, l, n.Client)
	s.silentFor(2)

	lag.Set(time.Hour)
	n.apply(deploymentOf("nginx"))
	fails("watch-cache-stale", stage.Watch, "watch cache", "of deployments is stuck behind etcd").check(t, l, l.Kubeconfig(n.Client), "deploy/web")
	l.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}")
	if began := s.hears(8, monitor.Began, "watch-cache-stale"); began.Finding.Status != diagnose.Fail {
		t.Errorf("%+v", began.Finding)
	}
}
