// Package exporter serves the monitor's state to Prometheus, and its health to a kubelet.
package exporter

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("reqpath_"+name, help, append([]string{"context"}, labels...), nil)
}

var (
	stageStatus  = describe("stage_status", "1 for the status that a stage or gate has, and 0 for the others.", "stage", "status")
	stageSeconds = describe("stage_seconds", "The most that one request of the last cycle spent in a stage, where that was measured.", "stage")
	finding      = describe("finding", "1 for each finding that has begun and not ended.", "check", "stage", "status", "culprit", "candidates")
	unexercised  = describe("webhook_unexercised", "1 for each webhook that nothing called in the last full run.",
		"webhook", "configuration", "stage", "failure_policy", "reason")
	lastCycle = describe("last_cycle_timestamp_seconds", "When the last cycle ended; 0 before the first.")
	interval  = describe("interval_seconds", "The time between cycles, which grows while the cluster answers 429 or 5xx.")
	cycles    = describe("cycles_total", "Cycles that have ended.")
	requests  = describe("requests_total", "Requests that were sent to the cluster.")
)

var statuses = []diagnose.Status{diagnose.OK, diagnose.Warn, diagnose.Slow, diagnose.Fail, diagnose.Unknown}

// A culprit is foreign text, and Prometheus keeps each label value in memory.
const longestLabel = 512

func label(foreign string) string { return text.Shorten(text.Inert(foreign), longestLabel) }

// A cycle has two runs at most. The third timeout allows for a busy machine.
const timeoutsInCycle = 3

// Handler serves /metrics and /healthz. The timeout is that of one run.
func Handler(states func() []monitor.State, timeout time.Duration) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{states, timeout}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux, started := http.NewServeMux(), time.Now()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		// A restart mends neither a cluster nor a long queue of contexts, so one context that is on time is enough.
		onTime := func(state monitor.State) bool {
			waited := min(time.Since(state.LastCycle), time.Since(started))
			return waited <= state.Interval+timeoutsInCycle*timeout
		}
		if !slices.ContainsFunc(states(), onTime) {
			http.Error(w, "no cycle has ended in time", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// collector makes every series anew for each scrape, so that one ends when its finding does.
type collector struct {
	states  func() []monitor.State
	timeout time.Duration
}

func (collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{stageStatus, stageSeconds, finding, unexercised, lastCycle, interval, cycles, requests} {
		descriptions <- d
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, state := range c.states() {
		send := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(d, kind, value, append([]string{label(state.Context)}, labels...)...)
		}
		send(lastCycle, prometheus.GaugeValue, max(float64(state.LastCycle.UnixMilli())/1000, 0))
		send(interval, prometheus.GaugeValue, state.Interval.Seconds())
		send(cycles, prometheus.CounterValue, float64(state.Cycles))
		send(requests, prometheus.CounterValue, float64(state.Requests))
		for _, f := range state.Findings {
			send(finding, prometheus.GaugeValue, 1, f.ID, string(f.Stage), string(f.Status), label(f.Culprit), label(strings.Join(f.Candidates, ", ")))
		}
		for _, w := range state.Unexercised {
			send(unexercised, prometheus.GaugeValue, 1, label(w.Name), label(w.Configuration), string(w.Stage), w.FailurePolicy, label(w.Summary))
		}
		overdue := time.Since(state.LastCycle) > state.Interval+c.timeout
		for _, row := range state.Rows {
			if overdue {
				// Something holds up this context's cycles, so what the last one measured is out of date.
				row.Status, row.Seconds = diagnose.Unknown, nil
			}
			for _, status := range statuses {
				send(stageStatus, prometheus.GaugeValue, oneIf(status == statusOf(row, state.Findings)), string(row.ID), string(status))
			}
			if row.Seconds != nil {
				send(stageSeconds, prometheus.GaugeValue, *row.Seconds, string(row.ID))
			}
		}
	}
}

// statusOf is that of the stage's worst finding, so that an outlier does not show and a rare fault does not flap.
func statusOf(row diagnose.Row, worstFirst []diagnose.Finding) diagnose.Status {
	at := slices.IndexFunc(worstFirst, func(f diagnose.Finding) bool {
		return f.Stage == row.ID && !slices.Contains(f.Candidates, string(row.ID))
	})
	switch {
	case at >= 0:
		return worstFirst[at].Status
	case row.Status == diagnose.OK:
		return diagnose.OK
	default:
		// Trouble that is unconfirmed, accepted or only a symptom is not health either.
		return diagnose.Unknown
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
