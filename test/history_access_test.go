package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestOfflineHistoryRefusesBadInput(t *testing.T) {
	const at = "--prometheus=http://" + lab.ClosedPort + " "
	for line, says := range map[string]string{
		"":                                           "with --prometheus=URL no cluster is needed",
		"--prometheus=prometheus":                    "write a URL such as",
		"--prometheus=ftp://" + lab.ClosedPort:       "not a valid http or https URL",
		"--prometheus-header=a:b":                    "needs --prometheus=URL",
		"--from=night.json --since=1h":               "--from asks none",
		at + "--at=03:00 --since=1h":                 "--at stands for --since and --until",
		at + "--since=1h --until=2h":                 "--until must come after --since",
		at + "--since=yesterday":                     "is no age or time",
		at + "--since=40d":                           "longer than the limit",
		at + "--since=2999-01-01":                    "has not begun yet",
		at + "--selector=prod":                       "write label matchers",
		at + "--prometheus-header=nothing":           `"Name: value"`,
		at + "--prometheus-token-file=/dev/zero":     "one token and nothing else",
		at + "--prometheus-ca-file=main_test.go":     "--prometheus-ca-file",
		at + "--prometheus-http-config=/dev/zero":    "larger than the limit",
		at + "--prometheus-http-config=main_test.go": "--prometheus-http-config: yaml",
		at + "--ignore=nothing":                      "there is no check",
		at:                                           "connection refused",
	} {
		r := reqpath(t, "", strings.Fields("history "+line)...)
		if r.code != 2 || r.stdout != "" || !strings.Contains(r.stderr, says) || strings.Count(r.stderr, "\n") != 1 {
			t.Errorf("%q should say %q:\n%s", line, says, r)
		}
	}
}

// checkGateways reads a real Prometheus through what stands before one.
func checkGateways(t *testing.T, l *lab.Lab, r replay) {
	const token, clusterToken = "prometheus-secret-token", "cluster-secret-token"
	prometheus, flags := r.proxy(l), r.flags("--selector=cluster=whole", "--timeout=5m")
	history := func(address string, more ...string) result {
		kubeconfig := l.Kubeconfig(lab.Client{Server: "https://" + lab.ClosedPort, Token: clusterToken})
		return reqpath(t, kubeconfig, append(append([]string{"history", "--prometheus", address}, flags...), more...)...)
	}

	t.Run("a token, a CA and a tenant", func(t *testing.T) {
		address := l.Serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if strings.Contains(fmt.Sprint(req.Header), clusterToken) {
				t.Error("the cluster's token was sent to Prometheus")
			}
			if req.Header.Get("Authorization") != "Bearer "+token || req.Header.Get("X-Scope-OrgID") != "prod" {
				http.Error(w, fmt.Sprint("refused ", req.Header), http.StatusUnauthorized)
				return
			}
			http.StripPrefix("/prometheus", prometheus).ServeHTTP(w, req)
		})) + "/prometheus/"
		ca := "--prometheus-ca-file=" + l.File("ca-*.crt", string(l.CA.PEM))
		tokenFile := "--prometheus-token-file=" + l.File("token-*", "\ufeff"+token+"\r\n")
		for says, got := range map[string]result{
			"see --prometheus-ca-file": history(address),
			"it answered 401":          history(address, ca, tokenFile),
			"etcd does not answer":     history(address, ca, tokenFile, "--prometheus-header=X-Scope-OrgID: prod", "-v=9"),
		} {
			if all := got.stdout + got.stderr; !strings.Contains(all, says) || strings.Contains(all, token) {
				t.Errorf("it should say %q, and not the token:\n%s", says, got)
			}
		}
	})

	silent := l.ServePlain(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { <-req.Context().Done() }))
	if got := history(silent, "--timeout=200ms"); got.code != 2 || !strings.Contains(got.stderr, "raise --timeout") {
		t.Errorf("a Prometheus that never answers:\n%s", got)
	}
	for says, answer := range map[string]http.HandlerFunc{
		"redirects are not followed":     http.RedirectHandler("/login", http.StatusFound).ServeHTTP,
		"must end where /api/v1 begins":  http.NotFound,
		"not that of a Prometheus query": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Grafana</html>") },
		"run `aws-sigv4-proxy --name aps": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message":"Missing Authentication Token"}`, http.StatusForbidden)
		},
		"too many samples; shorten the range": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"status":"error","errorType":"execution","error":"too many samples"}`, http.StatusUnprocessableEntity)
		},
	} {
		if got := history(l.ServePlain(answer)); got.code != 2 || !strings.Contains(got.stderr, says) {
			t.Errorf("it should say %q:\n%s", says, got)
		}
	}

	for name, field := range map[string]string{"Thanos": `"warnings":["a store is down"]`, "VictoriaMetrics": `"isPartial":true`} {
		t.Run("a partial answer of "+name, func(t *testing.T) {
			address := l.ServePlain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				req.Header.Del("Accept-Encoding")
				answer := httptest.NewRecorder()
				prometheus.ServeHTTP(answer, req)
				fmt.Fprint(w, strings.Replace(answer.Body.String(), "{", "{"+field+",", 1))
			}))
			calm, got := historyJSON(t, address, append(between(r.Since, r.TapeStart), "--selector=cluster=whole")...)
			if calm.Status != diagnose.Unknown || calm.Stages[1].Status != diagnose.Unknown || len(calm.Range.Limits) != 1 {
				t.Error(got)
			}
		})
	}
}
