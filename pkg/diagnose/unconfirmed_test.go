package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// later adds a probe that began some seconds into the run.
func (s *sketch) later(seconds int, kind evidence.ProbeKind, subject string, code int, took time.Duration) *evidence.Probe {
	p := s.probe(kind, subject, code, took)
	p.Start = noon.Add(time.Duration(seconds) * time.Second)
	return p
}

// slowFirstRequest is a token user's run whose first request took 1.5s.
func slowFirstRequest() *sketch {
	s := healthyRun()
	s.Credential.Token = &evidence.Token{}
	s.Probes[0].Elapsed = 1500 * ms
	s.later(2, evidence.ProbeVersion, "/version", 200, ms)
	s.later(2, evidence.ProbeAuthorizers, "access review", 201, ms)
	return s
}

func statusOfStage(report *Report, id stage.ID) Status {
	return report.Stages[slices.IndexFunc(report.Stages, func(row Row) bool { return row.ID == id })].Status
}

func TestASlowFirstRequest(t *testing.T) {
	stallsFor := func(stall time.Duration) func(*sketch) {
		return func(s *sketch) {
			s.probe(evidence.ProbeControl, "/api", 200, 1400*ms).Dial = s.Probes[0].Dial
			s.later(3, evidence.ProbeControl, "/api", 200, ms)
			s.later(4, evidence.ProbeControl, "/api", 200, stall)
		}
	}
	for name, c := range map[string]struct {
		spoil func(*sketch)
		want  Status
	}{
		"is authentication when nothing else is slow": {func(*sketch) {}, Slow},
		"is not when each new kind of request waits as long": {func(s *sketch) {
			s.Probes[1].Elapsed, s.Probes[4].Elapsed = 1500*ms, 1500*ms
			s.later(4, evidence.ProbeAuthorizers, "access review", 201, 1500*ms)
			s.later(4, evidence.ProbeCachedRead, "cached read", 404, ms)
		}, OK},
		"may be the network when a repeat stalled as long": {func(s *sketch) {
			s.later(3, evidence.ProbeVersion, "/version", 200, 1500*ms)
			s.later(5, evidence.ProbeVersion, "/version", 200, ms)
			s.later(6, evidence.ProbeVersion, "/version", 200, ms)
			s.probe(evidence.ProbeControl, "/api", 200, 1400*ms).Dial = s.Probes[0].Dial
		}, Unknown},
		"may be the network when two of the link's stalls would take as long": {stallsFor(740 * ms), Unknown},
		"is authentication when the link's stalls are much shorter":           {stallsFor(300 * ms), Slow},
		"is authentication when its repeat met another apiserver's empty cache": {func(s *sketch) {
			s.Probes[0].Dial.ClientCAs = nil
			s.Probes[3].Elapsed = 1500 * ms
			s.later(4, evidence.ProbeControl, "/api", 200, ms)
			authentications := observed(evidence.Labels{Family: evidence.FilterTime, Name: "authentication"}, 1.5, .001)
			s.Metrics = &evidence.Metrics{SinceStart: []evidence.Series{authentications}}
		}, Slow},
	} {
		t.Run(name, func(t *testing.T) {
			s := slowFirstRequest()
			c.spoil(s)
			report := Judge(&s.Run)
			if got := statusOfStage(report, stage.Authn); got != c.want {
				t.Errorf("authn is %s, want %s: %s", got, c.want, report.Summary)
			}
		})
	}
}

func TestQuickAuthenticationsClearASlowFirstRequestOnlyOnTheirOwnAPIServer(t *testing.T) {
	quick := []evidence.Series{observed(evidence.Labels{Family: evidence.FilterTime, Name: "authentication"}, .001)}
	for apiservers, want := range map[int]Status{1: OK, 3: Warn} {
		s := slowFirstRequest()
		s.writesPass()
		s.Probes[0].Dial.ClientCAs = nil
		s.Metrics = &evidence.Metrics{SinceStart: quick}
		for i := range apiservers {
			s.Processes = append(s.Processes, float64(i+1))
		}
		if report := Judge(&s.Run); report.Status != want {
			t.Errorf("with %d apiservers behind a gateway: %s %s", apiservers, report.Status, report.Summary)
		}
	}
}

