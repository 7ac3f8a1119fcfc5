package test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

func rowOf(report diagnose.Report, id stage.ID) diagnose.Row {
	rows := report.Rows()
	return rows[slices.IndexFunc(rows, func(row diagnose.Row) bool { return row.ID == id })]
}

// Not parallel: it measures, and the other tests would share its cores.
func TestAWebhooksDelayIsReportedWithinTenPercent(t *testing.T) {
	l := lab.Start(t)
	l.Mutating(lab.Webhook{Name: "fast.example.com"}, lab.Webhook{Name: "slow.example.com", Delay: 300 * time.Millisecond})
	// The first run also pays for the apiserver's connections to the webhooks, which is not the delay put in.
	kubeconfig := l.Kubeconfig(l.Client)
	reqpath(t, kubeconfig, "diagnose")
	report, r := diagnoseJSON(t, kubeconfig)
	row, webhook := rowOf(report, stage.Mutating), report.Webhooks[1]
	for _, got := range []*float64{row.Seconds, webhook.Seconds} {
		if got == nil || math.Abs(*got-0.3) > 0.03 {
			t.Fatalf("want 0.3s within 10%%:\n%s", r)
		}
	}
	if row.Status != diagnose.Warn || r.code != 0 {
		t.Errorf("300ms is a warning:\n%s", r)
	}
	t.Logf("the stage took %.4fs, and the webhook %.4fs", *row.Seconds, *webhook.Seconds)
}

// audited returns the requests of the plugin in an audit log, which must number want.
func audited(t *testing.T, l *lab.Lab, path string, want int) (events []auditv1.Event) {
	t.Helper()
	l.Eventually("the audit log has every request", func(context.Context) bool {
		file, err := os.Open(path)
		l.Must(err)
		defer file.Close()
		events = nil
		for lines := bufio.NewScanner(file); lines.Scan(); {
			var event auditv1.Event
			if json.Unmarshal(lines.Bytes(), &event) == nil && event.Stage == auditv1.StageRequestReceived &&
				strings.HasPrefix(event.UserAgent, "kubectl-reqpath/") {
				events = append(events, event)
			}
		}
		return len(events) >= want
	})
	if len(events) != want {
		t.Errorf("the report counts %d requests, and the audit log %d", want, len(events))
	}
	return events
}

func harmless(event auditv1.Event) bool {
	switch event.Verb {
	case "get", "list", "watch":
		return event.ObjectRef == nil || event.ObjectRef.Resource != "secrets"
	case "create", "patch":
		sensitive := strings.HasPrefix(event.ObjectRef.Namespace, "kube-") || event.ObjectRef.Resource == "nodes" ||
			strings.HasPrefix(event.ObjectRef.APIGroup, "rbac")
		return strings.HasSuffix(event.ObjectRef.Resource, "reviews") || strings.Contains(event.RequestURI, "dryRun=All") && !sensitive
	default:
		return false
	}
}

func exercised(report diagnose.Report) int {
	return len(slices.DeleteFunc(slices.Clone(report.Webhooks), func(w diagnose.WebhookStatus) bool { return !w.Exercised }))
}

func thirtyWebhooks(l *lab.Lab) {
	l.Apply(scenario.Widgets)
	resources := []string{
		"pods", "services", "secrets", "serviceaccounts", "persistentvolumeclaims", "namespaces", "nodes", "jobs.batch", "statefulsets.apps",
		"ingresses.networking.k8s.io", "widgets.example.com", "roles.rbac.authorization.k8s.io", "podtemplates",
		"leases.coordination.k8s.io", "gadgets.example.org",
	}
	var mutating, validating []lab.Webhook
	for i, resource := range resources {
		team := fmt.Sprintf("team-%d", i)
		l.Apply(fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {team: %[1]s}}", team))
		mutating = append(mutating, lab.Webhook{Name: fmt.Sprintf("m%d.example.com", i), Resources: []string{resource}})
		validating = append(validating, lab.Webhook{
			Name: fmt.Sprintf("v%d.example.com", i), Resources: []string{resource},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}},
		})
	}
	l.Mutating(mutating...)
	l.Validating(validating...)
}

