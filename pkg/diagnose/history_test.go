package diagnose_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/episode"
	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

var midnight = time.Date(2031, 1, 31, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return midnight.Add(time.Duration(n) * time.Minute) }

// timer has some quick calls, and some that took a given number of seconds.
func timer(labels evidence.Labels, quick, slow, took float64) evidence.Series {
	s := evidence.Series{Labels: labels, Value: quick + slow, Sum: quick*0.001 + slow*took}
	for _, bound := range []float64{0.025, 0.1, 0.5, 1, 2.5, 10, 30, 120} {
		s.Buckets = append(s.Buckets, evidence.Bucket{UpTo: bound, Count: quick})
		if took <= bound {
			s.Buckets[len(s.Buckets)-1].Count += slow
		}
	}
	return s
}

var (
	hookCalls   = evidence.Labels{Family: evidence.WebhookTime, Name: "hook.example.com", Phase: evidence.Mutating}
	etcdCommits = evidence.Labels{Family: evidence.EtcdTime, Operation: "update"}
	allRequests = evidence.Labels{Family: evidence.RequestTime, Operation: "PUT"}
	etcdFsyncs  = evidence.Labels{Family: families.EtcdFsyncTime}
)

func answered(code string, n float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: evidence.Requests, Operation: "PUT", Resource: "leases", Outcome: code}, Value: n}
}

// hour is a calm hour of two apiservers, scraped every minute.
type hour struct{ *evidence.History }

func calmHour() hour {
	h := &evidence.History{Since: midnight, Until: minute(60), ScrapeInterval: time.Minute, Step: time.Minute}
	for _, instance := range []string{"a", "b"} {
		for m := range 60 {
			calm := []evidence.Series{timer(hookCalls, 20, 0, 0), timer(etcdCommits, 50, 0, 0), timer(allRequests, 50, 0, 0), answered("200", 50)}
			h.Intervals = append(h.Intervals, evidence.Interval{Instance: instance, Start: minute(m), Elapsed: time.Minute, Series: calm})
		}
	}
	return hour{h}
}

// set replaces or adds series in the steps of some apiservers.
func (h hour) set(instances string, from, to int, changed ...evidence.Series) {
	for i, step := range h.Intervals {
		if !strings.Contains(instances, step.Instance) || step.Start.Before(minute(from)) || !step.Start.Before(minute(to)) {
			continue
		}
		for _, s := range changed {
			step.Series = append(slices.DeleteFunc(step.Series, func(old evidence.Series) bool { return old.Labels == s.Labels }), s)
		}
		h.Intervals[i] = step
	}
}

// interrupt makes one step of a time in which scrapes failed.
func (h hour) interrupt(b evidence.Break, counted ...evidence.Series) {
	h.Intervals = slices.DeleteFunc(h.Intervals, func(i evidence.Interval) bool {
		return i.Instance == b.Instance && !i.Start.Before(b.Start) && i.Start.Before(b.End)
	})
	if !b.Lasts {
		h.Intervals = append(h.Intervals, evidence.Interval{Instance: b.Instance, Start: b.Start, Elapsed: b.End.Sub(b.Start), Series: counted})
	}
	h.Breaks = append(h.Breaks, b)
}

func (h hour) slowCommits(etcd ...evidence.Series) {
	h.set("ab", 10, 15, timer(etcdCommits, 0, 20, 2))
	h.Etcd = []evidence.Interval{{Instance: "etcd-1", Start: minute(11), Elapsed: time.Minute, Series: etcd}}
}

func outline(e diagnose.Episode) string {
	end := ""
	if !e.End.IsZero() {
		end = fmt.Sprint(int(e.End.Sub(midnight).Round(time.Minute).Minutes()))
	}
	start := int(e.Start.Sub(midnight).Round(time.Minute).Minutes())
	return fmt.Sprintf("%s %s %d-%s %s", e.Finding.Status, e.Finding.ID, start, end, strings.Join(e.Instances, ""))
}