func TestRequestsHangOnlyBesideOnesThatAreMuchQuicker(t *testing.T) {
	for usual, want := range map[time.Duration]bool{ms: true, 1900 * ms: false} {
		s := healthyRun()
		s.Probes[0].Dial.ClientCAs = nil
		for _, second := range []int{0, 10} {
			s.later(second, evidence.ProbeControl, "/api", 0, 3*time.Second).Pending = true
			s.later(second+1, evidence.ProbeControl, "/api", 200, usual)
		}
		report := Judge(&s.Run)
		if got := slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.ID == "connections-differ" }); got != want {
			t.Errorf("beside controls of %s: %s", usual, report.Summary)
		}
	}
}

func TestADelayThatTheDeadlineKeptFromARepeatIsNeitherBlamedNorHidden(t *testing.T) {
	s := healthyRun()
	s.Cut = evidence.CutByDeadline
	s.Probes[2].Elapsed = 1500 * ms
	s.later(0, evidence.ProbeControl, "/api", 200, ms)
	s.later(1, evidence.ProbeControl, "/api", 200, 500*ms)
	report := Judge(&s.Run)
	if report.Cause != nil || statusOfStage(report, stage.Etcd) != Unknown || !strings.Contains(report.Summary, "1.50s") {
		t.Errorf("etcd is %s: %s", statusOfStage(report, stage.Etcd), report.Summary)
	}
}

func TestARunThatIsCutShortDoesNotDenyItsSlowRequests(t *testing.T) {
	s := healthyRun()
	s.Cut = evidence.CutByDeadline
	s.creates(3*time.Second, ms, ms, ms)
	if report := Judge(&s.Run); report.Status != Unknown || !strings.Contains(report.Summary, "some requests were slow") {
		t.Errorf("%s: %s", report.Status, report.Summary)
	}
}

func TestAListIsBlamedOnTheWatchCacheOnlyForItsOwnWait(t *testing.T) {
	for name, c := range map[string]struct {
		filters  time.Duration
		resource string
		blamed   bool
	}{
		"its own wait":            {ms, "configmaps", true},
		"another resource's wait": {ms, "secrets", false},
		"slow filters":            {2400 * ms, "configmaps", false},
	} {
		s := healthyRun()
		s.Probes[1].Elapsed = c.filters
		for _, second := range []int{0, 10} {
			s.later(second, evidence.ProbeList, "configmap list", 200, 2410*ms).Access = evidence.Access{Verb: "list", Resource: "configmaps"}
		}
		s.counted(observed(evidence.Labels{Family: evidence.CacheWaitTime, Resource: c.resource}, 2.4, 2.4))
		if report := Judge(&s.Run); (statusOfStage(report, stage.Watch) == Slow) != c.blamed {
			t.Errorf("%s: %s", name, report.Summary)
		}
	}
}

func TestADelayThatNoCheapRequestEscapesIsSlowOnANoisyPathToo(t *testing.T) {
	s := healthyRun()
	for i := range s.Probes {
		s.Probes[i].Elapsed = 2500 * ms
	}
	for i, took := range []time.Duration{1900 * ms, 3000 * ms, 2900 * ms} {
		s.later(10*(i+1), evidence.ProbeControl, "/api", 200, took)
	}
	if report := Judge(&s.Run); report.Status != Slow {
		t.Errorf("%s: %s", report.Status, report.Summary)
	}
}

func TestAHangIsPlacedBehindTheFiltersOnlyIfTheyAnsweredMeanwhile(t *testing.T) {
	for controlCode, want := range map[int]Status{200: Fail, 0: Unknown} {
		s := healthyRun()
		read := &s.Probes[2]
		read.Code, read.Pending, read.Elapsed = 0, true, 12*time.Second
		s.probe(evidence.ProbeReady, "/readyz", 200, ms)
		for _, second := range []int{1, 5} {
			control := s.later(second, evidence.ProbeControl, "/api", controlCode, ms)
			if controlCode == 0 {
				control.Pending, control.Elapsed = true, 3*time.Second
			}
		}
		report := Judge(&s.Run)
		if got := statusOfStage(report, stage.Etcd); got != want || report.Status != Fail {
			t.Errorf("beside controls that got %d, etcd is %s: %s %s", controlCode, got, report.Status, report.Summary)
		}
	}
}

