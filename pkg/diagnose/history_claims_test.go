package diagnose_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

func requests(verb, resource, code string, n float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: evidence.Requests, Operation: verb, Resource: resource, Outcome: code}, Value: n}
}

func gauge(family evidence.Family, name string, value float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: family, Name: name}, Value: value}
}

func hookErrors(family evidence.Family, n float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: family, Name: hookCalls.Name, Phase: hookCalls.Phase, Outcome: "calling_webhook_error"}, Value: n}
}

func queueAt(level string) evidence.Series {
	return timer(evidence.Labels{Family: evidence.QueueTime, Name: level, Operation: level}, 0, 20, 2)
}

func served(verb, resource string, seconds float64) evidence.Series {
	return evidence.Series{Labels: evidence.Labels{Family: evidence.Served, Operation: verb, Resource: resource}, Sum: seconds}
}

func times(n float64, s evidence.Series) evidence.Series {
	s.Value = n
	return s
}

func (h hour) refusePods(from, to int) {
	h.set("ab", from, to, hookErrors(evidence.WebhookRejections, 20), requests("POST", "pods", "500", 20))
}

func (h hour) overload(during ...evidence.Series) {
	h.set("ab", 10, 15, queueAt("workload-low"))
	h.Load = []evidence.LoadChange{{Start: minute(9), End: minute(15), Before: []evidence.Series{served("PUT", "leases", 900)}, During: during}}
}

func (h hour) largeEtcd(marks ...evidence.Series) {
	h.set("ab", 0, 60, append(marks, gauge(evidence.EtcdSize, "", 1.8*(1<<30)))...)
}

