package test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
	"github.com/reqpath/kubectl-reqpath/test/manual"
)

var victoriaMetrics = flag.String("victoria-metrics", "", "a victoria-metrics program, to scrape the live incidents in place of Prometheus")

const (
	scrapeInterval = 3 * time.Second
	// The default metricRelabelings of kube-prometheus-stack for the apiserver.
	droppedByTheStack = `(etcd_request|apiserver_request_slo|apiserver_request_sli|apiserver_request)_duration_seconds_bucket;` +
		`(0\.15|0\.2|0\.3|0\.35|0\.4|0\.45|0\.6|0\.7|0\.8|0\.9|1\.25|1\.5|1\.75|2|3|3\.5|4|4\.5|6|7|8|9|15|20|40|45|50)(\.0)?`
	slowHook, failingHook = "inject.example.com", "policy.example.com"
)

// incident is a fault that was staged, and the finding that it should give.
type incident struct {
	check, culprit string
	start, end     time.Time
}

// night is a lab that can be broken and mended while clients keep writing to it.
type night struct {
	*lab.Lab
	store        *lab.Prometheus
	etcd         *lab.EtcdLink
	webhookDelay lab.Knob
	webhookFails atomic.Bool
	incidents    []incident
}

func startNight(t *testing.T) *night {
	lab.SkipIfShort(t)
	n := &night{Lab: lab.New(t)}
	n.etcd = n.RelayEtcd()
	n.Start()
	n.AddAPIServer()
	jobs := []lab.ScrapeJob{
		{Name: "apiserver", Targets: n.Addresses(), AsAdmin: true, Labels: map[string]string{"cluster": "whole"}},
		{Name: "stack", Targets: n.Addresses(), AsAdmin: true, Labels: map[string]string{"cluster": "stack"}, Drop: droppedByTheStack},
		{Name: "etcd", Targets: []string{n.EtcdAddress()}, Labels: map[string]string{"cluster": "whole"}},
	}
	for i := range jobs {
		jobs[i].Interval = scrapeInterval
	}
	if *victoriaMetrics == "" {
		n.store = n.StartPrometheus(jobs...)
	} else {
		n.store = n.StartVictoriaMetrics(*victoriaMetrics, jobs...)
	}
	n.installWebhooks()
	for _, address := range n.Addresses() {
		n.keepWriting(address)
	}
	n.store.Await(`count(apiserver_admission_webhook_admission_duration_seconds_count{name="` + slowHook + `",operation="CREATE"}) >= 4`)
	return n
}

func (n *night) installWebhooks() {
	allow, configMaps := lab.Webhook{}.Handler(), []string{"configmaps"}
	n.Mutating(lab.Webhook{Name: slowHook, Resources: []string{"configmaps", "pods"}, URL: n.Serve(http.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) {
			lab.Sleep(r.Context(), n.webhookDelay.Get())
			allow.ServeHTTP(w, r)
		}))})
	n.Validating(lab.Webhook{Name: failingHook, Resources: configMaps, URL: n.Serve(http.HandlerFunc(
		func(w http.ResponseWriter, r *http.Request) {
			if n.webhookFails.Load() {
				http.Error(w, "broken", http.StatusInternalServerError)
			} else {
				allow.ServeHTTP(w, r)
			}
		}))})
}

func (n *night) keepWriting(address string) {
	caller := n.Caller(n.At(address).Client)
	n.Traffic(3, 500*time.Millisecond, func(ctx context.Context) {
		caller.Send(ctx, http.MethodPost, "/api/v1/namespaces/default/configmaps", `{"metadata":{"generateName":"work-"}}`)
	})
}

func scrapes(n int) { time.Sleep(time.Duration(n) * scrapeInterval) }

func (n *night) stage(check, culprit string, fault func()) {
	start := time.Now()
	fault()
	n.incidents = append(n.incidents, incident{check, culprit, start, time.Now()})
}

