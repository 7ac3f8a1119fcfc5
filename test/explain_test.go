package test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/explain"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestOfflineExplain(t *testing.T) {
	const full = "Error: UPGRADE FAILED: etcdserver: mvcc: database space exceeded"
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	fmt.Fprintln(writer, full)
	file := filepath.Join(t.TempDir(), "helm.log.gz")
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, zipped.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	const answer = "etcd is over its space quota, and refuses writes [stage 9, etcd]\n"
	for name, test := range map[string]struct {
		stdin string
		args  []string
		code  int
		want  string
	}{
		"argument":          {"", []string{full}, 0, answer},
		"words":             {"", strings.Fields(full), 0, answer},
		"stdin":             {full, nil, 0, answer},
		"files":             {full, []string{"-f", file, "-f", "-"}, 0, "seen: 2 times"},
		"context":           {full, []string{"--context", "prod"}, 0, "next: kubectl reqpath diagnose --context=prod"},
		"ordinary lines":    {"deployment.apps/etcd configured\nall done\n", nil, 1, "no Kubernetes API error recognised in 2 lines"},
		"nothing, as JSON":  {"fine", []string{"-o", "json"}, 1, `"explanations": []`},
		"missing file":      {"", []string{"-f", file + ".gone"}, 2, "no such file"},
		"directory":         {"", []string{"-f", t.TempDir()}, 2, "is a directory"},
		"file without -f":   {"", []string{file}, 2, "read it with -f"},
		"bad time":          {full, []string{"--since", "noon"}, 2, "--since"},
		"text and file":     {"", []string{full, "-f", file}, 2, "not both"},
		"live with nothing": {full, []string{"--live"}, 2, "no cluster is configured"},
	} {
		t.Run(name, func(t *testing.T) {
			r := reqpathReading(t, "", test.stdin, append([]string{"explain"}, test.args...)...)
			if r.code != test.code || !strings.Contains(r.stdout+r.stderr, test.want) || test.code == 2 && strings.Count(r.stderr, "\n") != 1 {
				t.Errorf("want exit %d and %q, got %s", test.code, test.want, r)
			}
		})
	}
}

func TestExplainAgainstACluster(t *testing.T) {
	l := lab.New(t)
	explainAuditLog := startAudited(l)
	t.Run("audit log", explainAuditLog)
	t.Run("suggested commands", func(t *testing.T) { explainRealErrors(t, l.With(t)) })
	t.Run("policies", func(t *testing.T) { explainPolicies(t, l.With(t)) })
	t.Run("live", func(t *testing.T) { explainLive(t, l.With(t)) })
}

// The lab's usual release is one of those that write no latency annotations.
func TestExplainPlacesTimeByAnnotations(t *testing.T) {
	l := lab.New(t)
	l.UseRelease("1.29.4")
	startAudited(l)(t)
}

// startAudited starts the lab with an audit log, and returns the test of that log.
func startAudited(l *lab.Lab) func(*testing.T) {
	auditLog := filepath.Join(l.Dir, "audit.log")
	// The apiserver logs traces from this level on.
	l.Flag("v", "2")
	l.Flag("audit-log-path", auditLog)
	l.Flag("audit-policy-file", l.File("policy-*.yaml", `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- {level: RequestResponse, users: [ana]}
- {level: None}
`))
	etcd := l.RelayEtcd()
	l.Start()
	l.Grant("ana", "default", lab.Rule("create,get,watch", "", "configmaps,secrets,serviceaccounts"))
	return func(t *testing.T) { explainAuditLog(t, l.With(t), etcd, auditLog) }
}

const hookDelay, etcdDelay = 1200 * time.Millisecond, 800 * time.Millisecond

func explainAuditLog(t *testing.T, l *lab.Lab, etcd *lab.EtcdLink, auditLog string) {
	ana := l.Kubeconfig(l.User("ana"))
	run := func(code int, args ...string) {
		if r := kubectl(t, l, ana, args...); r.code != code {
			t.Fatal(r)
		}
	}
	l.Mutating(lab.Webhook{Name: "slow.shop.test", Resources: []string{"configmaps"}, Delay: hookDelay})
	l.Validating(lab.Webhook{Name: "open.shop.test", Resources: []string{"serviceaccounts"}, FailOpen: true,
		CABundle: l.NewAuthority("other").PEM})
	run(0, "create", "configmap", "a")
	run(0, "create", "configmap", "b")
	run(0, "create", "serviceaccount", "a")
	run(1, "get", "nodes")
	etcd.Requests.Set(etcdDelay)
	run(0, "get", "serviceaccount", "a")
	etcd.Requests.Set(0)
	etcd.Commits.Set(etcdDelay)
	run(0, "create", "secret", "generic", "a", "--from-literal=key=tellnobody")
	etcd.Commits.Set(0)

	// The last event is written after its response.
	var r result
	var report explain.Report
	l.Eventually("the log holds the slow write", func(context.Context) bool {
		r = reqpath(t, "", "explain", "-f", auditLog, "-o", "json")
		report = decode[explain.Report](t, r)
		return slices.ContainsFunc(report.Audit.Slowest, func(s explain.SlowRequest) bool { return s.Resource == "secrets" })
	})
	if written, _ := os.ReadFile(auditLog); bytes.Contains(written, []byte("apiserver.latency.k8s.io/")) {
		wantTimeOnStages(t, r, report)
	} else {
		wantCandidatesForTime(t, l, r, report)
	}
	failedOpen := []explain.FailedOpen{{Stage: stage.Validating, Webhook: "open.shop.test", Count: 1}}
	if !slices.Equal(report.Audit.FailedOpen, failedOpen) {
		t.Errorf("failed open: %s", r)
	}
	if f := report.Audit.Failures; len(f) != 1 || f[0].Stage != stage.Authz || f[0].User != "ana" || f[0].Resource != "nodes" ||
		f[0].Count != 1 {
		t.Errorf("failures: %s", r)
	}

	wantTraces(t, l)
	reqpath(t, "", "explain", "-f", auditLog, "--since", "1h").says(t, 0, "Timeline", "Heaviest clients", "!left out")
	reqpath(t, "", "explain", "-f", auditLog, "--until", "1h").says(t, 1, "left out")

	table := reqpath(t, "", "explain", "-f", auditLog)
	if all := table.stdout + r.stdout; !strings.Contains(table.stdout, report.Audit.Slowest[0].AuditID) ||
		strings.Contains(all, "tellnobody") || strings.Contains(all, "dGVsbG5vYm9keQ") {
		t.Errorf("want the Audit-ID and no Secret data: %s", table)
	}
}

