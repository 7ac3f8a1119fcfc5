package test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// The Deployment's container runs on its own service account, and a real Prometheus scrapes it with the shipped rules.
func TestDeploymentRaisesAlerts(t *testing.T) {
	t.Parallel()
	const namespace, name = "reqpath", "reqpath-monitor"
	l := planes.New(t).Start()
	installed := installMonitor(t, l)
	deployment, err := l.Admin.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
	l.Must(err)
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: deployment.Spec.Template.Spec}
	_, err = l.Admin.CoreV1().Pods(namespace).Create(t.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	l.Must(err)
	// No controller runs here, which the monitor would rightly report.
	l.Must(l.Admin.AppsV1().Deployments(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	// A controller puts this in every namespace of a real cluster.
	l.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: reqpath}}")
	var server moody
	l.Validating(lab.Webhook{Name: moodyWebhook, URL: server.serve(l)})

	addInjector(l)
	// Every other service account is left without a seat.
	l.Apply(noSeatsForServiceAccounts)

	container := pod.Spec.Containers[0]
	args := append(container.Args, "--interval=500ms", "--save-dir="+t.TempDir())
	m := startMonitor(l, podCommand(t, l, namespace, pod.Spec.ServiceAccountName)(args...))
	prometheus := l.StartAlerting(installed.rules, lab.ScrapeJob{Name: "monitor", Targets: []string{m.address}})

	m.awaitCycles(1)
	server.slowDown()
	m.next(monitor.Began, "webhook-slow")
	wantAlert(t, l, prometheus, "KubeRequestPathSlow", promv1.AlertStateFiring, "stage validating-admission is slow", "the culprit is "+moodyWebhook)
	server.breakAll()
	changed := m.next(monitor.Changed, "webhook-error")
	wantAlert(t, l, prometheus, "KubeRequestPathFailing", promv1.AlertStateFiring, "stage validating-admission fails", "the culprit is "+moodyWebhook)
	if report, r := diagnoseJSON(t, "", "--from", changed.Saved); report.Cause == nil || report.Cause.Summary != changed.Finding.Summary {
		t.Errorf("the saved run does not replay:\n%s", r)
	}
	if report, _ := diagnoseJSON(t, "", "--from", changed.Saved); !slices.ContainsFunc(report.Gates, func(row diagnose.Row) bool { return row.Summary == "level "+name }) {
		t.Errorf("the monitor has no level of its own: %+v", report.Gates)
	}
	if code, body := m.get(container.LivenessProbe.HTTPGet.Path); code != 200 {
		t.Errorf("the cluster's fault makes the monitor unhealthy: %s", body)
	}

	for _, query := range installed.dashboardQueries {
		prometheus.Await(query)
	}
	prometheus.Await(`reqpath_webhook_unexercised{webhook="` + injector + `",failure_policy="Fail",reason=~".*create.*"}`)

	server.mend()
	m.next(monitor.Ended, "webhook-error")
	setInjectorReady(l, false)
	if f := m.next(monitor.Began, "webhook-no-backend").Finding; f.Culprit != injector {
		t.Errorf("%+v", f)
	}
	setInjectorReady(l, true)
	m.next(monitor.Ended, "webhook-no-backend")
	prometheus.Await(`absent(reqpath_finding{status!="warn"}) and on() absent(ALERTS{alertstate="firing"})`)
	summary, _ := m.stop()
	if limits := strings.Join(summary.Contexts[0].Limits, "; "); strings.Contains(limits, "needs") {
		t.Errorf("the roles do not give the full view: %s", limits)
	}
	wantAlert(t, l, prometheus, "ReqpathMonitorAbsent", promv1.AlertStatePending)
}

// The two alerts that wait for minutes are seen while they are pending.
func TestAlertsThatWait(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	l.Validating(lab.Webhook{Name: moodyWebhook, Resources: []string{"*"}})
	kubeconfig := l.Contexts(map[string]lab.Client{"good": l.Client, "unusable": {}})
	m := startMonitor(l, command(t, kubeconfig, plugin, "monitor", "--contexts=*"))
	prometheus := l.StartAlerting("../deploy/prometheus/alerts.yaml", lab.ScrapeJob{Name: "monitor", Targets: []string{m.address}})
	wantAlert(t, l, prometheus, "ReqpathMonitorStalled", promv1.AlertStatePending, "unusable: ")
	wantAlert(t, l, prometheus, "KubeRequestPathWarning", promv1.AlertStatePending, "good: stage validating-admission", moodyWebhook)
}

// wantAlert waits for an alert, and checks its summary and that its runbook is a section of the manual.
func wantAlert(t *testing.T, l *lab.Lab, prometheus *lab.Prometheus, name string, state promv1.AlertState, says ...string) {
	t.Helper()
	var alert promv1.Alert
	l.Eventually(name+" is "+string(state), func(context.Context) bool {
		alerts := prometheus.Alerts()
		at := slices.IndexFunc(alerts, func(a promv1.Alert) bool { return string(a.Labels["alertname"]) == name && a.State == state })
		if at >= 0 {
			alert = alerts[at]
		}
		return at >= 0
	})
	for _, words := range says {
		if !strings.Contains(string(alert.Annotations["summary"]), words) {
			t.Errorf("%s does not say %q: %v", name, words, alert.Annotations)
		}
	}
	_, link, _ := strings.Cut(string(alert.Annotations["runbook_url"]), "/blob/main/")
	page, anchor, _ := strings.Cut(link, "#")
	manual, err := os.ReadFile("../" + page)
	if err != nil || !strings.Contains(strings.ToLower(strings.ReplaceAll(string(manual), " ", "-")), "\n###-"+anchor+"\n") {
		t.Errorf("the runbook of %s leads nowhere: %v", name, alert.Annotations)
	}
}