func (n *night) stageIncidents() {
	const delay = 1500 * time.Millisecond
	n.stage("etcd-commit-slow", "etcd", func() { n.etcd.Commits.Set(delay); scrapes(3); n.etcd.Commits.Set(0) })
	scrapes(1)
	n.stage("webhook-slow", slowHook, func() { n.webhookDelay.Set(delay); scrapes(3); n.webhookDelay.Set(0) })
	scrapes(1)
	n.stage("webhook-error", failingHook, func() { n.webhookFails.Store(true); scrapes(3); n.webhookFails.Store(false) })
	scrapes(1)
	n.stage("etcd-unavailable", "etcd", func() { n.FreezeEtcd(); scrapes(4); n.ThawEtcd() })
	scrapes(3)
	n.restart()
	scrapes(3)
}

// restart counts the incident as over once the new process answers, which on a busy machine is long before it is ready.
func (n *night) restart() {
	address, start := n.Addresses()[1], time.Now()
	caller, answered := n.Caller(n.At(address).Client), make(chan time.Time, 1)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { answered <- endOfLongestSilence(ctx, caller) }()
	n.RestartAPIServer(1)
	stop()
	n.incidents = append(n.incidents, incident{"apiserver-restarted", address, start, <-answered})
}

// endOfLongestSilence polls until ctx ends. It does not wait for a failure, since one request may last through a whole restart.
func endOfLongestSilence(ctx context.Context, caller lab.Caller) (end time.Time) {
	var longest time.Duration
	for heard := time.Now(); ; lab.Sleep(ctx, 100*time.Millisecond) {
		answered := caller.Send(ctx, http.MethodGet, "/version", "") == http.StatusOK
		if silence := time.Since(heard); silence > longest {
			longest, end = silence, time.Now()
		}
		if ctx.Err() != nil {
			return end
		}
		if answered {
			heard = time.Now()
		}
	}
}

func between(since, until time.Time) []string {
	return []string{"--since", since.Format(time.RFC3339), "--until", until.Format(time.RFC3339)}
}

func historyJSON(t testing.TB, url string, args ...string) (diagnose.History, result) {
	t.Helper()
	// A busy machine makes true warnings about time, and they are on the tape too.
	r := reqpath(t, "", slices.Concat([]string{"history", "--prometheus", url, "--warn-after=1s", "--timeout=5m", "-o", "json"}, args)...)
	manual.LoadSchema(t, "../docs/schema.json").Check(t, r.stdout)
	return decode[diagnose.History](t, r), r
}

// checkEpisodes wants one episode for each incident, with its edges in place, and no other.
func checkEpisodes(t testing.TB, episodes []diagnose.Episode, incidents []incident, within time.Duration) {
	t.Helper()
	for _, want := range incidents {
		at := slices.IndexFunc(episodes, func(e diagnose.Episode) bool { return e.Finding.ID == want.check && e.Finding.Culprit == want.culprit })
		if at < 0 {
			t.Errorf("no episode for %s of %s", want.check, want.culprit)
			continue
		}
		got := episodes[at]
		early, late := want.start.Sub(got.Start), got.End.Sub(want.end)
		if early.Abs() > within || late.Abs() > within {
			t.Errorf("%s starts %s early and ends %s late", want.check, early, late)
		} else if *show {
			t.Logf("%s starts %s early and ends %s late", want.check, early.Round(time.Second/10), late.Round(time.Second/10))
		}
		episodes = slices.Delete(slices.Clone(episodes), at, at+1)
	}
	for _, e := range episodes {
		t.Errorf("an episode too many, from %s to %s: %+v", e.Start, e.End, e.Finding)
	}
}