var slowHook = timer(hookCalls, 0, 20, 2)

func hung(instance string) evidence.Break {
	return evidence.Break{Instance: instance, Start: minute(10), End: minute(15), Failed: 4, Hung: 4}
}

var episodeCases = map[string]struct {
	stage func(hour)
	want  []string
	says  string
}{
	"calm": {func(hour) {}, nil, `"status":"ok","summary":"nothing was slow`},
	"one apiserver meets a slow webhook, and its requests are a symptom": {
		func(h hour) { h.set("b", 10, 15, slowHook, timer(allRequests, 30, 20, 2)) },
		[]string{"slow webhook-slow 10-15 b"}, `"symptomOf":"webhook-slow"`,
	},
	"strays are no episode": {
		func(h hour) {
			for _, m := range []int{5, 25, 45} {
				dropped := evidence.Series{Labels: evidence.Labels{Family: evidence.WatchersDropped, Resource: "pods"}, Value: 1}
				h.set("a", m, m+1, timer(hookCalls, 20, 1, 2), answered("500", 1), answered("429", 1), dropped)
			}
		}, nil, "",
	},
	"a webhook that is called once a minute": {
		func(h hour) { h.set("a", 10, 15, timer(hookCalls, 0, 1, 2)) }, []string{"slow webhook-slow 10-15 a"}, "",
	},
	"a short pause is bridged, and a long one is not": {
		func(h hour) { h.set("a", 10, 12, slowHook); h.set("a", 14, 16, slowHook); h.set("a", 40, 42, slowHook) },
		[]string{"slow webhook-slow 10-16 a", "slow webhook-slow 40-42 a"}, "",
	},
	"slow and then failing is one incident": {
		func(h hour) {
			errors := evidence.Series{Labels: hookCalls, Value: 20}
			errors.Family, errors.Outcome = evidence.WebhookRejections, "calling_webhook_error"
			h.set("ab", 10, 20, slowHook)
			h.set("ab", 15, 20, errors, answered("500", 20))
		}, []string{"fail webhook-error 10-20 ab"}, "",
	},
	"it still lasts": {func(h hour) { h.set("ab", 50, 60, slowHook) }, []string{"slow webhook-slow 50- ab"}, ""},
	"a call began long before it was counted": {
		func(h hour) { h.set("a", 10, 11, timer(etcdCommits, 0, 20, 119)) }, []string{"slow etcd-commit-slow 9-11 a"}, "",
	},
	"a standing fault does not explain a new one": {
		func(h hour) { h.set("ab", 0, 60, slowHook); h.set("ab", 30, 35, answered("500", 30)) },
		[]string{"fail traffic-failing 30-35 ab", "slow webhook-slow 0- ab"}, `"beganEarlier":true`,
	},
	"the disk": {
		func(h hour) { h.slowCommits(timer(etcdFsyncs, 5, 20, 0.9)) }, []string{"slow etcd-commit-slow 10-15 ab"}, "it is the disk",
	},
	"a change of leader": {
		func(h hour) {
			h.slowCommits(timer(etcdFsyncs, 50, 0, 0), evidence.Series{Labels: evidence.Labels{Family: families.EtcdLeaderChanges}, Value: 2})
		}, []string{"slow etcd-commit-slow 10-15 ab"}, "changed its leader 2 times",
	},
	"scrapes hang while calls to etcd wait": {
		func(h hour) {
			h.interrupt(hung("a"), timer(etcdCommits, 5, 30, 25))
			h.interrupt(hung("b"), timer(etcdCommits, 5, 30, 25))
		}, []string{"fail etcd-unavailable 10-15 ab"}, "",
	},
	"scrapes hang while the apiservers carry on": {
		func(h hour) {
			h.interrupt(hung("a"), timer(etcdCommits, 250, 0, 0))
			h.interrupt(hung("b"), timer(etcdCommits, 250, 0, 0))
		}, []string{"warn apiserver-silent 10-15 ab"}, "",
	},
	"scrapes hang behind a slow authorizer": {
		func(h hour) {
			h.interrupt(hung("a"), timer(evidence.Labels{Family: evidence.FilterTime, Name: "authorization"}, 5, 30, 15))
		}, []string{"slow authz-slow 10-15 a"}, `"id":"apiserver-silent"`,
	},
	"nothing answers any more": {
		func(h hour) {
			for _, instance := range []string{"a", "b"} {
				h.interrupt(evidence.Break{Instance: instance, Start: minute(50), End: minute(60), Failed: 10, Hung: 10, Lasts: true})
			}
		}, []string{"fail apiserver-silent 50- ab"}, `"candidates":["etcd","network"]`,
	},
	"an upgrade": {
		func(h hour) {
			release := func(name string) evidence.Series {
				return evidence.Series{Labels: evidence.Labels{Family: families.Release, Name: name}, Value: 1}
			}
			h.interrupt(evidence.Break{Instance: "a", Start: minute(10), End: minute(12), Failed: 1, Restart: minute(11)})
			h.set("a", 0, 10, release("v1.33.4"))
			h.set("a", 10, 60, release("v1.34.3"))
		}, []string{"warn apiserver-restarted 10-12 a"}, "a is the first to run v1.34.3, after v1.33.4",
	},
	"half the range has no data": {func(h hour) { h.Since = minute(-60) }, nil, `"status":"unknown","summary":"nothing was slow`},
	"slow requests that no stage's timer shows": {
		func(h hour) { h.set("ab", 10, 15, timer(allRequests, 30, 20, 2)) }, []string{"slow traffic-slow 10-15 ab"}, `"candidates":["validating-admission","mutating-admission"]`,
	},
}

