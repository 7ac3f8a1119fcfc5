package test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/reqpath/kubectl-reqpath/internal/feature/fleet"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// namespaceOf makes a namespace, and returns a client for it and a selector for its webhooks.
// Namespaces then stand for clusters with faults of their own.
func namespaceOf(l *lab.Lab, name string) (lab.Client, *metav1.LabelSelector) {
	l.Apply(fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {cluster: %[1]s}}", name))
	client := l.Client
	client.Namespace = name
	return client, &metav1.LabelSelector{MatchLabels: map[string]string{"cluster": name}}
}

// causes words each cluster as "context check", in the report's order.
func causes(report fleet.Report) (lines []string) {
	for _, cluster := range report.Clusters {
		switch {
		case cluster.Report == nil:
			lines = append(lines, cluster.Context+" error")
		case cluster.Report.Cause == nil:
			lines = append(lines, cluster.Context+" none")
		default:
			lines = append(lines, cluster.Context+" "+cluster.Report.Cause.ID)
		}
	}
	return lines
}

func TestContexts(t *testing.T) {
	t.Parallel()
	const policy, arn = "owners.example.com", "arn:aws:eks:eu-west-1:1:cluster/prod"
	l := planes.New(t).Start()
	strict, selector := namespaceOf(l, "strict")
	l.Validating(lab.Webhook{Name: policy, Resources: []string{"services"}, NamespaceSelector: selector, Deny: "an owner is required"})
	expired, login := l.Client, l.Client
	expired.Pair, expired.Token = lab.KeyPair{}, "no-longer-valid"
	prompted := filepath.Join(l.Dir, "prompted")
	login.Pair, login.Plugin = lab.KeyPair{}, l.File("login-*", "#!/bin/sh\ntouch "+prompted)
	l.Must(os.Chmod(login.Plugin, 0o700))
	kubeconfig := l.Contexts(map[string]lab.Client{
		"prod-eu": strict, "prod-us": strict, arn: l.Client, "edge-expired": expired, "edge-login": login, "edge-broken": {},
		"edge-silent": {Server: "https://" + l.Listen().Addr().String(), Token: "t"},
	})
	config, err := clientcmd.LoadFromFile(kubeconfig)
	l.Must(err)
	config.AuthInfos["edge-login"].Exec.InteractiveMode = clientcmdapi.AlwaysExecInteractiveMode
	l.Must(clientcmd.WriteToFile(*config, kubeconfig))

	t.Run("one context's trouble is its own, and the folder replays", func(t *testing.T) {
		folder := filepath.Join(t.TempDir(), "new", "runs")
		r := reqpath(t, kubeconfig, "diagnose", "--contexts=edge-*,*prod", "--timeout=5s", "--save", folder, "-o", "json")
		want := []string{
			"edge-expired credential-rejected", "edge-login credential-plugin-failed", "edge-silent server-unreachable", "edge-broken error",
			arn + " none",
		}
		if got := causes(decode[fleet.Report](t, r)); r.code != 1 || !slices.Equal(got, want) {
			t.Errorf("got %q:\n%s", got, r)
		}
		if _, err := os.Stat(prompted); err == nil {
			t.Error("a login was started")
		}
		again := reqpath(t, "", "diagnose", "--contexts=*", "--from", folder, "-o", "json")
		if got := causes(decode[fleet.Report](t, again)); !slices.Equal(got, slices.Delete(want, 3, 4)) {
			t.Errorf("replayed as %q", got)
		}
		if one := reqpath(t, "", "diagnose", "--from", filepath.Join(folder, "edge-silent.json")); !strings.Contains(one.stdout, "--context=edge-silent") {
			t.Errorf("the commands do not lead to the context:\n%s", one)
		}
	})

	t.Run("where would this apply fail", func(t *testing.T) {
		const service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}"
		folder := t.TempDir()
		r := reqpathReading(t, kubeconfig, service, "diagnose", "--contexts=*prod*", "-f", "-", "--save", folder)
		lines := regexp.MustCompile(`(?m)^(FAIL|ok|WARN) +(\S+) +[.wSF?]{15}  `).FindAllStringSubmatch(r.stdout, -1)
		if r.code != 1 || len(lines) != 3 || lines[0][2] != "prod-eu" || lines[2][2] != arn || lines[2][1] == "FAIL" ||
			strings.Count(r.stdout, "where: stage 7, validating admission, in prod-eu, prod-us") != 1 {
			t.Error(r)
		}
		for format, says := range map[string]string{"markdown": "| **FAIL** | prod-us |", "html": "<td>prod-us</td>", "yaml": "culprit: " + policy} {
			if r := reqpath(t, "", "diagnose", "--contexts=*", "--from", folder, "-o", format); !strings.Contains(r.stdout, says) {
				t.Errorf("%s lacks %q:\n%s", format, says, r)
			}
		}
	})

	t.Run("flags reach every context", func(t *testing.T) {
		r := reqpath(t, kubeconfig, "diagnose", "--contexts=prod-eu,prod-us", "-n", "default", "--write", "--as=ana", "--as-group=system:masters", "-o", "json")
		for _, cluster := range decode[fleet.Report](t, r).Clusters {
			if run := cluster.Report.Run; run.Namespace != "default" || run.User != "ana" || run.Writes == 0 {
				t.Errorf("%+v", run)
			}
		}
	})

	t.Run("bad input", func(t *testing.T) {
		for args, says := range map[string]string{
			"--contexts=prod-*,stage-*":              `"stage-*" matches none of`,
			"--contexts=":                            "needs a name or a glob",
			"--contexts=prod-* --write":              "named in full",
			"--contexts=prod-* --context=x":          "--context is for one cluster",
			"--contexts=prod-* --token=x":            "--token is for one cluster",
			"--contexts=prod-* --compare=x":          "--compare is for one cluster",
			"--contexts=prod-* --parallel=0":         "1 or more",
			"--contexts=prod-* --save=" + kubeconfig: "cannot save",
			"--parallel=2":                           "needs --contexts",
		} {
			r := reqpath(t, kubeconfig, append([]string{"diagnose"}, strings.Fields(args)...)...)
			if r.code != 2 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, says) {
				t.Errorf("%s: want one line with %q:\n%s", args, says, r)
			}
		}
		if r := reqpath(t, kubeconfig, "diagnose", "--contexts=edge-broken"); r.code != 2 || !strings.Contains(r.stdout, "no server found") {
			t.Errorf("with no usable context:\n%s", r)
		}
	})
}

