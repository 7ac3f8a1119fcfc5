package diagnose

import (
	"slices"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var judgeCases = []struct {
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
	{"commits that are a little slower than every read", func(s *sketch) {
		s.Probes[2].Elapsed = 2000 * ms
		s.counted(observed(etcdUpdates, 2.1, 2.1, 2.1), observed(etcdGets, mix(14, 0)...))
	}, Slow, []string{"etcd-slow"}},
	{"commits that are much slower than every read", func(s *sketch) {
		s.Probes[2].Elapsed = 2000 * ms
		s.counted(observed(etcdUpdates, 5, 5, 5), observed(etcdGets, mix(14, 0)...))
	}, Slow, []string{"etcd-commit-slow"}},
	{"slow lists", func(s *sketch) {
		s.counted(observed(evidence.Labels{Family: evidence.EtcdTime, Operation: "list"}, mix(30, 0)...))
	}, OK, nil},
	{"slow commits only in history", func(s *sketch) {
		s.counted()
		s.Metrics.SinceStart = []evidence.Series{observed(etcdUpdates, mix(50, 0)...)}
	}, OK, nil},
	{"a webhook's 429 to an eviction", func(s *sketch) {
		s.evicts(429, `admission webhook "hook.example.com" denied the request: migrating`, evidence.Budget{})
	}, Warn, []string{"eviction-deferred"}},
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
	{"slow on three occasions", func(s *sketch) { s.bursts(stall, 1, 0, 1, 1) }, Slow, []string{"time-unattributed"}},
	{"the same behind a gateway, with no control beside it", func(s *sketch) {
		s.Probes[0].Dial.ClientCAs = nil
		s.bursts(stall, 1, 0, 1, 1)
	}, Warn, []string{"time-unattributed"}},
	{"two stalls that met six tries", func(s *sketch) { s.bursts(stall, 4, 0, 2, 0) }, OK, nil},
	{"one long wait that ended in an error", func(s *sketch) {
		s.bursts(func(p *evidence.Probe) { refuse(p); p.Elapsed = 10 * time.Second }, 1)
	}, Fail, []string{"webhook-unreachable"}},
	{"an error that nothing knows", func(s *sketch) { s.refused(500, "out of cheese") }, Fail, []string{"request-failed"}},
	{"a fault off the path yields to one on it", func(s *sketch) {
		s.APIServices = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}
		s.slowCreates()
	}, Fail, []string{"admission-slow", "apiservice-unavailable"}},
	{"an ignored fault yields to one off the path", func(s *sketch) {
		s.APIServices, s.Settings.Ignore = []evidence.APIService{{Name: "v1.example.com", Unavailable: true}}, []string{"admission-slow"}
		s.slowCreates()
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
		s.Metrics = &evidence.Metrics{SinceStart: []evidence.Series{{Labels: evidence.Labels{Family: evidence.EtcdSize}, Value: 1.9 * (1 << 30)}}}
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
	{"two stages that are slow only together", func(s *sketch) {
		s.creates(1300*ms, 1300*ms)
		s.probe(evidence.ProbeInvalid, "pod create", 422, 700*ms)
	}, Slow, []string{"stages-add-up", "admission-slow"}},
	{"a webhook that fails closed on one endpoint", func(s *sketch) {
		service := evidence.ServicePort{Namespace: "policy", Name: "hook", Port: 443}
		s.Webhooks = []evidence.Webhook{{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating, Name: "hook.example.com"}, Service: &service}}
		s.Backends = []evidence.Backend{{Namespace: "policy", Name: "hook", Endpoints: 1, Ready: 1}}
	}, Warn, []string{"webhook-single-endpoint"}},
	{"slow requests of other clients that no stage's timer shows", func(s *sketch) {
		s.counted(observed(evidence.Labels{Family: evidence.RequestTime, Operation: "PUT"}, mix(10, 40)...))
	}, Warn, []string{"others-unexplained"}},
	{"errors of other clients that no stage counts", func(s *sketch) {
		s.counted(evidence.Series{Labels: evidence.Labels{Family: evidence.Requests, Resource: "pods", Outcome: "500"}, Value: 10})
	}, Warn, []string{"others-unexplained"}},
	{"slow requests of other clients that slow commits explain", func(s *sketch) {
		s.counted(observed(evidence.Labels{Family: evidence.RequestTime, Operation: "PUT"}, mix(10, 40)...), observed(etcdUpdates, mix(10, 40)...))
	}, Slow, []string{"etcd-commit-slow"}},
	{"failing lists", func(s *sketch) {
		s.counted(evidence.Series{Labels: evidence.Labels{Family: evidence.Unsuccessful, Operation: "LIST", Resource: "pods", Outcome: "504"}, Value: 5})
	}, Fail, []string{"lists-failing"}},
	{"a slow list that was named", func(s *sketch) { s.lists(2*time.Second, 40<<20) }, Slow, []string{"read-slow"}},
	{"a canary that could not be deleted", func(s *sketch) {
		s.Canaries = []evidence.Canary{{Resource: "configmaps", Name: "canary", Left: "the delete got 500"}}
	}, Warn, []string{"canary-left"}},
	{"a dryRun that is lost on the way", func(s *sketch) { s.DryRuns.Lost = "a check was accepted" }, Fail, []string{"dry-run-dropped"}},
	{"no sign that a dryRun arrives", func(s *sketch) { s.DryRuns.Unconfirmed = "a check got 403" }, Warn, []string{"dry-run-unconfirmed"}},
}

func TestJudge(t *testing.T) {
	for _, c := range judgeCases {
		t.Run(c.name, func(t *testing.T) {
			s := healthyRun()
			if c.spoil(s); c.status == OK {
				s.writesPass()
			}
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
		if row.Status != Unknown || row.Partial != (row.ID == "etcd") {
			t.Errorf("with reads only: %+v", row)
		}
	}
}

func TestEncryptionRowClaimsOnlyWhatWasSeen(t *testing.T) {
	storeSecret := func(s *sketch) {
		s.probe(evidence.ProbeWrite, "secret create", 201, ms).Access = evidence.Access{Verb: "create", Resource: "secrets"}
		s.counted()
	}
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
		}, Unknown, "not tested: add --write"},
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
	s.writesPass()
	s.Webhooks = []evidence.Webhook{{WebhookRef: evidence.WebhookRef{Phase: evidence.Validating, Name: "warden.gke.io"}, Managed: true, CABundle: []evidence.Certificate{
		{NotBefore: noon.AddDate(-1, 0, 0), NotAfter: noon.Add(time.Hour)},
	}}}
	if report := Judge(&s.Run); report.Status != OK || len(report.Findings) != 0 || len(report.ManagedHazards) != 1 {
		t.Errorf("%+v", report)
	}
}
