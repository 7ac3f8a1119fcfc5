package test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// This file imitates the stores that cannot be run here, from their docs.

func withSystemClient(s *model.SampleStream) []*model.SampleStream {
	if nameOf(s) == "apiserver_request_total" && s.Metric["verb"] != "LIST" {
		s.Metric["system_client"] = "kube-controller-manager"
	}
	return asRecorded(s)
}

// counterBeside has the times and the target of up, and grows by some amount in each scrape.
func counterBeside(up *model.SampleStream, name model.LabelValue, labels model.LabelSet, growth func(time.Time) float64) *model.SampleStream {
	counter := labelled(up, labels.Merge(model.LabelSet{model.MetricNameLabel: name}))
	counter.Values = nil
	var total model.SampleValue
	for _, sample := range up.Values {
		if total += model.SampleValue(growth(sample.Timestamp.Time())); sample.Value == 1 {
			counter.Values = append(counter.Values, model.SamplePair{Timestamp: sample.Timestamp, Value: total})
		}
	}
	return counter
}

func steadily(growth float64) func(time.Time) float64 {
	return func(time.Time) float64 { return growth }
}

func inLowerCaseWithEncryption(s *model.SampleStream) []*model.SampleStream {
	all := asRecorded(s)
	if nameOf(s) == "up" {
		encrypted := model.LabelSet{"status": "OK", "transformation_type": "to_storage", "transformer_prefix": "k8s:enc:kms:v2:vault:"}
		all = append(all, counterBeside(s, "apiserver_storage_transformation_operations_total", encrypted, steadily(9)))
	}
	for _, stream := range all {
		for label, value := range stream.Metric {
			if label != "cluster" {
				stream.Metric[label] = model.LabelValue(strings.ToLower(string(value)))
			}
		}
	}
	return all
}

// withTheSLIsTarget scrapes a second path every 5 s. It needs no etcd, and its samples put those of a hung scrape out of order.
func withTheSLIsTarget(s *model.SampleStream) []*model.SampleStream {
	if nameOf(s) != "up" {
		return asRecorded(s)
	}
	var both []model.SamplePair
	for _, sample := range s.Values {
		if sample.Value == 1 {
			both = append(both, sample)
		}
		for offset := time.Second; offset < usualScrapeInterval; offset += 5 * time.Second {
			both = append(both, model.SamplePair{Timestamp: sample.Timestamp.Add(offset), Value: 1})
		}
	}
	s.Values = both
	return asRecorded(s)
}

// asNativeHistograms leaves one series under each histogram's bare name.
func asNativeHistograms(s *model.SampleStream) []*model.SampleStream {
	base, part, isHistogram := strings.Cut(nameOf(s), "_seconds_")
	switch {
	case !isHistogram:
	case part == "count":
		s.Metric[model.MetricNameLabel] = model.LabelValue(base + "_seconds")
	default:
		return nil
	}
	return asRecorded(s)
}

// withQuietWebhooks adds webhooks that are busier than the recorded ones, and never slow.
func withQuietWebhooks(n int) func(*model.SampleStream) []*model.SampleStream {
	const timer, calls = "apiserver_admission_webhook_admission_duration_seconds", 100
	return func(s *model.SampleStream) []*model.SampleStream {
		all := asRecorded(s)
		if nameOf(s) != "up" {
			return all
		}
		count, sum := counterBeside(s, timer+"_count", nil, steadily(calls)), counterBeside(s, timer+"_sum", nil, steadily(calls*0.002))
		for i := range n {
			own := model.LabelSet{"name": model.LabelValue(fmt.Sprintf("a%d.example.com", i)), "type": "validating", "operation": "CREATE", "rejected": "false"}
			all = append(all, labelled(count, own), labelled(sum, own))
			for _, bound := range []model.LabelValue{"0.005", "0.025", "0.1", "0.5", "1", "2.5", "10", "25", "+Inf"} {
				all = append(all, labelled(count, own.Merge(model.LabelSet{model.MetricNameLabel: timer + "_bucket", model.BucketLabel: bound})))
			}
		}
		return all
	}
}

