// Package sender is the one way to send a probe: paced, within a budget, and on record.
package sender

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// MaxMessage bounds a recorded refusal. It may quote a whole object, and its beginning says enough.
const MaxMessage = 2000

// Probe is a request and its purpose. Once sent, it also holds its exchange, and can be sent again.
type Probe struct {
	evidence.Probe
	Request apiclient.Request
	// Renew makes the request for each try, where no cache may have seen it.
	Renew func() apiclient.Request
	// Read consumes a successful answer as it arrives, which leaves no body.
	Read func(*http.Response) error
	// Amend is given each try before it is recorded.
	Amend func(*evidence.Exchange)
	// Admission is how a write looks to webhooks.
	Admission *match.Request
	// Before is the object as it was read before a dry run, if it was. It shows whether the write took effect.
	Before *unstructured.Unstructured
	// Patience, if set, ends the wait for an answer. The wait for a seat does not count.
	Patience time.Duration
	// Via is the connection, when it is not the main one.
	Via *apiclient.Client
	// Unbudgeted probes are sent even when the budget is spent. Urgent ones also wait for no seat, and are never tried again.
	Unbudgeted, Urgent bool
}

func NewProbe(kind evidence.ProbeKind, subject string, request apiclient.Request) Probe {
	return Probe{Probe: evidence.Probe{Kind: kind, Subject: subject}, Request: request}
}

// URL is a probe that is named after its path.
func URL(kind evidence.ProbeKind, request apiclient.Request) Probe {
	return NewProbe(kind, request.Path, request)
}

// Lookup reads, as the caller, something that explains the probes.
func Lookup(request apiclient.Request) Probe {
	return NewProbe(evidence.ProbeLookup, cmp.Or(request.Access().Resource, request.Path), request.Caller())
}

// About tells a lookup from others of the same resource.
func (p Probe) About(subject string) Probe {
	p.Subject = subject
	return p
}

// Sender keeps a connection and what its guard has learnt, for one run after another.
type Sender struct {
	client   atomic.Pointer[apiclient.Client]
	pace     *pace
	budget   atomic.Int64
	controls controls
	// These two hold a sync.Once for each method and API group.
	checkedMethods, askedGroups sync.Map

	mu      sync.Mutex
	sent    []Probe
	waiting map[*Probe]time.Time
	dryRuns evidence.DryRuns
}

// New prepares a sender and dials nothing.
func New(config *rest.Config) (*Sender, error) {
	client, err := apiclient.New(config)
	s := &Sender{pace: newPace(), waiting: map[*Probe]time.Time{}}
	s.client.Store(client)
	return s, err
}

// Reset begins a run, with an empty record. Nothing may be in flight.
func (s *Sender) Reset(budget int) {
	s.sent, s.dryRuns = nil, evidence.DryRuns{}
	s.checkedMethods.Clear()
	s.askedGroups.Clear()
	s.Client().ForgetChecks()
	s.SendControls(0, 0)
	s.budget.Store(int64(budget))
	s.pace.throttled.Store(false)
}

// Client is the main connection. What is sent on it directly is not on record.
func (s *Sender) Client() *apiclient.Client { return s.client.Load() }

// Adopt makes a fork the main connection, and closes the one before it.
func (s *Sender) Adopt(fork *apiclient.Client) { s.client.Swap(fork).Close() }

func (s *Sender) Close() { s.Client().Close() }

func (s *Sender) BudgetLeft() int { return int(s.budget.Load()) }

// Reserve pays now for Unbudgeted probes that will be sent later.
func (s *Sender) Reserve(requests int) { s.budget.Add(-int64(requests)) }

// Release gives back what was reserved, for any probe to use. Probes that were refused meanwhile have cost nothing.
func (s *Sender) Release(requests int) { s.budget.Store(max(s.budget.Load(), 0) + int64(requests)) }

// Throttled reports whether a request of this run got a 429.
func (s *Sender) Throttled() bool { return s.pace.throttled.Load() }

// Sent lists the requests that have ended, in that order.
func (s *Sender) Sent() []Probe {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sent)
}

