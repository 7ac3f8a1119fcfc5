package scenario

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// thirdCalls gives every third call about an object to a bad replica, which waits for delay or else fails.
// The first call is a good one, so that a single try would miss the fault.
func thirdCalls(delay time.Duration, install func(lab.Webhook) func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		var calls counters
		install(lab.Webhook{URL: l.Serve(lab.Reviewer(func(ctx context.Context, review *admissionv1.AdmissionReview) error {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			switch {
			case calls.next(review.Request.Name)%3 != 0:
			case delay > 0:
				lab.Sleep(ctx, delay)
			default:
				return errors.New("this replica is broken")
			}
			return nil
		}))})(l)
	}
}

// counters count by key, so that the order of requests that run at once changes nothing.
type counters struct{ byKey sync.Map }

func (c *counters) next(key string) int64 {
	count, _ := c.byKey.LoadOrStore(key, new(atomic.Int64))
	return count.(*atomic.Int64).Add(1)
}

// slowMember delays one read of a ConfigMap in three, as one slow member of an etcd cluster does.
func slowMember(l *lab.Lab) {
	var reads atomic.Int64
	l.ProxyEtcdReads(func(ctx context.Context, request []byte) {
		if bytes.Contains(request, []byte("/configmaps/default/")) && reads.Add(1)%3 == 0 {
			lab.Sleep(ctx, slow)
		}
	})
	amongFast(lab.Webhook{})(l)
}

var flaky = []Scenario{
	{
		Name: "flaky-webhook", Cause: Finding{"webhook-error", stage.Validating, policy}, Says: []string{"attempts"},
		Stage: thirdCalls(0, validator),
	},
	{
		Name: "flaky-webhook-as-developer", Cause: Finding{"webhook-error", stage.Mutating, injector},
		Stage: then(thirdCalls(0, amongFast), developer),
	},
	{
		Name: "webhook-slow-at-times", Cause: Finding{"webhook-slow", stage.Validating, policy}, Says: []string{"attempts"},
		Stage: thirdCalls(slow, validator),
	},
	{
		Name: "webhook-slow-at-times-as-developer", Cause: Finding{"admission-slow", stage.Mutating, ""},
		Stage: then(thirdCalls(slow, amongFast), developer),
	},
	{
		Name: "flaky-webhook-beside-a-slow-one", Cause: Finding{"webhook-error", stage.Validating, policy},
		Also: []Finding{{"webhook-slow", stage.Mutating, injector}},
		Stage: then(thirdCalls(0, validator), func(l *lab.Lab) {
			l.Mutating(Tidy(lab.Webhook{Name: injector, Resources: []string{"deployments.apps"}, Delay: slow}))
		}),
	},
	{Name: "webhook-hangs-at-times", Cause: Finding{"webhook-timeout", stage.Validating, policy}, Stage: thirdCalls(time.Hour, validator)},
	{Name: "etcd-slow-at-times", Cause: Finding{"etcd-slow", stage.Etcd, "etcd"}, Stage: slowMember},
}
