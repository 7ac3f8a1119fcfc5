package test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var operatorCRDs = flag.String("operator-crds", "", "a folder with the Prometheus operator's CRDs, to apply the whole overlay")

const overlay = "../overlays/prometheus-operator"

// installation is what the overlay gives to Prometheus and Grafana.
type installation struct {
	// rules is a file.
	rules            string
	dashboardQueries []string
}

// installMonitor applies the base and then the overlay. Without the operator's CRDs, its own two kinds are left out.
func installMonitor(t *testing.T, l *lab.Lab) (installed installation) {
	run := func(args ...string) string {
		r := kubectl(t, l, l.Kubeconfig(l.Client), args...)
		if r.code != 0 {
			t.Fatal(r)
		}
		return r.stdout
	}
	run("apply", "--warnings-as-errors", "-k", "../deploy")
	var builtIn []string
	for document := range strings.SplitSeq(run("kustomize", overlay), "\n---\n") {
		var object struct {
			Kind string
			Spec json.RawMessage
			Data map[string]string
		}
		l.Must(yaml.Unmarshal([]byte(document), &object))
		switch object.Kind {
		case "PrometheusRule":
			installed.rules = l.File("rules-*.json", string(object.Spec))
			wantTheShippedRules(t, l, object.Spec)
		case "ServiceMonitor":
			wantTheMonitorSelected(t, l, object.Spec)
		case "ConfigMap":
			installed.dashboardQueries = queriesOf(t, l, object.Data["reqpath.json"])
			builtIn = append(builtIn, document)
		default:
			builtIn = append(builtIn, document)
		}
	}
	if *operatorCRDs == "" {
		run("apply", "--warnings-as-errors", "-f", l.File("overlay-*.yaml", strings.Join(builtIn, "\n---\n")))
		return installed
	}
	run("apply", "--server-side", "-f", *operatorCRDs)
	run("wait", "--for=condition=Established", "--timeout=2m", "customresourcedefinitions", "--all")
	t.Log(run("apply", "--warnings-as-errors", "--validate=strict", "-k", overlay))
	return installed
}

func wantTheShippedRules(t *testing.T, l *lab.Lab, spec []byte) {
	shipped, err := os.ReadFile("../deploy/prometheus/alerts.yaml")
	l.Must(err)
	var plain, wrapped any
	l.Must(yaml.Unmarshal(shipped, &plain))
	l.Must(yaml.Unmarshal(spec, &wrapped))
	if !reflect.DeepEqual(plain, wrapped) {
		t.Error(`the PrometheusRule is out of date: run "make rules"`)
	}
}

// wantTheMonitorSelected does what the operator would: it finds the Service, and the port in it.
func wantTheMonitorSelected(t *testing.T, l *lab.Lab, spec []byte) {
	var serviceMonitor struct {
		Selector  metav1.LabelSelector
		Endpoints []struct{ Port string }
	}
	l.Must(json.Unmarshal(spec, &serviceMonitor))
	services, err := l.Admin.CoreV1().Services("reqpath").List(t.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&serviceMonitor.Selector)})
	l.Must(err)
	if len(services.Items) != 1 || services.Items[0].Spec.Ports[0].Name != serviceMonitor.Endpoints[0].Port {
		t.Errorf("%s selects %+v", spec, services.Items)
	}
}

// queriesOf fills in the variables as Grafana would.
func queriesOf(t *testing.T, l *lab.Lab, content string) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	l.Must(json.Unmarshal([]byte(content), &dashboard))
	for _, variable := range dashboard.Templating.List {
		if metric, label, found := strings.Cut(strings.TrimPrefix(variable.Query, "label_values("), ", "); found {
			queries = append(queries, fmt.Sprintf(`%s{%s!=""}`, metric, strings.TrimSuffix(label, ")")))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$context", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	if len(queries) <= len(dashboard.Panels) {
		t.Errorf("a panel or the variable has no query: %q", queries)
	}
	return queries
}

const injector = "inject.mesh.example.com"

// addInjector adds a webhook for a namespace in which the monitor may create nothing. Its Service is never called.
func addInjector(l *lab.Lab) {
	l.Apply(`
{apiVersion: v1, kind: Namespace, metadata: {name: meshed, labels: {inject: "true"}}}
---
{apiVersion: v1, kind: Service, metadata: {name: injector}, spec: {ports: [{port: 443}]}}`)
	setInjectorReady(l, true)
	l.Mutating(lab.Webhook{
		Name: injector, NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"inject": "true"}},
		Service: &registration.ServiceReference{Namespace: corev1.NamespaceDefault, Name: "injector"},
	})
}

// No request matches the webhook, so these names are never dialled.
func setInjectorReady(l *lab.Lab, ready bool) {
	l.Apply(fmt.Sprintf(`
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: injector, labels: {kubernetes.io/service-name: injector}}
addressType: FQDN
ports: [{port: 443}]
endpoints:
- {addresses: [a.injector.localhost], conditions: {ready: %[1]t}}
- {addresses: [b.injector.localhost], conditions: {ready: %[1]t}}`, ready))
}

const noSeatsForServiceAccounts = `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: full}
spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: full}
spec:
  matchingPrecedence: 100
  priorityLevelConfiguration: {name: full}
  rules:
  - subjects: [{kind: Group, group: {name: "system:serviceaccounts"}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]`
