package probe

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/repeat"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// confirm repeats what was slow or failed, and a third time where two attempts disagree.
func (g *gatherer) confirm(ctx context.Context) {
	for round := range 2 {
		deadline, _ := ctx.Deadline()
		var again []probe
		g.locked(func() { again = toRepeat(g.sent, g.Settings, time.Until(deadline)) })
		var tasks []task
		if len(again) > 0 {
			g.Progress("repeating what was slow or failed")
			g.awaitScrape(ctx, scrapePatience)
		}
		if round == 0 {
			g.round(ctx, g.patience(2*time.Second), g.suspectHandlerScrapes(again)...)
			tasks = append(g.compareConnections(), g.readOccupants)
		}
		g.round(ctx, 0, append(tasks, g.tasksFor(again)...)...)
	}
}

var repeatable = []evidence.ProbeKind{
	evidence.ProbeVersion, evidence.ProbeWhoAmI, evidence.ProbeAuthorizers, evidence.ProbeStream, evidence.ProbeCachedRead,
	evidence.ProbeUncachedRead, evidence.ProbeList, evidence.ProbeReady, evidence.ProbeCreate, evidence.ProbeInvalid,
	evidence.ProbeUpdate, evidence.ProbeStale, evidence.ProbeConflict, evidence.ProbeCoverage,
}

// byPurpose groups the tries at each probe, in the order of their answers.
func byPurpose(sent []sentProbe) (groups [][]sentProbe) {
	type purpose struct {
		kind    evidence.ProbeKind
		subject string
	}
	places := map[purpose]int{}
	for _, s := range sent {
		key := purpose{s.record.Kind, s.record.Subject}
		if _, known := places[key]; !known {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], s)
	}
	return groups
}

// toRepeat plans a round of repeats from the probes so far. It is pure.
func toRepeat(sent []sentProbe, settings evidence.Settings, timeLeft time.Duration) (again []probe) {
	floor, longWaits := roundTrip(sent), 0
	for _, s := range sent {
		if repeat.LongWait(s.record.Elapsed, settings.SlowAfter) {
			longWaits++
		}
	}
	for _, tries := range byPurpose(sent) {
		bad := 0
		for _, s := range tries {
			if failed(s.record) || s.record.Elapsed-floor >= settings.WarnAfter && !waitedForServiceAccount(s.record) {
				bad++
			}
		}
		last := tries[len(tries)-1]
		confirmed := repeat.LongWait(last.record.Elapsed, settings.SlowAfter) && (longWaits > 1 || failed(last.record))
		if bad == 1 && len(tries) <= 2 && slices.Contains(repeatable, last.record.Kind) && !confirmed && timeForAnother(last.record.Elapsed, timeLeft) {
			again = append(again, last.probe)
		}
	}
	return again
}

func timeForAnother(took, timeLeft time.Duration) bool { return took+took/4 < timeLeft }

// The ServiceAccount plugin looks for a second or two before it refuses, every time.
func waitedForServiceAccount(p evidence.Probe) bool {
	fault, _ := classify.Message(p.Message)
	return fault.Kind == classify.ServiceAccountMissing
}

func failed(p evidence.Probe) bool {
	switch {
	case p.Withheld:
		return false
	case p.Kind == evidence.ProbeReady:
		// Its failing checks were each asked again.
		return !p.Answered()
	default:
		return !p.Answered() || p.Code >= http.StatusInternalServerError || p.Code == http.StatusTooManyRequests || p.Code == http.StatusUnauthorized
	}
}

// roundTrip is an upper bound of the network's share in every probe.
func roundTrip(sent []sentProbe) time.Duration {
	least := time.Hour
	for _, s := range sent {
		if s.record.Answered() {
			least = min(least, s.record.Elapsed)
		}
		if dial := s.record.Dial; dial != nil && dial.TLSVersion != "" {
			least = min(least, dial.TLS)
		}
	}
	return least
}
