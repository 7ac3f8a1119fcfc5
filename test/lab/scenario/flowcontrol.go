package scenario

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// What a full priority level does.
const (
	Rejecting = `{type: Reject}`
	Queueing  = `{type: Queue, queuing: {queues: 1, handSize: 1, queueLengthLimit: 100}}`
)

// Tenants is a group whose requests go to the OneSeatLevel, as those of ana and batch-job do.
const Tenants = "tenants"

// FewSeats makes the server small enough for a priority level to have one seat. Call it before Start.
func FewSeats(l *lab.Lab) {
	l.Flag("max-requests-inflight", "100")
	l.Flag("max-mutating-requests-inflight", "100")
}

func oneSeat(l *lab.Lab, whenFull string) {
	FewSeats(l)
	OneSeatLevel(l.Start(), whenFull)
}

// OneSeatLevel adds the priority level "narrow" until the lab's T ends.
func OneSeatLevel(l *lab.Lab, whenFull string) {
	const api = "/apis/flowcontrol.apiserver.k8s.io/v1"
	l.DeleteLater(api+"/prioritylevelconfigurations/narrow", api+"/flowschemas/tenants")
	l.Apply(`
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
  - subjects: [{kind: User, user: {name: ana}}, {kind: User, user: {name: batch-job}}, {kind: Group, group: {name: ` + Tenants + `}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
    nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]`)
	l.Eventually("flow control knows the level", func(ctx context.Context) bool {
		dump, _ := l.Admin.RESTClient().Get().AbsPath("/debug/api_priority_and_fairness/dump_priority_levels").DoRaw(ctx)
		return strings.Contains(string(dump), "narrow")
	})
	time.Sleep(300 * time.Millisecond)
}

// FillSeat has the user batch-job take a seat again and again, each time for hold.
func FillSeat(l *lab.Lab, workers int, hold time.Duration) {
	job := l.Caller(l.User("batch-job"))
	l.Traffic(workers, 50*time.Millisecond, func(ctx context.Context) { job.HoldSeat(ctx, hold) })
	time.Sleep(500 * time.Millisecond)
}

var flowControl = []Scenario{
	{
		Name: "throttled", Refused: impatient(createConfigMap), Cause: Finding{"throttled", stage.FlowControl, ""},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Rejecting)
			operator(l)
			FillSeat(l, 2, 30*time.Second)
		},
	},
	{
		Name: "others-throttled", Args: []string{"--window=2s"}, Cause: Finding{"throttled", stage.FlowControl, "narrow"},
		Says: []string{"FlowSchema tenants", "filled by batch-job"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Rejecting)
			FillSeat(l, 2, 30*time.Second)
		},
	},
	{
		Name: "too-many-in-flight", Args: []string{"--window=2s"}, Cause: Finding{"throttled", stage.FlowControl, "max-requests-inflight"},
		Stage: func(l *lab.Lab) {
			l.Flag("enable-priority-and-fairness", "false")
			l.Flag("max-mutating-requests-inflight", "1")
			FillSeat(l.Start(), 2, 30*time.Second)
		},
	},
	{
		Name: "queued", Cause: Finding{"queued", stage.FlowControl, "narrow"}, Says: []string{"FlowSchema tenants", "filled by batch-job"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Queueing)
			operator(l)
			FillSeat(l, 3, slow/2)
		},
	},
	{
		Name: "queued-as-developer", Cause: Finding{"queued", stage.FlowControl, ""},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Queueing)
			developer(l)
			FillSeat(l, 3, slow/2)
		},
	},
	{
		Name: "dead-apiservice", Core: true, Cause: Finding{"apiservice-unavailable", stage.Aggregation, "v1beta1.metrics.k8s.io"},
		Refused: []string{"get", "--raw", "/apis/metrics.k8s.io/v1beta1/pods"}, Stage: func(l *lab.Lab) { DeadAPIService(l.Start()) },
	},
}

// DeadAPI is the path that DeadAPIService fails to serve.
const DeadAPI = "/apis/metrics.k8s.io/v1beta1"

// DeadAPIService registers an API whose Service is missing, until the lab's T ends.
func DeadAPIService(l *lab.Lab) {
	const apiService = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io"
	l.DeleteLater(apiService)
	l.Spoil()
	l.Apply(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io}
spec:
  {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100,
   insecureSkipTLSVerify: true, service: {namespace: kube-system, name: metrics-server}}`)
	admin := l.Caller(l.At(l.Address()).Client)
	l.Eventually("the APIService is marked unavailable", func(ctx context.Context) bool {
		status, _ := l.Admin.RESTClient().Get().AbsPath(apiService).DoRaw(ctx)
		return strings.Contains(string(status), "ServiceNotFound") &&
			admin.Send(ctx, http.MethodGet, DeadAPI, "") == http.StatusServiceUnavailable
	})
}
