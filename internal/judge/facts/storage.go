package facts

import (
	"cmp"
	"math"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// EtcdSize is that of the largest database, since Events often have one of their own. It is 0 without the gauge.
func (f *Facts) EtcdSize() (bytes int64) {
	for _, s := range f.SinceStart.Of(evidence.EtcdSize) {
		bytes = max(bytes, int64(s.Value))
	}
	return bytes
}

// StoredKind is the objects of one resource. Bytes is the apiserver's estimate, or 0 without one.
type StoredKind struct {
	Resource string
	Objects  int
	Bytes    int64
}

// A gauge is trusted while its count is within this share of a list's. Its size is then better, since it covers every object.
const gaugeDrift = 0.1

// StoredKinds are ranked by their size where that is known, and else by their number.
func (f *Facts) StoredKinds() []StoredKind {
	kinds, sizes := []StoredKind{}, f.SinceStart.Of(evidence.ObjectSize)
	for _, s := range f.SinceStart.Of(evidence.ObjectCount) {
		if s.Value > 0 {
			kinds = append(kinds, StoredKind{s.Resource, int(s.Value), int64(max(sizes.About(s.Resource).Count(), 0))})
		}
	}
	for _, listed := range f.Weighed {
		weighed := StoredKind{listed.Resource, int(listed.Objects), listed.Bytes}
		at := slices.IndexFunc(kinds, func(kind StoredKind) bool { return kind.Resource == listed.Resource })
		if at < 0 {
			kinds = append(kinds, weighed)
		} else if drift := math.Abs(float64(kinds[at].Objects)/float64(listed.Objects) - 1); drift > gaugeDrift || kinds[at].Bytes == 0 {
			kinds[at] = weighed
		}
	}
	slices.SortStableFunc(kinds, func(a, b StoredKind) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), b.Objects-a.Objects, cmp.Compare(a.Resource, b.Resource))
	})
	return kinds
}