func TestDiagnose(t *testing.T) {
	t.Parallel()
	shared := lab.New(t)
	auditLog := shared.AuditLog(lab.AuditEverything)
	shared.TokenWebhook()
	shared.Start().Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {password: hunter2-in-a-configmap}")
	admin := shared.Kubeconfig(shared.Client)

	t.Run("thirty webhooks take few requests, all harmless by the audit log", func(t *testing.T) {
		l := shared.With(t)
		thirtyWebhooks(l)
		report, r := diagnoseJSON(t, admin)
		for _, event := range audited(t, l, auditLog, report.Run.Requests) {
			if !harmless(event) {
				t.Errorf("sent %s %s", event.Verb, event.RequestURI)
			}
		}
		reached := exercised(report)
		// The documented limit leaves out the checks of dry runs.
		limited := slices.DeleteFunc(slices.Clone(report.Probes), func(p diagnose.ProbeResult) bool { return strings.HasPrefix(p.Name, "check before") })
		if len(limited) > 175 || report.Cause != nil || len(report.Webhooks) != 30 || reached < 22 {
			t.Errorf("%d requests exercised %d webhooks:\n%s", report.Run.Requests, reached, r)
		}
		t.Logf("%d requests exercised %d of 30 webhooks", report.Run.Requests, reached)
		fitsEightyColumns(t, reqpath(t, admin, "diagnose").stdout)
	})

	t.Run("the shipped roles give the full view", func(t *testing.T) {
		l := shared.With(t)
		roles, err := os.ReadFile("../deploy/rbac.yaml")
		l.Must(err)
		l.Apply(string(roles))
		l.Bind("oncall", "", "reqpath-diagnose")
		l.Bind("oncall", "default", "reqpath-probe")
		l.Bind("oncall", "default", "reqpath-write")
		l.Apply("{apiVersion: v1, kind: Secret, metadata: {name: reqpath-canary}}")
		l.Mutating(lab.Webhook{Name: "slow.example.com", Delay: 1200 * time.Millisecond})
		report, r := diagnoseJSON(t, l.Kubeconfig(l.User("oncall")), "--write")
		if report.Cause == nil || report.Cause.Culprit != "slow.example.com" || report.Cause.Basis != diagnose.FromMetrics ||
			len(report.Run.Limits) > 0 {
			t.Errorf("the view is not full:\n%s", r)
		}
		for _, row := range report.Rows() {
			if row.Status == diagnose.Unknown {
				t.Errorf("%s is unknown: %s", row.ID, row.Summary)
			}
		}
	})

	t.Run("the provider's hazards show only in wide", func(t *testing.T) {
		shared.With(t).Validating(lab.Webhook{Name: "warden.example.com",
			Labels: map[string]string{"addonmanager.kubernetes.io/mode": "Reconcile"}})
		for format, want := range map[string]bool{"table": false, "wide": true} {
			if r := reqpath(t, admin, "diagnose", "-o", format); strings.Contains(r.stdout, "webhook-lockout") != want {
				t.Errorf("-o %s:\n%s", format, r)
			}
		}
	})

	t.Run("ignore and fail-on decide the exit code", func(t *testing.T) {
		shared.With(t).Validating(lab.Webhook{Name: "slow.example.com", Delay: 1100 * time.Millisecond})
		saved := shared.File("run-*.json", "")
		reqpath(t, admin, "diagnose", "--save", saved)
		for flags, want := range map[string]int{
			"": 1, "--fail-on=fail": 0, "--slow-after=5s": 0, "--slow-after=5s --fail-on=warn": 1,
			"--ignore=webhook-slow": 0, "--ignore=webhook-slow=slow.example.com": 0, "--ignore=webhook-slow=other.example.com": 1,
			"--ignore=webhook-slow --fail-on=warn": 1, "--ignore=no-such-check": 2, "--write": 2,
		} {
			if r := reqpath(t, "", append([]string{"diagnose", "--from", saved}, strings.Fields(flags)...)...); r.code != want {
				t.Errorf("%q: want exit %d:\n%s", flags, want, r)
			}
		}
	})

	t.Run("no secret reaches output, logs or a saved run", func(t *testing.T) {
		shared.Bind("ana", "", "cluster-admin")
		client := shared.Client
		client.Pair, client.Token = lab.KeyPair{}, "sesame-token"
		const inURL = "Zx81kQm20PwhT7vLs93Bd"
		shared.With(t).Validating(lab.Webhook{Name: "hosted.example.com", URL: "https://" + lab.ClosedPort + "/review/" + inURL})
		saved := shared.File("run-*.json", "")
		r := reqpath(t, shared.Kubeconfig(client), "diagnose", "--write", "-v=9", "-o", "yaml", "--save", saved)
		content, err := os.ReadFile(saved)
		shared.With(t).Must(err)
		for _, secret := range []string{client.Token, "hunter2", inURL} {
			if strings.Contains(r.String()+string(content), secret) {
				t.Errorf("%q leaked", secret)
			}
		}
		var report diagnose.Report
		if err := yaml.UnmarshalStrict([]byte(r.stdout), &report); err != nil || report.Run.User != "ana" || report.Run.Writes != 6 {
			t.Errorf("%v\n%s", err, r.stdout)
		}
		if info, _ := os.Stat(saved); info.Mode().Perm() != 0o600 {
			t.Errorf("the saved run has mode %v", info.Mode())
		}
	})

	t.Run("a webhook's own metrics tell its handler from the path to it", func(t *testing.T) {
		for name, c := range map[string]struct{ handler, link time.Duration }{
			"the handler itself is slow": {handler: 1100 * time.Millisecond}, "the path to it is slow": {link: 550 * time.Millisecond},
		} {
			t.Run(name, func(t *testing.T) {
				l, path := shared.With(t), "/"+strings.Fields(name)[1]
				hook, exporter := l.RunOperator(lab.Operator{Host: "127.0.0.1", Name: "operator", Path: path, Delay: c.handler,
					OnScrape: func(r *http.Request) {
						if r.Header.Get("Authorization") != "" {
							t.Error("the cluster's credentials went to the webhook")
						}
					}})
				relay := l.Relay(func([]byte, bool) time.Duration { return c.link }, fmt.Sprintf("127.0.0.1:%d", hook))
				l.Validating(lab.Webhook{Name: "operator.example.com", URL: "https://" + relay + path})
				client := l.Client
				client.Pair, client.Token = lab.KeyPair{}, "sesame-token"
				l.Bind("ana", "", "cluster-admin")
				report, r := diagnoseJSON(t, l.Kubeconfig(client), fmt.Sprintf("--webhook-metrics=operator.example.com=http://127.0.0.1:%d", exporter))
				if report.Cause == nil || !strings.Contains(strings.Join(report.Cause.Evidence, "\n"), name) {
					t.Error(r)
				}
			})
		}
	})
}

