package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// FieldManager is Helm's, under either way of applying.
const FieldManager = "helm"

const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	hookAnnotation      = "helm.sh/hook"
)

// Step is one object that Helm would write or delete.
type Step struct {
	manifest.Object
	Part evidence.HelmPart
	// Previous is a resource as the stored release has it, or nil.
	Previous *unstructured.Unstructured
	// DeletedBefore and DeletedAfter are a hook's delete policy.
	DeletedBefore, DeletedAfter bool
}

var inCRDFolder = text.Lazy(`^[^/]+(?:/charts/[^/]+)*/crds/`)

func isTemplate(source string) bool { return !inCRDFolder().MatchString(source) }

func newObject(source, kind, namespace, name string) manifest.Object {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion("v1")
	object.SetKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return manifest.Object{Unstructured: object, Source: source}
}

func namespaceStep(name string) Step {
	namespace := newObject("--create-namespace", "Namespace", "", name)
	namespace.SetLabels(labels.Set{"name": name})
	return Step{Object: namespace, Part: evidence.PartNamespace}
}

// storageStep has a placeholder for the release, which holds the values. Its size is checked apart.
func storageStep(r *release, namespace string) Step {
	stored := newObject("the stored release", storageKind(), namespace, fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, r.Version))
	stored.SetLabels(labels.Set{
		"owner": "helm", "name": r.Name, "status": cmp.Or(r.Info.Status, "pending-install"), "version": strconv.Itoa(r.Version),
	})
	_ = unstructured.SetNestedField(stored.Object, "AAAA", "data", "release")
	if stored.GetKind() == "Secret" {
		stored.Object["type"] = "helm.sh/release.v1"
	}
	return Step{Object: stored, Part: evidence.PartStorage}
}

// annotationList is nil if the object lacks the annotation.
func annotationList(object manifest.Object, key string) (items []string) {
	if list, ok := object.GetAnnotations()[key]; ok {
		for item := range strings.SplitSeq(list, ",") {
			items = append(items, strings.ToLower(strings.TrimSpace(item)))
		}
	}
	return items
}

// addHooks takes "pre-" or "post-". A hook that runs at both is tried once.
func (p *planner) addHooks(rendered []manifest.Object, when string) {
	verb := "upgrade"
	if p.plan.Release.Install {
		verb = "install"
	}
	hooks := slices.DeleteFunc(slices.Clone(rendered), func(object manifest.Object) bool {
		events := annotationList(object, hookAnnotation)
		return p.Has("no-hooks") || !slices.Contains(events, when+verb) || when == "post-" && slices.Contains(events, "pre-"+verb)
	})
	weight := func(hook manifest.Object) int {
		weight, _ := strconv.Atoi(hook.GetAnnotations()["helm.sh/hook-weight"])
		return weight
	}
	slices.SortStableFunc(hooks, func(a, b manifest.Object) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a.GetName(), b.GetName()))
	})
	for _, hook := range hooks {
		hook.Source += ", " + when + verb + " hook"
		step := Step{Object: hook, Part: evidence.PartHook}
		// Helm never deletes a CRD that is a hook.
		if policies := annotationList(hook, "helm.sh/hook-delete-policy"); hook.GetKind() != "CustomResourceDefinition" {
			step.DeletedBefore = policies == nil || slices.Contains(policies, "before-hook-creation")
			step.DeletedAfter = slices.Contains(policies, "hook-succeeded")
		}
		if !step.DeletedBefore {
			p.nameIfGenerated(hook)
		}
		p.add(step)
	}
}

// nameIfGenerated does what the server does for a create. A server-side apply needs a name.
func (p *planner) nameIfGenerated(object manifest.Object) {
	const longestPrefix = 58
	if prefix := object.GetGenerateName(); object.GetName() == "" && prefix != "" && !p.plan.ServerSide {
		object.SetName(prefix[:min(len(prefix), longestPrefix)] + "x7k2p")
	}
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func (p *planner) identify(object manifest.Object) identity {
	id := identity{kind: object.GroupVersionKind().GroupKind(), name: object.GetName()}
	if resource, _ := p.Served.ForKind(object.GroupVersionKind()); resource.Namespaced {
		id.namespace = cmp.Or(object.GetNamespace(), p.Namespace)
	}
	return id
}

// addResources returns the stored objects that the chart no longer has.
func (p *planner) addResources(rendered, stored []manifest.Object) (removals []manifest.Object) {
	previous, kept := map[identity]*unstructured.Unstructured{}, map[identity]bool{}
	for _, object := range stored {
		previous[p.identify(object)] = object.Unstructured
	}
	for _, object := range rendered {
		if annotationList(object, hookAnnotation) != nil {
			continue
		}
		// Setting these would drop mistyped ones, which are the object's flaw.
		if p.nameIfGenerated(object); manifest.Inspect(object.Unstructured) == nil {
			object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{managedByLabel: "Helm"}))
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{nameAnnotation: p.plan.Release.Name, namespaceAnnotation: p.Namespace}))
		}
		id := p.identify(object)
		kept[id] = true
		p.add(Step{Object: object, Part: evidence.PartResource, Previous: previous[id]})
	}
	return slices.DeleteFunc(stored, func(object manifest.Object) bool { return kept[p.identify(object)] || object.GetName() == "" })
}

// OtherOwner is empty if a release may adopt a live object, and otherwise says whose that is.
func OtherOwner(live *unstructured.Unstructured, r evidence.Release) string {
	switch name, namespace := live.GetAnnotations()[nameAnnotation], live.GetAnnotations()[namespaceAnnotation]; {
	case name == "" || live.GetLabels()[managedByLabel] != "Helm":
		return noRelease
	case name != r.Name || namespace != r.Namespace:
		return "release " + name + " in namespace " + namespace
	default:
		return ""
	}
}

// Keeps reports a live object that Helm leaves in place when the chart drops it.
func Keeps(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()["helm.sh/resource-policy"] == "keep"
}
