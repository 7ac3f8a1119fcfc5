package controllers

import (
	"cmp"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// A status may list any number of conditions, and the first few say enough.
const mostConditions = 40

// describe reduces an object to its record: first by the API conventions, then by what its kind adds.
func describe(live *unstructured.Unstructured, resource catalog.Resource) evidence.LiveObject {
	o := fields(live.Object)
	record := evidence.LiveObject{
		ObjectRef: refOf(live), Version: resource.Version, Resource: resource.Resource, Namespace: live.GetNamespace(),
		Generation: live.GetGeneration(), Deleted: o.time("metadata", "deletionTimestamp"),
		Phase:  cmp.Or(o.text("status", "phase"), o.text("status", "state"), o.text("status", "health", "status")),
		Reason: o.text("status", "reason"), Message: shorten(o.text("status", "message")),
	}
	if owner := metav1.GetControllerOf(live); owner != nil {
		record.Owner = refTo(owner.APIVersion, owner.Kind, owner.Name)
	}
	noteWriters(&record, o)
	noteConditions(&record, o)
	if o.flag("spec", "paused") {
		record.Holds = append(record.Holds, hold(o, evidence.HoldPaused, "", "spec", "paused"))
	}
	if o.flag("spec", "suspend") {
		record.Holds = append(record.Holds, hold(o, evidence.HoldSuspended, "", "spec", "suspend"))
	}
	if kind := workload.KindOf(record.ObjectRef); kind == nil {
		describeUnknown(&record, o, resource)
	} else if more := describers[kind]; more != nil {
		more(&record, o)
	}
	return record
}

func refOf(live *unstructured.Unstructured) evidence.ObjectRef {
	return refTo(live.GetAPIVersion(), live.GetKind(), live.GetName())
}

func refTo(apiVersion, kind, name string) evidence.ObjectRef {
	return evidence.ObjectRef{Group: schema.FromAPIVersionAndKind(apiVersion, kind).Group, Kind: kind, Name: name}
}

func shorten(message string) string { return text.Shorten(message, sender.MaxMessage) }

// noteWriters reads from managedFields when the spec and the status were last written.
func noteWriters(record *evidence.LiveObject, o fields) {
	record.Changed = o.time("metadata", "creationTimestamp")
	timeless := false
	for _, entry := range o.list("metadata", "managedFields") {
		written := entry.time("time")
		switch {
		case entry.has("fieldsV1", "f:spec") || entry.has("fieldsV1", "f:endpoints"):
			// A write to the scale subresource leaves no time.
			timeless = timeless || written.IsZero()
			record.Changed = latest(record.Changed, written)
		case entry.has("fieldsV1", "f:status") && !written.Before(record.StatusWritten):
			record.StatusManager, record.StatusWritten = entry.text("manager"), written
		}
	}
	record.Undated = timeless && !record.Changed.After(record.StatusWritten)
}

// conditionsIn adds those that a status keeps for each entry of a list, as a route does for each of its parents.
func conditionsIn(status fields) []fields {
	conditions := status.list("conditions")
	for _, name := range slices.Sorted(maps.Keys(status)) {
		for _, entry := range status.list(name) {
			conditions = append(conditions, entry.list("conditions")...)
		}
	}
	return conditions
}

func noteConditions(record *evidence.LiveObject, o fields) {
	conditions := conditionsIn(o.at("status"))
	for _, c := range conditions[:min(len(conditions), mostConditions)] {
		// A condition without a status holds for as long as it is listed.
		record.Conditions = append(record.Conditions, evidence.StatusCondition{
			Type: c.text("type"), Status: cmp.Or(c.text("status"), "True"), Reason: c.text("reason"),
			Message: shorten(c.text("message")), Since: c.time("lastTransitionTime"),
		})
		if generation := c.number("observedGeneration"); generation > 0 && (record.Observed == nil || generation > *record.Observed) {
			record.Observed = &generation
		}
	}
	if generation := o.number("status", "observedGeneration"); generation > 0 {
		record.Observed = &generation
	}
}

func hasStatus(resource catalog.Resource) bool {
	return slices.ContainsFunc(resource.Subresources, func(sub catalog.Subresource) bool { return sub.Name == "status" })
}

func describeUnknown(record *evidence.LiveObject, o fields, resource catalog.Resource) {
	if !hasStatus(resource) {
		// The generation then grows with each write of the status too.
		record.Observed = nil
	} else if manifest.IsCustom(resource.Group) && record.StatusManager == "" && record.Observed == nil && len(record.Conditions) == 0 {
		record.Observed = new(int64(0))
	}
	if wanted := o.number("spec", "replicas"); o.has("status", "readyReplicas") {
		record.Replicas = &evidence.Replicas{Wanted: wanted, Existing: wanted, Updated: wanted, Ready: o.number("status", "readyReplicas")}
	}
}

func hold(o fields, kind evidence.HoldKind, value string, path ...string) evidence.Hold {
	return evidence.Hold{Kind: kind, Value: value, Manager: managerOf(o, path...)}
}

// managerOf is the field manager that owns a field, or empty.
func managerOf(o fields, path ...string) string {
	owned := []string{"fieldsV1"}
	for _, name := range path {
		owned = append(owned, "f:"+name)
	}
	for _, entry := range o.list("metadata", "managedFields") {
		if entry.has(owned...) {
			return entry.text("manager")
		}
	}
	return ""
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
