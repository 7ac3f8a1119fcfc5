// Package samples builds and sends the reads and dry runs that stand for the user's own requests.
package samples

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// FieldManager names us in the managedFields of dry runs and canaries.
const FieldManager = "kubectl-reqpath"

var created = []schema.GroupVersionResource{session.ConfigMaps, session.Pods, {Group: "apps", Version: "v1", Resource: "deployments"}}

// Version passes the filters and nothing else.
func Version(s *session.Session) sender.Probe {
	if s.APIOnly {
		return sender.URL(evidence.ProbeVersion, sender.Control().Request)
	}
	return sender.URL(evidence.ProbeVersion, apiclient.Get("/version"))
}

// Baselines are the reads that need no etcd, which other probes are compared with.
func Baselines(s *session.Session) []sender.Probe {
	return []sender.Probe{Version(s), sender.Control(), CachedRead(s), sender.URL(evidence.ProbeStream, apiclient.Get("/api/v1"))}
}

// UncachedRead differs from CachedRead only in that it goes to etcd. A 404 serves as well as the object.
func UncachedRead(s *session.Session) sender.Probe {
	request := apiclient.Object(session.ConfigMaps, s.Namespace, "kube-root-ca.crt").Accepting(apiclient.Metadata)
	p := sender.NewProbe(evidence.ProbeUncachedRead, probeset.UncachedRead, request)
	p.Patience = s.EtcdPatience()
	return p
}

func CachedRead(s *session.Session) sender.Probe {
	return sender.NewProbe(evidence.ProbeCachedRead, "cached read", UncachedRead(s).Request.Cached())
}

// Reviews ask whether the dry runs of this package may be sent.
func Reviews() []session.Task {
	tasks := []session.Task{patchConfigMaps.Review}
	for _, resource := range created {
		tasks = append(tasks, survey.Question{Verb: "create", Resource: resource}.Review)
	}
	return tasks
}

// Creates are the dry runs of the samples that this user may create.
func Creates(s *session.Session) (probes []sender.Probe) {
	for _, resource := range created {
		object, _ := minimal.For(resource.GroupResource())
		if p := Create(s, evidence.ProbeCreate, resource, s.Namespace, object); !s.Denied(p.Request.Access()) {
			probes = append(probes, p)
		}
	}
	return probes
}

// SendCreates sends each sample beside its invalid twin.
func SendCreates(ctx context.Context, s *session.Session) {
	var probes []sender.Probe
	for _, p := range Creates(s) {
		probes = append(probes, p, Invalid(s, p))
	}
	session.Sending(probes...)(ctx, s)
}

// Create is the dry run of creating object; namespace is empty for cluster scope.
func Create(
	s *session.Session, kind evidence.ProbeKind, resource schema.GroupVersionResource, namespace string, object *unstructured.Unstructured,
) sender.Probe {
	object = object.DeepCopy()
	object.SetNamespace(namespace)
	// Named here, because the server names an object only after mutating webhooks have seen it.
	object.SetName(cmp.Or(object.GetName(), minimal.NewName()))
	object.SetGenerateName("")
	request := apiclient.Post(apiclient.Path(resource, namespace, ""), object)
	p := dryRun(s, kind, request, match.Request{Operation: registration.Create, Resource: resource, Object: object})
	p.KnownValid = kind == evidence.ProbeCreate
	return p
}

// Invalid is a create under a name that validation refuses. Its time is that of mutating admission alone.
func Invalid(s *session.Session, create sender.Probe) sender.Probe {
	twin := create.Admission.Object.DeepCopy()
	twin.SetName(minimal.NamePrefix + "INVALID_")
	return Create(s, evidence.ProbeInvalid, create.Admission.Resource, twin.GetNamespace(), twin)
}

// dryRun completes a write from the object that admission will see.
func dryRun(s *session.Session, kind evidence.ProbeKind, request apiclient.Request, seen match.Request) sender.Probe {
	seen.Kind, seen.Namespace, seen.Name = seen.Object.GroupVersionKind(), seen.Object.GetNamespace(), seen.Object.GetName()
	subject := strings.ToLower(seen.Kind.Kind + " " + string(seen.Operation))
	if seen.Namespace != "" && seen.Namespace != s.Namespace {
		subject += " in " + seen.Namespace
	}
	p := sender.NewProbe(kind, subject, request.DryRun().With("fieldManager", FieldManager))
	p.Admission, p.Patience = &seen, s.AdmissionPatience()
	return p
}

// A few ConfigMaps are enough to find one with a field that another manager owns.
const candidates = "5"

