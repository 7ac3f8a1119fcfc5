package scenario

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Repeated reports whether s looks like trouble to a careless tool, and is run many times to show that it raises no alarm.
func (s Scenario) Repeated() bool {
	return slices.ContainsFunc(healthy, func(h Scenario) bool { return h.Name == s.Name })
}

func pastOutage(l *lab.Lab) {
	var broken atomic.Bool
	validator(lab.Webhook{Resources: []string{"configmaps"}, Timeout: 2, Observe: func(ctx context.Context, _ *admissionv1.AdmissionRequest) {
		if broken.Load() {
			<-ctx.Done()
		}
	}})(l)
	broken.Store(true)
	other := l.Caller(l.Client)
	var victims sync.WaitGroup
	for range 20 {
		victims.Go(func() {
			other.Send(context.Background(), http.MethodPost, configMaps, `{"metadata":{"generateName":"victim-"}}`)
		})
	}
	victims.Wait()
	broken.Store(false)
}

var healthy = []Scenario{
	{Name: "healthy", Core: true, Says: []string{"detects conflicts"}, Stage: amongFast(lab.Webhook{})},
	{
		Name: "policy-refuses-sample", Says: []string{"refuses our test"},
		Stage: validator(on(lab.Webhook{Deny: "etcdserver: a team label is required"}, "pods", "configmaps", "deployments.apps")),
	},
	{
		Name:  "restricted-namespace",
		Stage: then(start, apply(restricted), developer),
	},
	{
		Name: "read-only-user", Core: true, Says: []string{"needs create configmaps"},
		Stage: func(l *lab.Lab) {
			l.Start().Grant("ana", "default", lab.Rule("get,list,watch", "", "configmaps,pods,events"))
			l.Client = l.User("ana")
		},
	},
	{Name: "user-without-roles", Stage: func(l *lab.Lab) { l.Client = l.Start().User("ana") }},
	{Name: "outage-over", Says: []string{"since the apiserver started", "--window"}, Stage: pastOutage},
	{
		Name: "long-watches",
		Stage: func(l *lab.Lab) {
			other := l.Caller(l.Start().Client)
			l.Traffic(20, 0, func(ctx context.Context) {
				other.Send(ctx, http.MethodGet, configMaps+"?watch=true&timeoutSeconds=2", "")
			})
		},
	},
	{Name: "ordinary-conflicts", Stage: func(l *lab.Lab) { conflicts(l.Start(), 10) }},
	{Name: "busy", Stage: then(amongFast(lab.Webhook{}), busy)},
	{Name: "one-seat", Stage: then(func(l *lab.Lab) { oneSeat(l, Rejecting) }, operator)},
	{
		Name: "distant", Also: []Finding{{"network-slow", stage.Network, ""}},
		Stage: func(l *lab.Lab) { l.Start().Link(lab.Distant(250 * time.Millisecond)) },
	},
	{
		Name: "two-apiservers",
		Stage: func(l *lab.Lab) {
			pastOutage(l)
			balance(l, l.AddAPIServer())
		},
	},
}
