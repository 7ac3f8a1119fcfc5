package sender

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Some seats are kept for baseline probes, which requests that hang must not crowd out.
	maxInFlight, keptSeats = 16, 6
	// A request that hangs holds up the next one for no longer than this, and earlier ones get a second to end.
	longestTurn, longestDrain = 3 * time.Second, time.Second
	// The server frees a seat just after it answers, so even a drained queue gets one pause.
	pause = 10 * time.Millisecond
)

// pace bounds our load. After a 429 it lets one request through at a time,
// which spares the cluster and shows whether we were only throttling ourselves.
type pace struct {
	seats, ordinary, turn *semaphore.Weighted
	inFlight              atomic.Int32
	throttled             atomic.Bool
}

func newPace() *pace {
	return &pace{
		seats:    semaphore.NewWeighted(maxInFlight),
		ordinary: semaphore.NewWeighted(maxInFlight - keptSeats),
		turn:     semaphore.NewWeighted(1),
	}
}

// run calls send once it has a seat, unless ctx ends first. Alone means that no other request of ours is in flight.
func (p *pace) run(ctx context.Context, kind evidence.ProbeKind, send func(alone bool)) error {
	if !probeset.Has(kind, probeset.Baseline) {
		if err := p.ordinary.Acquire(ctx, 1); err != nil {
			return err
		}
		defer p.ordinary.Release(1)
	}
	if err := p.seats.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.seats.Release(1)

	oneAtATime := p.throttled.Load()
	if oneAtATime {
		if err := p.turn.Acquire(ctx, 1); err != nil {
			return err
		}
		endTurn := sync.OnceFunc(func() { p.turn.Release(1) })
		defer endTurn()
		time.AfterFunc(longestTurn, endTurn)
		p.drain(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	defer p.inFlight.Add(-1)
	send(p.inFlight.Add(1) == 1 && oneAtATime)
	return nil
}

func (p *pace) drain(ctx context.Context) {
	for began, drained := time.Now(), false; !drained && time.Since(began) < longestDrain; time.Sleep(pause) {
		drained = p.inFlight.Load() == 0 || ctx.Err() != nil
	}
}
