package controllers

import (
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestALapsedLeaseSaysWhy(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	crashing := evidence.LiveObject{
		ObjectRef: workload.Pod.Ref("kube-scheduler-cp1"), Namespace: "kube-system", Phase: "Running",
		Pod: &evidence.LivePod{Node: "cp1", Containers: []evidence.ContainerState{{Waiting: "CrashLoopBackOff"}}},
	}
	unauthorized := evidence.Series{Labels: evidence.Labels{Family: evidence.AuthnAttempts, Outcome: "error"}, Value: 90}
	for _, c := range []struct {
		name          string
		age, duration time.Duration
		pods          []evidence.LiveObject
		counted       []evidence.Series
		// says is empty if the Lease has not lapsed.
		says string
	}{
		{name: "during a change of leader", age: 17 * time.Second, duration: 15 * time.Second},
		{name: "released a moment ago", age: 8 * time.Second, duration: time.Second},
		{name: "a long Lease", age: time.Minute, duration: 137 * time.Second},
		{name: "its Pod", age: time.Minute, pods: []evidence.LiveObject{crashing}, says: "pod/kube-scheduler-cp1 is not running well: CrashLoopBackOff"},
		{name: "its credential", age: time.Minute, counted: []evidence.Series{unauthorized}, says: "refused 90 credentials"},
	} {
		lease := evidence.Lease{Name: workload.Scheduler, Renewed: now.Add(-c.age), Duration: c.duration, ReadAt: now, Pods: c.pods}
		run := &evidence.Run{Leases: []evidence.Lease{lease}, Metrics: &evidence.Metrics{SinceStart: c.counted}}
		found := Judge(facts.New(run)).Findings(LeaseLapsed)
		if (len(found) > 0) != (c.says != "") || len(found) > 0 && !strings.Contains(strings.Join(found[0].Evidence, "\n"), c.says) {
			t.Errorf("%s: found %+v", c.name, found)
		}
	}
}