func TestHistoryOfLiveIncidents(t *testing.T) {
	t.Parallel()
	n := startNight(t)
	scrapes(1)
	since := time.Now()
	scrapes(4)
	calmUntil := time.Now()
	n.stageIncidents()
	until := time.Now()

	for _, cluster := range []string{"whole", "stack"} {
		t.Run(cluster, func(t *testing.T) {
			flags := []string{"--selector", "cluster=" + cluster}
			if *keep != "" {
				flags = append(flags, "--save", filepath.Join(*keep, "history-"+cluster+".json"))
			}
			calm, r := historyJSON(t, n.store.URL, append(between(since, calmUntil), flags...)...)
			if r.code != 0 || calm.Status != diagnose.OK || len(calm.Episodes) > 0 {
				t.Errorf("the calm period is %s: %s", calm.Status, calm.Summary)
			}
			history, r := historyJSON(t, n.store.URL, append(between(since, until), flags...)...)
			checkEpisodes(t, history.Episodes, n.incidents, 3*scrapeInterval)
			if r.code != 1 || !strings.HasPrefix(history.Summary, "etcd does not answer [stage 9, etcd]") {
				t.Errorf("exit %d: %s", r.code, history.Summary)
			}
			if knowsEtcd := !strings.Contains(r.stdout, "Prometheus has none for this time"); knowsEtcd != (cluster == "whole") {
				t.Errorf("etcd's own metrics were used: %t", knowsEtcd)
			}
			n.checkQueries(t, history)
		})
	}
	t.Run("two clusters are never mixed", func(t *testing.T) {
		r := reqpath(t, "", "history", "--prometheus", n.store.URL)
		if r.code != 2 || r.stdout != "" || !strings.Contains(r.stderr, `the label cluster has the values "stack", "whole"`) {
			t.Error(r)
		}
	})
	if *record && !t.Failed() {
		n.Must(n.tape(since, calmUntil, until).Store(".."))
	}
	t.Run("diagnose says when its cause began", n.checkOnset)
}

// checkQueries wants each episode's PromQL to show something near its end.
func (n *night) checkQueries(t *testing.T, history diagnose.History) {
	for _, e := range history.Episodes {
		if len(e.Queries) == 0 {
			t.Errorf("%s has no PromQL", e.Finding.ID)
		}
		for _, query := range e.Queries {
			if len(n.store.Query(fmt.Sprintf("max_over_time((%s)[5m:1s]) > 0", query))) == 0 {
				t.Errorf("%s: this shows nothing: %s", e.Finding.ID, query)
			}
		}
	}
}

func (n *night) checkOnset(t *testing.T) {
	began := time.Now()
	n.webhookDelay.Set(1500 * time.Millisecond)
	scrapes(3)
	saved := filepath.Join(t.TempDir(), "run.json")
	report, r := diagnoseJSON(t, n.Kubeconfig(n.Client), "--prometheus", n.store.URL, "--selector=cluster=whole",
		"--timeout=3m", "--save", saved)
	if c := report.Cause; c == nil || c.Culprit != slowHook || c.Began.Sub(began).Abs() > 3*scrapeInterval {
		t.Fatalf("it began at %s, and the cause is %+v\n%s", began, c, r.stderr)
	}
	if again := reqpath(t, "", "diagnose", "--from", saved); !strings.Contains(again.stdout, "by Prometheus, it began at") {
		t.Error(again)
	} else if *show {
		fmt.Fprintln(os.Stderr, again.stdout)
	}
}

// tape holds the series that a history reads.
func (n *night) tape(since, calmUntil, until time.Time) (tape recorded.Tape) {
	frameOf := func(at time.Time) float64 { return float64(at.Sub(since)) / float64(scrapeInterval) }
	tape.Calm = recorded.Frames{From: 1, To: float64(int(frameOf(calmUntil)))}
	for _, i := range n.incidents {
		frames := recorded.Frames{From: frameOf(i.start), To: frameOf(i.end)}
		tape.Incidents = append(tape.Incidents, recorded.Incident{Frames: frames, Check: i.check, Culprit: i.culprit})
	}
	job := []string{`job="apiserver"`}
	selectors := []string{
		families.Selector("up", job), families.Selector("scrape_duration_seconds", job),
		// An apiserver is known by its requests for namespaces, which may all be lists.
		`apiserver_request_total{job="apiserver",resource="namespaces",verb="LIST",code="200"}`,
	}
	for _, term := range families.APIServerTerms() {
		selectors = append(selectors, term.Selector(job))
	}
	for _, selector := range selectors {
		tape.Add(n.store.Samples(selector, since, until), frameOf, int(frameOf(until)))
	}
	return tape
}
