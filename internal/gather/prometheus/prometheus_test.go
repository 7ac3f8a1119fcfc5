package prometheus

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestParseSelector(t *testing.T) {
	for typed, want := range map[string]string{
		``:                                  ``,
		`cluster=prod`:                      `cluster="prod"`,
		`{cluster="a,b", job=~'api.*'}`:     `cluster="a,b" job=~"api.*"`,
		`cluster=arn:aws:eks:cluster/prod,`: `cluster="arn:aws:eks:cluster/prod"`,
		`cluster="a"} or up{`:               `error`,
		`k8s.cluster.name=prod,"a b"="c"`:   `"k8s.cluster.name"="prod" "a b"="c"`,
		`prod`:                              `error`,
	} {
		selector, err := ParseSelector(typed)
		got := strings.Join(selector.matchers(), " ")
		if err != nil {
			got = "error"
		}
		if got != want {
			t.Errorf("%s gives %s", typed, got)
		}
	}
}

func TestClustersAreToldApart(t *testing.T) {
	for differing, mixes := range map[model.LabelName]bool{
		"cluster": true, "k8s_cluster_name": true, "namespace": true, "env": true, "job": true,
		"k8s.cluster.name": true, "k8s.pod.name": false, "service.instance.id": false,
		"instance": false, "pod": false, "kubernetes_io_hostname": false, "topology_kubernetes_io_zone": false, "prometheus_replica": false,
	} {
		found := targets{labels: []model.Metric{{differing: "one"}, {differing: "two"}}}
		var several SeveralClusters
		if errors.As(found.narrow(), &several) != mixes || mixes && several.label != differing {
			t.Errorf("%s: %+v", differing, several)
		}
	}
}

// Each scrape is the start of its process, and a counter that is absent at 0. Scrapes are 1000s apart, the first at 10000.
func TestSubtraction(t *testing.T) {
	for name, c := range map[string]struct {
		scrapes  [][2]float64
		growth   []float64
		restarts int
	}{
		"a counter that an incident creates": {[][2]float64{{50, 0}, {50, 7}, {50, 9}}, []float64{7, 2}, 0},
		"a counter that is missing once":     {[][2]float64{{50, 100}, {50, 0}, {50, 103}}, []float64{0, 3}, 0},
		"a restart that counts past the old": {[][2]float64{{50, 5}, {10500, 8}, {10501, 9}}, []float64{8, 1}, 1},
		"a restart without a start time":     {[][2]float64{{0, 100}, {0, 4}, {0, 6}}, []float64{4, 2}, 1},
		"a balancer before two apiservers":   {[][2]float64{{50, 100}, {900, 5000}, {50, 102}, {900, 5003}}, []float64{2, 3}, 0},
	} {
		all := newTotals()
		for i, scrape := range c.scrapes {
			for place, family := range []evidence.Family{families.ProcessStart, evidence.AuditErrors} {
				if scrape[place] > 0 {
					all.set(model.TimeFromUnix(int64(10000+1000*i)), all.column(evidence.Labels{Family: family}, families.Value, 0), scrape[place])
				}
			}
		}
		intervals, restarts := all.intervals("a", time.UTC)
		var growth []float64
		for _, interval := range intervals {
			growth = append(growth, series.Set(interval.Series).Of(evidence.AuditErrors).Count())
		}
		if !slices.Equal(growth, c.growth) || len(restarts) != c.restarts {
			t.Errorf("%s: it grew by %v, with restarts at %v", name, growth, restarts)
		}
	}
}

// A scrape a second is good (.), refused (x), kept waiting (h) or not tried (space).
func TestBreaks(t *testing.T) {
	for pattern, want := range map[string]string{
		"... ...":   "",
		"..    ..":  "1-6 failed 0 hung 0;",
		"..xhh..":   "1-5 failed 3 hung 2;",
		"..xxx":     "1-5 failed 3 hung 0 lasts;",
		"..xx     ": "1-3 failed 2 hung 0;",
	} {
		var tries scrapes
		for i, c := range pattern {
			if c != ' ' {
				tries = append(tries, scrape{at: model.TimeFromUnix(int64(i)), failed: c != '.', hung: c == 'h'})
			}
		}
		got := ""
		for _, b := range tries.breaks("a", time.Second, time.Unix(int64(len(pattern)), 0)) {
			got += fmt.Sprintf("%d-%d failed %d hung %d", b.Start.Unix(), b.End.Unix(), b.Failed, b.Hung)
			if b.Lasts {
				got += " lasts"
			}
			got += ";"
		}
		if got != want {
			t.Errorf("%q: %s", pattern, got)
		}
	}
}

func TestTheSigV4AdviceNamesTheWorkspace(t *testing.T) {
	got := sigV4Advice("https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/ws-1")
	if !strings.Contains(got, "--region eu-west-1 --host aps-workspaces.eu-west-1.amazonaws.com") || !strings.HasSuffix(got, ":8005/workspaces/ws-1") {
		t.Error(got)
	}
}
