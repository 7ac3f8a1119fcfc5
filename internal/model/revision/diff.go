package revision

import (
	"maps"
	"reflect"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smdvalue "sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
)

// A decoded JSON value, and a decoded JSON object.
type (
	value  = any
	fields = map[string]value
)

// change is a field before and after a write. A value is nil where the field is not set.
type change struct {
	path     fieldpath.Path
	from, to value
	// reordered marks a list whose items only changed places, which no manager owns.
	reordered bool
}

// These change with every write, or with every write of the spec.
var bookkeeping = fieldpath.NewSet(
	fieldpath.MakePathOrDie("metadata", "resourceVersion"),
	fieldpath.MakePathOrDie("metadata", "generation"),
	fieldpath.MakePathOrDie("metadata", "managedFields"),
)

var status, metadata = fieldpath.FieldNameElement("status"), fieldpath.FieldNameElement("metadata")

// diff needs no schema: managedFields say how the items of each list are told apart.
func diff(before, after *snapshot) []change {
	owned := slices.Concat(before.managers, after.managers).fields()
	return diffValues(nil, owned, before.object, after.object)
}

// diffValues takes the owned fields below path.
func diffValues(path fieldpath.Path, owned *fieldpath.Set, from, to value) []change {
	if bookkeeping.Has(path) || reflect.DeepEqual(from, to) {
		return nil
	}
	fromFields, fromIsMap := from.(fields)
	toFields, toIsMap := to.(fields)
	fromItems, fromIsList := from.([]value)
	toItems, toIsList := to.([]value)
	var changes []change
	switch {
	case (fromIsMap || from == nil) && (toIsMap || to == nil):
		names := slices.AppendSeq(slices.Collect(maps.Keys(fromFields)), maps.Keys(toFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			step := fieldpath.FieldNameElement(name)
			changes = append(changes, diffValues(below(path, step), owned.WithPrefix(step), fromFields[name], toFields[name])...)
		}
		if fromIsMap && toIsMap {
			return changes
		}
	case (fromIsList || from == nil) && (toIsList || to == nil):
		changes = diffLists(path, owned, fromItems, toItems)
	}
	if len(changes) == 0 {
		return []change{{path: path, from: from, to: to}}
	}
	return changes
}

func below(path fieldpath.Path, step fieldpath.PathElement) fieldpath.Path {
	return append(slices.Clip(path), step)
}

// diffLists returns nothing where the lists are best shown whole.
func diffLists(path fieldpath.Path, owned *fieldpath.Set, from, to []value) (changes []change) {
	example := anyItem(owned)
	fromSteps, fromIndex := identify(from, example)
	toSteps, toIndex := identify(to, example)
	if len(fromIndex) < len(from) || len(toIndex) < len(to) {
		return diffByPosition(path, from, to)
	}
	for i, step := range toSteps {
		if at, kept := fromIndex[step.String()]; kept {
			changes = append(changes, diffValues(below(path, step), owned.WithPrefix(step), from[at], to[i])...)
		} else if path[0].Equals(status) {
			// A condition that appears is the same news as one that changes.
			changes = append(changes, diffValues(below(path, step), owned.WithPrefix(step), nil, to[i])...)
		} else {
			changes = append(changes, change{path: below(path, step), to: to[i]})
		}
	}
	for i, step := range fromSteps {
		if _, kept := toIndex[step.String()]; !kept {
			changes = append(changes, change{path: below(path, step), from: from[i]})
		}
	}
	if len(changes) == 0 && len(to) > 0 {
		return []change{{path: path, from: from, to: to, reordered: true}}
	}
	return changes
}

// diffByPosition is for an atomic list. Positions mean the same in both only if the length is the same.
func diffByPosition(path fieldpath.Path, from, to []value) (changes []change) {
	if len(from) != len(to) {
		return nil
	}
	for i := range to {
		changes = append(changes, diffValues(below(path, fieldpath.IndexElement(i)), fieldpath.NewSet(), from[i], to[i])...)
	}
	return changes
}

// anyItem is how a manager names some item of a list. It is the zero value for an atomic list.
func anyItem(owned *fieldpath.Set) fieldpath.PathElement {
	for step := range owned.Members.All() {
		return step
	}
	for step := range owned.Children.All() {
		return step
	}
	return fieldpath.PathElement{}
}

// identify names each item in the way of the example. The index is short of items that cannot be told apart so.
func identify(items []value, example fieldpath.PathElement) (steps []fieldpath.PathElement, index map[string]int) {
	if example.Key == nil && example.Value == nil {
		return nil, nil
	}
	index = make(map[string]int, len(items))
	for i, item := range items {
		step := fieldpath.ValueElement(smdvalue.NewValueInterface(item))
		if example.Key != nil {
			itemFields, _ := item.(fields)
			var key []smdvalue.Field
			for _, part := range *example.Key {
				key = append(key, smdvalue.Field{Name: part.Name, Value: smdvalue.NewValueInterface(itemFields[part.Name])})
			}
			step = fieldpath.KeyElement(key...)
		}
		steps = append(steps, step)
		index[step.String()] = i
	}
	return steps, index
}

// ownedBy lists a manager's fields with their values, without the maps and lists that only hold others' fields.
func ownedBy(m manager, current *snapshot) (owned []change) {
	for path := range m.fields.Intersection(current.managers.fields().Leaves()).All() {
		if held := manifest.ValueAt(current.object, path); held != nil {
			owned = append(owned, change{path: path.Copy(), to: held})
		}
	}
	return owned
}