func TestEpisodes(t *testing.T) {
	for name, c := range episodeCases {
		t.Run(name, func(t *testing.T) {
			h := calmHour()
			c.stage(h)
			history := diagnose.JudgeHistory(h.History)
			var got []string
			for _, e := range history.Episodes {
				got = append(got, outline(e))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if document, _ := json.Marshal(history); !strings.Contains(string(document), c.says) || strings.Contains(string(document), "null") {
				t.Errorf("it has a null, or lacks %s: %s", c.says, document)
			}
		})
	}
}

func TestAStepThatMayHideAnEpisodeIsLookedAt(t *testing.T) {
	h := calmHour()
	h.set("ab", 0, 60, timer(allRequests, 100_000, 2, 2))
	h.set("ab", 30, 31, timer(allRequests, 100_000, 200, 2))
	want := []episode.Span{{Start: minute(30), End: minute(31)}}
	if got := episode.WorthZooming(h.History); !slices.Equal(got, want) || len(diagnose.JudgeHistory(h.History).Episodes) > 0 {
		t.Errorf("got %v", got)
	}
}

// The checks are worded for a live run. Every scenario's metrics must also read well as the past.
func TestHistorySpeaksOfNoRun(t *testing.T) {
	live := regexp.MustCompile(`\b(the run|this run|our|other clients|since the apiserver)\b`)
	checks := map[string]bool{}
	for _, recording := range recorded.Scenarios() {
		metrics := recording.Run(t).Metrics
		if metrics == nil {
			continue
		}
		h := calmHour()
		h.Intervals = h.Intervals[9:14]
		for _, counted := range slices.Concat(metrics.Probing, metrics.Window) {
			h.set("a", 10, 13, counted.Series...)
		}
		for _, e := range diagnose.JudgeHistory(h.History).Episodes {
			for _, f := range append(e.Symptoms, e.Finding) {
				checks[f.ID] = true
				if said := f.Summary + "; " + strings.Join(f.Evidence, "; "); live.MatchString(said) {
					t.Errorf("%s: %s", recording.Name, said)
				}
			}
			if len(e.Queries) == 0 {
				t.Errorf("%s: %s has no PromQL", recording.Name, e.Finding.ID)
			}
		}
	}
	if len(checks) < 15 {
		t.Errorf("only these checks were met: %v", checks)
	}
}
