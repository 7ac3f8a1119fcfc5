package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func TestADryRunThatTakesTwoReadsOfASlowEtcdDoesNotClearAdmission(t *testing.T) {
	const read = 1500 * ms
	for took, want := range map[time.Duration]Status{read: OK, 2 * read: Unknown} {
		s := healthyRun()
		s.Probes[2].Elapsed = read
		s.later(5, evidence.ProbeUncachedRead, "uncached read", 404, read)
		for _, second := range []int{0, 5} {
			s.later(second, evidence.ProbeCreate, "pod create", 201, took)
		}
		report := Judge(&s.Run)
		if got := statusOfStage(report, stage.Validating); got != want || statusOfStage(report, stage.Etcd) != Slow {
			t.Errorf("beside a create of %s, validating admission is %s: %s", took, got, report.Summary)
		}
	}
}

func TestCommitsThatWereMostlySlowDoNotClearEtcd(t *testing.T) {
	for quick, want := range map[int]Status{1: Unknown, 20: OK} {
		s := healthyRun()
		s.counted(observed(etcdUpdates, mix(2, quick)...))
		if report := Judge(&s.Run); statusOfStage(report, stage.Etcd) != want || report.Cause != nil {
			t.Errorf("beside %d quick commits, etcd is %s: %s", quick, statusOfStage(report, stage.Etcd), report.Summary)
		}
	}
}

