package test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/feature/timeline"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

var (
	timelineSeed  = flag.Uint64("timeline-seed", 1, "the first seed of the timeline's random writes")
	timelineDraws = flag.Uint64("timeline-draws", 4, "how many objects get random writes")
)

const gadgetDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {replicas: {type: integer}, minReadySeconds: {type: integer}, paused: {type: boolean}}}
          status: {type: object, properties: {replicas: {type: integer}, observedGeneration: {type: integer}}}
`

// storedWrite is a write that changed the object.
type storedWrite struct {
	manager, request string
	began, ended     time.Time
	// changes has "from -> to" by path.
	changes map[string]string
	// named is true of a write that the server is known to record a manager for.
	named bool
	// managedFields are those before and after.
	managedFields string
}

// randomWriter changes the fields that a Deployment and a Gadget share.
type randomWriter struct {
	*lab.Lab
	*rand.Rand
	path, typeMeta string
}

var randomFields = []string{"metadata.labels.a", "metadata.labels.b", "metadata.annotations.c", "spec.replicas", "spec.minReadySeconds"}

func (w randomWriter) read() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	body, err := w.Admin.RESTClient().Get().AbsPath(w.path).DoRaw(context.Background())
	w.Must(err)
	w.Must(object.UnmarshalJSON(body))
	return object
}

// write sends an update, an apply, a scale or a status, with few values and few managers, so that they often meet.
func (w randomWriter) write(manager string) (request string, marks bool) {
	body, patchType, path := map[string]any{}, types.MergePatchType, w.path
	kind := w.IntN(6)
	for range 1 + w.IntN(2) {
		field := strings.Split(randomFields[w.IntN(len(randomFields))], ".")
		var value any = int64(2 + w.IntN(3))
		if field[0] == "metadata" {
			value = fmt.Sprint("v", value)
		}
		if kind == 0 {
			value = nil
		}
		w.Must(unstructured.SetNestedField(body, value, field...))
	}
	marks = kind > 0
	switch kind {
	case 1:
		patchType, marks = types.ApplyPatchType, false
		w.Must(json.Unmarshal([]byte(w.typeMeta), &body))
	case 2:
		replicas := w.IntN(3)
		body, path, marks = map[string]any{"spec": map[string]int{"replicas": replicas}}, path+"/scale", replicas > 0
	case 3:
		body, path = map[string]any{"status": map[string]int{"observedGeneration": 1 + w.IntN(3)}}, path+"/status"
	}
	encoded, _ := json.Marshal(body)
	patch := w.Admin.RESTClient().Patch(patchType).AbsPath(path).Param("fieldManager", manager).Body(encoded)
	if patchType == types.ApplyPatchType {
		patch.Param("force", "true")
	}
	w.Must(patch.Do(context.Background()).Error())
	return fmt.Sprintf("%s %s %s", patchType, path, encoded), marks
}

func randomFieldValues(object *unstructured.Unstructured) map[string]string {
	values := map[string]string{}
	for _, field := range append([]string{"status.observedGeneration"}, randomFields...) {
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, strings.Split(field, ".")...)
		encoded, _ := json.Marshal(value)
		values[field] = string(encoded)
	}
	return values
}

func managedFieldsOf(object *unstructured.Unstructured) string {
	encoded, _ := json.Marshal(object.GetManagedFields())
	return string(encoded)
}

// tracksScaling reports whether the server will record the manager of a scale. It does while some manager owns the replicas.
func tracksScaling(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return strings.Contains(entry.FieldsV1.GetRawString(), "f:replicas") && (entry.Time != nil || entry.Subresource == "scale")
	})
}

// writeMany returns the writes by their resourceVersions.
func (w randomWriter) writeMany(count int) map[string]storedWrite {
	writes, before := map[string]storedWrite{}, w.read()
	for range count {
		write := storedWrite{manager: fmt.Sprint("manager-", w.IntN(3)), began: time.Now().Truncate(time.Second), changes: map[string]string{}}
		request, marks := w.write(write.manager)
		write.request, write.ended = request, time.Now()
		after := w.read()
		write.managedFields = fmt.Sprintf("%s\n%s", managedFieldsOf(before), managedFieldsOf(after))
		if strings.Contains(request, "/scale") && !tracksScaling(before) {
			marks = false
		}
		from := randomFieldValues(before)
		for field, to := range randomFieldValues(after) {
			if to != from[field] {
				write.changes[field] = from[field] + " -> " + to
				write.named = marks
			}
		}
		if after.GetResourceVersion() != before.GetResourceVersion() {
			writes[after.GetResourceVersion()] = write
		}
		before = after
	}
	return writes
}

// testRandomWrites wants each write with exactly its changes, and with its own manager or none.
func testRandomWrites(t *testing.T, l *lab.Lab, admin string) {
	l.Apply(gadgetDefinition)
	var all, named int
	for seed := *timelineSeed; seed < *timelineSeed+*timelineDraws; seed++ {
		name := fmt.Sprint("random-", seed)
		object, manifest := "deployment/"+name, fmt.Sprintf(timelineDeployment, name)
		w := randomWriter{l, rand.New(rand.NewPCG(seed, 0)), defaultDeployments + name, `{"apiVersion":"apps/v1","kind":"Deployment"}`}
		if seed%2 == 0 {
			object, manifest = "gadget/"+name, "apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: "+name+"}\nspec: {replicas: 1, paused: true}"
			w.path, w.typeMeta = "/apis/example.com/v1/namespaces/default/gadgets/"+name, `{"apiVersion":"example.com/v1","kind":"Gadget"}`
		}
		l.Apply(manifest)
		// The cache of a new custom resource starts with the first request for it, and may miss the creation.
		l.AwaitText(w.path+"?resourceVersion=0", name)
		scenario.PatchAs(l, "first", w.path, `{"metadata":{"labels":{"seen":"yes"}}}`)
		writes := w.writeMany(60)
		l.AwaitText(w.path+"?resourceVersion=0", `"resourceVersion":"`+w.read().GetResourceVersion()+`"`)

		for _, e := range decode[timeline.Timeline](t, timelineSays(t, admin, object+" -o json")).Entries {
			write, found := writes[e.ResourceVersion]
			if !found {
				continue
			}
			delete(writes, e.ResourceVersion)
			if all++; e.Manager != "" {
				named++
			}
			if wrong := write.disagreement(e); wrong != "" {
				t.Errorf("seed %d: %s by %s: %s\n%s", seed, write.request, write.manager, wrong, write.managedFields)
			}
		}
		if len(writes) > 0 {
			t.Errorf("seed %d: these are missing: %+v", seed, writes)
		}
		l.Delete(w.path)
	}
	t.Logf("%d of %d writes have their manager", named, all)
}

func (w storedWrite) disagreement(e timeline.Entry) string {
	changes := map[string]string{}
	for _, c := range e.Changes {
		changes[c.Path] = string(c.From) + " -> " + string(c.To)
	}
	switch {
	case !maps.Equal(changes, w.changes):
		return fmt.Sprintf("the changes are %v, not %v", changes, w.changes)
	case e.Manager != w.manager && (e.Manager != "" || w.named):
		return fmt.Sprintf("the manager is %q", e.Manager)
	case e.Time.Before(w.began) && e.TimeBound != "earliest", e.Time.After(w.ended) && e.TimeBound != "latest":
		return fmt.Sprintf("the time is %s %s, and it ran from %s to %s", e.Time, e.TimeBound, w.began, w.ended)
	default:
		return ""
	}
}
