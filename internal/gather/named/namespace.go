package named

import (
	"context"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Objects of one kind are mostly held for one reason, so a few of a few kinds tell the story.
const kindsRead, objectsRead = 4, "5"

// TerminatingNamespace finds what holds the examined namespace of a plain run, if it is being deleted.
func TerminatingNamespace(ctx context.Context, s *session.Session) {
	if !slices.ContainsFunc(s.Seen().Namespaces, func(n evidence.Namespace) bool { return n.Name == s.Namespace && !n.Deleted.IsZero() }) {
		return
	}
	namespace := object{resource: catalog.Resource{GroupVersionResource: session.Namespaces, Kind: "Namespace"}, name: s.Namespace}
	namespace.live = objectIn(s.Send(ctx, sender.Lookup(namespace.read())))
	if served := s.Discover(ctx); served != nil && namespace.live != nil {
		in := &inspector{Session: s}
		in.noteDeletions(in.describeNamespace(ctx, namespace, served))
	}
}

// The namespace controller words each kind as "configmaps. has 2 resource instances".
var remainingKind = regexp.MustCompile(`([a-z0-9.-]+) has \d+ resource instances`)

func (in *inspector) describeNamespace(ctx context.Context, o object, served *catalog.Catalog) evidence.Deletion {
	namespace := typed[corev1.Namespace](o.live)
	deletion := in.describeDeletion(ctx, o, true)
	deletion.Swept = len(namespace.Status.Conditions) > 0
	for _, name := range namespace.Spec.Finalizers {
		deletion.Finalizers = append(deletion.Finalizers, evidence.Finalizer{Name: string(name), InSpec: true})
	}
	var remaining []catalog.Resource
	for _, c := range namespace.Status.Conditions {
		if c.Status != corev1.ConditionTrue {
			continue
		}
		deletion.Conditions = append(deletion.Conditions, *condition(string(c.Type), c.Message, c.LastTransitionTime))
		for _, found := range remainingKind.FindAllStringSubmatch(c.Message, -1) {
			resource := schema.ParseGroupResource(found[1])
			// Secrets are not read. The conditions name their finalizers.
			if versions := served.Versions(resource); len(versions) > 0 && resource != session.Secrets.GroupResource() {
				remaining = append(remaining, versions[0])
			}
		}
	}
	if deletion.Swept {
		deletion.Emptying = in.emptying(ctx, o.name, remaining)
	} else if time.Since(deletion.Due) >= youngDeletion {
		deletion.Emptying = in.emptying(ctx, o.name, likelyContents(served))
	}
	for _, resource := range remaining[:min(len(remaining), kindsRead)] {
		deletion.Contents = append(deletion.Contents, in.contents(ctx, served, resource, o.name)...)
	}
	return deletion
}

func (in *inspector) contents(ctx context.Context, served *catalog.Catalog, resource catalog.Resource, namespace string) (
	found []evidence.Deletion,
) {
	request := apiclient.List(resource.GroupVersionResource, namespace).With("limit", objectsRead)
	list := session.Lookup[unstructured.UnstructuredList](ctx, in.Session, request)
	tryRemoval := in.Deep || !minimal.Sensitive(resource.GroupResource(), "")
	for _, item := range list.Items {
		o := newObject(served, resource, item.GetNamespace(), item.GetName())
		o.live = &item
		found = append(found, in.describeDeletion(ctx, o, tryRemoval))
		// One object of a kind shows whether admission lets its finalizers go.
		tryRemoval = tryRemoval && len(item.GetFinalizers()) == 0
	}
	return found
}

func condition(kind, message string, since metav1.Time) *evidence.Condition {
	return &evidence.Condition{Type: kind, Message: text.Shorten(message, sender.MaxMessage), Since: since.UTC()}
}

// typed is an object of a built-in kind, as the server sent it.
func typed[T any](live *unstructured.Unstructured) (value T) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &value)
	return value
}
