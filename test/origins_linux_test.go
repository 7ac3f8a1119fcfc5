package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// serveBehindService runs a webhook at a Pod's address. The lab enforces no NetworkPolicy, so a delay stands in for dropped packets.
func serveBehindService(l *lab.Lab, name, address string, w lab.Webhook) lab.Webhook {
	pair := l.CA.Issue(lab.Validity{}, name+".default.svc")
	l.RelayAt(address+":9443", strings.TrimPrefix(l.ServeAs(pair, w.Handler()), "https://"))
	l.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, labels: {app: %[1]s, tier: hooks}}
spec: {containers: [{name: hook, image: hook, ports: [{name: https, containerPort: 9443}]}]}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{name: hook, port: 443, targetPort: https}]}
---
apiVersion: v1
kind: Endpoints
metadata: {name: %[1]s}
subsets: [{addresses: [{ip: %[2]s}], ports: [{name: hook, port: 9443}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: hook, port: 9443}]
endpoints: [{addresses: [%[2]s], conditions: {ready: true}, targetRef: {kind: Pod, namespace: default, name: %[1]s}}]`, name, address))
	w.Name, w.Service = name+".example.com", &registration.ServiceReference{Namespace: "default", Name: name}
	return w
}

func TestWebhooksBehindANetworkPolicy(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	l := lab.Start(t)
	injector := serveBehindService(l, "inject", "192.0.2.12", lab.Webhook{Delay: time.Minute, Timeout: 30, FailOpen: true})
	l.Validating(
		serveBehindService(l, "images", "192.0.2.10", lab.Webhook{Delay: time.Minute, Timeout: 1, Resources: []string{"pods"}}),
		serveBehindService(l, "labels", "192.0.2.11", lab.Webhook{Delay: time.Minute, Timeout: 1, Resources: []string{"deployments.apps"}}),
	)
	l.Apply(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: kubernetes, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]`)
	kubeconfig := l.Kubeconfig(l.Client)
	diagnoseWith := func(ingress string) (report diagnose.Report, r result, timeouts int) {
		l.Apply("apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: lockdown}\n" +
			"spec: {podSelector: {matchLabels: {tier: hooks}}, ingress: [" + ingress + "]}")
		report, r = diagnoseJSON(t, kubeconfig)
		for _, f := range report.Findings {
			if f.ID == "webhook-timeout" {
				timeouts++
			}
		}
		return report, r, timeouts
	}
	if _, r, timeouts := diagnoseWith("{from: [{ipBlock: {cidr: 192.0.2.0/28}}], ports: [{port: 9443}]}"); timeouts != 2 ||
		strings.Contains(r.stdout, "NetworkPolicy") {
		t.Errorf("a policy that admits the apiserver is blamed:\n%s", r)
	}
	const closed = "{from: [{podSelector: {}}, {ipBlock: {cidr: 192.0.2.128/25}}]}, {ports: [{port: 443}]}"
	report, r, timeouts := diagnoseWith(closed)
	if timeouts != 1 || !strings.Contains(report.Summary, "NetworkPolicy default/lockdown admits no apiserver") {
		t.Fatalf("want one finding that names the policy:\n%s", r)
	}
	mustContain(t, r, "2 webhooks fail behind that NetworkPolicy", "describe networkpolicy lockdown")
	if pasted := paste(t, l, kubeconfig, report.Cause.Mitigations[0].Command); pasted.code != 0 {
		t.Fatal(pasted)
	}
	if _, r, _ := diagnoseWith(closed); strings.Contains(r.stdout, "NetworkPolicy") {
		t.Errorf("the mitigation has not opened the ports:\n%s", r)
	}

	// No error names a webhook that outlasts the run.
	l.Mutating(injector)
	if report, r := diagnoseJSON(t, kubeconfig, "--timeout=8s"); !strings.Contains(report.Summary, "NetworkPolicy default/lockdown") {
		t.Errorf("a webhook that outlasts the run:\n%s", r)
	}
}
