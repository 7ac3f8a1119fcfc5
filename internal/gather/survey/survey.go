// Package survey reads the configuration and state that probes are planned from, and that explain them.
package survey

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Tasks are the reads that later rounds are planned from. None of them needs etcd.
func Tasks() []session.Task {
	return []session.Task{Webhooks, readNamespace, readAPIServices, readFlowSchemas, whoAmI}
}

func readNamespace(ctx context.Context, s *session.Session) { NoteNamespaces(s, Namespace(ctx, s)) }

// Namespace reads the examined namespace. It has no name if that fails.
func Namespace(ctx context.Context, s *session.Session) metav1.PartialObjectMetadata {
	request := apiclient.Object(session.Namespaces, "", s.Namespace).Cached().Accepting(apiclient.Metadata)
	return session.Lookup[metav1.PartialObjectMetadata](ctx, s, request)
}

// Namespaces lists those that fit a selector. The watch cache answers, since etcd would be read whole whatever the limit.
func Namespaces(ctx context.Context, s *session.Session, selector string) (metav1.PartialObjectMetadataList, error) {
	// Protobuf costs both sides a fraction of JSON's time, which shows with thousands of namespaces.
	request := apiclient.List(session.Namespaces, "").Cached().Accepting(apiclient.ProtobufMetadataList + "," + apiclient.MetadataList)
	response := s.Send(ctx, sender.Lookup(request.With("labelSelector", selector)).About("namespaces by label"))
	var list metav1.PartialObjectMetadataList
	if err := response.Err(); err != nil {
		return list, err
	}
	err := runtime.DecodeInto(metascheme.Codecs.UniversalDeserializer(), response.Body, &list)
	return list, err
}

// NoteNamespaces keeps the labels of namespaces, once each.
func NoteNamespaces(s *session.Session, found ...metav1.PartialObjectMetadata) {
	s.Note(func(run *evidence.Run) {
		for _, namespace := range found {
			known := slices.ContainsFunc(run.Namespaces, func(n evidence.Namespace) bool { return n.Name == namespace.Name })
			if !known && namespace.Name != "" {
				deleted := cmp.Or(namespace.DeletionTimestamp, &metav1.Time{}).UTC()
				run.Namespaces = append(run.Namespaces, evidence.Namespace{Name: namespace.Name, Labels: namespace.Labels, Deleted: deleted})
			}
		}
	})
}

// apiServiceList is the part of kube-aggregator's type that we read, which spares importing it.
type apiServiceList struct {
	Items []struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Group   string
			Service *evidence.ServicePort
		}
		Status struct{ Conditions []metav1.Condition }
	}
}

func readAPIServices(ctx context.Context, s *session.Session) {
	// The apiserver keeps one under this label for each version of each CRD's group, and discovery tells those.
	request := apiclient.Get("/apis/apiregistration.k8s.io/v1/apiservices").Cached()
	response := s.Send(ctx, sender.Lookup(request.With("labelSelector", "kube-aggregator.kubernetes.io/automanaged!=true")))
	list, _ := apiclient.Decode[apiServiceList](response)
	for _, item := range list.Items {
		s.Client().NoteGroup(item.Spec.Group, item.Spec.Service == nil)
		if item.Spec.Service == nil {
			continue
		}
		service := evidence.APIService{Name: item.Metadata.Name, Service: *item.Spec.Service}
		if c := meta.FindStatusCondition(item.Status.Conditions, "Available"); c != nil && c.Status == metav1.ConditionFalse {
			service.Unavailable, service.Since = true, c.LastTransitionTime.UTC()
			service.Reason, service.Message = c.Reason, c.Message
		}
		s.Note(func(run *evidence.Run) { run.APIServices = append(run.APIServices, service) })
	}
}

// One dead server often serves several versions, and a few show that.
const staleGroupsTried = 3

// StaleGroups is for a user who was refused the APIServices. It goes by discovery, which anybody may read.
// A group may be stale only because it is new, so each is tried.
func StaleGroups(ctx context.Context, s *session.Session) {
	refused := func(p sender.Probe) bool { return p.Access.Resource == "apiservices" && p.Code == http.StatusForbidden }
	if !slices.ContainsFunc(s.Sent(), refused) {
		return
	}
	served := s.Discover(ctx)
	if served == nil {
		return
	}
	session.Each(served.Stale[:min(len(served.Stale), staleGroupsTried)], func(stale schema.GroupVersion) {
		p := sender.Lookup(apiclient.Get("/apis/" + stale.String()))
		p.Patience = s.Patience(session.AnswerWait)
		if response := s.Send(ctx, p); response.Code == http.StatusServiceUnavailable {
			service := evidence.APIService{Name: stale.Version + "." + stale.Group, Unavailable: true}
			s.Note(func(run *evidence.Run) { run.APIServices = append(run.APIServices, service) })
		}
	})
}

func readFlowSchemas(ctx context.Context, s *session.Session) {
	request := apiclient.List(flowcontrolv1.SchemeGroupVersion.WithResource("flowschemas"), "").Cached()
	list := session.Lookup[flowcontrolv1.FlowSchemaList](ctx, s, request)
	for _, item := range list.Items {
		found := evidence.FlowSchema{UID: string(item.UID), Name: item.Name, PriorityLevel: item.Spec.PriorityLevelConfiguration.Name}
		s.Note(func(run *evidence.Run) { run.FlowSchemas = append(run.FlowSchemas, found) })
	}
}
