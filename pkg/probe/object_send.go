package probe

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Objects that are slow or refused mostly are so for one reason, so only the first few get a second look.
const mostRepeats, mostTwins = 16, 8

// do sends a request at the run's pace. After a 429 it tries once more, with none of our own competing.
func (a *applier) do(ctx context.Context, request apiclient.Request) (last apiclient.Response, throttled *evidence.Exchange) {
	once := func() apiclient.Response {
		// With no turn the run has ended, which Do records without sending.
		if leave, _ := a.pace.enter(ctx, evidence.ProbeCreate); leave != nil {
			defer leave()
		}
		return a.client.Do(ctx, request)
	}
	first := once()
	if first.Code != http.StatusTooManyRequests {
		return first, nil
	}
	a.pace.throttled.Store(true)
	await(ctx, nil, 100*time.Millisecond)
	return once(), &first.Exchange
}

// send repeats a slow write, so that one stray answer is not blamed, and adds its twin where that would tell something.
func (a *applier) send(ctx context.Context, request apiclient.Request) (last apiclient.Response, earlier, twin *evidence.Exchange) {
	sendTwin := sync.OnceValue(func() *evidence.Exchange { return a.twin(ctx, request) })
	// It starts beside a slow write, which may never end.
	overdue := time.AfterFunc(a.slow, func() { sendTwin() })
	last, earlier = a.do(ctx, request)
	if !overdue.Stop() || faultIn(last.Message).Webhook {
		twin = sendTwin()
	}
	deadline, _ := ctx.Deadline()
	if last.OK() && last.Elapsed >= a.slow && time.Until(deadline) > 4*last.Elapsed && a.repeats.Add(1) <= mostRepeats {
		if second, _ := a.do(ctx, request); second.OK() {
			return second, new(last.Exchange), twin
		}
	}
	return last, earlier, twin
}

// faultIn only plans the next request. What the fault means is left to judging.
func faultIn(message string) (fault classify.Fault) {
	if message != "" {
		fault, _ = classify.Message(message)
	}
	return fault
}

func (a *applier) twin(ctx context.Context, request apiclient.Request) *evidence.Exchange {
	if len(a.webhooks) > 0 && a.measured() || a.twins.Add(1) > mostTwins {
		return nil
	}
	request.Body = manifest.Spoiled(request.Body)
	return new(a.client.Do(ctx, request).Exchange)
}
