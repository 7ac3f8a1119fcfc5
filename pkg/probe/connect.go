package probe

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/version"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func versionProbe() probe { return readURL(evidence.ProbeVersion, "/version") }

// connect sends the first request, and reports whether an apiserver accepts us.
func (g *gatherer) connect(ctx context.Context) bool {
	g.Progress("connecting to " + g.run.Target.Server)
	first := versionProbe()
	first.Alone = true
	done := make(chan struct{})
	var response apiclient.Response
	g.tasks.Go(func() {
		defer close(done)
		response = g.client.Do(ctx, first.request)
		g.record(first, response.Exchange)
	})
	if !await(ctx, done, min(5*time.Second, g.Timeout/3)) {
		// Flow control exempts /readyz, so its answer tells a full queue from a hang.
		early, abandon := context.WithCancel(ctx)
		asked := g.round(early, time.Nanosecond, g.probeReadiness)
		<-done
		abandon()
		<-asked
	}
	<-done

	if !response.Answered() && !rejectedHandshake(response.Exchange) {
		response = g.findWorkingConnection(ctx, response)
	}
	g.first = response.Exchange
	g.pace.throttled.Store(response.Code == http.StatusTooManyRequests)
	if response.OK() && !g.noteVersion(response) {
		return false
	}
	// More requests with a refused credential would only look like an attack.
	return response.Answered() && response.Code != http.StatusUnauthorized
}

func rejectedHandshake(exchange evidence.Exchange) bool {
	return exchange.Dial != nil && exchange.Dial.TLSProblem != ""
}

func (g *gatherer) noteVersion(response apiclient.Response) bool {
	info, err := apiclient.Decode[version.Info](response)
	g.locked(func() { g.run.Version = info.GitVersion })
	return err == nil && info.GitVersion != ""
}

// findWorkingConnection tries fresh connections, since a balancer may have only one dead backend.
func (g *gatherer) findWorkingConnection(ctx context.Context, failed apiclient.Response) apiclient.Response {
	patience := g.Timeout
	if failed.Dial != nil && failed.Dial.StoppedAt != "" {
		// A dial that timed out need not be waited out again: a good one is quick.
		patience = 2 * time.Second
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	working, client := failed, g.client
	g.round(ctx, 0, g.overOtherConnections(func(ctx context.Context, p probe) {
		p.request = versionProbe().request
		if response := g.send(ctx, p); response.OK() {
			g.locked(func() { client, working = p.via, response })
		}
	})...)
	g.client = client
	return working
}

// checkStillThere follows an unanswered request with one on a new connection. It
// tells a server that went away during the run from a stage that hangs.
func (g *gatherer) checkStillThere(ctx context.Context) {
	var unanswered, answeredSince time.Time
	g.locked(func() {
		for _, sent := range g.sent {
			switch p := sent.record; {
			case p.Kind == evidence.ProbeParting && !p.Answered():
				answeredSince = time.Now()
			case p.Answered() && p.Start.After(answeredSince):
				answeredSince = p.Start
			case (p.Pending || p.Broken) && p.Start.Add(p.Elapsed).After(unanswered):
				unanswered = p.Start.Add(p.Elapsed)
			}
		}
	})
	if !unanswered.After(answeredSince) || ctx.Err() != nil {
		return
	}
	fork, err := g.client.Fork()
	if err != nil {
		return
	}
	defer fork.Close()
	ctx, cancel := context.WithTimeout(ctx, g.patience(3*time.Second))
	defer cancel()
	// Flow control exempts /livez, so neither a full queue nor etcd can delay this.
	p := readURL(evidence.ProbeParting, "/livez")
	p.request = p.request.With("exclude", "etcd")
	g.record(p, fork.Do(ctx, p.request).Exchange)
}