func TestLateEventsOfASecretMayBeItsDecryption(t *testing.T) {
	quickDecryptions := observed(evidence.Labels{Family: evidence.TransformTime, Operation: "from_storage"}, .001, .001)
	for name, c := range map[string]struct {
		kms            bool
		configMapDelay time.Duration
		timers         []evidence.Series
		want           Status
	}{
		"with a KMS plugin":             {true, ms, nil, Unknown},
		"without one":                   {false, ms, nil, Slow},
		"when a ConfigMap's are late":   {true, 1800 * ms, nil, Slow},
		"when the timer clears the KMS": {true, ms, []evidence.Series{quickDecryptions}, Slow},
	} {
		s := healthyRun()
		if c.kms {
			s.Readiness = []evidence.ReadyCheck{{Name: "kms-providers"}}
		}
		if c.timers != nil {
			s.counted(c.timers...)
		}
		s.Canaries = []evidence.Canary{
			{Resource: "configmaps", Events: slices.Repeat([]evidence.Delivery{{Delay: c.configMapDelay}}, 2)},
			{Resource: "secrets", Events: slices.Repeat([]evidence.Delivery{{Delay: 1900 * ms}}, 2)},
		}
		report := Judge(&s.Run)
		if got := statusOfStage(report, stage.Watch); got != c.want || report.Status != Slow {
			t.Errorf("%s, watch is %s: %s %s", name, got, report.Status, report.Summary)
		}
	}
}

func TestAFewQuickTwinsDoNotConvictValidatingAdmissionOfADelayThatComesAtTimes(t *testing.T) {
	const delay = 1900 * ms
	for name, c := range map[string]struct {
		updates, otherTwin []time.Duration
		want               Status
	}{
		"every update was slow":   {[]time.Duration{delay, delay, delay}, []time.Duration{ms, ms, ms}, Slow},
		"one update was quick":    {[]time.Duration{delay, ms, delay}, []time.Duration{ms, ms, ms}, Unknown},
		"a create's twin was hit": {[]time.Duration{delay, delay, delay}, []time.Duration{ms, delay, ms}, Unknown},
	} {
		s := healthyRun()
		for try := range c.updates {
			s.later(3*try, evidence.ProbeUpdate, "configmap update", 200, c.updates[try])
			s.later(3*try, evidence.ProbeStale, "configmap update", 409, ms)
			s.later(3*try, evidence.ProbeInvalid, "configmap create", 422, c.otherTwin[try])
		}
		if report := Judge(&s.Run); statusOfStage(report, stage.Validating) != c.want {
			t.Errorf("when %s, validating admission is %s: %s", name, statusOfStage(report, stage.Validating), report.Summary)
		}
	}
}

func TestAStalledTwinNeitherConvictsNorClearsMutatingAdmission(t *testing.T) {
	s := healthyRun()
	for _, second := range []int{0, 4, 8} {
		s.later(second, evidence.ProbeCreate, "pod create", 201, 1500*ms)
		s.later(second, evidence.ProbeInvalid, "pod create", 422, ms)
		s.later(second+1, evidence.ProbeControl, "/api", 200, ms)
	}
	s.later(12, evidence.ProbeInvalid, "pod create", 422, 1500*ms)
	s.later(12, evidence.ProbeControl, "/api", 200, 1500*ms)
	if report := Judge(&s.Run); report.Cause == nil || !slices.Equal(report.Cause.Candidates, []string{"validating-admission", "mutating-admission"}) {
		t.Errorf("want both phases as candidates, got %s", report.Summary)
	}
}

func TestOneSlowTryBesideAControlThatWasGivenUpConvictsNothing(t *testing.T) {
	for givenUp, want := range map[bool]Status{false: Slow, true: Unknown} {
		s := healthyRun()
		for i := range s.Probes {
			s.Probes[i].Elapsed = 3 * time.Second
		}
		s.later(4, evidence.ProbeControl, "/api", 200, 3*time.Second)
		s.later(8, evidence.ProbeCreate, "pod create", 201, 12*time.Second)
		s.later(8, evidence.ProbeInvalid, "pod create", 422, 3*time.Second)
		if control := s.later(9, evidence.ProbeControl, "/api", 200, 3*time.Second); givenUp {
			control.Code, control.Pending = 0, true
		}
		if got := statusOfStage(Judge(&s.Run), stage.Validating); got != want {
			t.Errorf("with the control given up (%t), validating admission is %s", givenUp, got)
		}
	}
}
