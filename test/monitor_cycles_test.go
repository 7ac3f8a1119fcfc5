package test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/internal/gather/rounds"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// stepped is a monitor that makes a cycle only when told to, so that cycles can be counted on a busy machine.
type stepped struct {
	t       *testing.T
	config  *rest.Config
	options rounds.Options
	prober  rounds.Monitor
	monitor *monitor.Monitor
	// idle is sent to between cycles, and proceed lets the next one begin.
	idle, proceed chan struct{}
	// faults and runs are those of the last cycle. A busy machine makes true warnings, so those are left out.
	faults []monitor.Change
	runs   []*evidence.Run
}

func startStepped(t *testing.T, l *lab.Lab, client lab.Client) *stepped {
	s := &stepped{t: t, config: l.RESTConfig(client), idle: make(chan struct{}, 1), proceed: make(chan struct{})}
	s.options.WarnAfter = evidence.DefaultSlowAfter
	m := &monitor.Monitor{Targets: []monitor.Target{{Context: "lab", Source: s}}, Interval: time.Microsecond, Started: func(monitor.State) {}}
	s.monitor = m
	m.Announce = func(c *monitor.Change) error {
		if c.Finding.Status != diagnose.Warn {
			s.faults = append(s.faults, *c)
		}
		return nil
	}
	go func() {
		defer close(s.idle)
		defer s.prober.Close()
		_, _ = m.Run(t.Context())
	}()
	t.Cleanup(func() { <-s.idle })
	<-s.idle
	return s
}

func (s *stepped) Full(ctx context.Context) (*evidence.Run, error) {
	run, err := s.prober.Full(ctx, s.config, s.options)
	s.runs = append(s.runs, run)
	return run, err
}

func (s *stepped) Light(ctx context.Context) (*evidence.Run, bool) {
	s.idle <- struct{}{}
	select {
	case <-s.proceed:
	case <-ctx.Done():
	}
	run, outdated := s.prober.Light(ctx)
	if run != nil {
		s.runs = append(s.runs, run)
	}
	return run, outdated
}

func (s *stepped) cycle() []monitor.Change {
	s.faults, s.runs = nil, nil
	s.proceed <- struct{}{}
	<-s.idle
	return s.faults
}

// hears wants one change within so many cycles, and no other before it.
func (s *stepped) hears(within int, step monitor.Step, check string) monitor.Change {
	s.t.Helper()
	for n := range within {
		if changes := s.cycle(); len(changes) == 1 && changes[0].Step == step && changes[0].Finding.ID == check {
			s.t.Logf("%s %s in cycle %d: %s", check, step, n+1, changes[0].Finding.Summary)
			return changes[0]
		} else if len(changes) > 0 {
			s.t.Fatalf("waiting until %s %s, heard %+v", check, step, changes)
		}
	}
	for _, run := range s.runs {
		s.t.Log("the last cycle saw:", diagnose.Judge(run).Summary)
	}
	s.t.Fatalf("not heard in %d cycles: %s %s", within, check, step)
	return monitor.Change{}
}

func (s *stepped) silentFor(cycles int) {
	s.t.Helper()
	for range cycles {
		if changes := s.cycle(); len(changes) > 0 {
			s.t.Fatalf("heard %+v", changes)
		}
	}
}

// staysLight wants every one of some cycles to be one small run on the connection that there was.
// A cycle in which a busy machine delayed a request is rightly larger, so it and the next one do not count.
func (s *stepped) staysLight(cycles, requests int) {
	s.t.Helper()
	const spareCycles = 10
	checked, delayedBefore := 0, false
	for range cycles + spareCycles {
		s.silentFor(1)
		light := s.runs[0]
		delayed := slices.ContainsFunc(light.Probes, func(p evidence.Probe) bool { return p.Elapsed >= s.options.WarnAfter })
		excused := delayed || delayedBefore
		if delayedBefore = delayed; excused {
			continue
		}
		dialled := slices.ContainsFunc(light.Probes, func(p evidence.Probe) bool { return p.Dial != nil && p.Start.After(light.Started) })
		if len(s.runs) > 1 || dialled || light.Requests > requests {
			s.t.Errorf("a cycle made %d runs; the first sent %d requests, and dialled=%v", len(s.runs), light.Requests, dialled)
		}
		if checked++; checked == cycles {
			return
		}
	}
	s.t.Errorf("only %d of %d cycles had no delay", checked, cycles+spareCycles)
}

// moody is a webhook's server whose behaviour can be changed. It is given the number of each call.
type moody struct {
	calls atomic.Int64
	mood  atomic.Pointer[func(ctx context.Context, call int64) error]
}

