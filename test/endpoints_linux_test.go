package test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Endpoints may not be loopback addresses. This one exists only on the loopback device of the test's own network namespace.
const podIP = "192.0.2.10"

// inOwnNetwork runs the calling test again in a new network namespace, and reports whether this is that run.
func inOwnNetwork(t *testing.T) bool {
	lab.SkipIfShort(t)
	if os.Getenv("REQPATH_OWN_NETWORK") != "" {
		lab.New(t).Must(lab.BringUpLoopback())
		return true
	}
	binaries, err := lab.Binaries()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "REQPATH_OWN_NETWORK=1", "REQPATH_PLUGIN="+plugin, "KUBEBUILDER_ASSETS="+binaries)
	lab.InOwnNetwork(cmd)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("in a network namespace, which needs unprivileged user namespaces: %v\n%s", err, out)
	}
	return false
}

func TestWebhookBehindAService(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	l := lab.Start(t)
	path := "/validate"
	hook, exporter := l.RunOperator(lab.Operator{Host: podIP, Name: "operator.default.svc", Path: path, Delay: 1100 * time.Millisecond,
		OnScrape: func(*http.Request) {}})
	l.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: operator-0}
spec: {containers: [{name: manager, image: operator, ports: [{name: metrics, containerPort: %[3]d}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: operator}
spec: {ports: [{name: hook, port: 443, targetPort: %[2]d}, {name: metrics, port: 8080, targetPort: %[3]d}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: operator}
subsets:
- addresses: [{ip: %[1]s, targetRef: {kind: Pod, namespace: default, name: operator-0}}]
  ports: [{name: hook, port: %[2]d}, {name: metrics, port: %[3]d}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: operator, labels: {kubernetes.io/service-name: operator}}
addressType: IPv4
ports: [{name: hook, port: %[2]d}, {name: metrics, port: %[3]d}]
endpoints:
- {addresses: [%[1]s], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: operator-0}}
- {addresses: [%[1]s], conditions: {ready: false}, targetRef: {kind: Pod, namespace: default, name: operator-1}}`, podIP, hook, exporter))
	_, err := l.Admin.CoreV1().Pods("default").Patch(t.Context(), "operator-0", types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, podIP), metav1.PatchOptions{}, "status")
	l.Must(err)
	l.Validating(lab.Webhook{Name: "operator.example.com",
		Service: &registration.ServiceReference{Namespace: "default", Name: "operator", Path: &path}})

	for source, args := range map[string][]string{
		"pod default/operator-0":        nil,
		"service default/operator:8080": {"--webhook-metrics=operator.example.com=default/operator:8080"},
	} {
		report, r := diagnoseJSON(t, l.Kubeconfig(l.Client), args...)
		for _, phrase := range []string{"the handler itself is slow", source, "1 of 2 endpoints ready", "its own namespace default"} {
			if !strings.Contains(r.stdout, phrase) {
				t.Errorf("the report does not say %q:\n%s", phrase, r)
			}
		}
		if !slices.ContainsFunc(report.Findings, func(f diagnose.Finding) bool { return f.ID == "webhook-single-endpoint" }) {
			t.Errorf("no warning of the single endpoint:\n%s", r)
		}
	}
}

// engineReplica counts its calls as Kyverno does. Only a Pod is slow, and only in one rule.
type engineReplica struct{ reviews, rules *prometheus.HistogramVec }

func (e engineReplica) observe(ctx context.Context, request *admissionv1.AdmissionRequest) {
	start := time.Now()
	if request.Kind.Kind == "Pod" {
		lab.Sleep(ctx, 1400*time.Millisecond)
		e.rules.WithLabelValues("images", "signed", "validate").Observe(time.Since(start).Seconds())
	}
	e.rules.WithLabelValues("images", "tagged", "validate").Observe(0.001)
	e.reviews.WithLabelValues().Observe(time.Since(start).Seconds())
}

// startEngineReplica serves the webhook and, also over TLS, the metrics at a Pod's address.
func startEngineReplica(l *lab.Lab, name, address string) {
	histogram := func(name string, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name}, labels)
	}
	e := engineReplica{
		histogram("kyverno_admission_review_duration_seconds"),
		histogram("kyverno_policy_execution_duration_seconds", "policy_name", "rule_name", "rule_type"),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(e.reviews, e.rules)
	pair := l.CA.Issue(lab.Validity{}, "engine.default.svc")
	l.RelayAt(address+":9443", strings.TrimPrefix(l.ServeAs(pair, lab.Webhook{Observe: e.observe}.Handler()), "https://"))
	l.RelayAt(address+":8443", strings.TrimPrefix(l.ServeAs(pair, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})), "https://"))
	l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
		spec: {containers: [{name: engine, image: engine, ports: [{name: metrics, containerPort: 8443}]}]}}`, name))
	_, err := l.Admin.CoreV1().Pods("default").Patch(context.Background(), name, types.MergePatchType,
		fmt.Appendf(nil, `{"status":{"podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, address), metav1.PatchOptions{}, "status")
	l.Must(err)
}

func TestSlowRuleAmongReplicasWithTLSMetrics(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	l := lab.Start(t)
	startEngineReplica(l, "engine-0", "192.0.2.10")
	startEngineReplica(l, "engine-1", "192.0.2.11")
	l.Apply(`
apiVersion: v1
kind: Service
metadata: {name: engine}
spec: {ports: [{name: hook, port: 443, targetPort: 9443}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: engine}
subsets: [{addresses: [{ip: 192.0.2.10}, {ip: 192.0.2.11}], ports: [{name: hook, port: 9443}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: engine, labels: {kubernetes.io/service-name: engine}}
addressType: IPv4
ports: [{name: hook, port: 9443}]
endpoints:
- {addresses: [192.0.2.10], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: engine-0}}
- {addresses: [192.0.2.11], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: engine-1}}`)
	l.Validating(lab.Webhook{
		Name: "validate.kyverno.svc-fail", Resources: []string{"pods", "configmaps", "deployments.apps"},
		Service: &registration.ServiceReference{Namespace: "default", Name: "engine"},
	})
	for _, args := range [][]string{nil, {"-f", l.File("pod-*.yaml", podOf(webContainer))}} {
		report, r := diagnoseJSON(t, l.Kubeconfig(l.Client), args...)
		mustContain(t, r, "the handler itself is slow", "2 replicas", "mostly in policy images, rule signed")
		if report.Cause == nil || len(report.Cause.Policies) != 1 || *report.Cause.Policies[0].Seconds < 1 {
			t.Errorf("the slow rule is not the only one named:\n%s", r)
		}
	}
}
