package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Storage is how much etcd holds.
type Storage struct {
	Bytes int64 `json:"bytes"`
	// Largest are ranked by their size from Kubernetes 1.34, and by their number before.
	Largest []StoredKind `json:"largest"`
	Summary string       `json:"summary"`
}

// StoredKind is the objects of one resource. Bytes is the apiserver's estimate, where it has one.
type StoredKind struct {
	Resource string `json:"resource"`
	Objects  int    `json:"objects"`
	Bytes    int64  `json:"bytes,omitempty"`
}

// storage is nil without the size gauge.
func (v *view) storage() *Storage {
	size := v.largestDatabase()
	if size == 0 {
		return nil
	}
	kinds, sizes := []StoredKind{}, v.history.of(evidence.ObjectSize)
	uncounted := false
	for _, s := range v.history.of(evidence.ObjectCount) {
		if uncounted = uncounted || s.Value < 0; s.Value > 0 {
			kinds = append(kinds, StoredKind{s.Resource, int(s.Value), int64(max(sizes.about(s.Resource).count(), 0))})
		}
	}
	slices.SortStableFunc(kinds, func(a, b StoredKind) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), b.Objects-a.Objects) })
	storage := &Storage{Bytes: size, Largest: kinds[:min(len(kinds), 3)], Summary: "the database is " + text.Bytes(size)}
	var largest []string
	for _, kind := range storage.Largest {
		largest = append(largest, fmt.Sprintf("%d %s", kind.Objects, kind.Resource))
		if kind.Bytes > 0 {
			largest[len(largest)-1] += " (" + text.Bytes(kind.Bytes) + ")"
		}
	}
	if len(largest) > 0 {
		storage.Summary += "; the largest kinds are " + strings.Join(largest, ", ")
		if uncounted {
			storage.Summary += ", but the apiserver failed to count some others"
		}
	}
	return storage
}

func (v *view) databaseSize() string { return cmp.Or(v.storage(), &Storage{}).Summary }

// largestDatabase picks among etcd clusters, since events often have their own.
func (v *view) largestDatabase() (size int64) {
	for _, s := range v.history.of(evidence.EtcdSize) {
		size = max(size, int64(s.Value))
	}
	return size
}
