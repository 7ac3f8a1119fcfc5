package top

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func doing(user, verb, resource string, running float64) evidence.Activity {
	access := evidence.Access{Verb: verb, Resource: resource}
	return evidence.Activity{User: user, Access: access, PriorityLevel: "workload-low", Running: running}
}

func sampledRun(activities ...evidence.Activity) *evidence.Run {
	return &evidence.Run{Load: &evidence.Load{Elapsed: 5 * time.Second, Samples: 40, APIServers: 1, Activities: activities}}
}

func TestFirstLine(t *testing.T) {
	victim := doing("victim", "get", "pods", 0.1)
	victim.Queued = 30
	for want, activities := range map[string][]evidence.Activity{
		"lister takes 75% of the server's time, mostly to list pods": {
			doing("watcher", "watch", "pods", 40), doing("lister", "list", "pods", 3), doing("getter", "get", "pods", 1),
		},
		"system:nodes (2 nodes) takes 60%": {
			doing("system:node:a", "list", "pods", 1.5), doing("system:node:b", "list", "pods", 1.5), doing("backup", "list", "pods", 2),
		},
		"system:node:a takes 100%":     {doing("system:node:a", "list", "pods", 1)},
		"holder takes 91%":             {victim, doing("holder", "list", "pods", 1)},
		"the load is light; ana takes": {doing("ana", "get", "pods", 0.025)},
		"no request was running":       nil,
	} {
		if got := Judge(sampledRun(activities...)).Summary; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhyNoClientIsNamed(t *testing.T) {
	for want, exchange := range map[string]evidence.Exchange{
		"needs get " + clientload.DumpPath: {Code: 403},
		"profiling or priority and":        {Code: 404},
		"your own priority level is full":  {Code: 429},
		"no answer in 10s":                 {Pending: true, Elapsed: 10 * time.Second},
	} {
		dump := evidence.Probe{Access: evidence.Access{Verb: "get", URL: clientload.DumpPath}, Exchange: exchange}
		if got := Judge(&evidence.Run{Load: &evidence.Load{}, Probes: []evidence.Probe{dump}}).Summary; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestContainment(t *testing.T) {
	exempt := doing("root", "list", "pods", 1)
	exempt.FlowSchema = "exempt"
	for _, c := range []struct {
		activities []evidence.Activity
		// has is empty where there must be no containment.
		has, lacks string
	}{
		{[]evidence.Activity{doing("ana", "list", "pods", 9), doing("ana", "get", "secrets", 1)}, "name: ana", "secrets"},
		{[]evidence.Activity{doing("ana", "list", "pods", 1), doing("ana", "update", "leases", 2)}, "- pods", "leases"},
		{[]evidence.Activity{doing("system:node:a", "list", "pods", 1), doing("system:node:b", "list", "pods", 1)}, "name: system:nodes", "node:a"},
		{[]evidence.Activity{doing("system:node:a", "list", "pods", 9), doing("system:node:b", "list", "pods", 1)}, "node:a", "name: system:nodes"},
		{activities: []evidence.Activity{doing("system:node:a", "update", "leases", 1)}},
		{activities: []evidence.Activity{doing("*", "list", "pods", 1)}},
		{activities: []evidence.Activity{exempt}},
	} {
		got := Judge(sampledRun(c.activities...)).Clients[0].Mitigations
		if (len(got) > 0) != (c.has != "") ||
			len(got) > 0 && (!strings.Contains(got[0].Command, c.has) || strings.Contains(got[0].Command, c.lacks)) {
			t.Errorf("for %+v, got %+v", c.activities, got)
		}
	}
}

func TestRatesAddUpOverAPIServers(t *testing.T) {
	counted := func(family evidence.Family, verb, name string, value, sum float64) evidence.Series {
		labels := evidence.Labels{Family: family, Operation: verb, Resource: "jobs.batch", Name: name}
		return evidence.Series{Labels: labels, Value: value, Sum: sum}
	}
	run := sampledRun()
	run.Load.Intervals = []evidence.Interval{
		{Elapsed: 4 * time.Second, Series: []evidence.Series{
			counted(evidence.Served, "LIST", "", 8, 6), counted(evidence.ResponseBytes, "LIST", "", 8, 4000),
			counted(evidence.ListFetched, "", "etcd", 8000, 0), counted(evidence.ListReturned, "", "etcd", 16, 0),
			counted(evidence.Served, "WATCH", "", 4, 2400), counted(evidence.WatchEvents, "", "", 40, 0),
		}},
		{Elapsed: 2 * time.Second, Series: []evidence.Series{counted(evidence.Served, "LIST", "", 2, 1)}},
	}
	want := []Resource{
		{
			Target: Target{Verb: "list", Group: "batch", Resource: "jobs"}, RequestsPerSecond: 3, Seconds: 8, BytesPerSecond: 1000,
			ObjectsReadPerSecond: 2000, ReadPerReturned: 500, FromEtcd: true,
		},
		{Target: Target{Verb: "watch", Group: "batch", Resource: "jobs"}, RequestsPerSecond: 1, EventsPerSecond: 10},
	}
	if got := Judge(run).Resources; !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

// The time for each kind stays the same as their number grows.
func BenchmarkKindsOfOneClient(b *testing.B) {
	for _, kinds := range []int{780, 7800, 49_000} {
		b.Run(strconv.Itoa(kinds), func(b *testing.B) {
			var activities []evidence.Activity
			interval := evidence.Interval{Elapsed: time.Second}
			for i := range kinds {
				resource := "widgets" + strconv.Itoa(i)
				activities = append(activities, doing("crawler", "list", resource, 0.01))
				labels := evidence.Labels{Family: evidence.Served, Operation: "LIST", Resource: resource}
				interval.Series = append(interval.Series, evidence.Series{Labels: labels, Value: 1, Sum: 0.01})
			}
			run := sampledRun(activities...)
			run.Load.Intervals = []evidence.Interval{interval}
			for b.Loop() {
				if load := Judge(run); len(load.Clients[0].Requests) != kinds || len(load.Resources) != kinds {
					b.Fatal(load.Summary)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*kinds), "ns/kind")
		})
	}
}