var errBroken = errors.New("this replica is broken")

func (m *moody) set(mood func(context.Context, int64) error) {
	m.calls.Store(0)
	m.mood.Store(&mood)
}

func (m *moody) mend()     { m.mood.Store(nil) }
func (m *moody) breakAll() { m.set(func(context.Context, int64) error { return errBroken }) }

func (m *moody) slowDown() {
	m.set(func(ctx context.Context, _ int64) error { lab.Sleep(ctx, 1200*time.Millisecond); return nil })
}

func (m *moody) failEvery(n int64) {
	m.set(func(_ context.Context, call int64) error {
		if call%n == 0 {
			return errBroken
		}
		return nil
	})
}

func (m *moody) serve(l *lab.Lab) string {
	return l.Serve(lab.Reviewer(func(ctx context.Context, review *admissionv1.AdmissionReview) error {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if mood := m.mood.Load(); mood != nil {
			return (*mood)(ctx, m.calls.Add(1))
		}
		return nil
	}))
}

const moodyWebhook = "policy.example.com"

func TestAFaultIsAnnouncedOnceAndSoIsItsEnd(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	s := startStepped(t, l, l.Client)
	s.silentFor(1)
	s.staysLight(4, 18)

	var server moody
	server.breakAll()
	l.Validating(lab.Webhook{Name: moodyWebhook, Resources: []string{"services"}, URL: server.serve(l), Timeout: 5})
	if began := s.hears(2, monitor.Began, "webhook-error"); began.Finding.Culprit != moodyWebhook {
		t.Errorf("a new webhook: %+v", began.Finding)
	}
	s.staysLight(3, 33)
	server.slowDown()
	s.hears(2, monitor.Changed, "webhook-slow")
	server.mend()
	s.hears(3, monitor.Ended, "webhook-slow")
	s.staysLight(4, 19)

	server.set(func(ctx context.Context, call int64) error {
		if call == 1 {
			<-ctx.Done()
		}
		return nil
	})
	s.silentFor(5)
}

func TestOneFailureInTwentyIsCaughtAndHeld(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	var server moody
	l.Mutating(lab.Webhook{Name: moodyWebhook, URL: server.serve(l)})
	// This user has no metrics, so only the probes can add up.
	l.Grant("dev", "default", lab.Rule("get,list,create,patch", ",apps", "configmaps,pods,deployments"))
	s := startStepped(t, l, l.User("dev"))
	s.silentFor(2)

	server.failEvery(20)
	began := s.hears(30, monitor.Began, "webhook-error")
	if cause := diagnose.Judge(began.Run).Cause; cause == nil || cause.Culprit != moodyWebhook || cause.Summary != began.Finding.Summary {
		t.Errorf("its run is judged as %+v", cause)
	}
	s.silentFor(30)
	server.mend()
	s.hears(60, monitor.Ended, "webhook-error")
	s.silentFor(3)
}

