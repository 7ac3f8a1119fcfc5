// Package refusals follows up refusals that may hurt now: a controller's Event, and a denial of every sample.
package refusals

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Follow runs after the samples were sent and the Events read.
func Follow(ctx context.Context, s *session.Session) { <-s.Begin(ctx, tryWorkloads, tryLease) }

var workloads = map[string]schema.GroupVersionResource{
	"ReplicaSet":            {Group: "apps", Version: "v1", Resource: "replicasets"},
	"StatefulSet":           {Group: "apps", Version: "v1", Resource: "statefulsets"},
	"DaemonSet":             {Group: "apps", Version: "v1", Resource: "daemonsets"},
	"Job":                   {Group: "batch", Version: "v1", Resource: "jobs"},
	"ReplicationController": {Version: "v1", Resource: "replicationcontrollers"},
}

const (
	// Each workload costs a read and a dry run.
	maxWorkloads = 5
	// The server adds this many characters to a generateName, which it first cuts so that the name fits in a label.
	nameSuffix, longestNameBase = 5, 58
)

// tryWorkloads sends the Pod of each workload that was refused lately and still lacks Pods.
func tryWorkloads(ctx context.Context, s *session.Session) {
	if s.Denied(evidence.Access{Verb: "create", Resource: "pods"}) {
		return
	}
	newestFirst := func(a, b evidence.FailedCreate) int { return b.Last.Compare(a.Last) }
	var events []evidence.FailedCreate
	for _, event := range slices.SortedFunc(slices.Values(s.Seen().FailedCreates), newestFirst) {
		taken := slices.ContainsFunc(events, func(e evidence.FailedCreate) bool { return e.Kind == event.Kind && e.Name == event.Name })
		if _, known := workloads[event.Kind]; known && !taken && len(events) < maxWorkloads {
			events = append(events, event)
		}
	}
	session.Each(events, func(event evidence.FailedCreate) {
		response := s.Send(ctx, sender.Lookup(apiclient.Object(workloads[event.Kind], s.Namespace, event.Name).Cached()))
		live := &unstructured.Unstructured{}
		if !response.OK() || live.UnmarshalJSON(response.Body) != nil || live.GetDeletionTimestamp() != nil {
			return
		}
		workload, ok := manifest.WorkloadOf(live, live)
		if !ok || workload.Count.Wanted == 0 || workload.Count.Added <= 0 && reported(live) {
			return
		}
		if base := workload.Pod.GetGenerateName(); workload.Pod.GetName() == "" {
			workload.Pod.SetName(base[:min(len(base), longestNameBase)] + rand.String(nameSuffix))
		}
		s.Send(ctx, samples.Create(s, evidence.ProbeWorkloadPod, session.Pods, s.Namespace, workload.Pod).About(probeset.PodOf(event)))
	})
}

// reported tells whether a controller has counted the workload's Pods. One that fails at its first Pod may never get to that.
func reported(live *unstructured.Unstructured) bool {
	generation, _, _ := unstructured.NestedInt64(live.Object, "status", "observedGeneration")
	started, _, _ := unstructured.NestedString(live.Object, "status", "startTime")
	return generation > 0 || started != ""
}

var leases = coordinationv1.SchemeGroupVersion.WithResource("leases")

// One page shows whether any heartbeat gets through.
const leasePage = "20"

// tryLease tells a policy that dislikes our samples from one that stops the cluster. Nobody writes a policy for Leases on purpose.
func tryLease(ctx context.Context, s *session.Session) {
	deniers := sets.New[string]()
	for _, p := range s.Sent() {
		if p.Kind == evidence.ProbeCreate {
			deniers.Insert(probeset.Denier(p.Probe))
		}
	}
	if deniers.Len() != 1 || deniers.Has("") {
		return
	}
	namespace := corev1.NamespaceNodeLease
	if !s.Deep {
		namespace = s.Namespace
		question := survey.Question{Verb: "create", Resource: leases, Optional: true}
		question.Review(ctx, s)
		if s.Denied(question.Access()) {
			return
		}
	}
	lease, _ := minimal.For(leases.GroupResource())
	answer := s.Send(ctx, samples.Create(s, evidence.ProbeLease, leases, namespace, lease))
	if !deniers.Has(probeset.Denier(evidence.Probe{Exchange: answer.Exchange})) {
		return
	}
	request := apiclient.List(leases, corev1.NamespaceNodeLease).With("limit", leasePage)
	list, err := apiclient.Decode[coordinationv1.LeaseList](s.Send(ctx, sender.Lookup(request)))
	if err != nil {
		return
	}
	found := &evidence.NodeLeases{Count: len(list.Items)}
	for _, lease := range list.Items {
		if renewed := lease.Spec.RenewTime; renewed != nil && renewed.After(found.Renewed) {
			found.Renewed = renewed.UTC()
		}
	}
	s.Note(func(run *evidence.Run) { run.NodeLeases = found })
}
