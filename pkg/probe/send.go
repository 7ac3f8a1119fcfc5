package probe

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// A run sends at most 150 requests. Probes stop short of that, to leave room for the last scrapes.
	requestBudget     = 135
	deepRequestBudget = 600
	// A refusal may quote a whole object; its beginning says enough.
	maxMessage = 2000
)

// probe is a request and its purpose.
type probe struct {
	evidence.Probe
	request apiclient.Request
	// renew makes the request for an attempt that no cache may have seen.
	renew func() apiclient.Request
	// admission is how a write looks to webhooks.
	admission *match.Request
	// patience, if set, ends the wait for an answer. The wait for a seat does not count.
	patience time.Duration
	// via is the connection, when it is not the main one.
	via *apiclient.Client
}

type sentProbe struct {
	probe  probe
	record evidence.Probe
}

// send sends a probe and records it.
func (g *gatherer) send(ctx context.Context, p probe) apiclient.Response {
	return g.sendWith(ctx, p, func(ctx context.Context, client *apiclient.Client, request apiclient.Request) apiclient.Response {
		return client.Do(ctx, request)
	})
}

// stream is send for an answer that read consumes as it arrives.
func (g *gatherer) stream(ctx context.Context, p probe, read func(*http.Response) error) apiclient.Response {
	return g.sendWith(ctx, p, func(ctx context.Context, client *apiclient.Client, request apiclient.Request) apiclient.Response {
		return apiclient.Response{Exchange: client.Stream(ctx, request, read)}
	})
}

type transmit = func(context.Context, *apiclient.Client, apiclient.Request) apiclient.Response

func (g *gatherer) sendWith(ctx context.Context, p probe, do transmit) apiclient.Response {
	response, alone := g.attempt(ctx, p, do)
	if response.Code == http.StatusTooManyRequests {
		g.pace.throttled.Store(true)
		if !alone {
			response, _ = g.attempt(ctx, p, do)
		}
	}
	return response
}

func (g *gatherer) attempt(ctx context.Context, p probe, do transmit) (response apiclient.Response, alone bool) {
	if p.Kind != evidence.ProbeScrape && g.pace.spent.Add(1) > g.budget() {
		return unsent("the request budget was spent"), false
	}
	leave, alone := g.pace.enter(ctx, p.Kind)
	if leave == nil {
		return unsent("the run ended first"), false
	}
	defer leave()

	client, request := g.client, p.request
	if p.via != nil {
		client = p.via
	}
	if p.renew != nil {
		request = p.renew()
	}
	if p.patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.patience)
		defer cancel()
	}
	response = do(ctx, client, request)
	p.Alone = alone
	g.record(p, response.Exchange)
	return response, alone
}

func (g *gatherer) budget() int64 {
	if g.Deep {
		return deepRequestBudget
	}
	return requestBudget
}

func unsent(why string) apiclient.Response {
	return apiclient.Response{Exchange: evidence.Exchange{Withheld: true, Message: why}}
}

func (g *gatherer) record(p probe, exchange evidence.Exchange) {
	record := p.Probe
	record.Exchange = exchange
	record.Message = text.Shorten(record.Message, maxMessage)
	g.locked(func() { g.sent = append(g.sent, sentProbe{probe: p, record: record}) })
}

// task sends a probe whose record is all that matters.
func (g *gatherer) task(p probe) task { return func(ctx context.Context) { g.send(ctx, p) } }

func (g *gatherer) tasksFor(probes []probe) (tasks []task) {
	for _, p := range probes {
		tasks = append(tasks, g.task(p))
	}
	return tasks
}

// fetch sends a probe and decodes a successful answer.
func fetch[T any](ctx context.Context, g *gatherer, p probe) (T, bool) {
	value, err := apiclient.Decode[T](g.send(ctx, p))
	return value, err == nil
}

// needs words a permission as reports print it.
func needs(verb string, resource schema.GroupResource) string {
	return fmt.Sprintf("%s %s", verb, resource)
}

// lookup reads, as the caller, something that explains the probes.
func lookup(verb string, resource schema.GroupVersionResource, request apiclient.Request) probe {
	return probe{
		Probe:   evidence.Probe{Kind: evidence.ProbeLookup, Subject: resource.Resource, Needs: needs(verb, resource.GroupResource())},
		request: request.Caller(),
	}
}

// about tells a lookup from others of the same resource.
func (p probe) about(subject string) probe {
	p.Subject = subject
	return p
}

// listCached is a lookup of a whole cluster-scoped resource from the watch cache.
func listCached(resource schema.GroupVersionResource) probe {
	return lookup("list", resource, apiclient.Get(apiclient.Path(resource, "", "")).Cached())
}

func readURL(kind evidence.ProbeKind, path string) probe {
	return probe{Probe: evidence.Probe{Kind: kind, Subject: path, Needs: "get " + path}, request: apiclient.Get(path)}
}
