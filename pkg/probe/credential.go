package probe

import (
	"context"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// resolveCredential runs the credential plugin, and returns the run's deadline, which a login postpones.
func (g *gatherer) resolveCredential(ctx context.Context) (deadline time.Time, usable bool) {
	deadline = g.run.Started.Add(g.Timeout)
	if g.client.MayPrompt() {
		g.Progress("")
		g.run.Credential = g.client.Credential(ctx)
		deadline = time.Now().Add(g.Timeout)
	} else {
		g.Progress("getting credentials")
		bounded, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		g.run.Credential = g.client.Credential(bounded)
	}
	plugin := g.run.Credential.Plugin
	if plugin == nil {
		return deadline, true
	}
	if plugin.Pending {
		g.run.Cut = evidence.CutByDeadline
	}
	usable = !plugin.Pending && plugin.Error == ""
	if usable && plugin.Elapsed >= 2*g.WarnAfter {
		// Having seen it stay slow for this long is enough.
		bounded, cancel := context.WithTimeout(ctx, min(4*g.SlowAfter, time.Until(deadline)/3))
		defer cancel()
		plugin.Repeat = g.client.RepeatPlugin(bounded)
	}
	return deadline, usable
}
