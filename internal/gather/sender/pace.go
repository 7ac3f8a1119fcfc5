package sender

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Some seats are kept for the probes that others are compared with, which requests that hang must not crowd out.
	maxInFlight, keptSeats = 16, 6
	// A request that hangs holds up the next one for no longer than this, and earlier ones get a second to end.
	longestTurn, longestDrain = 3 * time.Second, time.Second
	// The server frees a seat just after it answers, so even a drained queue gets one pause.
	pause = 10 * time.Millisecond
)

// pace bounds our load. After a 429 it lets one request through at a time,
// which spares the cluster and shows whether we were only throttling ourselves.
type pace struct {
	seats, ordinary, turn slots
	throttled             atomic.Bool
}

type slots chan struct{}

func newPace() *pace {
	return &pace{seats: make(slots, maxInFlight), ordinary: make(slots, maxInFlight-keptSeats), turn: make(slots, 1)}
}

// take waits for a slot and returns its release, or nil if ctx ends first.
func (s slots) take(ctx context.Context) func() {
	select {
	case s <- struct{}{}:
		if ctx.Err() == nil {
			return sync.OnceFunc(func() { <-s })
		}
		<-s
	case <-ctx.Done():
	}
	return nil
}

// enter waits for a seat, and returns nil if ctx ends first.
func (p *pace) enter(ctx context.Context, kind evidence.ProbeKind) (leave func(), alone bool) {
	if probeset.Has(kind, probeset.Baseline) {
		return p.takeSeat(ctx)
	}
	release := p.ordinary.take(ctx)
	if release == nil {
		return nil, false
	}
	vacate, alone := p.takeSeat(ctx)
	return both(vacate, release), alone
}

func (p *pace) takeSeat(ctx context.Context) (leave func(), alone bool) {
	vacate := p.seats.take(ctx)
	if vacate == nil || !p.throttled.Load() {
		return vacate, false
	}
	vacate()
	pass := p.turn.take(ctx)
	if pass == nil {
		return nil, false
	}
	time.AfterFunc(longestTurn, pass)
	for began, drained := time.Now(), false; !drained && time.Since(began) < longestDrain; time.Sleep(pause) {
		drained = len(p.seats) == 0 || ctx.Err() != nil
	}
	vacate = p.seats.take(ctx)
	return both(vacate, pass), len(p.seats) == 1
}

// both releases two slots. If the inner one was not had, it releases the outer one now, and is nil.
func both(inner, outer func()) func() {
	if inner == nil {
		outer()
		return nil
	}
	return func() {
		inner()
		outer()
	}
}
