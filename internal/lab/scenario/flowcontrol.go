package scenario

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	rejecting = `{type: Reject}`
	queueing  = `{type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 100}}`
)

// oneSeat sends the users ana and batch-job to a priority level with a single seat.
func oneSeat(l *lab.Lab, whenFull string) {
	l.Flag("max-requests-inflight", "100")
	l.Flag("max-mutating-requests-inflight", "100")
	l.Start().Apply(`
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: narrow}
spec: {type: Limited, limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: ` + whenFull + `}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: tenants}
spec:
  matchingPrecedence: 500
  priorityLevelConfiguration: {name: narrow}
  rules:
  - subjects: [{kind: User, user: {name: ana}}, {kind: User, user: {name: batch-job}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]`)
	l.Eventually("flow control knows the level", func(ctx context.Context) bool {
		dump, _ := l.Admin.RESTClient().Get().AbsPath("/debug/api_priority_and_fairness/dump_priority_levels").DoRaw(ctx)
		return strings.Contains(string(dump), "narrow")
	})
	time.Sleep(300 * time.Millisecond)
}

func fillSeat(l *lab.Lab, workers int, hold time.Duration) {
	job := l.Caller(l.User("batch-job"))
	l.Traffic(workers, 50*time.Millisecond, func(ctx context.Context) { job.HoldSeat(ctx, hold) })
	time.Sleep(500 * time.Millisecond)
}

var flowControl = []Scenario{
	{
		Name: "throttled", Refused: impatient(createConfigMap), Cause: Finding{"throttled", stage.FlowControl, ""},
		Stage: func(l *lab.Lab) {
			oneSeat(l, rejecting)
			operator(l)
			fillSeat(l, 2, 30*time.Second)
		},
	},
	{
		Name: "others-throttled", Args: []string{"--window=2s"}, Cause: Finding{"throttled", stage.FlowControl, "narrow"},
		Says: []string{"FlowSchema tenants", "filled by batch-job"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, rejecting)
			fillSeat(l, 2, 30*time.Second)
		},
	},
	{
		Name: "too-many-in-flight", Args: []string{"--window=2s"}, Cause: Finding{"throttled", stage.FlowControl, "max-requests-inflight"},
		Stage: func(l *lab.Lab) {
			l.Flag("enable-priority-and-fairness", "false")
			l.Flag("max-mutating-requests-inflight", "1")
			fillSeat(l.Start(), 2, 30*time.Second)
		},
	},
	{
		Name: "queued", Cause: Finding{"queued", stage.FlowControl, "narrow"}, Says: []string{"FlowSchema tenants", "filled by batch-job"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, queueing)
			operator(l)
			fillSeat(l, 3, slow/2)
		},
	},
	{
		Name: "queued-as-developer", Cause: Finding{"queued", stage.FlowControl, ""},
		Stage: func(l *lab.Lab) {
			oneSeat(l, queueing)
			developer(l)
			fillSeat(l, 3, slow/2)
		},
	},
	{
		Name: "dead-apiservice", Core: true, Cause: Finding{"apiservice-unavailable", stage.Aggregation, "v1beta1.metrics.k8s.io"},
		Refused: []string{"get", "--raw", "/apis/metrics.k8s.io/v1beta1/pods"}, Stage: func(l *lab.Lab) { deadAPIService(l.Start()) },
	},
}

func deadAPIService(l *lab.Lab) {
	l.Apply(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
   insecureSkipTLSVerify: true, service: {namespace: kube-system, name: metrics-server}}`)
	admin := l.Caller(l.Client)
	l.Eventually("the APIService is marked unavailable", func(ctx context.Context) bool {
		status, _ := l.Admin.RESTClient().Get().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io").DoRaw(ctx)
		return strings.Contains(string(status), "ServiceNotFound") &&
			admin.Send(ctx, http.MethodGet, "/apis/metrics.k8s.io/v1beta1", "") == http.StatusServiceUnavailable
	})
}
