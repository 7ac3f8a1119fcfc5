package diagnose

import (
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const ms = time.Millisecond

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// sketch builds evidence: a healthy run, which each case then spoils.
type sketch struct{ evidence.Run }

func healthyRun() *sketch {
	s := &sketch{evidence.Run{Started: noon, Elapsed: 100 * ms, Version: "v1.34.3", Target: evidence.Target{Server: "https://localhost", Namespace: "shop"}}}
	s.probe(evidence.ProbeVersion, "/version", 200, ms).Dial = &evidence.Dial{TLS: 2 * ms, TLSVersion: "TLS 1.3", Chain: []evidence.Certificate{
		{NotBefore: noon.AddDate(0, -1, 0), NotAfter: noon.AddDate(1, 0, 0)},
	}}
	s.probe(evidence.ProbeCachedRead, "cached read", 404, ms)
	s.probe(evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
	return s
}

func (s *sketch) probe(kind evidence.ProbeKind, subject string, code int, took time.Duration) *evidence.Probe {
	s.Probes = append(s.Probes, evidence.Probe{Kind: kind, Subject: subject, Exchange: evidence.Exchange{
		Start: noon, Code: code, Elapsed: took, FirstByte: took, FromAPIServer: true,
	}})
	return &s.Probes[len(s.Probes)-1]
}

func (s *sketch) creates(took ...time.Duration) {
	for _, d := range took {
		s.probe(evidence.ProbeCreate, "pod create", 201, d)
	}
}

func (s *sketch) refused(code int, message string) {
	s.probe(evidence.ProbeCreate, "pod create", code, 5*ms).Message = message
}

// bursts adds rounds of four creates at once, a minute apart, of which spoil changes the first few.
func (s *sketch) bursts(spoil func(*evidence.Probe), spoiled ...int) {
	for round, count := range spoiled {
		for i := range 4 {
			p := s.probe(evidence.ProbeCreate, "pod create", 201, 5*ms)
			if p.Start = noon.Add(time.Duration(round) * time.Minute); i < count {
				spoil(p)
			}
		}
	}
}

func refuse(p *evidence.Probe) { p.Code, p.Message = 500, hookRefused }
func stall(p *evidence.Probe)  { p.Elapsed = 1500 * ms }

func observed(labels evidence.Labels, seconds ...float64) evidence.Series {
	series := evidence.Series{Labels: labels, Value: float64(len(seconds))}
	for _, bound := range []float64{.005, .025, .1, .5, 1, 2.5, 10} {
		within := slices.DeleteFunc(slices.Clone(seconds), func(x float64) bool { return x > bound })
		series.Buckets = append(series.Buckets, evidence.Bucket{UpTo: bound, Count: float64(len(within))})
	}
	for _, x := range seconds {
		series.Sum += x
	}
	return series
}

func (s *sketch) counted(series ...evidence.Series) {
	s.Metrics = &evidence.Metrics{History: []evidence.Series{}, Probing: &evidence.Interval{Series: series}}
}

func mix(slow, fast int) []float64 {
	return append(slices.Repeat([]float64{2}, slow), slices.Repeat([]float64{.002}, fast)...)
}

var (
	etcdUpdates = evidence.Labels{Family: evidence.EtcdTime, Operation: "update"}
	etcdGets    = evidence.Labels{Family: evidence.EtcdTime, Operation: "get"}
	hookCalls   = evidence.Labels{Family: evidence.WebhookTime, Phase: evidence.Mutating, Name: "hook.example.com"}
)

const hookRefused = `Internal error occurred: failed calling webhook "hook.example.com": failed to call webhook: Post "https://hook.shop.svc/": dial tcp 127.0.0.1:1: connect: connection refused`

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		name   string
		spoil  func(*sketch)
		status Status
		// findings are check ids, in order.
		findings []string
	}{
		{"nothing wrong", func(s *sketch) { s.creates(5 * ms) }, OK, nil},
		{"a slow probe that was quick when repeated", func(s *sketch) { s.creates(3000*ms, 5*ms, 6*ms) }, OK, nil},
		{"our own slow calls are not other clients'", func(s *sketch) {
			s.creates(2000*ms, 5*ms, 6*ms)
			s.Probes[len(s.Probes)-1].Method = "POST"
			s.counted(observed(hookCalls, mix(3, 4)...))
		}, OK, nil},
		{"two slow commits", func(s *sketch) { s.counted(observed(etcdUpdates, mix(2, 0)...)) }, OK, nil},
		{"a few slow commits among very many", func(s *sketch) { s.counted(observed(etcdUpdates, mix(4, 500)...)) }, OK, nil},
		{"enough slow commits", func(s *sketch) { s.counted(observed(etcdUpdates, mix(3, 40)...)) }, Slow, []string{"etcd-commit-slow"}},
		{"some reads that wait behind slow commits", func(s *sketch) {
			s.Probes[2].Elapsed = 2500 * ms
			s.counted(observed(etcdUpdates, mix(6, 0)...), observed(etcdGets, mix(5, 9)...))
		}, Slow, []string{"etcd-commit-slow"}},
		{"every read as slow as the commits", func(s *sketch) {
			s.Probes[2].Elapsed = 2500 * ms
			s.counted(observed(etcdUpdates, mix(6, 0)...), observed(etcdGets, mix(14, 0)...))
		}, Slow, []string{"etcd-slow"}},
		{"slow lists", func(s *sketch) {
			s.counted(observed(evidence.Labels{Family: evidence.EtcdTime, Operation: "list"}, mix(30, 0)...))
		}, OK, nil},
		{"slow commits only in history", func(s *sketch) {
			s.counted()
			s.Metrics.History = []evidence.Series{observed(etcdUpdates, mix(50, 0)...)}
		}, OK, nil},
		{"one stray 429", func(s *sketch) {
			s.refused(429, "Too many requests, please try again later.")
			s.Probes[len(s.Probes)-1].Alone = true
		}, OK, nil},
		{"a denial that chose code 500 and imitates etcd", func(s *sketch) {
			s.refused(500, `admission webhook "hook.example.com" denied the request: etcdserver: mvcc: database space exceeded`)
		}, OK, nil},
		{"a failure that its repeats did not confirm", func(s *sketch) { s.refused(500, hookRefused); s.creates(5*ms, 5*ms) }, Warn, []string{"intermittent"}},
		{"a failure that most attempts met", func(s *sketch) { s.refused(500, hookRefused); s.creates(5 * ms); s.refused(500, hookRefused) }, Fail, []string{"webhook-unreachable"}},
		{"failures on three occasions", func(s *sketch) { s.bursts(refuse, 1, 1, 0, 1) }, Fail, []string{"webhook-unreachable"}},
		{"one brief outage that met four tries", func(s *sketch) { s.bursts(refuse, 4, 0, 0, 0) }, Warn, []string{"intermittent"}},
		{"slow on three occasions", func(s *sketch) { s.bursts(stall, 1, 0, 1, 1) }, Slow, []string{"admission-slow"}},
		{"two stalls that met six tries", func(s *sketch) { s.bursts(stall, 4, 0, 2, 0) }, OK, nil},
		{"one long wait that ended in an error", func(s *sketch) {
			s.bursts(func(p *evidence.Probe) { refuse(p); p.Elapsed = 10 * time.Second }, 1)
		}, Fail, []string{"webhook-unreachable"}},
		{"an error that nothing knows", func(s *sketch) { s.refused(500, "out of cheese") }, Fail, []string{"request-failed"}},
		{"a fault off the path yields to one on it", func(s *sketch) {
			s.APIServices = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}
			s.creates(1500*ms, 1500*ms)
		}, Slow, []string{"admission-slow", "apiservice-unavailable"}},
		{"an ignored fault yields to one off the path", func(s *sketch) {
			s.APIServices, s.Settings.Ignore = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}, []string{"admission-slow"}
			s.creates(1500*ms, 1500*ms)
		}, Fail, []string{"apiservice-unavailable", "admission-slow"}},
		{"slow etcd is not also slow admission", func(s *sketch) {
			s.Probes[2].Elapsed = 1500 * ms
			s.creates(1510*ms, 1510*ms)
		}, Slow, []string{"etcd-slow"}},
		{"a slow login, then a quick plugin", func(s *sketch) {
			s.Credential.Plugin = &evidence.Plugin{Command: "login", Elapsed: time.Minute, Repeat: 30 * ms}
		}, OK, nil},
		{"a clock that is ahead", func(s *sketch) { s.Probes[0].Date = noon.Add(10 * time.Minute) }, Warn, []string{"clock-skew"}},
		{"a certificate in its last days", func(s *sketch) { s.Probes[0].Dial.Chain[0].NotAfter = noon.Add(48 * time.Hour) }, Warn, []string{"certificate-expiring"}},
		{"a short-lived certificate in its prime", func(s *sketch) {
			s.Credential.Certificates = []evidence.Certificate{{NotBefore: noon.Add(-time.Hour), NotAfter: noon.Add(time.Hour)}}
		}, OK, nil},
		{"slow handshakes", func(s *sketch) {
			s.Probes[0].Dial.TLS = 1500 * ms
			s.probe(evidence.ProbeConnection, "connection 2", 404, ms).Dial = s.Probes[0].Dial
		}, Slow, []string{"tls-slow"}},
		{"slow DNS", func(s *sketch) { s.Probes[0].Dial.DNS = 5 * time.Second }, Slow, []string{"network-slow"}},
		{"a server that is shutting down", func(s *sketch) { s.Readiness = []evidence.ReadyCheck{{Name: "shutdown", Failed: true}} }, Fail, []string{"server-not-ready"}},
		{"an invalid object that is accepted", func(s *sketch) { s.probe(evidence.ProbeInvalid, "pod create", 201, ms) }, Warn, []string{"refusal-missing"}},
		{"a full quota", func(s *sketch) {
			s.refused(403, `pods "x" is forbidden: exceeded quota: team, requested: pods=1, used: pods=9, limited: pods=9`)
		}, Warn, []string{"quota-exhausted"}},
		{"a database near the default quota", func(s *sketch) {
			s.Metrics = &evidence.Metrics{History: []evidence.Series{{Labels: evidence.Labels{Family: evidence.EtcdSize}, Value: 1.9 * (1 << 30)}}}
		}, Warn, []string{"etcd-large"}},
		{"failing conversions", func(s *sketch) {
			s.counted(observed(evidence.Labels{Family: evidence.ConversionTime, Name: "widgets.example.com", Outcome: "false"}, mix(0, 5)...))
		}, Fail, []string{"conversion-webhook"}},
		{"slow dispatch, as 1.37 measures it", func(s *sketch) {
			s.counted(observed(evidence.Labels{Family: evidence.WatchDispatchTime, Resource: "pods"}, mix(10, 10)...))
		}, Slow, []string{"watch-slow"}},
		{"an old FailedCreate event", func(s *sketch) {
			s.FailedCreates = []evidence.FailedCreate{{Kind: "Job", Name: "old", Message: hookRefused, Last: noon.Add(-2 * time.Hour)}}
		}, OK, nil},
		{"an interrupted run", func(s *sketch) { s.Cut = evidence.CutByInterrupt }, Unknown, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := healthyRun()
			c.spoil(s)
			report := Judge(&s.Run)
			var got []string
			for _, f := range report.Findings {
				got = append(got, f.ID)
			}
			if report.Status != c.status || !slices.Equal(got, c.findings) || (report.Cause != nil) != (c.status == Slow || c.status == Fail) {
				t.Errorf("got %s %v, want %s %v: %s", report.Status, got, c.status, c.findings, report.Summary)
			}
		})
	}
}

