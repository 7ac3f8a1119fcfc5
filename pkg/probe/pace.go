package probe

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Some seats are kept for the probes that others are compared with, which requests that hang must not crowd out.
const maxInFlight, keptSeats = 16, 6

var baselines = []evidence.ProbeKind{
	evidence.ProbeVersion, evidence.ProbeWhoAmI, evidence.ProbeAuthorizers, evidence.ProbeStream,
	evidence.ProbeCachedRead, evidence.ProbeUncachedRead, evidence.ProbeReady,
}

// pace bounds our load. After a 429 it lets one request through at a time,
// which spares the cluster and shows whether we were only throttling ourselves.
type pace struct {
	seats, ordinary, turn chan struct{}
	throttled             atomic.Bool
	spent                 atomic.Int64
}

func newPace() *pace {
	return &pace{seats: make(chan struct{}, maxInFlight), ordinary: make(chan struct{}, maxInFlight-keptSeats), turn: make(chan struct{}, 1)}
}

func take(ctx context.Context, slots chan struct{}) bool {
	select {
	case slots <- struct{}{}:
		if ctx.Err() == nil {
			return true
		}
		<-slots
	case <-ctx.Done():
	}
	return false
}

// enter waits for a seat, and returns nil if ctx ends first.
func (p *pace) enter(ctx context.Context, kind evidence.ProbeKind) (leave func(), alone bool) {
	if slices.Contains(baselines, kind) {
		return p.takeSeat(ctx)
	}
	if !take(ctx, p.ordinary) {
		return nil, false
	}
	vacate, alone := p.takeSeat(ctx)
	if vacate == nil {
		<-p.ordinary
		return nil, false
	}
	return func() { vacate(); <-p.ordinary }, alone
}

func (p *pace) takeSeat(ctx context.Context) (leave func(), alone bool) {
	if !take(ctx, p.seats) {
		return nil, false
	}
	if !p.throttled.Load() {
		return func() { <-p.seats }, false
	}
	if <-p.seats; !take(ctx, p.turn) {
		return nil, false
	}
	pass := sync.OnceFunc(func() { <-p.turn })
	// A request that hangs must not hold up the rest.
	timer := time.AfterFunc(3*time.Second, pass)
	// The server frees a seat just after it answers, so even a drained queue gets one pause.
	for range 100 {
		drained := len(p.seats) == 0
		if await(ctx, nil, 10*time.Millisecond); drained {
			break
		}
	}
	if !take(ctx, p.seats) {
		pass()
		return nil, false
	}
	return func() { <-p.seats; timer.Stop(); pass() }, len(p.seats) == 1
}
