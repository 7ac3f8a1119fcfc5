package leads

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// An object may be 1.5 MiB, so only a few are read, of the largest kinds by size, count and creates.
const kindsPerMetric, objectsSampled = 3, "10"

// FullEtcd estimates the size of the largest kinds from a few objects, if etcd has refused a write because it is full.
// The apiserver's own counts are up to a minute old, and have no sizes before 1.34.
func FullEtcd(ctx context.Context, s *session.Session, history series.Set) {
	refusedUs := slices.ContainsFunc(s.Sent(), func(p sender.Probe) bool { return probeset.FaultOf(p.Probe).Kind == classify.EtcdNoSpace })
	if !refusedUs && history.Of(evidence.EtcdCalls).Ending("ResourceExhausted").Count() == 0 {
		return
	}
	served := s.Discover(ctx)
	if served == nil {
		return
	}
	suspects := []string{session.ConfigMaps.Resource}
	for _, measure := range []series.Set{
		history.Of(evidence.ObjectSize), history.Of(evidence.ObjectCount), history.Of(evidence.Requests).Doing("POST"),
	} {
		largest := listable(served, measure.Resources())
		suspects = append(suspects, largest[:min(len(largest), kindsPerMetric)]...)
	}
	session.Each(listable(served, text.Distinct(suspects)), func(name string) {
		resource := served.Versions(schema.ParseGroupResource(name))[0].GroupVersionResource
		p := sender.Lookup(apiclient.List(resource, metav1.NamespaceAll).With("limit", objectsSampled))
		p.Patience = s.EtcdPatience()
		response := s.Send(ctx, p)
		page, err := apiclient.Decode[struct {
			Metadata metav1.ListMeta
			Items    []struct{}
		}](response)
		if weighed := int64(len(page.Items)); err == nil && weighed > 0 {
			objects := weighed + ptr.Deref(page.Metadata.RemainingItemCount, 0)
			kind := evidence.WeighedKind{Resource: name, Objects: objects, Bytes: int64(len(response.Body)) / weighed * objects}
			s.Note(func(run *evidence.Run) { run.Weighed = append(run.Weighed, kind) })
		}
	})
}
