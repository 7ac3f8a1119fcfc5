package attribution_test

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const ms = time.Millisecond

// request is what the simulated apiserver does for one probe. It is written apart from the model's own paths, to test those.
type request struct {
	kind              evidence.ProbeKind
	subject, resource string
	code              int
	// does has a letter for each step: Mutate, Validate, Read etcd, Commit, ask the authorizers Anew.
	does string
}

func (r request) passes(step string) bool { return strings.Contains(r.does, step) }

var (
	version = request{evidence.ProbeVersion, "/version", "", 200, ""}
	control = request{evidence.ProbeControl, "/api", "", 200, ""}
	read    = request{evidence.ProbeUncachedRead, "uncached read", "configmaps", 404, "R"}

	firstRound = []request{
		version, control,
		{evidence.ProbeStream, "/api/v1", "", 200, ""},
		{evidence.ProbeCachedRead, "cached read", "configmaps", 404, ""},
		{evidence.ProbeWhoAmI, "identity review", "selfsubjectreviews", 201, ""},
		{evidence.ProbeAuthorizers, "access review", "selfsubjectaccessreviews", 201, "A"},
	}
	secondRound = []request{
		read,
		{evidence.ProbeReady, "/readyz", "", 200, "RR"},
		{evidence.ProbeCreate, "configmap create", "configmaps", 201, "MVR"},
		{evidence.ProbeInvalid, "configmap create", "configmaps", 422, "M"},
		{evidence.ProbeCreate, "pod create", "pods", 201, "MVR"},
		{evidence.ProbeInvalid, "pod create", "pods", 422, "M"},
		{evidence.ProbeUpdate, "configmap update", "configmaps", 200, "RMV"},
		{evidence.ProbeStale, "configmap update", "configmaps", 409, "RM"},
		{evidence.ProbeConflict, "configmap update", "configmaps", 409, "R"},
	}
)

func canary(noun string) []request {
	resource := noun + "s"
	unchanged := request{evidence.ProbeUnchanged, "real " + noun + " update with no change", resource, 200, "RMV"}
	return []request{
		{evidence.ProbeRehearsal, noun + " create", resource, 201, "MVR"},
		{evidence.ProbeWrite, noun + " create", resource, 201, "MVC"},
		{evidence.ProbeRehearsal, noun + " update", resource, 200, "RMV"},
		{evidence.ProbeWrite, noun + " update", resource, 200, "MVC"},
		unchanged, unchanged,
	}
}

// fault hits a request so many times. Each hit adds the delay, or else is an error that names nothing.
type fault struct {
	name   string
	stage  stage.ID
	hits   func(r request, try int) int
	writes bool

	delay time.Duration
	fails bool
}

func oneIf(hit bool) int {
	if hit {
		return 1
	}
	return 0
}

func webhook(step, resource string) func(request, int) int {
	return func(r request, _ int) int { return oneIf(r.passes(step) && r.resource == resource) }
}

var faults = []fault{
	{name: "mutator of pods", stage: stage.Mutating, hits: webhook("M", "pods")},
	{name: "mutator of configmaps", stage: stage.Mutating, hits: webhook("M", "configmaps")},
	{name: "validator of pods", stage: stage.Validating, hits: webhook("V", "pods")},
	{name: "validator of configmaps", stage: stage.Validating, hits: webhook("V", "configmaps")},
	{name: "one of two mutators", stage: stage.Mutating, hits: func(r request, try int) int { return webhook("M", "pods")(r, try) * (try % 2) }},
	{name: "one of two validators", stage: stage.Validating, hits: func(r request, try int) int { return webhook("V", "pods")(r, try) * (try % 2) }},
	{name: "etcd", stage: stage.Etcd, hits: func(r request, _ int) int { return strings.Count(r.does, "R") + strings.Count(r.does, "C") }},
	{name: "commits", stage: stage.Etcd, writes: true, hits: func(r request, _ int) int { return oneIf(r.passes("C")) }},
	{name: "KMS", stage: stage.Encryption, writes: true, hits: func(r request, _ int) int { return oneIf(r.passes("C") && r.resource == "secrets") }},
	{name: "audit of everything", stage: stage.Audit, hits: func(request, int) int { return 1 }},
	{name: "audit of resources", stage: stage.Audit, hits: func(r request, _ int) int { return oneIf(r.resource != "") }},
	{name: "queue", stage: stage.FlowControl, hits: func(r request, _ int) int { return oneIf(r.kind != evidence.ProbeReady) }},
	{name: "cached authorizer", stage: stage.Authz, hits: func(r request, try int) int {
		return oneIf(r.passes("A")) + oneIf(try == 0 && r.kind != evidence.ProbeWrite && r.kind != evidence.ProbeUnchanged)
	}},
	{name: "uncached authorizer", stage: stage.Authz, hits: func(r request, _ int) int { return 1 + oneIf(r.passes("A")) }},
}

