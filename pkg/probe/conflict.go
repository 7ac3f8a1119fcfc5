package probe

import (
	"bytes"
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// existing is a stored object, of which only the metadata was read.
type existing struct {
	metav1.ObjectMeta
	resource schema.GroupVersionResource
	kind     string
}

// probeConflicts provokes both kinds of conflict on an existing ConfigMap,
// or on the Namespace where there is none. None would change it even without dry run.
func (g *gatherer) probeConflicts(ctx context.Context) {
	list, _ := fetch[metav1.PartialObjectMetadataList](ctx, g, probe{
		Probe:   evidence.Probe{Kind: evidence.ProbeList, Subject: "configmap list", Needs: needs("list", configMaps.GroupResource())},
		request: apiclient.Get(apiclient.Path(configMaps, g.Namespace, "")).Accepting(apiclient.MetadataList).With("limit", "5"),
	})
	if g.denied(needs("patch", configMaps.GroupResource())) {
		return
	}
	var target existing
	if len(list.Items) > 0 {
		owned := slices.IndexFunc(list.Items, func(item metav1.PartialObjectMetadata) bool { return ownedField(item.ObjectMeta) != nil })
		target = existing{list.Items[max(owned, 0)].ObjectMeta, configMaps, "ConfigMap"}
	} else if target = g.patchableNamespace(ctx); target.Name == "" {
		return
	}
	tasks := []task{g.task(g.staleUpdate(target)), g.task(g.emptyUpdate(evidence.ProbeUpdate, target))}
	if field := ownedField(target.ObjectMeta); field != nil {
		tasks = append(tasks, g.task(g.contestedApply(target, field)))
	}
	g.round(ctx, 0, tasks...)
}

func (g *gatherer) patchableNamespace(ctx context.Context) existing {
	var namespace metav1.PartialObjectMetadata
	g.round(ctx, 0, g.review("patch", namespaces), func(ctx context.Context) {
		request := apiclient.Get(apiclient.Path(namespaces, "", g.Namespace)).Cached().Accepting(apiclient.Metadata)
		namespace, _ = fetch[metav1.PartialObjectMetadata](ctx, g, lookup("get", namespaces, request))
	})
	if g.denied(needs("patch", namespaces.GroupResource())) {
		return existing{}
	}
	return existing{namespace.ObjectMeta, namespaces, "Namespace"}
}

// ownedField is the path of a string that some manager owns: a data key, label or annotation.
func ownedField(object metav1.ObjectMeta) (found []string) {
	for _, entry := range object.ManagedFields {
		var fields fieldpath.Set
		if entry.FieldsV1 == nil || entry.Manager == fieldManager || fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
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

func (e existing) skeleton() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(e.resource.GroupVersion().WithKind(e.kind))
	object.SetNamespace(e.Namespace)
	object.SetName(e.Name)
	return object
}

// dryPatch is the dry run of patching an existing object.
func (g *gatherer) dryPatch(kind evidence.ProbeKind, target existing, patchType types.PatchType, patch []byte) probe {
	object := target.skeleton()
	object.SetLabels(target.Labels)
	return probe{
		Probe: evidence.Probe{Kind: kind, Subject: g.subject(target.kind, "update", target.Namespace), Needs: needs("patch", target.resource.GroupResource())},
		request: apiclient.Patch(apiclient.Path(target.resource, target.Namespace, target.Name), patchType, patch).
			DryRun().With("fieldManager", fieldManager).Accepting(apiclient.Metadata),
		admission: &match.Request{
			Operation: registration.Update, Resource: target.resource, Kind: object.GroupVersionKind(),
			Namespace: target.Namespace, Name: target.Name, Object: object, OldObject: object,
		},
	}
}

// emptyUpdate changes nothing, and still passes both phases of admission.
func (g *gatherer) emptyUpdate(kind evidence.ProbeKind, target existing) probe {
	return g.dryPatch(kind, target, types.MergePatchType, []byte("{}"))
}

func (g *gatherer) staleUpdate(target existing) probe {
	// An empty etcd is at revision 1, so no object has it.
	return g.dryPatch(evidence.ProbeStale, target, types.MergePatchType, []byte(`{"metadata":{"resourceVersion":"1"}}`))
}

func (g *gatherer) contestedApply(target existing, field []string) probe {
	object := target.skeleton()
	_ = unstructured.SetNestedField(object.Object, "reqpath-probe", field...)
	p := g.dryPatch(evidence.ProbeConflict, target, types.ApplyYAMLPatchType, apiclient.Encode(object))
	// The conflict is found before admission.
	p.admission = nil
	return p
}