// fitsEightyColumns excepts the verdict and commands, which stay on one line to be piped and pasted.
func fitsEightyColumns(t *testing.T, output string) {
	t.Helper()
	for _, line := range strings.Split(output, "\n")[1:] {
		if utf8.RuneCountInString(line) > 80 && !strings.Contains(line, "kubectl ") {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestBadInputGetsOneLine(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	good := l.Kubeconfig(lab.Client{Server: "https://" + lab.ClosedPort, Token: "t"})
	for _, c := range []struct{ kubeconfig, args, says string }{
		{"", "", "no cluster is configured"},
		{l.File("empty-*", ""), "", "no cluster is configured"},
		{l.File("broken-*", "clusters: [\n"), "", "kubeconfig"},
		{
			l.Kubeconfig(lab.Client{Server: "https://" + lab.ClosedPort, Pair: lab.KeyPair{Cert: []byte("x"), Key: []byte("y")}}), "",
			"credentials or CA",
		},
		{good, "--kubeconfig=/no/such/file", "no such file"},
		{good, "--context=prod", `"prod" does not exist`},
		{good, "-o xml", "choose one of"},
		{good, "--timeout=soon", "invalid"},
		{good, "--timeout=0s", "above zero"},
		{good, "--frobnicate", "unknown flag"},
		{good, "-n ../secrets", "not a valid namespace"},
		{good, "--webhook-metrics=x", "<webhook>=namespace/service:port"},
		{good, "--save=/no/such/folder/run.json", "cannot save"},
		{good, "--from=" + good, "not a saved run"},
		{good, "pods", "pods"},
	} {
		r := reqpath(t, c.kubeconfig, append([]string{"diagnose"}, strings.Fields(c.args)...)...)
		if r.code != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, c.says) {
			t.Errorf("%s: want one line with %q:\n%s", c.args, c.says, r)
		}
	}
}
