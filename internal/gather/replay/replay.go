// Package replay reads the recent versions of objects from the apiserver's watch cache.
//
// A watch from an old resourceVersion is sent every later version that the cache still holds.
// If the cache does not reach back so far, its refusal names the oldest resourceVersion that it would take.
package replay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
)

const (
	// A replay has no pauses, so a short one ends it once it has given all that we know of.
	shortSilence = 60 * time.Millisecond
	// To say that there is nothing at all takes a longer one, and to give up on a version that we know of a longer one still.
	longSilence, longestSilence = 300 * time.Millisecond, 2 * time.Second
	// A replay gives up after so many watches that were refused or gave nothing.
	mostFruitless = 6
	// A replay that has given this many times what is kept skips ahead.
	skipAfter = 3
)

// limit bounds what is kept of a replay, which is its newest part.
type limit struct{ versions, bytes int }

// replay reads the history of one query.
type replay struct {
	query
	through *sender.Sender
	limit   limit
	// keep picks the objects that matter. It may be nil.
	keep func(metav1.ObjectMeta) bool

	// current is the objects as they are now, and until their highest resourceVersion, which the history must reach.
	current []revision.Version
	until   uint64
	// bounded is true when until is the version of the whole cache. That may be higher than any object's, and nothing later is wanted.
	bounded bool

	// versions come oldest first, and take bytes.
	versions []revision.Version
	bytes    int
	// position is the resourceVersion from which a watch would go on.
	position uint64
	// cut is true when versions were left out for the limit.
	cut bool
	// date is the server's time at the last watch.
	date time.Time
}

func (r *replay) wants(version revision.Version) bool { return r.keep == nil || r.keep(version.Meta) }

// read reads the current state and then the history.
func (r *replay) read(ctx context.Context) error {
	if err := r.readCurrent(ctx, shortSilence); err != nil {
		return err
	}
	err := r.readHistory(ctx, 1)
	if err == nil && r.name != "" && len(r.current)+len(r.versions) == 0 {
		// The server may only have been slow.
		if err = r.readCurrent(ctx, longSilence); err == nil && len(r.current) > 0 {
			err = r.readHistory(ctx, 1)
		}
	}
	r.addCurrent()
	return err
}

// readCurrent watches from resourceVersion 0, which begins with the cache's objects, and needs no permission but watch.
func (r *replay) readCurrent(ctx context.Context, silence time.Duration) error {
	size := 0
	receive := func(version revision.Version) bool {
		// Anything else is a change that has come since, which the history will have.
		if version.Event != watch.Added {
			return false
		}
		r.until = max(r.until, number(version.Meta.ResourceVersion))
		if r.wants(version) {
			version.Event = ""
			r.current, size = append(r.current, version), size+len(version.JSON)
		}
		full := len(r.current) >= r.limit.versions || size >= r.limit.bytes
		r.cut = r.cut || full
		return r.name == "" && !full
	}
	end, err := watcher{r.query, 0, receive, func() time.Duration { return silence }}.run(ctx, r.through)
	r.date = end.date
	return err
}

// readHistory reads all that the cache has after a resourceVersion.
func (r *replay) readHistory(ctx context.Context, from uint64) error {
	r.position = from
	// margin keeps ahead of a busy cache, which forgets more between its refusal and our next watch.
	var refusals, margin uint64
	for fruitless := 0; fruitless < mostFruitless; {
		if r.name != "" && r.reachedCurrent() {
			return nil
		}
		before := r.position
		done, err := r.watchOnce(ctx)
		if r.position == before {
			fruitless++
		}
		var gone expired
		switch {
		case !errors.As(err, &gone):
			if done || err != nil {
				return err
			}
		case gone.oldest == 0:
			return nil
		default:
			if refusals++; refusals > 1 && gone.oldest > r.position {
				margin = 2 * (margin + gone.oldest - r.position)
			}
			r.skipTo(gone.oldest + margin)
		}
	}
	return nil
}

func (r *replay) reachedCurrent() bool { return r.until > 0 && r.position >= r.until }

// watchOnce is not done if the server ended the watch early, or if it skipped ahead.
func (r *replay) watchOnce(ctx context.Context) (done bool, err error) {
	var count, size int
	var caughtUp time.Time
	receive := func(version revision.Version) bool {
		r.position = max(r.position, number(version.Meta.ResourceVersion))
		if r.wants(version) {
			r.add(version)
		}
		count, size = count+1, size+len(version.JSON)
		if r.reachedCurrent() {
			caughtUp = cmp.Or(caughtUp, time.Now())
			// Of several objects, some may have been deleted later. But a busy watch would never fall silent.
			done = r.name != "" || r.bounded || time.Since(caughtUp) > longSilence
		}
		if tooMuch := count > skipAfter*r.limit.versions || size > skipAfter*r.limit.bytes; tooMuch && r.skipAhead() {
			return false
		}
		return !done
	}
	end, err := watcher{r.query, r.position, receive, r.silence}.run(ctx, r.through)
	if !end.date.IsZero() {
		r.date = end.date
	}
	// The server has ended a watch that had nothing more to give, or only what has come since.
	drained := r.position >= r.until && (count == 0 || r.until > 0) || count == 0 && r.bounded
	return done || end.silent || drained, err
}

func (r *replay) silence() time.Duration {
	switch {
	case r.position < r.until && !r.bounded:
		return longestSilence
	case r.name == "" || len(r.versions) > 0 && r.versions[len(r.versions)-1].Event == watch.Deleted:
		return shortSilence
	default:
		return longSilence
	}
}

func (r *replay) add(version revision.Version) {
	r.versions, r.bytes = append(r.versions, version), r.bytes+len(version.JSON)
	for len(r.versions) > r.limit.versions || r.bytes > r.limit.bytes && len(r.versions) > 2 {
		r.bytes -= len(r.versions[0].JSON)
		r.versions[0] = revision.Version{}
		r.versions, r.cut = r.versions[1:], true
	}
}

// skipAhead moves to where, at the pace so far, as many versions are left as will be kept.
func (r *replay) skipAhead() bool {
	if !r.cut || len(r.versions) == 0 {
		return false
	}
	span := max(r.position-number(r.versions[0].Meta.ResourceVersion), 1)
	if r.until <= r.position+2*span {
		return false
	}
	r.skipTo(r.until - span)
	return true
}

// skipTo drops what has been read, since it would not join up with what follows.
func (r *replay) skipTo(position uint64) {
	r.versions, r.bytes, r.position = nil, 0, max(r.position, position)
}

// addCurrent adds each object whose current version the history lacks.
func (r *replay) addCurrent() {
	newest := map[types.UID]uint64{}
	for _, version := range r.versions {
		newest[version.Meta.UID] = number(version.Meta.ResourceVersion)
	}
	for _, version := range r.current {
		if seen, found := newest[version.Meta.UID]; !found || seen < number(version.Meta.ResourceVersion) {
			version.AfterGap = found
			r.versions = append(r.versions, version)
		}
	}
	sortVersions(r.versions)
	r.current, r.position = nil, max(r.position, r.until)
}

// sortVersions puts versions in the order in which they were stored. All resources in one etcd share one count.
func sortVersions(versions []revision.Version) {
	slices.SortStableFunc(versions, func(a, b revision.Version) int {
		return cmp.Compare(number(a.Meta.ResourceVersion), number(b.Meta.ResourceVersion))
	})
}
