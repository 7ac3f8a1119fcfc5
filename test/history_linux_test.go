package test

import (
	"fmt"
	"net"
	"net/http"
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
	pod, err := net.Listen("tcp", podIP+":9090")
	l.Must(err)
	defer pod.Close()
	go func() { _ = http.Serve(pod, r.proxy(l)) }()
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
	l.Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: openshift-monitoring}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: openshift-monitoring, name: prometheus-k8s}, spec: {ports: [{name: web, port: 9091}]}}`)
	got := reqpath(t, kubeconfig, "history", "--prometheus=openshift-monitoring/prometheus-k8s:web")
	if got.code != 2 || !strings.Contains(got.stderr, "get route thanos-querier") {
		t.Errorf("on OpenShift:\n%s", got)
	}
	// A NetworkPolicy drops the proxy's packets, so that nothing answers.
	silent, err := net.Listen("tcp", podIP+":9091")
	l.Must(err)
	defer silent.Close()
	_, err = l.Admin.CoreV1().Endpoints("monitoring").Patch(t.Context(), "stack-kube-prom-prometheus", types.JSONPatchType,
		[]byte(`[{"op":"replace","path":"/subsets/0/ports/0/port","value":9091}]`), metav1.PatchOptions{})
	l.Must(err)
	got = reqpath(t, kubeconfig, "history", "--prometheus=monitoring/stack-kube-prom-prometheus:9090", "--timeout=1s")
	if got.code != 2 || !strings.Contains(got.stderr, "kubectl -n monitoring port-forward service/stack-kube-prom-prometheus 9090:9090") {
		t.Errorf("behind a NetworkPolicy:\n%s", got)
	}
	stranger := l.Kubeconfig(l.User("ana"))
	got = reqpath(t, stranger, "history", "--prometheus=monitoring/stack-kube-prom-prometheus:9090")
	if got.code != 2 || !strings.Contains(got.stderr, "services/proxy") {
		t.Errorf("without the permission:\n%s", got)
	}
}
