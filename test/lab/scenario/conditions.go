package scenario

import (
	"context"
	"encoding/binary"
	"net/http"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// busy keeps other clients reading, listing and writing.
func busy(l *lab.Lab) {
	writers(l, 3)
	other := l.Caller(l.Client)
	l.Traffic(2, 30*time.Millisecond, func(ctx context.Context) {
		other.Send(ctx, http.MethodGet, configMaps+"/none", "")
		other.Send(ctx, http.MethodPost, configMaps+"?dryRun=All", `{"metadata":{"generateName":"diff-"}}`)
	})
	// A client that takes its time over a large answer makes a slow LIST.
	l.Traffic(2, 0, func(ctx context.Context) {
		other.Ignore(ctx, "/apis/rbac.authorization.k8s.io/v1/clusterroles", 1500*time.Millisecond)
	})
}

func balance(l *lab.Lab, second string) {
	l.Client.Server = "https://" + l.Relay(nil, l.Address(), second)
}

// balanceRequests sends the requests of one connection to two apiservers in turn, as a layer 7 balancer does.
func balanceRequests(l *lab.Lab) {
	first, second := l.Client, l.Client
	second.Server = "https://" + l.AddAPIServer()
	var turn atomic.Int64
	other := l.Proxy(second)
	l.Gateway(first, func(w http.ResponseWriter, r *http.Request) bool {
		odd := turn.Add(1)%2 == 1
		if odd {
			other.ServeHTTP(w, r)
		}
		return odd
	})
}

// slowMetrics delays /metrics, as a very large cluster does.
func slowMetrics(delay time.Duration) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/metrics" {
				lab.Sleep(r.Context(), delay)
			}
			return false
		})
	}
}

