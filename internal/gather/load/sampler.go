// Package load finds out who keeps the apiserver busy. No metric names a client, but flow control lists the requests
// in flight, with their users. Reading that list again and again works as a sampling profiler.
package load

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// One sample falls at a random moment of each slot, so that no client's period can keep in step with ours.
	// With slots of this length, no second holds ten, and sampling takes some 2% of a core.
	shortestSlot = 130 * time.Millisecond
	// Each row of a dump costs the server time, and a long dump says as much as several short ones. So each makes the slot longer.
	slotPerRow, longestSlot = 6 * time.Millisecond, 2 * time.Second
	// After a slow answer we pause for as long again, and after a failure for at least this long.
	pauseAfterFailure = 400 * time.Millisecond
)

// sampler reads the dumps of the apiserver behind one connection.
type sampler struct {
	s *session.Session
	// via is nil for the main connection.
	via *apiclient.Client
	// patience ends the wait for one dump.
	patience time.Duration
	// unpaced samplers need no budget and no seat of the sender's: nothing else is being sent.
	unpaced bool
}

// read returns the exchange too, which says why there is no dump.
func (r sampler) read(ctx context.Context) (d dump, exchange evidence.Exchange) {
	p := sender.URL(evidence.ProbeLoad, apiclient.Get(clientload.DumpPath).With("includeRequestDetails", "1").Caller())
	p.Via, p.Patience, p.Urgent = r.via, r.patience, r.unpaced
	p.Read = func(response *http.Response) error {
		body, err := io.ReadAll(io.LimitReader(response.Body, apiclient.MaxBody))
		if err == nil {
			d, err = parseDump(string(body))
			d = d.withoutSampling()
		}
		return err
	}
	exchange = r.s.Send(ctx, p).Exchange
	return d, exchange
}

// run hands over a dump for each slot until the end, or until take has had enough. A read that has begun is waited for.
func (r sampler) run(ctx context.Context, end time.Time, slot time.Duration, take func(dump) (more bool)) {
	slot = max(slot, shortestSlot)
	for begin := time.Now(); ; {
		at := begin.Add(rand.N(slot))
		if at.After(end) || !sleepUntil(ctx, at) {
			return
		}
		d, exchange := r.read(ctx)
		pause := exchange.Elapsed
		switch {
		case exchange.OK():
			if !take(d) {
				return
			}
		case refused(exchange) && r.s.Client().PluginFailure() == nil:
			return
		default:
			pause = max(pause, pauseAfterFailure)
		}
		begin = begin.Add(max(slot, min(time.Duration(len(d.requests))*slotPerRow, longestSlot)))
		if rested := time.Now().Add(pause); rested.After(begin) {
			begin = rested
		}
	}
}

// refused reports an answer that asking again would not change.
func refused(e evidence.Exchange) bool {
	clientError := e.Code >= http.StatusBadRequest && e.Code < http.StatusInternalServerError
	return clientError && e.Code != http.StatusTooManyRequests || e.Withheld
}

// sleepUntil reports whether ctx lasted.
func sleepUntil(ctx context.Context, at time.Time) bool {
	session.Await(ctx, nil, time.Until(at))
	return ctx.Err() == nil
}
