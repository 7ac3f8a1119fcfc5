package controllers

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var leaseResource = coordinationv1.SchemeGroupVersion.WithResource("leases")

// A control plane seldom has more members than this.
const mostComponentPods = 5

// Leases reads those of the controller manager and the scheduler, and the Pods of one whose Lease has lapsed.
func Leases(ctx context.Context, s *session.Session) {
	request := apiclient.List(leaseResource, metav1.NamespaceSystem)
	leases := readLeases(ctx, s, request.Cached())
	if slices.ContainsFunc(leases, workload.Lapsed) {
		// The watch cache may be what has stopped.
		if fromEtcd := readLeases(ctx, s, request); fromEtcd != nil {
			leases = fromEtcd
		}
	}
	for i, lease := range leases {
		if workload.Lapsed(lease) {
			leases[i].Pods = componentPods(ctx, s, lease.Name)
		}
	}
	s.Note(func(run *evidence.Run) { run.Leases = leases })
}

func readLeases(ctx context.Context, s *session.Session, request apiclient.Request) (leases []evidence.Lease) {
	p := lookup(s, request)
	p.Patience = s.Patience(session.AnswerWait)
	response := s.Send(ctx, p)
	list, _ := apiclient.Decode[unstructured.UnstructuredList](response)
	for _, live := range list.Items {
		name, o := live.GetName(), fields(live.Object)
		if name != workload.ControllerManager && name != workload.Scheduler {
			continue
		}
		leases = append(leases, evidence.Lease{
			Name: name, Holder: o.text("spec", "holderIdentity"), Renewed: renewed(o, name),
			Duration: o.seconds("spec", "leaseDurationSeconds"), ReadAt: serverTime(response.Exchange),
		})
	}
	return leases
}

// renewed allows for a holder whose clock is behind: managedFields have the apiserver's time of its write.
func renewed(lease fields, holder string) time.Time {
	at := lease.time("spec", "renewTime")
	if at.IsZero() {
		at = lease.time("metadata", "creationTimestamp")
	}
	for _, entry := range lease.list("metadata", "managedFields") {
		if entry.text("manager") == holder && entry.has("fieldsV1", "f:spec", "f:renewTime") {
			at = latest(at, entry.time("time"))
		}
	}
	return at
}

// componentPods goes by the label that kubeadm gives its static Pods.
func componentPods(ctx context.Context, s *session.Session, component string) (pods []evidence.LiveObject) {
	request := apiclient.List(session.Pods, metav1.NamespaceSystem).Cached().With("labelSelector", "component="+component)
	list, _ := apiclient.Decode[unstructured.UnstructuredList](s.Send(ctx, lookup(s, request)))
	for _, pod := range list.Items[:min(len(list.Items), mostComponentPods)] {
		pods = append(pods, describe(&pod, resourceOf(workload.Pod)))
	}
	return pods
}
