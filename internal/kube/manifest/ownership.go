package manifest

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smdvalue "sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var conflictOwner = regexp.MustCompile(`^conflict with ("(?:[^"\\]|\\.)*")(?: with subresource "([^"]*)")?`)

// Conflicts looks up each contested field of a refused server-side apply in both objects; live may be nil.
func Conflicts(causes []evidence.Cause, sent, live *unstructured.Unstructured, secrets *redact.Redactor) (conflicts []evidence.Conflict) {
	var owned map[ownedField]ownership
	for _, cause := range causes {
		owner := conflictOwner.FindStringSubmatch(cause.Message)
		if cause.Type != string(metav1.CauseTypeFieldManagerConflict) || owner == nil {
			continue
		}
		if owned == nil {
			owned = ownedFields(live)
		}
		conflict := evidence.Conflict{Field: strings.TrimPrefix(cause.Field, "."), Subresource: owner[2]}
		conflict.Manager, _ = strconv.Unquote(owner[1])
		if o, ok := owned[ownedField{conflict.Manager, conflict.Subresource, cause.Field}]; ok {
			conflict.Live = show(secrets, conflict.Field, ValueAt(contentOf(live), o.path))
			conflict.Sent = show(secrets, conflict.Field, ValueAt(asStored(sent), o.path))
			if o.written != nil {
				conflict.LastWrite = o.written.UTC()
			}
		}
		conflicts = append(conflicts, conflict)
	}
	// The server lists them in no fixed order.
	slices.SortStableFunc(conflicts, func(a, b evidence.Conflict) int { return strings.Compare(a.Field+" "+a.Manager, b.Field+" "+b.Manager) })
	return conflicts
}

type ownedField struct{ manager, subresource, field string }

type ownership struct {
	path    fieldpath.Path
	written *metav1.Time
}

// ownedFields indexes managedFields by the text in which the server names a field, which cannot be parsed back.
func ownedFields(live *unstructured.Unstructured) map[ownedField]ownership {
	owned := map[ownedField]ownership{}
	if live == nil {
		return owned
	}
	for _, entry := range live.GetManagedFields() {
		var set fieldpath.Set
		if entry.FieldsV1 == nil || set.FromJSON(bytes.NewReader(encode(entry.FieldsV1))) != nil {
			continue
		}
		set.Iterate(func(path fieldpath.Path) {
			owned[ownedField{entry.Manager, entry.Subresource, path.String()}] = ownership{path.Copy(), entry.Time}
		})
	}
	return owned
}

// ValueAt follows a path of managedFields, and is nil where that leads nowhere.
func ValueAt(v value, path fieldpath.Path) value {
	for _, step := range path {
		if step.FieldName != nil {
			v = at(v, *step.FieldName)
			continue
		}
		list := listAt(v)
		i := slices.IndexFunc(list, func(item value) bool { return selects(step, item) })
		if i < 0 {
			return nil
		}
		v = list[i]
	}
	return v
}

// selects allows an item to lack a part of its key, as a port does that leaves its protocol to the default.
func selects(step fieldpath.PathElement, item value) bool {
	if step.Value != nil {
		return smdvalue.Equals(*step.Value, smdvalue.NewValueInterface(item))
	}
	return step.Key != nil && !slices.ContainsFunc(*step.Key, func(part smdvalue.Field) bool {
		own := at(item, part.Name)
		return own != nil && !smdvalue.Equals(part.Value, smdvalue.NewValueInterface(own))
	})
}

// Rescales reports whether sent asks for other replicas than live has. stored is nil for a refused apply.
func Rescales(sent, live, stored *unstructured.Unstructured) (from, to int64, ok bool) {
	if stored != nil {
		sent = stored
	}
	from, hasLive := at(contentOf(live), "spec", "replicas").(int64)
	to, hasSent := at(sent.Object, "spec", "replicas").(int64)
	return from, to, hasLive && hasSent && from != to
}