// Each episode is written as its check, with its symptoms after a "+". A phrase that begins with "!" must be absent.
func TestHistoryClaimsOnlyWhatItsSeriesShow(t *testing.T) {
	const contained = "contain-exporter-0a1b2c"
	conversions := evidence.Labels{Family: evidence.ConversionTime, Name: "widgets.example.com", Outcome: "false"}
	reads := evidence.Labels{Family: evidence.RequestTime, Operation: "GET"}
	authorizations := evidence.Labels{Family: evidence.FilterTime, Name: "authorization"}
	metricsAPIDown := gauge(evidence.APIServiceDown, "v1beta1.metrics.k8s.io", 1)
	for name, c := range map[string]struct {
		stage          func(hour)
		episodes, says string
	}{
		"Lease errors just after a slow webhook": {
			func(h hour) { h.set("ab", 10, 15, slowHook); h.set("ab", 15, 17, answered("500", 30)) }, "traffic-failing webhook-slow", "",
		},
		"Lease errors just after a webhook that refused Pods": {
			func(h hour) { h.refusePods(10, 15); h.set("ab", 15, 17, answered("500", 20)) }, "traffic-failing webhook-error", "requests for leases get",
		},
		"Lease errors while a webhook refuses Pods": {
			func(h hour) { h.refusePods(10, 20); h.set("ab", 12, 14, answered("500", 9)) }, "traffic-failing webhook-error", "requests for leases get",
		},
		"reads fail while a webhook refuses as many writes": {
			func(h hour) { h.refusePods(10, 15); h.set("ab", 10, 15, requests("GET", "nodes", "500", 20)) }, "traffic-failing webhook-error", "",
		},
		"Lease errors belong to the stall that they fell in": {
			func(h hour) {
				h.refusePods(5, 10)
				h.interrupt(hung("a"), timer(etcdCommits, 5, 30, 25), answered("504", 30))
				h.interrupt(hung("b"), timer(etcdCommits, 5, 30, 25), answered("504", 30))
			}, "etcd-unavailable+etcd-commit-slow+traffic-failing webhook-error", "",
		},
		"Leases time out behind a webhook that hangs open": {
			func(h hour) {
				h.set("ab", 10, 15, timer(hookCalls, 0, 20, 9), hookErrors(evidence.WebhookFailOpen, 20), answered("504", 20))
			},
			"webhook-failing-open+traffic-failing", "",
		},
		"a converter explains the errors of its own resource": {
			func(h hour) {
				h.set("ab", 10, 15, timer(conversions, 20, 0, 0), requests("GET", conversions.Name, "500", 20))
			},
			"conversion-webhook+traffic-failing", "",
		},
		"and not those of another": {
			func(h hour) { h.set("ab", 10, 15, timer(conversions, 20, 0, 0), answered("500", 20)) }, "conversion-webhook traffic-failing", "",
		},
		"far more slow requests than a webhook has calls": {
			func(h hour) { h.set("ab", 10, 15, slowHook, timer(allRequests, 0, 500, 2)) }, "traffic-slow webhook-slow", "",
		},
		"slow requests through one fault after another": {
			func(h hour) {
				h.slowCommits()
				h.set("ab", 16, 20, slowHook)
				h.set("ab", 10, 20, timer(allRequests, 30, 20, 2))
			},
			"etcd-commit-slow+traffic-slow webhook-slow+traffic-slow", "",
		},
		"a queue behind a slow webhook": {
			func(h hour) { h.set("ab", 10, 15, slowHook); h.set("ab", 11, 16, queueAt("workload-low")) }, "webhook-slow+queued", "",
		},
		"a queue that ended before the fault began": {
			func(h hour) { h.set("ab", 8, 10, queueAt("workload-low")); h.slowCommits() }, "etcd-commit-slow queued", "",
		},
		"a queue that began well before the fault": {
			func(h hour) { h.set("ab", 7, 15, queueAt("workload-low")); h.slowCommits() }, "etcd-commit-slow queued", "",
		},
		"a queue beside a webhook that fails at once": {
			func(h hour) { h.refusePods(10, 15); h.set("ab", 10, 15, queueAt("workload-low")) }, "queued webhook-error", "",
		},
		"a queue at another apiserver": {
			func(h hour) { h.set("a", 10, 15, slowHook); h.set("b", 10, 15, queueAt("workload-low")) }, "queued webhook-slow", "",
		},
		"slow reads beside a slow webhook": {
			func(h hour) { h.set("ab", 10, 15, slowHook, timer(reads, 30, 20, 2)) }, "traffic-slow webhook-slow", "",
		},
		"far more slow requests than slow authorizations": {
			func(h hour) { h.set("ab", 10, 15, timer(authorizations, 500, 20, 2), timer(allRequests, 0, 500, 2)) }, "authz-slow traffic-slow", "",
		},
		"Lease errors as an APIService goes down": {
			func(h hour) { h.set("ab", 10, 15, metricsAPIDown, answered("500", 20)) }, "apiservice-unavailable traffic-failing", "",
		},
		"the errors of that APIService's own resources": {
			func(h hour) { h.set("ab", 10, 15, metricsAPIDown, requests("GET", "pods.metrics.k8s.io", "503", 20)) },
			"apiservice-unavailable+traffic-failing", "",
		},
		"503s while etcd is only slow": {
			func(h hour) { h.slowCommits(); h.set("ab", 10, 15, requests("GET", "pods.metrics.k8s.io", "503", 20)) },
			"etcd-commit-slow traffic-failing", "",
		},
		"timeouts while etcd is slow": {
			func(h hour) { h.slowCommits(); h.set("ab", 10, 15, answered("504", 20)) }, "etcd-commit-slow+traffic-failing", "",
		},
		"500s while etcd takes longer than clients wait": {
			func(h hour) { h.set("ab", 10, 15, timer(etcdCommits, 0, 20, 8), answered("500", 20)) }, "etcd-commit-slow+traffic-failing", "",
		},
		"timeouts at an apiserver whose etcd is quick": {
			func(h hour) {
				h.set("a", 10, 15, timer(etcdCommits, 0, 20, 2))
				h.set("b", 10, 15, answered("504", 20))
			},
			"etcd-commit-slow traffic-failing", "",
		},
		"500s beside a short queue": {
			func(h hour) { h.set("ab", 10, 15, queueAt("workload-low"), answered("500", 20)) }, "queued traffic-failing", "",
		},
		"Lease errors among those of a converter": {
			func(h hour) {
				h.set("ab", 10, 15, timer(conversions, 20, 0, 0), requests("GET", conversions.Name, "500", 20), answered("500", 9))
			},
			"conversion-webhook traffic-failing", "",
		},
		"the conflicts of a large rollout": {
			func(h hour) {
				h.set("ab", 10, 13, requests("PUT", "replicasets.apps", "409", 90), requests("PUT", "replicasets.apps", "200", 900))
			}, "", "",
		},
		"a few conflicts all hour long": {func(h hour) { h.set("ab", 0, 60, requests("PUT", "nodes", "409", 10)) }, "", ""},
		"many creates of what exists":   {func(h hour) { h.set("ab", 10, 20, requests("POST", "configmaps", "409", 200)) }, "", ""},
		"a fight of two minutes within an hour of few conflicts": {
			func(h hour) {
				h.set("ab", 0, 60, requests("PUT", "nodes", "409", 2))
				h.set("ab", 30, 32, requests("PUT", "nodes", "409", 300))
			}, "conflict-storm", `"start":"2031-01-31T00:3`,
		},
		"the conflicts of ordinary installs": {func(h hour) { h.set("a", 10, 16, requests("PUT", "deployments.apps", "409", 4)) }, "", ""},
		"the conflicts of one large install": {func(h hour) { h.set("a", 10, 11, requests("PUT", "deployments.apps", "409", 22)) }, "", ""},
		"a fight":                            {func(h hour) { h.set("ab", 10, 16, requests("PUT", "deployments.apps", "409", 40)) }, "conflict-storm", `"perSecond":1.3333`},
		"an overload names the requests that grew": {
			func(h hour) {
				h.overload(served("PUT", "leases", 1000), served("LIST", "configmaps", 400), served("GET", "pods", 20))
			},
			"queued", "most of the extra load is list configmaps",
		},
		"and none if all grew alike": {
			func(h hour) {
				h.overload(served("POST", "pods", 400), served("LIST", "configmaps", 400), served("GET", "pods", 400))
			},
			"queued", "!most of the extra load",
		},
		"an overload of writes": {
			func(h hour) { h.overload(served("PUT", "leases", 950), served("POST", "events", 700)) }, "queued", "most of the extra load is create events",
		},
		"requests that only waited are not the load": {
			func(h hour) {
				h.overload(times(3000, served("PUT", "leases", 4000)), times(200, served("LIST", "secrets", 400)))
				h.Load[0].Before[0].Value = 3000
			},
			"queued", "most of the extra load is list secrets",
		},
		"a webhook that fails open has a rate of failures": {
			func(h hour) { h.set("ab", 10, 15, hookErrors(evidence.WebhookFailOpen, 20)) }, "webhook-failing-open", `"perSecond":0.6667`,
		},
		"so has a level that rejects requests": {
			func(h hour) {
				h.set("ab", 10, 15, evidence.Series{Labels: evidence.Labels{Family: evidence.Throttled, Name: "low", Operation: "low", Outcome: "queue-full"}, Value: 20})
			}, "throttled", `"perSecond":0.6667`,
		},
		"a failing webhook has a rate of failures": {func(h hour) { h.refusePods(10, 15) }, "webhook-error", `"perSecond":0.6667`},
		"a slow one has none":                      {func(h hour) { h.set("ab", 10, 15, slowHook) }, "webhook-slow", `"failures":[]`},
		"1.8 GiB on an unknown platform":           {func(h hour) { h.largeEtcd() }, "etcd-large", "etcdctl"},
		"on EKS":                                   {func(h hour) { h.largeEtcd(gauge(families.Release, "v1.33.4-eks-e386d34", 1)) }, "", ""},
		"on OpenShift":                             {func(h hour) { h.largeEtcd(requests("GET", "clusteroperators.config.openshift.io", "200", 9)) }, "", ""},
		"on AKS, by its job":                       {func(h hour) { h.largeEtcd(); h.Matchers = []string{`job="controlplane-apiserver"`} }, "", ""},
		"on AKS, by its host":                      {func(h hour) { h.largeEtcd(); h.Host = "shop.hcp.westeurope.azmk8s.io" }, "", ""},
		"near the quota of EKS": {
			func(h hour) {
				h.set("ab", 0, 60, gauge(families.Release, "v1.33.4-eks-e386d34", 1), gauge(evidence.EtcdSize, "", 7.6*(1<<30)))
			}, "etcd-large", "!etcdctl",
		},
		"a stall on EKS": {
			func(h hour) {
				h.set("ab", 0, 60, gauge(families.Release, "v1.33.4-eks-e386d34", 1))
				h.interrupt(hung("a"), timer(etcdCommits, 5, 30, 25))
				h.interrupt(hung("b"), timer(etcdCommits, 5, 30, 25))
			}, "etcd-unavailable+etcd-commit-slow", "!kube-system",
		},
		"a slow etcd on GKE": {
			func(h hour) { h.largeEtcd(gauge(families.Release, "v1.33.4-gke.1", 1)); h.slowCommits() }, "etcd-commit-slow", "!etcdctl",
		},
		"a contained client beside a level that is full": {
			func(h hour) { h.set("ab", 10, 60, queueAt(contained)); h.set("ab", 20, 25, queueAt("workload-low")) }, "queued", "!" + contained + " (",
		},
		"a contained client is not blamed for a slow webhook": {
			func(h hour) {
				h.set("ab", 10, 60, queueAt(contained), timer(allRequests, 30, 20, 2))
				h.set("ab", 20, 25, slowHook, timer(allRequests, 10, 40, 2))
			}, "webhook-slow+traffic-slow", "",
		},
		"a contained client's long waits do not hide slow requests": {
			func(h hour) {
				h.set("ab", 10, 60, queueAt(contained))
				h.set("ab", 20, 25, timer(allRequests, 10, 60, 2))
			}, "traffic-slow", "",
		},
		"a contained client that gives up waiting": {
			func(h hour) {
				gaveUp := evidence.Series{Labels: evidence.Labels{Family: evidence.Throttled, Name: contained, Outcome: "cancelled"}, Value: 20}
				h.set("ab", 10, 60, queueAt(contained), gaveUp, answered("429", 20))
			}, "", "",
		},
		"a contained client": {
			func(h hour) {
				h.set("ab", 10, 60, queueAt(contained), gauge(evidence.Throttled, contained, 90), answered("429", 90), timer(allRequests, 30, 20, 2))
			}, "", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := calmHour()
			c.stage(h)
			history := diagnose.JudgeHistory(h.History)
			var got []string
			for _, e := range history.Episodes {
				var symptoms []string
				for _, symptom := range e.Symptoms {
					symptoms = append(symptoms, "+"+symptom.ID)
				}
				slices.Sort(symptoms)
				got = append(got, e.Finding.ID+strings.Join(symptoms, ""))
			}
			slices.Sort(got)
			document, _ := json.Marshal(history.Episodes)
			phrase, unwanted := strings.CutPrefix(c.says, "!")
			if strings.Join(got, " ") != c.episodes || strings.Contains(string(document), phrase) == unwanted {
				t.Errorf("got %q, want %q and %q: %.1500s", got, c.episodes, c.says, document)
			}
		})
	}
}

// These runs are of a client that fills its level. They are judged again as if that were the level of the mitigation.
func TestAContainedClientIsNoFault(t *testing.T) {
	const contained = "contain-exporter-0a1b2c"
	for _, recording := range recorded.Scenarios() {
		if !slices.Contains([]string{"others-throttled", "lists-fill-a-level"}, recording.Name) {
			continue
		}
		run := recording.Run(t)
		findings := diagnose.Judge(run).Findings
		level := findings[slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.ID == "throttled" || f.ID == "queued" })].Culprit
		encoded, _ := json.Marshal(run)
		var after evidence.Run
		if err := json.Unmarshal([]byte(strings.ReplaceAll(string(encoded), `"`+level+`"`, `"`+contained+`"`)), &after); err != nil {
			t.Fatal(err)
		}
		// The monitor's light runs take no samples.
		for _, after.Load = range []*evidence.Load{after.Load, nil} {
			if report := diagnose.Judge(&after); report.Status != diagnose.OK {
				t.Errorf("%s: %s", recording.Name, report.Summary)
			}
		}
	}
}
