package probe

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var readyLine = regexp.MustCompile(`(?m)^\[([+-])\](\S+) `)

// A server that is starting fails dozens of checks for one reason.
const maxReasons = 4

// probeReadiness reads /readyz, and asks each failing check for the reason that the list withholds.
func (g *gatherer) probeReadiness(ctx context.Context) {
	p := readURL(evidence.ProbeReady, "/readyz")
	p.request = p.request.With("verbose", "true").Caller()
	response := g.send(ctx, p)

	lines := readyLine.FindAllStringSubmatch(cmp.Or(string(response.Body), response.Message), -1)
	checks := make([]evidence.ReadyCheck, len(lines))
	var reasons []task
	for i, line := range lines {
		checks[i] = evidence.ReadyCheck{Name: line[2], Failed: line[1] == "-"}
		if checks[i].Failed && len(reasons) < maxReasons {
			reasons = append(reasons, func(ctx context.Context) { g.askReason(ctx, &checks[i]) })
		}
	}
	g.round(ctx, 0, reasons...)
	if len(checks) > 0 {
		g.locked(func() { g.run.Readiness = checks })
	}
}

func (g *gatherer) askReason(ctx context.Context, check *evidence.ReadyCheck) {
	p := readURL(evidence.ProbeLookup, "/readyz/"+check.Name)
	p.request = p.request.Caller()
	switch response := g.send(ctx, p); {
	case response.OK():
		check.Failed = false
	case response.Code == http.StatusInternalServerError:
		check.Reason = strings.TrimPrefix(response.Message, "internal server error: ")
	}
}