func TestUnseenIsNeverHealthy(t *testing.T) {
	for _, row := range Judge(&evidence.Run{Started: noon}).Stages {
		if row.Status != Unknown || row.Summary == "" || row.Seconds != nil {
			t.Errorf("with no evidence: %+v", row)
		}
	}
	for _, row := range Judge(&healthyRun().Run).Stages[3:] {
		if want := map[bool]Status{true: OK, false: Unknown}[row.ID == "etcd"]; row.Status != want {
			t.Errorf("with reads only: %+v", row)
		}
	}
}

func TestEncryptionRowClaimsOnlyWhatWasSeen(t *testing.T) {
	storeSecret := func(s *sketch) { s.probe(evidence.ProbeWrite, "secret create", 201, ms); s.counted() }
	for _, c := range []struct {
		name    string
		spoil   func(*sketch)
		status  Status
		summary string
	}{
		{"a Secret that the metrics saw unencrypted", storeSecret, OK, "none: Secrets are stored plain"},
		{"a Secret that another apiserver may have stored", func(s *sketch) { storeSecret(s); s.Processes = []float64{1, 2} }, OK, "a Secret was stored"},
		{"only a failed encryption", func(s *sketch) {
			s.counted(evidence.Series{Labels: evidence.Labels{Family: evidence.Transforms, Operation: "to_storage", Outcome: "Unavailable"}, Value: 1})
		}, Unknown, "no real write: add --write"},
	} {
		s := healthyRun()
		c.spoil(s)
		if row := Judge(&s.Run).Stages[7]; row.Status != c.status || row.Summary != c.summary {
			t.Errorf("%s: %+v", c.name, row)
		}
	}
}