var (
	patchConfigMaps = survey.Question{Verb: "patch", Resource: session.ConfigMaps}
	patchNamespaces = survey.Question{Verb: "patch", Resource: session.Namespaces}
)

// Existing is a stored object, of which only the metadata was read.
type Existing struct {
	metav1.ObjectMeta
	Resource schema.GroupVersionResource
	Kind     string
}

// SendConflicts provokes both kinds of conflict on an existing ConfigMap,
// or on the Namespace where there is none. None would change it even without dry run.
func SendConflicts(ctx context.Context, s *session.Session) {
	target := findTarget(ctx, s)
	if target.Name == "" {
		return
	}
	probes := []sender.Probe{target.Update(s, evidence.ProbeStale, sender.Stale), target.Update(s, evidence.ProbeUpdate, sender.NoChange)}
	if field := ownedField(target.ObjectMeta); field != nil {
		object := target.skeleton()
		_ = unstructured.SetNestedField(object.Object, "reqpath-probe", field...)
		contested := target.Update(s, evidence.ProbeConflict, string(apiclient.Encode(object)))
		contested.Request.ContentType = string(types.ApplyYAMLPatchType)
		// The conflict is found before admission.
		contested.Admission = nil
		probes = append(probes, contested)
	}
	session.Sending(probes...)(ctx, s)
	if target.Resource == session.ConfigMaps && slices.ContainsFunc(s.Sent(), admissionCommented) {
		// It may have quoted the ConfigMap, and only the values that the client has read can be redacted.
		s.Send(ctx, sender.Lookup(apiclient.Object(target.Resource, target.Namespace, target.Name).Cached()).About("ConfigMap that admission saw"))
	}
}

func admissionCommented(p sender.Probe) bool {
	isUpdate := p.Kind == evidence.ProbeUpdate || p.Kind == evidence.ProbeStale
	return isUpdate && (len(p.Warnings) > 0 || strings.Contains(p.Message, " denied "))
}

func findTarget(ctx context.Context, s *session.Session) Existing {
	request := apiclient.List(session.ConfigMaps, s.Namespace).Accepting(apiclient.MetadataList).With("limit", candidates)
	list, _ := apiclient.Decode[metav1.PartialObjectMetadataList](s.Send(ctx, sender.NewProbe(evidence.ProbeList, "configmap list", request)))
	if s.Denied(patchConfigMaps.Access()) {
		return Existing{}
	}
	if len(list.Items) > 0 {
		owned := slices.IndexFunc(list.Items, func(item metav1.PartialObjectMetadata) bool { return ownedField(item.ObjectMeta) != nil })
		return Existing{list.Items[max(owned, 0)].ObjectMeta, session.ConfigMaps, "ConfigMap"}
	}
	reviewed := s.Begin(ctx, patchNamespaces.Review)
	namespace := survey.Namespace(ctx, s)
	<-reviewed
	if s.Denied(patchNamespaces.Access()) {
		return Existing{}
	}
	return Existing{namespace.ObjectMeta, session.Namespaces, "Namespace"}
}

// ownedField is the path of a string that some manager owns: a data key, label or annotation.
func ownedField(object metav1.ObjectMeta) (found []string) {
	for _, entry := range object.ManagedFields {
		var fields fieldpath.Set
		if entry.FieldsV1 == nil || entry.Manager == FieldManager || fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		fields.Leaves().Iterate(func(path fieldpath.Path) {
			var names []string
			for _, element := range path {
				if element.FieldName == nil {
					return
				}
				names = append(names, *element.FieldName)
			}
			isData := len(names) == 2 && names[0] == "data"
			isMetadata := len(names) == 3 && (names[1] == "labels" || names[1] == "annotations")
			if found == nil && (isData || isMetadata) {
				found = names
			}
		})
	}
	return found
}

func (e Existing) skeleton() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(e.Resource.GroupVersion().WithKind(e.Kind))
	object.SetNamespace(e.Namespace)
	object.SetName(e.Name)
	return object
}

// Update is the dry run of a merge patch.
func (e Existing) Update(s *session.Session, kind evidence.ProbeKind, patch string) sender.Probe {
	object := e.skeleton()
	object.SetLabels(e.Labels)
	request := apiclient.Patch(apiclient.Path(e.Resource, e.Namespace, e.Name), types.MergePatchType, []byte(patch))
	seen := match.Request{Operation: registration.Update, Resource: e.Resource, Object: object, OldObject: object}
	return dryRun(s, kind, request.Accepting(apiclient.Metadata), seen)
}