// BenchmarkContexts has twenty contexts, each behind a link of its own, against a shell loop over them.
// Fifteen lead to a healthy cluster, three to one with a dead webhook, one has an expired token, and one a closed port.
func BenchmarkContexts(b *testing.B) {
	const roundTrip = 100 * time.Millisecond
	healthy, broken := lab.Start(b), lab.Start(b)
	healthy.Validating(lab.Webhook{Name: "check.example.com"})
	broken.Validating(lab.Webhook{Name: "check.example.com", URL: "https://" + lab.ClosedPort})
	clients := map[string]lab.Client{}
	var names, want []string
	for i := range 20 {
		name, l, cause := fmt.Sprintf("c%02d", i), healthy.With(b), "none"
		if i%7 == 3 {
			l, cause = broken.With(b), "webhook-unreachable"
		}
		l.Link(lab.Distant(roundTrip))
		switch i {
		case 5:
			l.Client.Pair, l.Client.Token, cause = lab.KeyPair{}, "no-longer-valid", "credential-rejected"
		case 12:
			l.Client.Server, cause = "https://"+lab.ClosedPort, "server-unreachable"
		}
		clients[name], names, want = l.Client, append(names, name), append(want, name+" "+cause)
	}
	kubeconfig := healthy.Contexts(clients)
	var together, loop time.Duration
	var warnings int
	for b.Loop() {
		began := time.Now()
		r := reqpath(b, kubeconfig, "diagnose", "--contexts=*", "-o", "json")
		together += time.Since(began)
		report := decode[fleet.Report](b, r)
		if got := slices.Sorted(slices.Values(causes(report))); !slices.Equal(got, want) {
			b.Fatalf("got %q", got)
		}
		for _, cluster := range report.Clusters {
			for _, f := range cluster.Report.Findings {
				if f.Status == diagnose.Warn && !f.Hazard {
					warnings++
				}
			}
		}
		began = time.Now()
		finish(b, command(b, kubeconfig, "sh", append([]string{"-c", `for c; do "$0" diagnose --context "$c"; done`, plugin}, names...)...))
		loop += time.Since(began)
	}
	b.ReportMetric(float64(together.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(loop.Seconds()/float64(b.N), "loop-s")
	b.ReportMetric(together.Seconds()/loop.Seconds(), "ratio")
	b.ReportMetric(float64(warnings), "time-warnings")
}