var conditions = []Scenario{
	{
		Name: "slow-webhook-as-developer", Core: true, Cause: Finding{"admission-slow", stage.Mutating, ""},
		Says:  []string{`"basis": "inferred"`, "get /metrics"},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), developer),
	},
	{
		Name: "slow-wildcard-validator-as-developer", Cause: Finding{"admission-slow", stage.Validating, ""},
		Stage: then(start, developer, install(lab.Webhook{Resources: []string{"*"}, Delay: slow})),
	},
	{
		Name: "slow-validator-as-developer", Cause: Finding{"admission-slow", stage.Validating, ""},
		Stage: then(validator(lab.Webhook{Delay: slow}), developer),
	},
	{
		Name: "dead-validator-as-developer", Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Refused: createPod,
		Stage: then(validator(refusing), developer),
	},
	{
		Name: "dead-webhook-on-updates-as-developer", Refused: []string{"label", "configmap", "settings", "team=shop"},
		Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Stage: then(start, apply(settings), developer, install(lab.Webhook{
			Resources: []string{"configmaps"}, Operations: []registration.OperationType{registration.Update}, URL: refusing.URL,
		})),
	},
	{
		Name: "dead-webhook-on-secrets-as-developer", Refused: createSecret,
		Cause: Finding{"webhook-unreachable", stage.Validating, policy}, Stage: then(validator(on(refusing, "secrets")), developer),
	},
	{
		Name: "webhook-outlasts-request-timeout", Refused: impatient(createPod), Args: []string{"--request-timeout=1s"},
		Cause: Finding{"request-pending", stage.Mutating, injector},
		Stage: amongFast(lab.Webhook{Delay: 2 * slow}),
	},
	{
		Name: "webhook-outlasts-gateway", Refused: createPod, Cause: Finding{"request-pending", stage.Mutating, injector},
		Says: []string{"a gateway gave up"},
		// TimeoutHandler holds back each answer until it is whole.
		Maybe: []Finding{{"watch-blocked", stage.Watch, "proxy"}},
		Stage: then(amongFast(lab.Webhook{Delay: time.Hour}), func(l *lab.Lab) {
			l.Client.Server = l.Serve(http.TimeoutHandler(l.Proxy(l.Client), 2*time.Second, "upstream request timeout"))
		}),
	},
	{
		Name: "apiserver-freezes-in-mid-run", Refused: impatient(createConfigMap), Args: []string{"--timeout=10s"},
		Cause: Finding{"server-lost", stage.Network, ""},
		Stage: func(l *lab.Lab) {
			amongFast(lab.Webhook{Observe: func(context.Context, *admissionv1.AdmissionRequest) { l.FreezeAPIServer() }})(l)
		},
	},
	{
		Name: "apiserver-freezes-in-the-window", Refused: impatient(createConfigMap), Args: []string{"--window=7s"},
		Cause: Finding{"server-lost", stage.Network, ""},
		Stage: func(l *lab.Lab) {
			amongFast(lab.Webhook{Observe: func(context.Context, *admissionv1.AdmissionRequest) {
				time.AfterFunc(5*time.Second, l.FreezeAPIServer)
			}})(l)
		},
	},
	{
		Name: "slow-webhook-without-metrics", Cause: Finding{"webhook-slow", stage.Mutating, injector}, Says: []string{"no quick probe met"},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), mayListWebhooks, developer),
	},
	{
		Name: "slow-webhook-on-a-busy-cluster", Cause: Finding{"webhook-slow", stage.Mutating, injector},
		Stage: then(amongFast(lab.Webhook{Resources: []string{"pods", "configmaps"},
			Observe: func(ctx context.Context, r *admissionv1.AdmissionRequest) {
				if r.Kind.Kind == "Pod" {
					lab.Sleep(ctx, slow)
				}
			}}), busy),
	},
	{
		Name: "two-faults", Refused: createConfigMap, Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Also:  []Finding{{"webhook-slow", stage.Mutating, injector}},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), install(on(refusing, "configmaps"))),
	},
	{
		Name: "slow-webhook-and-dead-apiservice", Cause: Finding{"webhook-slow", stage.Mutating, injector},
		Also:  []Finding{{"apiservice-unavailable", stage.Aggregation, ""}},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), DeadAPIService),
	},
	{
		Name: "slow-webhook-and-slow-etcd", Cause: Finding{"webhook-slow", stage.Validating, policy},
		Also:  []Finding{{"etcd-slow", stage.Etcd, "etcd"}},
		Stage: func(l *lab.Lab) { slowEtcd(l, install(lab.Webhook{Delay: 2 * slow})) },
	},
	{
		Name: "slow-webhook-and-endless-metrics", Cause: Finding{"webhook-slow", stage.Mutating, injector},
		Says: []string{"larger than the limit of 256 MiB"},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), func(l *lab.Lab) {
			l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
				if r.URL.Path == "/metrics" {
					w.Header().Set("Content-Type", "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited")
					_, _ = w.Write(binary.AppendUvarint(nil, 1<<30))
				}
				return r.URL.Path == "/metrics"
			})
		}),
	},
	{
		Name: "slow-webhook-and-hung-metrics", Cause: Finding{"webhook-slow", stage.Mutating, injector},
		Says:  []string{"no metrics (no answer in time)"},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), slowMetrics(time.Hour)),
	},
	{Name: "slow-metrics", Says: []string{`"storage"`}, Stage: then(amongFast(lab.Webhook{}), slowMetrics(1500*time.Millisecond))},
	{
		Name: "slow-webhook-behind-a-balancer-of-requests", Cause: Finding{"webhook-slow", stage.Mutating, injector},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), balanceRequests),
	},
	{
		Name: "one-dead-backend", Cause: Finding{"connections-differ", stage.Network, ""}, Says: []string{"2 of 6 connections failed"},
		Stage: func(l *lab.Lab) {
			l.Start().Client.Server = "https://" + l.Relay(nil, lab.ClosedPort, l.Address(), l.Address())
		},
	},
	{
		Name: "slow-webhook-behind-two-apiservers", Cause: Finding{"webhook-slow", stage.Mutating, injector}, Says: []string{"2 apiservers seen"},
		Stage: then(amongFast(lab.Webhook{Delay: slow}), func(l *lab.Lab) { balance(l, l.AddAPIServer()) }),
	},
}
