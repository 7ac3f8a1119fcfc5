package test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestHistoryThroughTheAPIServer(t *testing.T) {
	t.Parallel()
	lab.SkipIfShort(t)
	// The namespace has no network to fetch it from.
	if _, err := lab.PrometheusBinary(); err != nil {
		t.Fatal(err)
	}
	if !inOwnNetwork(t) {
		return
	}
	l := lab.Start(t)
	kubeconfig := l.Kubeconfig(l.Client)
	if got := reqpath(t, kubeconfig, "history"); got.code != 2 || !strings.Contains(got.stderr, "no Service has the usual name") {
		t.Errorf("without a Prometheus:\n%s", got)
	}

	r := startReplay(t, l, replayStart, time.Minute, time.Minute)
	r.play(asRecorded)
	backend, err := url.Parse(r.URL)
	l.Must(err)
	pod, err := net.Listen("tcp", podIP+":9090")
	l.Must(err)
	defer pod.Close()
	go func() { _ = http.Serve(pod, httputil.NewSingleHostReverseProxy(backend)) }()
	l.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: monitoring}
---
apiVersion: v1
kind: Pod
metadata: {namespace: monitoring, name: prometheus-0}
spec: {containers: [{name: prometheus, image: prometheus}]}
---
apiVersion: v1
kind: Service
metadata: {namespace: monitoring, name: stack-kube-prom-prometheus}
spec: {ports: [{name: reloader-web, port: 8080}, {name: http-web, port: 9090}]}
---
apiVersion: v1
kind: Service
metadata: {namespace: monitoring, name: stack-prometheus-node-exporter}
spec: {ports: [{name: http, port: 9100}]}
---
apiVersion: v1
kind: Endpoints
metadata: {namespace: monitoring, name: stack-kube-prom-prometheus}
subsets:
- addresses: [{ip: %s, targetRef: {kind: Pod, namespace: monitoring, name: prometheus-0}}]
  ports: [{name: http-web, port: 9090}]`, podIP))
	_, err = l.Admin.CoreV1().Pods("monitoring").Patch(t.Context(), "prometheus-0", types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, podIP), metav1.PatchOptions{}, "status")
	l.Must(err)

	for _, args := range [][]string{{"history"}, {"history", "--prometheus=monitoring/stack-kube-prom-prometheus:http-web"}} {
		got := reqpath(t, kubeconfig, args...)
		if got.code != 1 || !strings.Contains(got.stdout, "etcd does not answer") || !strings.Contains(got.stdout, "monitoring/stack-kube-prom-prometheus:") {
			t.Errorf("%v:\n%s", args, got)
		}
	}
	stranger := l.Kubeconfig(l.User("ana"))
	got := reqpath(t, stranger, "history", "--prometheus=monitoring/stack-kube-prom-prometheus:9090")
	if got.code != 2 || !strings.Contains(got.stderr, "services/proxy") {
		t.Errorf("without the permission:\n%s", got)
	}
}
