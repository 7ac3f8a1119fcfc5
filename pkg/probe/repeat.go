package probe

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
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
		for _, p := range again {
			tasks = append(tasks, g.task(p))
		}
		g.round(ctx, 0, tasks...)
	}
}

// longWait, times --slow-after, is too long to sit through again when anything else confirms it.
const longWait = 5

var repeatable = []evidence.ProbeKind{
	evidence.ProbeVersion, evidence.ProbeWhoAmI, evidence.ProbeAuthorizers, evidence.ProbeStream, evidence.ProbeCachedRead,
	evidence.ProbeUncachedRead, evidence.ProbeList, evidence.ProbeReady, evidence.ProbeCreate, evidence.ProbeInvalid,
	evidence.ProbeUpdate, evidence.ProbeStale, evidence.ProbeConflict, evidence.ProbeCoverage,
}

// toRepeat plans a round of repeats from the probes so far. It is pure.
func toRepeat(sent []sentProbe, settings evidence.Settings, timeLeft time.Duration) []probe {
	type key struct {
		kind    evidence.ProbeKind
		subject string
	}
	type tally struct{ good, bad int }
	tallies, verySlow := map[key]tally{}, 0
	floor := roundTrip(sent)
	for _, s := range sent {
		k := key{s.record.Kind, s.record.Subject}
		t := tallies[k]
		if failed(s.record) || s.record.Elapsed-floor >= settings.WarnAfter && !waitedForServiceAccount(s.record) {
			t.bad++
		} else {
			t.good++
		}
		tallies[k] = t
		if s.record.Elapsed >= longWait*settings.SlowAfter {
			verySlow++
		}
	}
	var again []probe
	for _, s := range slices.Backward(sent) {
		k := key{s.record.Kind, s.record.Subject}
		t, took := tallies[k], s.record.Elapsed
		delete(tallies, k)
		confirmed := took >= longWait*settings.SlowAfter && (verySlow > 1 || failed(s.record))
		if t.bad == 1 && t.good <= 1 && slices.Contains(repeatable, k.kind) && !confirmed && took+took/4 < timeLeft {
			again = append(again, s.probe)
		}
	}
	return again
}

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
