package revision

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// managerID tells the entries of managedFields apart, as the apiserver does.
type managerID struct {
	name, subresource string
	operation         metav1.ManagedFieldsOperationType
	// apiVersion is empty for an apply, which has one entry for all versions.
	apiVersion string
	// copied marks an entry with no time. A scale that changes nothing leaves one, in the name of whoever owned the replicas.
	copied bool
}

// manager is one entry of managedFields.
type manager struct {
	managerID
	// time is that of its last write. It is zero for the scale subresource, which records none.
	time    time.Time
	fields  *fieldpath.Set
	encoded string
}

type managers []manager

const scale = "scale"

// parseManagers reuses the sets of the version before, which may be nil. Most writes change none of them.
func parseManagers(entries []metav1.ManagedFieldsEntry, before *snapshot) (parsed managers) {
	for _, entry := range entries {
		if entry.FieldsV1 == nil {
			continue
		}
		m := manager{managerID: managerID{name: entry.Manager, subresource: entry.Subresource, operation: entry.Operation}, encoded: entry.FieldsV1.GetRawString()}
		if entry.Operation == metav1.ManagedFieldsOperationUpdate {
			m.apiVersion = entry.APIVersion
		}
		if entry.Time != nil {
			m.time = entry.Time.UTC()
		}
		m.copied = entry.Time == nil && entry.Subresource != scale
		if before != nil {
			if earlier, found := before.managers.find(m.managerID); found && earlier.encoded == m.encoded {
				m.fields = earlier.fields
			}
		}
		if m.fields == nil {
			m.fields = fieldpath.NewSet()
			if m.fields.FromJSON(strings.NewReader(m.encoded)) != nil {
				continue
			}
		}
		parsed = append(parsed, m)
	}
	return parsed
}

// synthetic is true of the entries that the apiserver makes up for fields whose writers it does not know, or no longer tells apart.
func (m manager) synthetic() bool {
	return m.name == "before-first-apply" || m.name == "ancient-changes"
}

func (m manager) stampedSince(before managers) bool {
	earlier, _ := before.find(m.managerID)
	return m.time.After(earlier.time)
}

func (m manager) gainedFieldsSince(before managers) bool {
	earlier, found := before.find(m.managerID)
	return !found || earlier.encoded != m.encoded && !m.fields.Difference(earlier.fields).Empty()
}

func (all managers) find(id managerID) (manager, bool) {
	for _, m := range all {
		if m.managerID == id {
			return m, true
		}
	}
	return manager{}, false
}

func (all managers) where(keep func(manager) bool) managers {
	return slices.DeleteFunc(slices.Clone(all), func(m manager) bool { return !keep(m) })
}

// onlyName is empty unless all have one name, and that is a client's.
func (all managers) onlyName() string {
	if len(all) == 0 || slices.ContainsFunc(all, func(m manager) bool { return m.name != all[0].name || m.synthetic() }) {
		return ""
	}
	return all[0].name
}

// fields is all that any of them owns.
func (all managers) fields() *fieldpath.Set {
	union := fieldpath.NewSet()
	for _, m := range all {
		union = union.Union(m.fields)
	}
	return union
}

// owning finds who owns a path, something below it, or the atomic map or list that holds it.
func (all managers) owning(path fieldpath.Path) managers {
	for depth, step := range path {
		var members, deeper managers
		for _, m := range all {
			if below, found := m.fields.Children.Get(step); found {
				m.fields = below
				deeper = append(deeper, m)
			} else if m.fields.Members.Has(step) {
				members = append(members, m)
			}
		}
		if len(deeper) == 0 || depth == len(path)-1 {
			return append(members, deeper...)
		}
		all = deeper
	}
	return nil
}

// writerOf finds the manager that made a write. A write gives its manager a new time and each field that it sets.
// But times are to the second, scaling records none, and an update that only removes fields records nothing at all.
func writerOf(before, after managers, changes []change) (manager, bool) {
	marked := after.where(func(m manager) bool {
		return !m.synthetic() && !m.copied && (m.stampedSince(before) || m.gainedFieldsSince(before))
	})
	switch len(marked) {
	case 0:
		return repeatWriter(before, after, changes)
	case 1:
		return marked[0], true
	default:
		// The client wrote managedFields itself.
		return manager{}, false
	}
}

// repeatWriter recognises a manager that set its own fields again, within the second of its last write or by scaling.
// A mutating webhook changes fields without changing their owners, so nothing may point to another writer.
func repeatWriter(before, after managers, changes []change) (writer manager, found bool) {
	for _, c := range changes {
		if c.to == nil {
			continue
		}
		owners := after.owning(c.path)
		if c.reordered || len(owners) != 1 || found && owners[0].managerID != writer.managerID {
			return manager{}, false
		}
		writer, found = owners[0], true
	}
	if !found || writer.synthetic() || writer.copied {
		return manager{}, false
	}
	for _, c := range changes {
		other := func(m manager) bool { return m.managerID != writer.managerID }
		if c.to == nil && slices.ContainsFunc(before.owning(c.path), other) {
			return manager{}, false
		}
	}
	wroteLater := func(m manager) bool { return m.time.After(writer.time) }
	return writer, writer.subresource == scale || !slices.ContainsFunc(before, wroteLater)
}
