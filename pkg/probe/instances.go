package probe

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/metrics"
)

// Six connections reach each of the usual three apiservers twice behind a round-robin balancer.
const connections = 6

// overOtherConnections makes a task for each further connection.
func (g *gatherer) overOtherConnections(use func(context.Context, probe)) []task {
	var tasks []task
	for n := 2; n <= connections; n++ {
		fork, err := g.client.Fork()
		if err != nil {
			break
		}
		p := probe{Probe: evidence.Probe{Kind: evidence.ProbeConnection, Subject: "connection " + strconv.Itoa(n)}, via: fork}
		tasks = append(tasks, func(ctx context.Context) { use(ctx, p) })
	}
	return tasks
}

// compareConnections repeats the uncached read on fresh connections, which may reach other apiservers.
func (g *gatherer) compareConnections() []task {
	if g.attempted(evidence.ProbeConnection) || g.pace.throttled.Load() {
		return nil
	}
	return g.overOtherConnections(func(ctx context.Context, p probe) {
		defer p.via.Close()
		p.request, p.patience = g.uncachedRead().request, g.etcdPatience()
		response := g.send(ctx, p)
		if response.Answered() && response.Elapsed >= g.SlowAfter && response.Elapsed < 2*g.SlowAfter {
			g.send(ctx, p)
		}
		if response.Answered() && response.Code != http.StatusUnauthorized && g.scraper.succeeded() {
			g.identifyProcess(ctx, p.via)
		}
	})
}

// identifyProcess reads the start time from the one metrics endpoint that is small.
func (g *gatherer) identifyProcess(ctx context.Context, via *apiclient.Client) {
	p := readURL(evidence.ProbeLookup, "/metrics/slis")
	p.request, p.via, p.patience = p.request.Accepting(metrics.Accept).Caller(), via, g.patience(2*time.Second)
	g.stream(ctx, p, func(response *http.Response) error {
		snapshot, err := metrics.Read(response.Body, response.Header)
		if err == nil {
			g.noteProcess(snapshot.ProcessStart)
		}
		return err
	})
}

func (g *gatherer) noteProcess(start float64) {
	g.locked(func() {
		if at, found := slices.BinarySearch(g.run.Processes, start); !found && start != 0 {
			g.run.Processes = slices.Insert(g.run.Processes, at, start)
		}
	})
}

func (g *gatherer) attempted(kind evidence.ProbeKind) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.sent, func(s sentProbe) bool { return s.record.Kind == kind })
}