// withPlugins adds a hundred busy admission plugins, and one that is seldom called and slow for two minutes before the tape.
func withPlugins(s *model.SampleStream) []*model.SampleStream {
	const timer = "apiserver_admission_controller_admission_duration_seconds"
	all := asRecorded(s)
	if nameOf(s) != "up" {
		return all
	}
	add := func(name string, calls func(time.Time) float64, seconds float64) {
		own := model.LabelSet{"name": model.LabelValue(name), "type": "validate", "operation": "CREATE", "rejected": "false"}
		sum := func(at time.Time) float64 { return seconds * calls(at) }
		all = append(all, counterBeside(s, timer+"_count", own, calls), counterBeside(s, timer+"_sum", own, sum))
		for bound, limit := range map[model.LabelValue]float64{"0.1": 0.1, "1": 1, "2.5": 2.5} {
			within := calls
			if seconds > limit {
				within = steadily(0)
			}
			all = append(all, counterBeside(s, timer+"_bucket", own.Merge(model.LabelSet{model.BucketLabel: bound}), within))
		}
	}
	for i := range 100 {
		add(fmt.Sprint("Quiet", i), steadily(500), 0.001)
	}
	add("ImagePolicyWebhook", func(at time.Time) float64 { return flooding(at) / 40 }, 2)
	return all
}

// flooding is a number of requests in each scrape of two minutes before the tape.
func flooding(at time.Time) float64 {
	if before := replayStart.Sub(at); before > 3*time.Minute && before < 5*time.Minute {
		return 200
	}
	return 0
}

// withAFlood has lists of Jobs rejected for two minutes before the tape, beside a steady load that takes more time.
func withAFlood(s *model.SampleStream) []*model.SampleStream {
	if nameOf(s) != "up" {
		return asRecorded(s)
	}
	// Lists of Pods keep their number, and wait in the queue for longer than those of Jobs take.
	waiting := func(at time.Time) float64 { return 1 + 3*flooding(at) }
	const serverTime, requests = "apiserver_request_duration_seconds_sum", "apiserver_request_duration_seconds_count"
	jobs := model.LabelSet{"verb": "LIST", "group": "batch", "resource": "jobs"}
	pods := model.LabelSet{"verb": "LIST", "resource": "pods"}
	level := model.LabelSet{"priority_level": "workload-low", "flow_schema": "service-accounts", "reason": "queue-full"}
	return append(asRecorded(s),
		counterBeside(s, "apiserver_flowcontrol_rejected_requests_total", level, flooding),
		counterBeside(s, serverTime, jobs, flooding),
		counterBeside(s, requests, jobs, flooding),
		counterBeside(s, serverTime, pods, waiting),
		counterBeside(s, requests, pods, steadily(100)),
		counterBeside(s, serverTime, model.LabelSet{"verb": "LIST", "resource": "nodes"}, steadily(500)))
}

func (r replay) proxy(l *lab.Lab) http.Handler {
	backend, err := url.Parse(r.URL)
	l.Must(err)
	return httputil.NewSingleHostReverseProxy(backend)
}

func checkManagedStores(t *testing.T, l *lab.Lab, r replay) {
	prometheus := r.proxy(l)
	t.Run("Google's refuses a parameter that it does not know", func(t *testing.T) {
		address := l.ServePlain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			for name := range maps.Keys(req.URL.Query()) {
				if !slices.Contains([]string{"query", "time", "start", "end", "step", "timeout"}, name) {
					http.Error(w, `{"error":{"code":400,"message":"Unknown name: Cannot bind query parameter"}}`, http.StatusBadRequest)
					return
				}
			}
			prometheus.ServeHTTP(w, req)
		}))
		history, _ := historyJSON(t, address, r.flags("--selector=cluster=whole")...)
		if len(history.Episodes) != len(r.incidents()) {
			t.Error(history.Summary)
		}
	})
	t.Run("Prometheus 3 has dots in label names", func(t *testing.T) {
		// The lab's Prometheus refuses the name unless it is quoted, and so turned back here.
		const dotted = `"k8s.cluster.name"`
		address := l.ServePlain(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			req.URL.RawQuery = strings.ReplaceAll(req.URL.RawQuery, url.QueryEscape(dotted), "cluster")
			req.Header.Del("Accept-Encoding")
			answer := httptest.NewRecorder()
			prometheus.ServeHTTP(answer, req)
			w.WriteHeader(answer.Code)
			fmt.Fprint(w, strings.ReplaceAll(answer.Body.String(), `"cluster":`, dotted+":"))
		}))
		history, _ := historyJSON(t, address, r.flags("--selector=k8s.cluster.name=~who.*")...)
		if len(history.Episodes) != len(r.incidents()) || !strings.Contains(history.Episodes[0].Queries[0], dotted+`="whole"`) {
			t.Errorf("%s: %+v", history.Summary, history.Episodes)
		}
	})
}