func TestReadsThatAreSlowAtTimesOnANoisyLinkKeepEtcdACandidate(t *testing.T) {
	for _, c := range []struct {
		kind evidence.ProbeKind
		code int
		read time.Duration
		want []string
	}{
		{evidence.ProbeStale, 409, 2 * ms, []string{"audit", "mutating-admission"}},
		{evidence.ProbeStale, 409, 1900 * ms, []string{"etcd", "audit"}},
		{evidence.ProbeInvalid, 422, 1900 * ms, []string{"audit", "mutating-admission"}},
	} {
		s := healthyRun()
		s.probe(evidence.ProbeWhoAmI, "identity review", 201, ms)
		s.probe(evidence.ProbeAuthorizers, "access review", 201, ms)
		s.later(1, evidence.ProbeControl, "/api", 200, ms)
		s.later(2, evidence.ProbeControl, "/api", 200, time.Second)
		s.later(4, evidence.ProbeUncachedRead, "uncached read", 404, c.read)
		for _, second := range []int{8, 12, 16} {
			s.later(second, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
			s.later(second, c.kind, "configmap update", c.code, 2500*ms)
			s.later(second, evidence.ProbeConflict, "configmap update", 409, 2500*ms)
			s.later(second+1, evidence.ProbeControl, "/api", 200, ms)
		}
		report := Judge(&s.Run)
		if report.Cause == nil || !slices.Equal(report.Cause.Candidates, c.want) {
			t.Fatalf("%s beside a read of %s: want candidates %v, got %s", c.kind, c.read, c.want, report.Summary)
		}
		if next := strings.Join(report.Cause.Next, "\n"); strings.Contains(next, "curl") {
			t.Errorf("the network is no candidate, yet the advice is %s", next)
		}
	}
}

func TestATwinThatOnceReadASlowEtcdDoesNotConvictMutatingAdmission(t *testing.T) {
	const read = 1700 * ms
	for name, c := range map[string]struct {
		twin []time.Duration
		want Status
	}{
		"slow once in three": {[]time.Duration{ms, ms, read}, Unknown},
		"slow once in four":  {[]time.Duration{ms, ms, ms, 2 * read}, Unknown},
		"always slow":        {[]time.Duration{1300 * ms, 1300 * ms, 1300 * ms}, Slow},
	} {
		s := healthyRun()
		s.Probes[2].Elapsed = read
		s.later(5, evidence.ProbeUncachedRead, "uncached read", 404, read)
		for _, second := range []int{0, 5} {
			s.later(second, evidence.ProbeCreate, "pod create", 201, read+1300*ms)
		}
		for try, took := range c.twin {
			s.later(5*try, evidence.ProbeInvalid, "pod create", 422, took)
		}
		if report := Judge(&s.Run); statusOfStage(report, stage.Mutating) != c.want {
			t.Errorf("with a twin that is %s, mutating admission is %s", name, statusOfStage(report, stage.Mutating))
		}
	}
}

// stores adds a canary's real create and update, each after a quick dry run.
func (s *sketch) stores(resource string, took time.Duration) {
	for _, verb := range []string{"create", "patch"} {
		// The canaries' writes go one by one.
		second := 10 * len(facts.Where(s.Probes, func(p evidence.Probe) bool { return p.Kind == evidence.ProbeWrite }))
		access := evidence.Access{Verb: verb, Resource: resource}
		s.later(second, evidence.ProbeRehearsal, access.String(), 200, ms).Access = access
		s.later(second+1, evidence.ProbeWrite, access.String(), 200, took).Access = access
	}
}

func TestASlowerReadyzDoesNotHideSlowWritesOfSecrets(t *testing.T) {
	s := healthyRun()
	s.Readiness = []evidence.ReadyCheck{{Name: "kms-providers"}}
	s.probe(evidence.ProbeReady, "/readyz", 200, 3400*ms)
	s.later(4, evidence.ProbeReady, "/readyz", 200, 4*ms)
	s.stores("configmaps", 5*ms)
	s.stores("secrets", 1700*ms)
	if report := Judge(&s.Run); report.Cause == nil || report.Cause.ID != "encryption-slow" {
		t.Errorf("got %s %s", report.Status, report.Summary)
	}
}

func TestSlowWritesOfASecretAloneConvictEtcdOnlyWithoutAKMSPlugin(t *testing.T) {
	for check, want := range map[string]Status{"etcd": Slow, "kms-providers": Unknown} {
		s := healthyRun()
		s.Readiness = []evidence.ReadyCheck{{Name: check}}
		s.stores("secrets", 1900*ms)
		if report := Judge(&s.Run); statusOfStage(report, stage.Etcd) != want || report.Status != Slow {
			t.Errorf("where /readyz lists %s, etcd is %s: %s", check, statusOfStage(report, stage.Etcd), report.Summary)
		}
	}
}

func TestAdmissionThatIsSlowAtTimesKeepsRealWritesFromBlamingStorage(t *testing.T) {
	const delay = 1800 * ms
	for name, c := range map[string]struct {
		admitted            string
		configMaps, secrets time.Duration
		storage             stage.ID
		want                Status
	}{
		"the Secrets were committed quickly":       {"configmaps", delay, 5 * ms, stage.Etcd, OK},
		"slow Secrets then show no slow commit":    {"configmaps", delay, delay, stage.Etcd, Unknown},
		"it could have held up both Secret writes": {"secrets", 5 * ms, delay, stage.Encryption, Unknown},
		"it was seen on another resource":          {"pods", delay, delay, stage.Etcd, Slow},
		"it is much shorter than the writes":       {"configmaps", 3 * delay, 3 * delay, stage.Etcd, Slow},
	} {
		s := healthyRun()
		s.Readiness = []evidence.ReadyCheck{{Name: "kms-providers"}}
		for try, took := range []time.Duration{delay, 2 * ms, delay, 2 * ms, delay, 2 * ms, delay} {
			s.later(10+3*try, evidence.ProbeStale, "update", 409, took).Access = evidence.Access{Verb: "patch", Resource: c.admitted}
			s.later(10+3*try, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
		}
		s.stores("configmaps", c.configMaps)
		s.stores("secrets", c.secrets)
		report := Judge(&s.Run)
		if got := statusOfStage(report, c.storage); got != c.want || statusOfStage(report, stage.Mutating) != Slow {
			t.Errorf("where %s, %s is %s: %s", name, c.storage, got, report.Summary)
		}
	}
}

func TestDryRunsThatMayWaitBehindSlowCommitsDoNotClearEtcd(t *testing.T) {
	const delay = 1800 * ms
	s := healthyRun()
	s.later(8, evidence.ProbeUncachedRead, "uncached read", 404, delay)
	for try, took := range []time.Duration{delay, 2 * ms, delay, 2 * ms, delay, 2 * ms, delay} {
		s.later(10+3*try, evidence.ProbeStale, "update", 409, took).Access = evidence.Access{Verb: "patch", Resource: "configmaps"}
		s.later(12+3*try, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
	}
	s.stores("configmaps", delay)
	if report := Judge(&s.Run); report.Cause == nil || report.Cause.Stage != stage.Etcd {
		t.Errorf("got %s %s", report.Status, report.Summary)
	}
}

func TestASlowFirstReadyzConvictsTheKMSPluginOnlyIfNoReadWasAsSlow(t *testing.T) {
	for read, blamed := range map[time.Duration]bool{2 * ms: true, 1500 * ms: false} {
		s := healthyRun()
		s.Readiness = []evidence.ReadyCheck{{Name: "kms-providers"}}
		s.probe(evidence.ProbeReady, "/readyz", 200, 3*time.Second)
		s.later(5, evidence.ProbeReady, "/readyz", 200, 4*ms)
		s.later(5, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
		s.later(6, evidence.ProbeUncachedRead, "uncached read", 404, read)
		report := Judge(&s.Run)
		if got := slices.ContainsFunc(report.Findings, func(f Finding) bool { return f.ID == "encryption-slow" }); got != blamed {
			t.Errorf("beside a read of %s, the KMS plugin is blamed: %t; %s", read, got, report.Summary)
		}
	}
}

func TestOneSlowReadDoesNotConvictEtcdOfASlowDryRun(t *testing.T) {
	const delay = 1300 * ms
	for name, c := range map[string]struct {
		review time.Duration
		cause  string
	}{
		"with a quick authorizer": {ms, "time-unattributed"},
		"with one that is slow":   {delay, "authz-slow"},
	} {
		s := healthyRun()
		s.probe(evidence.ProbeWhoAmI, "identity review", 201, ms)
		s.later(2, evidence.ProbeUncachedRead, "uncached read", 404, delay)
		for _, second := range []int{4, 8} {
			s.later(second, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
			s.later(second, evidence.ProbeAuthorizers, "access review", 201, c.review)
			s.later(second, evidence.ProbeCreate, "pod create", 201, delay)
		}
		report := Judge(&s.Run)
		if report.Cause == nil || report.Cause.ID != c.cause || statusOfStage(report, stage.Etcd) == Slow {
			t.Errorf("%s, etcd is %s: %s", name, statusOfStage(report, stage.Etcd), report.Summary)
		}
		// A slow webhook would look the same.
		for _, phase := range []stage.ID{stage.Mutating, stage.Validating} {
			if got := statusOfStage(report, phase); got != Unknown {
				t.Errorf("%s, %s is %s: %s", name, phase, got, report.Summary)
			}
		}
	}
}

func TestAReadAsSlowAsADryRunKeepsEtcdACandidateEvenBesideAStall(t *testing.T) {
	for read, want := range map[time.Duration]Status{500 * ms: Slow, 1500 * ms: Unknown} {
		s := healthyRun()
		s.later(1, evidence.ProbeControl, "/api", 200, ms)
		s.later(2, evidence.ProbeControl, "/api", 200, 500*ms)
		s.later(2, evidence.ProbeUncachedRead, "uncached read", 404, read)
		for _, second := range []int{4, 8, 12} {
			s.later(second, evidence.ProbeUncachedRead, "uncached read", 404, 2*ms)
			s.later(second, evidence.ProbeStale, "configmap update", 409, 1500*ms)
			s.later(second+1, evidence.ProbeControl, "/api", 200, ms)
		}
		if report := Judge(&s.Run); statusOfStage(report, stage.Mutating) != want || report.Status != Slow {
			t.Errorf("beside a read of %s, mutating admission is %s: %s", read, statusOfStage(report, stage.Mutating), report.Summary)
		}
	}
}
