package sender

import (
	"context"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Controls must stay cheap when everything is slow: so many in a run, and so many at once.
	maxControls, controlsAtOnce = 30, 3
	// A control that takes this much longer than the quickest answer is taken to hang.
	controlPatience = 3 * time.Second
	// Three controls, at --warn-after and three and five times that, span a slow request. After them the gaps double.
	evenControls = 3
)

// Control is a request that passes the filters and nothing else. Every gateway that passes the API passes it.
func Control() Probe { return URL(evidence.ProbeControl, apiclient.Get("/api")) }

// controls sends a control beside each probe that is overdue. Probes that wait together share one.
type controls struct {
	running sync.WaitGroup

	mu sync.Mutex
	// overdue is 0 when no controls are wanted. quickest is the quickest answer so far.
	overdue, quickest time.Duration
	last              time.Time
	left, inFlight    int
}

// SendControls has controls sent beside each probe of this run that takes overdue longer than the quickest one.
func (s *Sender) SendControls(overdue, quickest time.Duration) {
	c := &s.controls
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overdue, c.quickest, c.left = overdue, quickest, maxControls
}

// AwaitControls waits for the controls in flight.
func (s *Sender) AwaitControls() { s.controls.running.Wait() }

// escort sends controls until the function that it returns is given the probe's answer.
func (s *Sender) escort(ctx context.Context, p Probe) func(evidence.Exchange) {
	c := &s.controls
	c.mu.Lock()
	overdue, wait := c.overdue, c.quickest+c.overdue
	c.mu.Unlock()
	answered := make(chan struct{})
	if overdue > 0 && p.Via == nil && probeset.Has(p.Kind, probeset.TestsPath|probeset.Stores) {
		c.running.Go(func() {
			for n, gap := 1, 2*overdue; ; n++ {
				select {
				case <-answered:
					return
				case <-time.After(wait):
				}
				s.sendControl(ctx)
				if n >= evenControls {
					gap *= 2
				}
				wait = gap
			}
		})
	}
	return func(exchange evidence.Exchange) {
		close(answered)
		c.mu.Lock()
		defer c.mu.Unlock()
		if exchange.Answered() {
			c.quickest = min(c.quickest, exchange.Elapsed)
		}
	}
}

func (s *Sender) sendControl(ctx context.Context) {
	c := &s.controls
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left == 0 || c.inFlight == controlsAtOnce || time.Since(c.last) < c.overdue || s.Throttled() || ctx.Err() != nil {
		return
	}
	c.left--
	c.inFlight++
	c.last = time.Now()
	p := Control()
	p.Patience = c.quickest + controlPatience
	c.running.Go(func() {
		s.try(ctx, p)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.inFlight--
	})
}