// Waiting lists the requests that are in flight, as if we gave up on them now.
func (s *Sender) Waiting() (waiting []Probe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sending, start := range s.waiting {
		p := *sending
		p.Access = p.Request.Access()
		p.Exchange = evidence.Exchange{Method: p.Request.Method, Path: p.Request.Path, Start: start, Elapsed: time.Since(start), Pending: true}
		waiting = append(waiting, p)
	}
	return waiting
}

func (s *Sender) track(p Probe) (ended func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[&p] = time.Now()
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, &p)
	}
}

// Drain is Sent for a run with no end: it also empties the record.
func (s *Sender) Drain() []Probe {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := s.sent
	s.sent = nil
	return sent
}

// Send sends a probe and records it. A 429 may be of our own making, so it gets one more try, alone.
func (s *Sender) Send(ctx context.Context, p Probe) apiclient.Response {
	if p.Request.IsDryRun() {
		to := p.Request.Attributes()
		s.HonoursDryRun(ctx, schema.GroupVersion{Group: to.Group, Version: to.Version})
	}
	response, alone := s.try(ctx, p)
	if !probeset.Throttled(response.Exchange) {
		return response
	}
	s.pace.throttled.Store(true)
	// kubectl would try again, so one 429 is never the verdict on an object of -f.
	if !p.Urgent && (!alone || probeset.Has(p.Kind, probeset.OfManifest)) {
		response, _ = s.try(ctx, p)
	}
	return response
}

func (s *Sender) try(ctx context.Context, p Probe) (response apiclient.Response, alone bool) {
	if p.Urgent {
		return s.sendNow(ctx, p), p.Alone
	}
	if !p.Unbudgeted && s.budget.Add(-1) < 0 {
		return Unsent("the request budget was spent"), false
	}
	err := s.pace.run(ctx, p.Kind, func(alone bool) {
		p.Alone = alone
		response = s.sendNow(ctx, p)
	})
	if err != nil {
		return Unsent("the run ended first"), false
	}
	return response, p.Alone
}

func (s *Sender) sendNow(ctx context.Context, p Probe) (response apiclient.Response) {
	if p.Renew != nil {
		p.Request = p.Renew()
	}
	defer s.track(p)()
	answered := s.escort(ctx, p)
	if p.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.Patience)
		defer cancel()
	}
	switch client := cmp.Or(p.Via, s.Client()); {
	case p.Request.IsDryRun():
		response = s.sendDryRun(ctx, p)
		defer func() { s.stopIfStored(ctx, p, response) }()
	case p.Read != nil:
		response.Exchange = client.Stream(ctx, p.Request, p.Read)
	default:
		response = client.Do(ctx, p.Request)
	}
	answered(response.Exchange)
	if refusedByGuard := response.Withheld && response.Code == 0; !refusedByGuard {
		s.record(p, response.Exchange)
	}
	return response
}

// Unsent stands for the answer to a request that was withheld.
func Unsent(why string) apiclient.Response {
	return apiclient.Response{Exchange: evidence.Exchange{Withheld: true, Message: why}}
}

func (s *Sender) record(p Probe, exchange evidence.Exchange) {
	p.Exchange, p.Access = exchange, p.Request.Access()
	if p.Amend != nil {
		p.Amend(&p.Exchange)
	}
	p.Message = text.Shorten(p.Message, classify.LengthWorthKeeping(p.Message, MaxMessage))
	if probeset.Has(p.Kind, probeset.OfManifest) {
		// These are many, and are never sent again from the record. Only a refused one's object is held, to tell why.
		request := p.Request
		if p = (Probe{Probe: p.Probe}); p.Code == http.StatusForbidden {
			p.Request = request
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(s.sent, p)
}

// Discover reads what the cluster serves. It is nil if that fails.
func (s *Sender) Discover(ctx context.Context) *catalog.Catalog {
	served, _ := apiclient.Discover(ctx, func(ctx context.Context, request apiclient.Request) apiclient.Response {
		return s.Send(ctx, Lookup(request))
	})
	return served
}

func Records(sent []Probe) (records []evidence.Probe) {
	for _, p := range sent {
		records = append(records, p.Probe)
	}
	return records
}