// wantTraces reads the apiserver's own log of the same requests.
func wantTraces(t *testing.T, l *lab.Lab) {
	logs, err := filepath.Glob(filepath.Join(l.Dir, "kube-apiserver-*.log"))
	l.Must(err)
	r := reqpath(t, "", "explain", "-f", logs[0], "-o", "json")
	found := decode[explain.Report](t, r).Explanations
	for words, want := range map[string]stage.ID{"webhook slow.shop.test took": stage.Mutating, "etcd's commits took": stage.Etcd} {
		if !slices.ContainsFunc(found, func(e explain.Explanation) bool { return e.Stage == want && strings.Contains(e.Summary, words) }) {
			t.Errorf("want %q at %s: %s", words, want, r)
		}
	}
}

func wantTimeOnStages(t *testing.T, r result, report explain.Report) {
	spent := map[stage.ID]float64{}
	for _, part := range report.Audit.Time {
		spent[part.Stage] += part.Seconds
	}
	if spent[stage.Mutating] < 2*hookDelay.Seconds() || spent[stage.Etcd] < etcdDelay.Seconds() {
		t.Errorf("the time is not on the webhook and etcd: %s", r)
	}
	for _, request := range report.Audit.Slowest {
		parts := map[string]string{"create configmaps": "mutating-admission", "get serviceaccounts": "etcd", "create secrets": "likely-commit"}
		if want := parts[request.Verb+" "+request.Resource]; want != "" && request.Part != want {
			t.Errorf("want %s: %+v", want, request)
		}
	}
	if !slices.ContainsFunc(report.Explanations, func(e explain.Explanation) bool { return e.Stage == "" && e.Candidates[0] == stage.Etcd }) {
		t.Errorf("etcd is not the likeliest for the slow commit: %s", r)
	}
	first := report.Explanations[0]
	if first.Stage != stage.Mutating || first.Culprit != "slow.shop.test" || first.Count != 2 {
		t.Errorf("the slow webhook does not lead: %s", r)
	}
}

func wantCandidatesForTime(t *testing.T, l *lab.Lab, r result, report explain.Report) {
	if minor := l.Minor(); minor != 34 && minor != 35 {
		t.Fatalf("1.%d should write latency annotations: %s", minor, r)
	}
	for words, likeliest := range map[string]stage.ID{"configmaps that called slow.shop.test": stage.Mutating, "secrets": stage.Etcd} {
		if !slices.ContainsFunc(report.Explanations, func(e explain.Explanation) bool {
			return strings.Contains(e.Summary, words) && e.Stage == "" && e.Candidates[0] == likeliest
		}) || !strings.Contains(r.stdout, "no latency annotations") {
			t.Errorf("want %s as the likeliest for %s, and a note: %s", likeliest, words, r)
		}
	}
}

func explainLive(t *testing.T, l *lab.Lab) {
	admin := l.Kubeconfig(l.Client)
	_, err := l.Admin.CoreV1().Services("default").Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "hook"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}},
	}, metav1.CreateOptions{})
	l.Must(err)
	both := lab.Webhook{Name: "both.shop.test", Resources: []string{"limitranges"}}
	// The name hints at the wrong phase.
	l.Mutating(both, lab.Webhook{
		Name: "validate.shop.test", Resources: []string{"configmaps"},
		Service: &registration.ServiceReference{Namespace: "default", Name: "hook"},
	})
	l.Validating(both, lab.Webhook{Name: "gone.shop.test", Resources: []string{"secrets"},
		Service: &registration.ServiceReference{Namespace: "default", Name: "gone"}})
	noEndpoints := kubectl(t, l, admin, "create", "configmap", "c").stderr
	noService := kubectl(t, l, admin, "create", "secret", "generic", "c").stderr

	for name, test := range map[string]struct {
		kubeconfig, input string
		stage             stage.ID
		says              string
	}{
		"no endpoints":   {admin, noEndpoints, stage.Mutating, "Service default/hook has no endpoints"},
		"no Service":     {admin, noService, stage.Validating, "Service default/gone does not exist"},
		"in both phases": {admin, `admission webhook "both.shop.test" denied the request`, "", "both phases"},
		"removed":        {admin, `admission webhook "old.shop.test" denied the request`, "", "lists no webhook old.shop.test"},
		"not allowed":    {l.Kubeconfig(l.User("bob")), noEndpoints, "", "bob may not list"},
	} {
		t.Run(name, func(t *testing.T) {
			r := reqpathReading(t, test.kubeconfig, test.input, "explain", "--live", "-o", "json")
			got := decode[explain.Report](t, r).Explanations[0]
			if r.code != 0 || got.Stage != test.stage || (got.Stage == "") != (len(got.Candidates) == 2) || !strings.Contains(r.stdout, test.says) {
				t.Errorf("want stage %q and %q, got %s", test.stage, test.says, r)
			}
		})
	}
}