func checkClientFiles(t *testing.T, l *lab.Lab, r replay) {
	const password, clientSecret, token = "hunter2-of-ana", "secret-of-the-client", "token-from-oauth"
	prometheus := r.proxy(l)
	serverPair, clientPair := l.CA.Issue(lab.Validity{}, "prometheus"), l.CA.Issue(lab.Validity{}, "ana")
	certificate, err := tls.X509KeyPair(serverPair.Cert, serverPair.Key)
	l.Must(err)
	gateway := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, given, _ := req.BasicAuth()
		admitted := given == password || req.Header.Get("Authorization") == "Bearer "+token || len(req.TLS.PeerCertificates) > 0
		switch path, _, _ := strings.Cut(req.URL.Path, "/api"); {
		case path == "/token" && given == clientSecret:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer"}`, token)
		case path == "/moved":
			http.Redirect(w, req, "/api/v1/query", http.StatusFound)
		case path == "" && admitted:
			prometheus.ServeHTTP(w, req)
		default:
			http.Error(w, fmt.Sprint("refused ", given, " ", req.Header.Get("Authorization"), " ", req.Header.Get("X-Api-Key")), http.StatusUnauthorized)
		}
	}))
	gateway.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert}
	gateway.StartTLS()
	defer gateway.Close()

	// These paths are relative to the client file.
	file := func(content string) string { return filepath.Base(l.File("part-*", content)) }
	ca := "tls_config:\n  ca_file: " + file(string(l.CA.PEM)) + "\n"
	basic := ca + "basic_auth: {username: ana, password_file: " + file(password+"\n") + "}\n"
	oauth := func(path string) string {
		return fmt.Sprintf("%soauth2:\n  client_id: ana\n  client_secret: %s\n  token_url: %s\n  tls_config: {ca_file: %s}\n",
			ca, clientSecret, gateway.URL+path, file(string(l.CA.PEM)))
	}
	const found = "nothing was slow or failing"
	secrets := regexp.MustCompile("hunter2|" + clientSecret + "|" + token)
	for name, c := range map[string]struct{ config, path, says string }{
		"a password":                 {basic, "", found},
		"as Windows saves it":        {"\ufeff# for history\r\n" + strings.ReplaceAll(basic, "\n", "\r\n"), "", found},
		"a client certificate":       {ca + "  cert_file: " + file(string(clientPair.Cert)) + "\n  key_file: " + file(string(clientPair.Key)), "", found},
		"OAuth":                      {oauth("/token"), "", found},
		"no credential":              {ca, "", "it answered 401"},
		"an echoed password":         {basic, "/echo", "it answered 401"},
		"an echoed token":            {oauth("/token"), "/echo", "it answered 401"},
		"an echoed secret":           {oauth("/echo"), "", "oauth2"},
		"a redirect":                 {basic + "follow_redirects: true", "/moved", "redirects are not followed"},
		"a misplaced password":       {"basic_auth: " + password, "", "--prometheus-http-config: yaml"},
		"a field that is wrong":      {"basicauth: {}", "", "line 1: unknown field"},
		"a password with a comma":    {"basic_auth: {password: a," + password + "}", "", "line 1: unknown field"},
		"a password with a star":     {"basic_auth: {password: *" + password + "}", "", "unknown anchor"},
		"a password with a tag":      {"basic_auth: {password: !!int " + password + "}", "", "cannot decode"},
		"an echoed header":           {ca + "http_headers: {X-Api-Key: {values: [" + token + "]}}", "/echo", "it answered 401"},
		"a password file with a BOM": {ca + "basic_auth: {username: ana, password_file: " + file("\ufeff"+password+"\r\n") + "}", "", found},
		"only comments":              {"# to do\n", "", "has no settings"},
		"an empty first document":    {"---\n---\n" + basic, "", "has no settings"},
	} {
		args := []string{"history", "--prometheus", gateway.URL + c.path, "--prometheus-http-config", l.File("client-*.yaml", c.config)}
		got := reqpath(t, "", slices.Concat(args, between(r.Since, r.Since.Add(2*time.Minute)), []string{"--selector=cluster=whole", "--timeout=5m"})...)
		if all := got.stdout + got.stderr; !strings.Contains(all, c.says) || secrets.MatchString(all) {
			t.Errorf("%s should say %q, and no secret:\n%s", name, c.says, got)
		}
	}
}
