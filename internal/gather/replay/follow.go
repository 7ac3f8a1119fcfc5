package replay

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/revision"
)

const (
	// Watches of different resources overtake each other, so what they deliver is sorted in batches.
	batchEvery = 200 * time.Millisecond
	// A watch that cannot be opened is tried again after a pause, which doubles.
	firstPause, longestPause = 100 * time.Millisecond, 5 * time.Second
	// A watch is opened anew after this long, since a connection can die without a word.
	longestWatch = 5 * time.Minute
)

// update is a version, or a change in what can be seen.
type update struct {
	version revision.Version
	limit   string
}

// Follow goes on after Read until ctx ends, deliver fails, or the object may no longer be watched.
// The batches have no time. A watch that is dropped is resumed where it was.
func (f *Family) Follow(ctx context.Context, deliver func(Batch) error) error {
	if len(f.sources) == 0 || f.sources[0].name == "" {
		return errors.New("--follow needs a working watch of " + f.object.resource.GroupResource().String())
	}
	following, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	updates := make(chan update)
	for _, from := range f.sources {
		running.Go(func() {
			report := func(u update) {
				select {
				case updates <- u:
				case <-following.Done():
				}
			}
			if err := f.followSource(following, from, report); err != nil && from.name != "" {
				stop(err)
			} else if err != nil {
				report(update{limit: err.Error()})
			}
		})
	}
	ticker := time.NewTicker(batchEvery)
	defer ticker.Stop()
	var pending []update
	for following.Err() == nil {
		select {
		case u := <-updates:
			pending = append(pending, u)
			continue
		case <-ticker.C:
		case <-following.Done():
		}
		if err := deliver(f.batchOf(pending)); err != nil {
			return err
		}
		pending = nil
		f.through.Drain()
	}
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(following)
}

func (f *Family) batchOf(updates []update) (batch Batch) {
	var versions []revision.Version
	for _, u := range updates {
		switch {
		case u.limit != "":
			batch.Limits = append(batch.Limits, u.limit)
		case u.version.Kind != events.Kind:
			versions = append(versions, u.version)
		case u.version.Event != watch.Deleted:
			batch.Events = append(batch.Events, u.version)
		}
	}
	sortVersions(versions)
	for i, version := range versions {
		isObject := version.Kind == f.object.resource.Kind && version.Meta.Name == f.object.name
		if isObject || f.owns(version.Meta) {
			f.adopt(versions[i : i+1])
			batch.Versions = append(batch.Versions, version)
		}
	}
	batch.Events = f.aboutFamily(batch.Events)
	return batch
}

// followSource returns an error only when the server refuses us for good.
func (f *Family) followSource(ctx context.Context, from source, report func(update)) error {
	pause, failures, unauthorized := firstPause, 0, 0
	for ctx.Err() == nil {
		position, began := from.position, time.Now()
		err := f.watchOnward(ctx, &from, report)
		if errors.As(err, &expired{}) {
			err = f.catchUp(ctx, &from, report)
		}
		if ctx.Err() != nil {
			break
		}
		refusal := &Refusal{}
		if errors.As(err, &refusal) && refusal.Code == http.StatusUnauthorized {
			// The first has the credential plugin run again. More would look like an attack.
			unauthorized++
		} else {
			unauthorized = 0
		}
		// An apiserver that is starting refuses everyone until it has read the roles.
		if unauthorized > 1 || refusal.Forbidden() && pause == longestPause {
			return err
		}
		if worked := from.position > position || refusal.Code == http.StatusOK && time.Since(began) > longestPause; worked {
			pause, failures = firstPause, 0
		} else if failures++; failures == failuresToMention && err != nil && from.name != "" {
			report(update{limit: err.Error() + "; trying again"})
		}
		session.Await(ctx, nil, pause)
		pause = min(2*pause, longestPause)
	}
	return nil
}

// A watch that is back by this try is not worth a word.
const failuresToMention = 4

func (f *Family) watchOnward(ctx context.Context, from *source, report func(update)) error {
	ctx, cancel := context.WithTimeout(ctx, longestWatch)
	defer cancel()
	receive := func(version revision.Version) bool {
		from.position = max(from.position, number(version.Meta.ResourceVersion))
		if version.Event != watch.Bookmark {
			report(update{version: version})
		}
		return true
	}
	_, err := watcher{query: from.query, from: from.position, receive: receive}.run(ctx, f.through)
	return err
}

// catchUp reads what the cache has now, after it has restarted or moved past our position.
func (f *Family) catchUp(ctx context.Context, from *source, report func(update)) error {
	var versions []revision.Version
	var position uint64
	if from.resource.Kind == events.Kind {
		listed := f.listEvents(ctx)
		versions, position = listed.events, listed.position
	} else {
		again := f.newReplay(from.query)
		if err := again.read(ctx); err != nil {
			return err
		}
		versions, position = again.versions, again.position
	}
	if from.name != "" {
		report(update{limit: "the watch cache was restarted or moved on, so writes may be missing here"})
	}
	versions = slices.DeleteFunc(versions, func(v revision.Version) bool { return number(v.Meta.ResourceVersion) <= from.position })
	seen := sets.New[types.UID]()
	for _, version := range versions {
		version.AfterGap = version.AfterGap || !seen.Has(version.Meta.UID)
		seen.Insert(version.Meta.UID)
		report(update{version: version})
	}
	from.position = max(from.position, position)
	return nil
}
