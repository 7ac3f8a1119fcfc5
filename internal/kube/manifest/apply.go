package manifest

import (
	"errors"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// annotated is the object as a client-side apply sends it: with a copy of itself in an annotation.
func annotated(object *unstructured.Unstructured) *unstructured.Unstructured {
	sent, annotations := object.DeepCopy(), map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	sent.SetAnnotations(annotations)
	annotations[corev1.LastAppliedConfigAnnotation] = string(encode(sent.Object)) + "\n"
	sent.SetAnnotations(annotations)
	return sent
}

// Creation is the body with which a client-side apply creates an object.
func Creation(object *unstructured.Unstructured) []byte {
	sent := annotated(object)
	sent.SetResourceVersion("")
	dropNulls(sent.Object)
	return encode(sent.Object)
}

func dropNulls(v value) {
	if object, ok := v.(fields); ok {
		maps.DeleteFunc(object, func(_ string, child value) bool { return child == nil })
	}
	for _, child := range children(v) {
		dropNulls(child)
	}
}

// Patch is the three-way patch with which a client-side apply updates live. It is nil when kubectl would send nothing.
func Patch(object, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	return threeWay([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), annotated(object), live)
}

// PatchFrom is Patch for a tool that keeps the previous object itself.
func PatchFrom(previous, object, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	return threeWay(encode(previous.Object), object, live)
}

func threeWay(original []byte, object, live *unstructured.Unstructured) (patchType types.PatchType, patch []byte, err error) {
	// The merge panics on some mistyped lists, such as one whose merge keys are maps.
	defer func() {
		if recover() != nil {
			err = errors.New("a list has entries of the wrong type")
		}
	}()
	modified, current := encode(object.Object), encode(live.Object)
	if typed, unknown := scheme.Scheme.New(object.GroupVersionKind()); unknown == nil {
		patchType = types.StrategicMergePatchType
		patch, err = strategicpatch.CreateThreeWayMergePatch(original, modified, current,
			lenientMeta{strategicpatch.PatchMetaFromStruct{T: strategicpatch.GetTagStructTypeOrDie(typed)}}, true)
	} else {
		patchType = types.MergePatchType
		patch, err = jsonmergepatch.CreateThreeWayJSONMergePatch(original, modified, current)
	}
	if string(patch) == "{}" {
		patch = nil
	}
	return patchType, patch, err
}

// lenientMeta merges a field that our API types lack as plain JSON, since a newer server may know it.
type lenientMeta struct{ lookup }

type lookup = strategicpatch.LookupPatchMeta

func (m lenientMeta) LookupPatchMetadataForStruct(key string) (lookup, strategicpatch.PatchMeta, error) {
	return orPlain(m.lookup.LookupPatchMetadataForStruct(key))
}

func (m lenientMeta) LookupPatchMetadataForSlice(key string) (lookup, strategicpatch.PatchMeta, error) {
	return orPlain(m.lookup.LookupPatchMetadataForSlice(key))
}

func orPlain(next lookup, meta strategicpatch.PatchMeta, err error) (lookup, strategicpatch.PatchMeta, error) {
	if err != nil {
		next, meta = strategicpatch.PatchMetaFromStruct{T: strategicpatch.GetTagStructTypeOrDie(struct{}{})}, strategicpatch.PatchMeta{}
	}
	return lenientMeta{next}, meta, nil
}

// Spoiled is the body of a create or patch with an annotation that validation refuses.
func Spoiled(body []byte) []byte {
	var object fields
	_ = utiljson.Unmarshal(body, &object)
	annotations := fields{"reqpath invalid key": ""}
	given, _ := at(object, "metadata", "annotations").(fields)
	maps.Copy(annotations, given)
	_ = unstructured.SetNestedField(object, annotations, "metadata", "annotations")
	return encode(object)
}

// Same reports whether storing stored would leave live as it is.
func Same(live, stored *unstructured.Unstructured) bool {
	return reflect.DeepEqual(live.Object, stored.Object)
}

// Alters reports whether stored differs from live in what admission reads of other objects: spec and labels.
func Alters(live, stored *unstructured.Unstructured) bool {
	return !reflect.DeepEqual(live.Object["spec"], stored.Object["spec"]) || !maps.Equal(live.GetLabels(), stored.GetLabels())
}
