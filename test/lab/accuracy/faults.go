package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// faultKind is a fault that can be switched on and off while the apiserver runs.
type faultKind struct {
	name    string
	stage   stage.ID
	webhook string
	// possible is false where the fault would not touch the user, or no harmless probe or metric could show it. Nil is always.
	possible   func(draw) bool
	needsWrite bool
	// fails is true for a fault with no delay to draw. Its error comes after failsAfter.
	fails      bool
	failsAfter time.Duration
	// blocks is true where none of the user's requests gets past it, so that it hides a second fault.
	blocks bool
	// begin breaks the thing until the draw ends.
	begin func(*staging, fault)
}

// The faulty webhooks' names sort between those of the innocents, so that neither first nor last is a good guess.
const (
	mutator   = "inject.example.com"
	validator = "limits.example.com"
)

var innocents = []struct {
	mutating bool
	lab.Webhook
}{
	{true, lab.Webhook{Name: "defaults.example.com", Resources: []string{"pods", "configmaps"}}},
	{false, lab.Webhook{Name: "images.example.com", Resources: []string{"pods", "deployments.apps"}}},
	{true, lab.Webhook{Name: "owner.example.com", Resources: []string{"pods", "deployments.apps"}}},
	{false, lab.Webhook{Name: "quota.example.com", Resources: []string{"pods", "configmaps"}}},
}

// faultKinds begin in this order: first those that are set up through the API, and then those that would slow that down.
var faultKinds = []faultKind{
	{name: "slow-mutating-webhook", stage: stage.Mutating, webhook: mutator, begin: slowWebhook},
	{name: "slow-validating-webhook", stage: stage.Validating, webhook: validator, begin: slowWebhook},
	{name: "mutating-webhook-slow-at-times", stage: stage.Mutating, webhook: mutator, begin: webhookSlowAtTimes},
	{name: "dead-mutating-webhook", fails: true, stage: stage.Mutating, webhook: mutator, begin: deadWebhook},
	{name: "dead-validating-webhook", fails: true, stage: stage.Validating, webhook: validator, begin: deadWebhook},
	{name: "flaky-validating-webhook", fails: true, stage: stage.Validating, webhook: validator, begin: flakyWebhook},
	{name: "dead-fail-open-webhook", fails: true, stage: stage.Validating, webhook: validator, possible: draw.seesMetrics, begin: deadOpenWebhook},
	{name: "hung-fail-open-webhook", fails: true, failsAfter: 2 * time.Second, stage: stage.Mutating, webhook: mutator, begin: hungOpenWebhook},
	{name: "dead-controller-manager", fails: true, stage: stage.Watch, possible: isAdmin, begin: deadControllerManager},
	{name: "dead-apiservice", fails: true, stage: stage.Aggregation, begin: func(s *staging, _ fault) { scenario.DeadAPIService(s.Lab) }},
	{name: "queued", stage: stage.FlowControl, begin: func(s *staging, f fault) { s.fillSeat(scenario.Queueing, f.Delay/2) }},
	{name: "throttled", fails: true, blocks: true, stage: stage.FlowControl, begin: func(s *staging, _ fault) { s.fillSeat(scenario.Rejecting, time.Minute) }},

	{name: "slow-token-webhook", stage: stage.Authn, possible: hasToken, begin: func(s *staging, f fault) { s.turn(&s.authn.Delay, f.Delay) }},
	{name: "dead-token-webhook", fails: true, blocks: true, failsAfter: webhookRetries, stage: stage.Authn, possible: hasToken, begin: func(s *staging, _ fault) { s.takeDown(s.authn) }},
	{name: "slow-authorizer", stage: stage.Authz, begin: func(s *staging, f fault) { s.turn(&s.authz.Delay, f.Delay) }},
	{name: "dead-authorizer", fails: true, failsAfter: webhookRetries, stage: stage.Authz, begin: func(s *staging, _ fault) { s.takeDown(s.authz) }},
	{name: "dead-kms", fails: true, stage: stage.Encryption, needsWrite: true, begin: func(s *staging, _ fault) { s.takeDown(s.kms) }},
	{name: "slow-kms", stage: stage.Encryption, needsWrite: true, begin: func(s *staging, f fault) { s.turn(&s.kms.Delay, f.Delay) }},
	{name: "slow-etcd", stage: stage.Etcd, begin: slowEtcd},
	{name: "slow-commits", stage: stage.Etcd, needsWrite: true, begin: slowCommits},
	{name: "slow-etcd-for-one-apiserver", stage: stage.Etcd, possible: isBalanced, begin: slowEtcdForOne},
	{name: "slow-audit", stage: stage.Audit, possible: isAudited, begin: slowAudit},
	{name: "audit-events-lost", fails: true, stage: stage.Audit, possible: seesAuditMetrics, begin: func(s *staging, _ fault) { s.takeDown(s.audit) }},
	{name: "late-watch", stage: stage.Watch, needsWrite: true, possible: hasOneAPIServer, begin: lateWatch},
	{name: "untrusted-certificate", fails: true, blocks: true, stage: stage.TLS, begin: func(s *staging, _ fault) { s.Client.CA = s.NewAuthority("old-ca").PEM }},
	{name: "one-backend-untrusted", fails: true, stage: stage.TLS, begin: oneBackendUntrusted},
	{name: "one-backend-dead", fails: true, stage: stage.Network, begin: func(s *staging, _ fault) { s.oneBackendIs(lab.ClosedPort) }},
	{name: "slow-link", stage: stage.Network, begin: func(s *staging, f fault) { s.Link(lab.Distant(f.Delay)) }},
}