func TestHazardsOfAManagedWebhookCountTowardNothing(t *testing.T) {
	s := healthyRun()
	s.Webhooks = []evidence.Webhook{{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating, Name: "warden.gke.io"}, Managed: true, CABundle: []evidence.Certificate{
		{NotBefore: noon.AddDate(-1, 0, 0), NotAfter: noon.Add(time.Hour)},
	}}}
	if report := Judge(&s.Run); report.Status != OK || len(report.Findings) != 0 || len(report.ManagedHazards) != 1 {
		t.Errorf("%+v", report)
	}
}

func TestATailsBoundsHoldItsTrueMean(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var all, slow []float64
		for range 1 + random.IntN(50) {
			x := random.ExpFloat64() * []float64{.003, .2, 4}[random.IntN(3)]
			if all = append(all, x); x > .1 {
				slow = append(slow, x)
			}
		}
		got, want := series{observed(hookCalls, all...)}.histogram().from(100*ms), series{observed(hookCalls, slow...)}.histogram().mean()
		if got.count != len(slow) || got.low > want+time.Microsecond || got.high < want-time.Microsecond {
			t.Fatalf("%v: %+v does not hold %v", all, got, want)
		}
	}
}

func TestEveryCheckHasItsSection(t *testing.T) {
	manual, err := os.ReadFile("../../docs/checks.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []string
	for _, section := range regexp.MustCompile(`(?m)^### (\S+)\n.+\n- \*\*Evidence:\*\* .+\n- \*\*What to do:\*\* .+$`).FindAllSubmatch(manual, -1) {
		documented = append(documented, string(section[1]))
	}
	ids := CheckIDs()
	slices.Sort(ids)
	slices.Sort(documented)
	if !slices.Equal(ids, documented) || len(slices.Compact(slices.Clone(ids))) != len(ids) {
		t.Errorf("each check needs one id and one section with meaning, evidence and what to do:\nchecks:   %v\nsections: %v", ids, documented)
	}
}
