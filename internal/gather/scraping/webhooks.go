package scraping

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/gather/exposition"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// Webhooks scrapes webhooks' own servers, before and after the probes that call them.
type Webhooks struct {
	*session.Session
	// Named are the sources that the user gave.
	Named []Source

	mu    sync.Mutex
	begun []*server
}

// server is what stands behind some webhooks. A Service's webhooks share their scrapes.
type server struct {
	webhooks []evidence.Webhook
	replicas []*replica
	// err says why it has no replicas.
	err   error
	since time.Time
}

type replica struct {
	Source
	before, after *metrics.Snapshot
	err           error
}

// A Service costs up to three lookups, and a replica two scrapes. The likeliest Service is served first.
const maxSuspects, maxReplicas = 3, 8

// BeginNamed begins the scrapes that the user asked for.
func (h *Webhooks) BeginNamed(ctx context.Context, s *session.Session) {
	session.Each(h.Named, func(source Source) {
		named := &server{replicas: []*replica{{Source: source}}}
		named.webhooks = slices.DeleteFunc(slices.Clone(s.Seen().Webhooks), func(w evidence.Webhook) bool { return w.Name != source.webhook })
		if len(named.webhooks) == 0 {
			named.webhooks = []evidence.Webhook{{WebhookRef: evidence.WebhookRef{Name: source.webhook}}}
			named.replicas[0].err = errors.New("no webhook of this name could be read")
		}
		h.begin(ctx, named)
	})
}

// BeginSuspects finds and begins scrapes for the webhooks that the probes to be repeated meet.
func (h *Webhooks) BeginSuspects(again []sender.Probe) session.Task {
	var longest time.Duration
	for _, p := range again {
		if len(h.Matching(p)) > 0 {
			longest = max(longest, p.Elapsed)
		}
	}
	var met []evidence.WebhookRef
	for _, p := range again {
		// A probe that is far quicker than the slowest does not wait for the same webhook.
		if p.Elapsed >= longest/2 {
			met = append(met, h.Matching(p)...)
		}
	}
	return h.BeginAmong(met)
}

// BeginAmong finds and begins scrapes for the likeliest of some webhooks.
func (h *Webhooks) BeginAmong(met []evidence.WebhookRef) session.Task {
	suspects := h.suspects(sets.New(met...))
	return func(ctx context.Context, s *session.Session) {
		session.Each(suspects, func(suspect *server) {
			var sources []Source
			sources, suspect.err = findSources(ctx, s, *suspect.webhooks[0].Service)
			for _, source := range sources {
				suspect.replicas = append(suspect.replicas, &replica{Source: source})
			}
		})
		room := min(maxReplicas, max(s.BudgetLeft(), 0)/2)
		for _, suspect := range suspects {
			if room == 0 {
				suspect.err = errors.New("the request budget was spent")
			}
			suspect.replicas = suspect.replicas[:min(len(suspect.replicas), room)]
			room -= len(suspect.replicas)
			s.Reserve(len(suspect.replicas))
		}
		session.Each(suspects, func(suspect *server) { h.begin(ctx, suspect) })
	}
}

// suspects groups webhooks by their Service. Those that the fewest quick probes met come first.
func (h *Webhooks) suspects(met sets.Set[evidence.WebhookRef]) (servers []*server) {
	cleared := map[evidence.WebhookRef]int{}
	for _, p := range h.Sent() {
		if p.OK() && p.Elapsed-h.FirstAnswer < h.WarnAfter {
			for _, ref := range h.Matching(p) {
				cleared[ref]++
			}
		}
	}
	webhooks := slices.DeleteFunc(slices.Clone(h.Seen().Webhooks), func(w evidence.Webhook) bool {
		named := slices.ContainsFunc(h.Named, func(source Source) bool { return source.webhook == w.Name })
		return named || w.Service == nil || !met.Has(w.WebhookRef)
	})
	slices.SortStableFunc(webhooks, func(a, b evidence.Webhook) int { return cleared[a.WebhookRef] - cleared[b.WebhookRef] })
	for _, w := range webhooks {
		if at := slices.IndexFunc(servers, func(s *server) bool { return *s.webhooks[0].Service == *w.Service }); at >= 0 {
			servers[at].webhooks = append(servers[at].webhooks, w)
		} else if len(servers) < maxSuspects {
			servers = append(servers, &server{webhooks: []evidence.Webhook{w}})
		}
	}
	return servers
}

