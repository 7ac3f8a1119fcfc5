package scenario

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// twin sorts before policy.
const twin = "audit.example.com"

var failingOpen = lab.Webhook{URL: refusing.URL, FailOpen: true}

// besideItsTwin installs a validating webhook and a healthy one with the same rules, so that no probe can tell them apart.
func besideItsTwin(w lab.Webhook) func(*lab.Lab) {
	return then(start, install(w), func(l *lab.Lab) { l.Validating(Tidy(lab.Webhook{Name: twin})) })
}

func mayListWebhooks(l *lab.Lab) {
	l.Grant("ana", "", lab.Rule("list", "admissionregistration.k8s.io", "*"))
}

var slowOnRealWrites = validator(lab.Webhook{
	Resources: []string{"configmaps", "secrets"},
	Observe: func(ctx context.Context, r *admissionv1.AdmissionRequest) {
		if !*r.DryRun {
			lab.Sleep(ctx, slow)
		}
	},
})

// badForFourPercent has a webhook delay, or else fail, one in 25 of other clients' real writes.
func badForFourPercent(delay time.Duration) func(*lab.Lab) {
	return func(l *lab.Lab) {
		var writes atomic.Int64
		url := l.Serve(lab.Reviewer(func(ctx context.Context, review *admissionv1.AdmissionReview) error {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			switch {
			case *review.Request.DryRun || writes.Add(1)%25 != 0:
			case delay > 0:
				lab.Sleep(ctx, delay)
			default:
				return errors.New("the cache missed")
			}
			return nil
		}))
		validator(lab.Webhook{Resources: []string{"configmaps"}, URL: url})(l)
		writers(l, 15)
	}
}

// renewLeases has clients give up on each renewal before the webhook does. The apiserver then counts an etcd error.
func renewLeases(l *lab.Lab) {
	const holders = 4
	for i := range holders {
		l.Apply(fmt.Sprintf("apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: leader-%d}", i))
	}
	install(lab.Webhook{Resources: []string{"leases.coordination.k8s.io"}, Delay: time.Hour, Timeout: 3, FailOpen: true})(l)
	holder := l.Caller(l.Client)
	for i := range holders {
		lease := fmt.Sprintf("/apis/coordination.k8s.io/v1/namespaces/default/leases/leader-%d?timeout=1s", i)
		l.Traffic(1, 0, func(ctx context.Context) {
			holder.Send(ctx, http.MethodPatch, lease, fmt.Sprintf(`{"spec":{"holderIdentity":"%d"}}`, time.Now().UnixNano()))
		})
	}
}

// disguised are faults that look like another's, or that are easy to overlook.
var disguised = []Scenario{
	{
		Name: "webhook-hangs-open-on-leases", Args: window, Cause: Finding{"webhook-failing-open", stage.Validating, policy},
		Maybe: []Finding{{"webhook-slow", stage.Validating, policy}}, Stage: then(start, renewLeases),
	},
	{Name: "webhook-slow-on-real-writes", Args: write, Cause: Finding{"webhook-slow", stage.Validating, policy}, Stage: slowOnRealWrites},
	{
		Name: "webhook-slow-on-real-writes-as-developer", Args: write, Cause: Finding{"admission-slow", stage.Validating, ""},
		Stage: then(slowOnRealWrites, developer),
	},
	{
		Name: "slow-namesake-webhook", Cause: Finding{"webhook-slow", stage.Validating, policy},
		Says: []string{"Configuration b-slow"}, NeverSays: []string{"Configuration a-quick", "configuration a-quick"},
		Stage: func(l *lab.Lab) {
			l.Start().Validating(
				Tidy(lab.Webhook{Name: policy, Configuration: "a-quick", Resources: []string{"configmaps"}}),
				Tidy(lab.Webhook{Name: policy, Configuration: "b-slow", Delay: slow}))
		},
	},
	{
		Name: "twin-webhooks-without-metrics", Cause: Finding{Stage: stage.Validating}, Candidates: []string{twin, policy},
		Stage: then(besideItsTwin(lab.Webhook{Delay: slow}), mayListWebhooks, developer),
	},
	{
		Name: "slow-webhook-and-slow-etcd-as-developer", Cause: Finding{"admission-slow", stage.Validating, ""},
		Also:  []Finding{{"etcd-slow", stage.Etcd, "etcd"}},
		Stage: func(l *lab.Lab) { slowEtcd(l, then(install(lab.Webhook{Delay: 2 * slow}), developer)) },
	},
	{
		Name: "dead-apiservice-as-developer", Cause: Finding{"apiservice-unavailable", stage.Aggregation, "v1beta1.metrics.k8s.io"},
		Stage: then(start, DeadAPIService, developer),
	},
	{
		Name: "webhook-slow-on-deletes", Args: write, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Stage: validator(lab.Webhook{
			Resources: []string{"configmaps"}, Operations: []registration.OperationType{registration.Delete}, Delay: 3 * time.Second,
		}),
	},
	{
		Name: "webhook-fails-four-percent", Args: window, Cause: Finding{"webhook-error", stage.Validating, policy},
		Stage: badForFourPercent(0),
	},
	{
		Name: "webhook-delays-four-percent", Args: window, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Stage: badForFourPercent(slow),
	},
	{
		Name: "both-admission-phases-add-up", Cause: Finding{Stage: stage.Mutating, Culprit: injector},
		Maybe: []Finding{{"webhook-slow", stage.Validating, policy}},
		Stage: func(l *lab.Lab) {
			l.Start().Mutating(Tidy(lab.Webhook{Name: injector, Delay: 750 * time.Millisecond}))
			install(lab.Webhook{Delay: 550 * time.Millisecond})(l)
		},
	},
	{
		// The first scrape is late, so quick probes are over before it counts anything.
		Name: "webhook-fails-open-beside-another-fault", Cause: Finding{"webhook-unreachable", stage.Mutating, injector},
		Also:  []Finding{{"webhook-failing-open", stage.Validating, policy}},
		Stage: then(amongFast(refusing), install(on(failingOpen, "services")), slowMetrics(1500*time.Millisecond)),
	},
}