// simulation is the run of a user who may see neither metrics nor webhooks, which leaves the model least to go by.
type simulation struct {
	random  *rand.Rand
	faults  []fault
	jitter  time.Duration
	gateway bool

	now      time.Time
	run      evidence.Run
	requests map[probeset.Purpose]request
}

func (s *simulation) triesAt(r request) []evidence.Probe {
	return slices.DeleteFunc(slices.Clone(s.run.Probes), func(p evidence.Probe) bool { return p.Kind != r.kind || p.Subject != r.subject })
}

func (s *simulation) answer(r request, start time.Time) evidence.Probe {
	p := evidence.Probe{Kind: r.kind, Subject: r.subject, Access: evidence.Access{Resource: r.resource}}
	p.Exchange = evidence.Exchange{Method: http.MethodGet, Start: start, Code: r.code, FromAPIServer: true}
	if r.code == http.StatusCreated || r.passes("M") || r.kind == evidence.ProbeConflict {
		p.Method = http.MethodPost
	}
	p.Elapsed = 2*ms + time.Duration(s.random.Int64N(int64(s.jitter)))
	var afterFirstByte time.Duration
	for _, f := range s.faults {
		hits := f.hits(r, len(s.triesAt(r)))
		if f.fails && hits > 0 {
			p.Code, p.Message = http.StatusInternalServerError, "the flux capacitor is empty"
		} else if !f.fails {
			p.Elapsed += time.Duration(float64(hits) * float64(f.delay) * (0.97 + 0.06*s.random.Float64()))
			afterFirstByte += f.delay / 2 * time.Duration(oneIf(hits > 0 && f.stage == stage.Audit && r.kind == evidence.ProbeStream))
		}
	}
	p.FirstByte = p.Elapsed - afterFirstByte
	return p
}

// send sends requests side by side, and a control beside them if they are slow.
func (s *simulation) send(requests ...request) {
	start := s.now
	add := func(r request, at time.Time) {
		p := s.answer(r, at)
		s.requests[probeset.PurposeOf(p)] = r
		s.run.Probes = append(s.run.Probes, p)
		s.now = slices.MaxFunc([]time.Time{s.now, probeset.End(p).Add(ms)}, time.Time.Compare)
	}
	for _, r := range requests {
		add(r, start)
	}
	if s.now.Sub(start) > 500*ms {
		add(control, start.Add(200*ms))
	}
}

func (s *simulation) simulate() *evidence.Run {
	s.now, s.requests = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC), map[probeset.Purpose]request{}
	s.run = evidence.Run{Started: s.now, Version: "v1.34.3", Target: evidence.Target{Server: "https://localhost", Namespace: "shop"}}
	s.run.Readiness = []evidence.ReadyCheck{{Name: "etcd"}, {Name: "kms-providers"}}
	s.send(version)
	s.run.Probes = s.run.Probes[:1]
	s.run.Probes[0].Dial = &evidence.Dial{TLS: ms, TLSVersion: "TLS 1.3", ClientCAs: []string{"CN=ca"}[:oneIf(!s.gateway)]}
	s.send(firstRound...)
	s.send(secondRound...)
	if slices.ContainsFunc(s.faults, func(f fault) bool { return f.writes }) {
		for _, r := range slices.Concat(canary("configmap"), canary("secret")) {
			s.send(r)
		}
	}
	all := slices.Concat(firstRound, secondRound)
	for range probeset.ManyOccasions - 1 {
		rules := tries.NewRules(s.run.Probes, evidence.DefaultWarnAfter, evidence.DefaultSlowAfter)
		s.send(slices.DeleteFunc(slices.Clone(all), func(r request) bool {
			count := rules.Count(s.triesAt(r), rules.WarnAfter)
			return !rules.Undecided(count) && !rules.Unconfirmed(count)
		})...)
	}
	// Then come bursts at the dry runs and the read: one, or four if some try was bad and another was not.
	resampled := slices.DeleteFunc(slices.Clone(secondRound), func(r request) bool { return !probeset.Has(r.kind, probeset.Resampled) })
	flaky := slices.ContainsFunc(s.faults, func(f fault) bool { return strings.HasPrefix(f.name, "one of two") })
	for range cmp.Or(4*oneIf(flaky), 1) {
		s.send(slices.Repeat(append(resampled, control), 4)...)
	}
	return &s.run
}