func (h *Webhooks) begin(ctx context.Context, of *server) {
	session.Each(of.replicas, func(r *replica) { r.before = h.scrape(ctx, of, r) })
	of.since = time.Now().UTC()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.begun = append(h.begun, of)
}

// scrape does nothing for a replica that has failed once.
func (h *Webhooks) scrape(ctx context.Context, of *server, r *replica) (snapshot *metrics.Snapshot) {
	ctx, cancel := context.WithTimeout(ctx, h.Patience(session.ShortWait))
	defer cancel()
	read := func(response *http.Response) error {
		scrape, err := exposition.ReadHandlers(response.Body, response.Header, of.webhooks)
		snapshot = &metrics.Snapshot{ProcessStart: scrape.ProcessStart, Series: scrape.Series}
		return err
	}
	send := func() apiclient.Response {
		p := metricsProbe(evidence.ProbeHandlerScrape, r.proxyPath)
		// Without the second scrape, the first would be wasted.
		p.Read, p.Unbudgeted = read, r.before != nil
		return h.Send(ctx, p)
	}
	switch {
	case r.err != nil:
	case r.url != nil:
		r.err = getWithoutCredentials(ctx, r.url, read)
	default:
		response := send()
		// A TLS port answers plain HTTP with 400, or hangs up.
		if r.before == nil && r.tlsPath != "" && (response.Code == http.StatusBadRequest || response.Code == http.StatusServiceUnavailable) {
			r.proxyPath = r.tlsPath
			response = send()
		}
		r.err = response.Err()
	}
	return snapshot
}

// Finish scrapes each again, and notes what it counted in between.
func (h *Webhooks) Finish(ctx context.Context) {
	session.Each(h.begun, func(of *server) {
		session.Each(of.replicas, func(r *replica) { r.after = h.scrape(ctx, of, r) })
		for _, w := range of.webhooks {
			h.Note(func(run *evidence.Run) { run.Handlers = append(run.Handlers, of.account(w)) })
		}
	})
}

// account adds up the replicas that could be read. It has a problem only if none could.
func (s *server) account(w evidence.Webhook) evidence.Handler {
	handler := evidence.Handler{Webhook: w.Name, Phase: w.Phase, Since: s.since}
	var grown series.Set
	problem, everCalled := s.err, false
	for _, r := range s.replicas {
		handler.Source = r.label
		if r.err != nil {
			problem = r.err
		} else if difference, err := metrics.Subtract(r.after, r.before); err != nil {
			problem = errors.New("the two scrapes came from different processes")
		} else {
			handler.Replicas++
			grown = append(grown, difference...)
			everCalled = everCalled || series.Set(r.after.Series).Handling(w.WebhookRef) != nil
		}
	}
	switch {
	case handler.Replicas == 0:
		handler.Problem = problem.Error()
		return handler
	case !everCalled:
		handler.Problem = "it has no admission histogram that we know, or has never been called"
		return handler
	case len(s.replicas) > 1:
		handler.Source = text.Count(handler.Replicas, "replica")
	}
	calls := grown.Handling(w.WebhookRef)
	handler.Calls, handler.Total = int(calls.Count()), time.Duration(calls.Histogram().Sum*float64(time.Second))
	handler.Histograms = &evidence.HandlerHistograms{Calls: calls, Rules: grown.Of(evidence.RuleTime).In(w.Phase)}
	return handler
}
