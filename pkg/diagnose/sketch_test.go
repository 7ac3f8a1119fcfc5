package diagnose

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const ms = time.Millisecond

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// sketch builds evidence: a healthy run, which each case then spoils.
type sketch struct{ evidence.Run }

func healthyRun() *sketch {
	s := &sketch{evidence.Run{Started: noon, Elapsed: 100 * ms, Version: "v1.34.3", Target: evidence.Target{Server: "https://localhost", Namespace: "shop"}}}
	s.probe(evidence.ProbeVersion, "/version", 200, ms).Dial = &evidence.Dial{TLS: 2 * ms, ClientCAs: []string{"CN=ca"}, TLSVersion: "TLS 1.3", Chain: []evidence.Certificate{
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

// writesPass adds a dry run, without which no report is OK.
func (s *sketch) writesPass() { s.probe(evidence.ProbeCreate, "configmap create", 201, ms) }

// slowCreates are slow after mutating admission, which their invalid twin shows.
func (s *sketch) slowCreates() {
	s.creates(1500*ms, 1500*ms)
	s.probe(evidence.ProbeInvalid, "pod create", 422, ms)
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
	s.Metrics = &evidence.Metrics{SinceStart: []evidence.Series{}, Probing: []evidence.Interval{{Series: series}}}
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