func hasToken(d draw) bool         { return d.Token }
func isBalanced(d draw) bool       { return d.Path == balancer }
func hasOneAPIServer(d draw) bool  { return d.Path != balancer }
func isAdmin(d draw) bool          { return d.User == admin }
func isAudited(d draw) bool        { return d.Audit != auditNothing }
func seesAuditMetrics(d draw) bool { return isAudited(d) && d.seesMetrics() }

// The apiserver tries a failing token or authorization webhook again for about this long.
const webhookRetries = 4500 * time.Millisecond

const closedURL = "https://" + lab.ClosedPort

func slowWebhook(s *staging, f fault)     { s.install(f, lab.Webhook{Delay: f.Delay}) }
func deadWebhook(s *staging, f fault)     { s.install(f, lab.Webhook{URL: closedURL}) }
func deadOpenWebhook(s *staging, f fault) { s.install(f, lab.Webhook{URL: closedURL, FailOpen: true}) }
func hungOpenWebhook(s *staging, f fault) {
	s.install(f, lab.Webhook{Delay: time.Hour, Timeout: 2, FailOpen: true})
}

// webhookSlowAtTimes is a webhook with one slow replica of two.
func webhookSlowAtTimes(s *staging, f fault) {
	var calls atomic.Int64
	s.install(f, lab.Webhook{Observe: func(ctx context.Context, _ *admissionv1.AdmissionRequest) {
		if calls.Add(1)%2 == 0 {
			lab.Sleep(ctx, f.Delay)
		}
	}})
}

// flakyWebhook is a webhook with one broken replica of two.
func flakyWebhook(s *staging, f fault) {
	var calls atomic.Int64
	s.install(f, lab.Webhook{URL: s.Serve(lab.Reviewer(func(_ context.Context, review *admissionv1.AdmissionReview) error {
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if calls.Add(1)%2 == 0 {
			return errors.New("this replica is broken")
		}
		return nil
	}))})
}

// deadControllerManager leaves the Lease that one would. A real one would take longer to start than a draw takes.
func deadControllerManager(s *staging, _ fault) {
	s.DeleteLater("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager")
	s.Apply(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kube-controller-manager, namespace: kube-system}
spec: {holderIdentity: control-plane-1, leaseDurationSeconds: 15, renewTime: "` + time.Now().Add(-4*time.Minute).UTC().Format(metav1.RFC3339Micro) + `"}`)
}

func lateWatch(s *staging, f fault) { s.turn(s.events, f.Delay) }

func oneBackendUntrusted(s *staging, _ fault) {
	stranger := s.ServeAs(s.NewAuthority("new-ca").Issue(lab.Validity{}, "kube-apiserver"), http.NotFoundHandler())
	s.oneBackendIs(strings.TrimPrefix(stranger, "https://"))
}

// oneBackendIs has a balancer give every third connection to another address, beginning at a turn that the seed picks.
func (s *staging) oneBackendIs(address string) {
	backends := slices.Repeat([]string{strings.TrimPrefix(s.Client.Server, "https://")}, balanced)
	backends[s.Seed%balanced] = address
	s.Client.Server = "https://" + s.Relay(nil, backends...)
}

func slowEtcd(s *staging, f fault) {
	for _, link := range s.etcd {
		s.turn(&link.Requests, f.Delay)
	}
}

func slowCommits(s *staging, f fault) {
	for _, link := range s.etcd {
		s.turn(&link.Commits, f.Delay)
	}
}

func slowEtcdForOne(s *staging, f fault) { s.turn(&s.etcd[s.Seed%balanced].Requests, f.Delay) }

func slowAudit(s *staging, f fault) {
	if s.Audit == auditEverything {
		// Each request waits for two events.
		f.Delay /= 2
	}
	s.turn(&s.audit.Delay, f.Delay)
}

func (s *staging) install(f fault, w lab.Webhook) {
	w.Name, w.Resources, w.Timeout = f.Webhook, []string{f.Resource}, cmp.Or(w.Timeout, 10)
	if f.Stage == stage.Mutating {
		s.Mutating(scenario.Tidy(w))
	} else {
		s.Validating(scenario.Tidy(w))
	}
}

func (s *staging) turn(knob *lab.Knob, delay time.Duration) {
	knob.Set(delay)
	s.T.Cleanup(func() { knob.Set(0) })
}

func (s *staging) takeDown(backend *lab.Backend) {
	backend.Down.Store(true)
	s.T.Cleanup(func() { backend.Down.Store(false) })
}

func (s *staging) fillSeat(whenFull string, hold time.Duration) {
	scenario.OneSeatLevel(s.Lab, whenFull)
	for _, address := range s.apiservers {
		scenario.FillSeat(s.At(address), 3, hold)
	}
}
