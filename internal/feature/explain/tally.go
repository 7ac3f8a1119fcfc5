package explain

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// maxRows bounds each tally, and so the memory, whatever the input.
const maxRows = 5000

// A tally counts by key. When it is full it forgets its rarer half, so frequent keys survive however late they come.
type tally[K comparable, V any] struct {
	rows    map[K]*row[K, V]
	added   int
	trimmed bool
}

type row[K comparable, V any] struct {
	key   K
	value V
	count int
	// weight, where it is used, ranks before the count.
	weight time.Duration
	// arrival breaks ties, so that equal input gives equal output.
	arrival int
}

func (t *tally[K, V]) add(key K) *row[K, V] {
	found := t.rows[key]
	if found == nil {
		if t.rows == nil {
			t.rows = map[K]*row[K, V]{}
		}
		if len(t.rows) == maxRows {
			for _, rare := range t.largest(maxRows)[maxRows/2:] {
				delete(t.rows, rare.key)
			}
			t.trimmed = true
		}
		t.added++
		found = &row[K, V]{key: key, arrival: t.added}
		t.rows[key] = found
	}
	found.count++
	return found
}

// largest returns at most limit rows, the heaviest or most frequent first.
func (t *tally[K, V]) largest(limit int) []*row[K, V] {
	rows := slices.SortedFunc(maps.Values(t.rows), func(a, b *row[K, V]) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), b.count-a.count, a.arrival-b.arrival)
	})
	return rows[:min(limit, len(rows))]
}
