// Package refusals follows up a denial of every sample.
package refusals

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var leases = coordinationv1.SchemeGroupVersion.WithResource("leases")

// One page shows whether any heartbeat gets through.
const leasePage = "20"

// TryLease tells a policy that dislikes our samples from one that stops the cluster. Nobody writes a policy for Leases on purpose.
func TryLease(ctx context.Context, s *session.Session) {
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
