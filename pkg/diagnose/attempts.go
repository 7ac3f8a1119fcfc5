package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// attempts is every try at one probe. The embedded one speaks for them all:
// a bad one if most were bad or they recur, and otherwise the median, or the quicker of two.
type attempts struct {
	evidence.Probe
	tries []evidence.Probe
	// took is net of the round trip.
	took  time.Duration
	fault classify.Fault
	// affected counts the bad tries of a probe that was bad only at times.
	affected int
	// claimed is set once a check has explained the failure or the wait.
	claimed bool
}

func (v *view) groupAttempts() {
	for i, p := range v.Probes {
		// A 429 among our own parallel requests says nothing, and a first connection that failed was replaced.
		if p.Withheld || p.Code == http.StatusTooManyRequests && !p.Alone || i == 0 && v.reached && !p.Answered() && !p.Pending {
			continue
		}
		if p = v.seenThroughGateway(p); p.Kind == evidence.ProbeParting || v.lost != nil && !p.Answered() {
			continue
		}
		at := slices.IndexFunc(v.probes, func(a *attempts) bool { return a.tries[0].Kind == p.Kind && a.tries[0].Subject == p.Subject })
		if at < 0 || p.Kind == evidence.ProbeLookup {
			at, v.probes = len(v.probes), append(v.probes, &attempts{})
		}
		v.probes[at].tries = append(v.probes[at].tries, p)
	}
	for _, a := range v.probes {
		a.Probe = typical(a.tries)
		v.noteRecurrence(a)
		a.took, a.fault = v.net(a.Probe), faultOf(a.Probe)
	}
}

// seenThroughGateway treats a gateway that gave up waiting as a request that got no answer: the fault is behind it.
func (v *view) seenThroughGateway(p evidence.Probe) evidence.Probe {
	if v.reached && !p.FromAPIServer && p.Code >= http.StatusBadGateway && p.Code <= http.StatusGatewayTimeout && v.net(p) >= v.slowAfter {
		p.Message = fmt.Sprintf("no answer after %s, when a gateway gave up with %d", text.Duration(p.Elapsed), p.Code)
		p.Pending, p.Code = true, 0
	}
	return p
}

// waitedOut reports a probe that stayed unanswered for long enough to mean something.
func (v *view) waitedOut(a *attempts, enough time.Duration) bool {
	limit := v.Target.RequestTimeout
	return a.took >= enough || a.Pending && limit > 0 && a.Elapsed >= limit*9/10
}

// twin is the probe that shares a's way through mutating admission, and ends there.
func (v *view) twin(a *attempts) *attempts {
	if a.Method == http.MethodPatch {
		return v.find(evidence.ProbeStale, a.Subject)
	}
	return v.find(evidence.ProbeInvalid, a.Subject)
}

func typical(tries []evidence.Probe) evidence.Probe {
	var passed, failed []evidence.Probe
	for _, p := range tries {
		if broke(p) {
			failed = append(failed, p)
		} else if !p.Pending {
			passed = append(passed, p)
		}
	}
	switch {
	case len(failed) > len(passed):
		passed = failed
	case len(passed) == 0:
		return tries[0]
	}
	slices.SortStableFunc(passed, func(a, b evidence.Probe) int { return cmp.Compare(a.Elapsed, b.Elapsed) })
	return passed[(len(passed)-1)/2]
}

func faultOf(p evidence.Probe) classify.Fault {
	if p.OK() || p.Pending || listsChecks(p) {
		return classify.Fault{}
	}
	fault, _ := classify.Message(p.Message)
	return fault
}

// listsChecks is true for a /readyz that fails: that is its answer, and each check speaks for itself.
func listsChecks(p evidence.Probe) bool {
	return p.Kind == evidence.ProbeReady && strings.Contains(p.Message, "[-]")
}

// broke tells a malfunction from an answer. A rule that says no has worked, whatever code it chose.
func broke(p evidence.Probe) bool {
	switch {
	case p.Pending || p.Withheld || p.OK():
		return false
	case !p.Answered():
		return true
	case listsChecks(p):
		return false
	}
	kind := faultOf(p).Kind
	if kind == classify.WebhookDenied || kind == classify.PolicyDenied {
		return false
	}
	return p.Code >= http.StatusInternalServerError || p.Code == http.StatusTooManyRequests || p.Code == http.StatusUnauthorized
}

// all returns the probes of the given kinds, in the order of sending.
func (v *view) all(kinds ...evidence.ProbeKind) (found []*attempts) {
	for _, a := range v.probes {
		if slices.Contains(kinds, a.Kind) {
			found = append(found, a)
		}
	}
	return found
}

// find returns the probe of a kind, about subject unless that is empty, or nil.
func (v *view) find(kind evidence.ProbeKind, subject string) *attempts {
	for _, a := range v.probes {
		if a.Kind == kind && (subject == "" || a.Subject == subject) {
			return a
		}
	}
	return nil
}

// dryRunKinds pass admission, and are repeated when slow.
var dryRunKinds = []evidence.ProbeKind{evidence.ProbeCreate, evidence.ProbeUpdate, evidence.ProbeStale, evidence.ProbeCoverage, evidence.ProbeWhoAmI, evidence.ProbeInvalid}

// testsPath tells a probe from the reads that only explain probes.
func (a *attempts) testsPath() bool {
	return !slices.Contains([]evidence.ProbeKind{
		evidence.ProbeLookup, evidence.ProbeScrape, evidence.ProbeHandlerScrape, evidence.ProbeConnection, evidence.ProbePermission, evidence.ProbeCleanup,
	}, a.Kind)
}

// onPath tells the usual requests from those that go looking for trouble elsewhere.
func (a *attempts) onPath() bool {
	return a.testsPath() && a.Kind != evidence.ProbeCoverage && a.Needs != "create subjectaccessreviews.authorization.k8s.io"
}

func (a *attempts) meets(phase evidence.Phase, webhook string) bool {
	return meets(a.Probe, phase, webhook)
}

func meets(p evidence.Probe, phase evidence.Phase, webhook string) bool {
	return slices.ContainsFunc(p.Matches, func(ref evidence.WebhookRef) bool { return ref.Phase == phase && ref.Name == webhook }) &&
		(phase == evidence.Mutating || p.Kind != evidence.ProbeInvalid && p.Kind != evidence.ProbeStale)
}

// failures claims the probes that ended in one of the given faults.
func (v *view) failures(kinds ...classify.Kind) (found []*attempts) {
	for _, a := range v.probes {
		// These two come from stored data, so they show in any read and do not pass by themselves.
		lasting := a.fault.Kind == classify.ConversionWebhook || a.fault.Kind == classify.Undecryptable
		if (a.testsPath() || a.Kind == evidence.ProbeCleanup || lasting && a.Kind == evidence.ProbeLookup) && a.FromAPIServer && slices.Contains(kinds, a.fault.Kind) {
			a.claimed = true
			found = append(found, a)
		}
	}
	slices.SortStableFunc(found, func(a, b *attempts) int {
		return falseFirst(a.Kind != evidence.ProbeCreate, b.Kind != evidence.ProbeCreate)
	})
	return found
}
