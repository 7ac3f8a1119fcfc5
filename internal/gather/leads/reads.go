// Package leads checks whether an error that the apiserver has counted is still there, by a read that would meet it.
package leads

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Lead looks for one kind of error in the apiserver's counters, and probes for it.
type Lead = func(ctx context.Context, s *session.Session, history series.Set)

// One operator's dead converter breaks all its CRDs, and a few show that. With their versions, these cost 12 lists at most.
const resourcesTried, versionsTried = 4, 3

// FailedReads lists one object of each resource that has failed to convert or to be read since the apiserver started.
func FailedReads(ctx context.Context, s *session.Session, history series.Set) {
	suspects := failingResources(history)
	if len(suspects) == 0 {
		return
	}
	served := s.Discover(ctx)
	if served == nil {
		return
	}
	suspects = listable(served, suspects)
	var lists []sender.Probe
	for _, name := range suspects[:min(len(suspects), resourcesTried)] {
		// An object is converted only for another version than the one that it is stored in.
		versions := served.Versions(schema.ParseGroupResource(name))
		for _, version := range versions[:min(len(versions), versionsTried)] {
			// With no selector, etcd reads just the one object.
			request := apiclient.List(version.GroupVersionResource, "").With("limit", "1").Accepting(apiclient.MetadataList).Caller()
			p := sender.NewProbe(evidence.ProbeLead, "list of "+name+" in version "+version.Version, request)
			p.Patience = s.EtcdPatience()
			lists = append(lists, p)
		}
	}
	session.Sending(lists...)(ctx, s)
}

// listable leaves out Secrets, and what is no longer served: series outlive their CRDs.
func listable(served *catalog.Catalog, resources []string) []string {
	return slices.DeleteFunc(resources, func(name string) bool {
		resource := schema.ParseGroupResource(name)
		versions := served.Versions(resource)
		return len(versions) == 0 || !slices.Contains(versions[0].Verbs, "list") || resource == session.Secrets.GroupResource()
	})
}

// failingResources has those with failed conversions first. A failed write is no lead: webhooks cause most, and have their own probes.
func failingResources(history series.Set) []string {
	failed := func(s evidence.Series) bool { return strings.HasPrefix(s.Outcome, "5") }
	reads := history.Of(evidence.Requests).Doing("GET", "LIST").Where(failed)
	return text.Distinct(slices.Concat(history.Of(evidence.ConversionTime).Ending("false").Names(), reads.Resources()))
}

// TerminatingNamespaces notes the namespaces that are being deleted. The watch cache answers.
func TerminatingNamespaces(ctx context.Context, s *session.Session) {
	request := apiclient.List(session.Namespaces, "").Cached().Accepting(apiclient.MetadataList)
	p := sender.Lookup(request.With("fieldSelector", "status.phase=Terminating")).About("terminating namespaces")
	list, _ := apiclient.Decode[metav1.PartialObjectMetadataList](s.Send(ctx, p))
	survey.NoteNamespaces(s, list.Items...)
}