func TestAFaultWhoseCauseIsGoneEndsInTwoCycles(t *testing.T) {
	t.Parallel()
	shared := planes.New(t).Start()
	// Otherwise a fault this irregular would stay open for eight cycles or more.
	for name, patch := range map[string]string{
		"deleted":           "",
		"given other rules": `[{"op":"replace","path":"/webhooks/0/rules/0/resources","value":["widgets"]}]`,
		"given a selector":  `[{"op":"add","path":"/webhooks/0/namespaceSelector","value":{"matchLabels":{"policy":"on"}}}]`,
	} {
		t.Run("a webhook is "+name, func(t *testing.T) {
			l := shared.With(t)
			var server moody
			l.Validating(lab.Webhook{Name: moodyWebhook, URL: server.serve(l)})
			configurations := l.Admin.AdmissionregistrationV1().ValidatingWebhookConfigurations()
			defer func() { _ = configurations.Delete(t.Context(), "policy", metav1.DeleteOptions{}) }()
			s := startStepped(t, l, l.Client)
			s.silentFor(1)

			server.failEvery(2)
			s.hears(10, monitor.Began, "webhook-error")
			if patch == "" {
				l.Must(configurations.Delete(t.Context(), "policy", metav1.DeleteOptions{}))
			} else {
				_, err := configurations.Patch(t.Context(), "policy", types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
				l.Must(err)
			}
			// The apiserver learns of the change through a watch.
			l.Eventually("the webhook is no longer called", func(ctx context.Context) bool {
				before := server.calls.Load()
				l.Caller(l.Client).Send(ctx, http.MethodPost, "/api/v1/namespaces/default/configmaps?dryRun=All", `{"metadata":{"name":"c"}}`)
				return server.calls.Load() == before
			})
			// The first cycle still counts the failures from before the change.
			s.hears(3, monitor.Ended, "webhook-error")
			s.silentFor(2)
		})
	}
}

func TestAStallOfEtcdEndsInTwoCycles(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	s := startStepped(t, l, l.Client)
	s.silentFor(2)
	patient := s.options.Timeout
	// A new prober begins with a full run, and so takes the shorter timeout.
	s.prober.Close()
	s.prober, s.options.Timeout = rounds.Monitor{}, 3*time.Second
	l.FreezeEtcd()
	began := s.cycle()
	if len(began) == 0 {
		began = s.cycle()
	}
	if len(began) != 1 || began[0].Finding.Stage != stage.Etcd {
		t.Fatalf("heard %+v", began)
	}
	l.ThawEtcd()
	s.options.Timeout = patient
	s.hears(2, monitor.Ended, began[0].Finding.ID)
}

func TestOtherClientsAreSeenBetweenCycles(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	var server moody
	// No dry run of the monitor's reaches this webhook.
	l.Validating(lab.Webhook{Name: moodyWebhook, Resources: []string{"roles.rbac.authorization.k8s.io"}, URL: server.serve(l)})
	s, other := startStepped(t, l, l.Client), l.Caller(l.Client)
	s.silentFor(2)
	create := func(times int) {
		for range times {
			other.Send(t.Context(), http.MethodPost, "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles?dryRun=All", `{"metadata":{"name":"r"}}`)
		}
	}
	server.failEvery(20)
	for range 2 {
		create(20)
		s.silentFor(1)
	}
	create(20)
	if f := s.hears(1, monitor.Began, "webhook-error").Finding; f.Culprit != moodyWebhook || !strings.Contains(f.Summary, "other clients") {
		t.Errorf("%+v", f)
	}
}

func TestItCarriesOnThroughARestart(t *testing.T) {
	t.Parallel()
	l := lab.Start(t)
	s := startStepped(t, l, l.Client)
	s.silentFor(2)
	start := l.StopAPIServer()
	s.hears(2, monitor.Began, "server-unreachable")
	s.silentFor(1)
	start()
	s.hears(3, monitor.Ended, "server-unreachable")
	s.staysLight(3, 18)
	if run := s.runs[0]; run.Metrics == nil || len(run.Metrics.Probing) == 0 {
		t.Errorf("the new process is not measured: %+v", run.Metrics)
	}
}

// The monitor's own state says how long it would wait after each cycle, so the rate of its requests needs no clock.
func TestServerErrorsGetNoExtraTraffic(t *testing.T) {
	t.Parallel()
	shared := planes.New(t).Start()
	const unavailable = `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"the server is currently unable to handle the request"}`
	for name, c := range map[string]struct {
		code  int
		fails func(r *http.Request, n int64) bool
	}{
		"every request":       {http.StatusServiceUnavailable, func(*http.Request, int64) bool { return true }},
		"all but /version":    {http.StatusServiceUnavailable, func(r *http.Request, _ int64) bool { return r.URL.Path != "/version" }},
		"writes":              {http.StatusGatewayTimeout, func(r *http.Request, _ int64) bool { return r.Method != http.MethodGet }},
		"every third request": {http.StatusBadGateway, func(_ *http.Request, n int64) bool { return n%3 == 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			l := shared.With(t)
			var received atomic.Int64
			var broken atomic.Bool
			l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
				if n := received.Add(1); !broken.Load() || !c.fails(r, n) {
					return false
				}
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(c.code)
				fmt.Fprint(w, unavailable)
				return true
			})
			s := startStepped(t, l, l.Client)
			perInterval := func(cycles int) float64 {
				before, waited := received.Load(), time.Duration(0)
				for range cycles {
					s.cycle()
					waited += s.monitor.States()[0].Interval
				}
				return float64(received.Load()-before) * float64(s.monitor.Interval) / float64(waited)
			}
			s.silentFor(1)
			healthy := perInterval(2)
			broken.Store(true)
			// The first cycle confirms the fault, whatever that takes.
			s.cycle()
			failing := perInterval(4)
			if t.Logf("%.1f requests an interval when healthy, %.1f now", healthy, failing); failing > 1.1*healthy {
				t.Error("the errors drew more traffic")
			}
			if len(s.monitor.States()[0].Findings) == 0 {
				t.Error("nothing was announced")
			}
		})
	}
}
