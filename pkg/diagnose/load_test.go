package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// podLists are some that ended after 5 seconds, and each read so many objects from a store.
func podLists(count int, store string, objects float64) []evidence.Series {
	fetched := evidence.Labels{Family: evidence.ListFetched, Resource: "pods", Name: store}
	return []evidence.Series{
		observed(evidence.Labels{Family: evidence.ListTime, Resource: "pods"}, slices.Repeat([]float64{5}, count)...),
		{Labels: fetched, Value: float64(count) * objects},
	}
}

func (s *sketch) countedFor(elapsed time.Duration, series ...evidence.Series) {
	s.counted(series...)
	s.Metrics.SinceStart, s.Metrics.Probing[0].Elapsed = series, elapsed
}

func (s *sketch) caught(activities ...evidence.Activity) {
	s.Load = &evidence.Load{Samples: 30, APIServers: 1, Activities: activities}
}

func listing(user string, running float64) evidence.Activity {
	return evidence.Activity{User: user, Access: evidence.Access{Verb: "list", Resource: "pods"}, Running: running, Age: 2500 * ms}
}

func patching(user, object string, caught int) evidence.Activity {
	access := evidence.Access{Verb: "patch", Resource: "configmaps"}
	return evidence.Activity{User: user, Access: access, Running: 0.4, Caught: 12, Object: object, ObjectCaught: caught}
}

func patches(code string, count float64) evidence.Series {
	labels := evidence.Labels{Family: evidence.Requests, Operation: "PATCH", Resource: "configmaps", Outcome: code}
	return evidence.Series{Labels: labels, Value: count}
}

func TestLoadFindings(t *testing.T) {
	slowCommits := observed(etcdUpdates, mix(6, 0)...)
	for _, c := range []struct {
		name  string
		spoil func(*sketch)
		// findings are "status check stage culprit", with "<" for a symptom. The first one's summary says something.
		findings []string
		says     string
	}{
		{"a storm from the cache", func(s *sketch) {
			s.countedFor(4*time.Second, podLists(8, "watchcache", 9000)...)
			s.caught(listing("exporter", 9), listing("ana", 1))
		}, []string{"slow list-storm flow-control exporter"}, "exporter sends a storm of lists of pods"},
		{"slow commits behind a storm in etcd", func(s *sketch) {
			s.countedFor(4*time.Second, append(podLists(8, "etcd", 9000), slowCommits)...)
			s.caught(listing("exporter", 10))
		}, []string{"slow list-storm etcd exporter", "slow etcd-commit-slow etcd etcd <"}, ""},
		{"slow commits beside a storm that spares etcd", func(s *sketch) {
			s.countedFor(4*time.Second, append(podLists(8, "watchcache", 9000), slowCommits)...)
			s.caught(listing("exporter", 10))
		}, []string{"slow etcd-commit-slow etcd etcd", "slow list-storm flow-control exporter"}, ""},
		{"a storm of many clients", func(s *sketch) {
			s.countedFor(4*time.Second, podLists(8, "etcd", 9000)...)
			s.caught(listing("a", 2), listing("b", 2), listing("c", 2))
		}, []string{"slow list-storm etcd pods"}, "from 3 clients"},
		{"a storm that only the metrics show", func(s *sketch) {
			s.countedFor(4*time.Second, podLists(8, "etcd", 9000)...)
		}, []string{"slow list-storm etcd pods"}, ""},
		{"one large list after another", func(s *sketch) {
			s.countedFor(30*time.Second, podLists(6, "etcd", 9000)...)
			s.caught(listing("backup", 1))
		}, nil, ""},
		{"a burst that is over", func(s *sketch) {
			s.countedFor(200*ms, podLists(5, "etcd", 9000)...)
			s.caught()
		}, nil, ""},
		{"small lists that wait", func(s *sketch) {
			s.countedFor(4*time.Second, podLists(8, "etcd", 3)...)
			s.caught(listing("victim", 10))
		}, nil, ""},
		{"large lists that wait for etcd as every read does", func(s *sketch) {
			s.Probes[2].Elapsed = 4 * time.Second
			s.countedFor(4*time.Second, append(podLists(8, "etcd", 9000), observed(etcdGets, 4, 4, 4, 4, 4, 4))...)
			s.caught(listing("victim", 10))
		}, []string{"slow etcd-slow etcd etcd", "warn list-storm etcd victim"}, ""},
		{"lists that fail", func(s *sketch) {
			failed := evidence.Labels{Family: evidence.Unsuccessful, Operation: "LIST", Resource: "pods", Outcome: "504"}
			errors := evidence.Labels{Family: evidence.EtcdErrors, Operation: "list"}
			s.countedFor(30*time.Second, append(podLists(5, "etcd", 3),
				evidence.Series{Labels: failed, Value: 4}, evidence.Series{Labels: errors, Value: 4})...)
		}, []string{"fail lists-failing etcd pods"}, "get 504"},
		{"a storm of conflicts", func(s *sketch) {
			s.countedFor(2*time.Second, patches("200", 50), patches("409", 50))
			s.caught(patching("argo", "shop/app", 12), patching("flux", "shop/app", 12), patching("bystander", "shop/other", 2))
		}, []string{"warn conflict-storm concurrency configmaps"}, "written by argo, flux$"},
		{"a hot loop", func(s *sketch) {
			s.countedFor(2*time.Second, patches("200", 200))
			s.caught(patching("syncer", "shop/app", 12))
		}, []string{"warn hot-loop concurrency configmaps"}, "shop/app is written about 100 times a second; written by syncer"},
		{"as many writes, of many objects", func(s *sketch) {
			s.countedFor(2*time.Second, patches("200", 200))
			s.caught(patching("migration", "shop/app", 1))
		}, nil, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := healthyRun()
			c.spoil(s)
			report := Judge(&s.Run)
			var got []string
			for _, f := range report.Findings {
				words := strings.Join([]string{string(f.Status), f.ID, string(f.Stage), f.Culprit}, " ")
				if f.SymptomOf != "" {
					words += " <"
				}
				got = append(got, words)
			}
			if !slices.Equal(got, c.findings) || c.says != "" && !strings.Contains(report.Findings[0].Summary+"$", c.says) {
				t.Errorf("got %q: %s", got, report.Summary)
			}
		})
	}
}
