package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// attempts is every try at one probe. The embedded one speaks for them all:
// a failure if most failed, and otherwise the median, or the quicker of two.
type attempts struct {
	evidence.Probe
	tries []evidence.Probe
	// took is net of the round trip.
	took  time.Duration
	fault classify.Fault
	// claimed is set once a check has explained the failure or the wait.
	claimed bool
}

func (v *view) groupAttempts() {
	for i, p := range v.Probes {
		// A 429 among our own parallel requests says nothing, and a first connection that failed was replaced.
		if p.Withheld || p.Code == http.StatusTooManyRequests && !p.Alone || i == 0 && v.reached && !p.Answered() && !p.Pending {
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
		a.took, a.fault = v.net(a.Probe), faultOf(a.Probe)
	}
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
var dryRunKinds = []evidence.ProbeKind{evidence.ProbeCreate, evidence.ProbeStale, evidence.ProbeCoverage, evidence.ProbeWhoAmI, evidence.ProbeInvalid}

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
		if (a.testsPath() || lasting && a.Kind == evidence.ProbeLookup) && a.FromAPIServer && slices.Contains(kinds, a.fault.Kind) {
			a.claimed = true
			found = append(found, a)
		}
	}
	slices.SortStableFunc(found, func(a, b *attempts) int {
		return falseFirst(a.Kind != evidence.ProbeCreate, b.Kind != evidence.ProbeCreate)
	})
	return found
}

// failed begins the finding for probes that failed in one way.
func failed(id stage.ID, culprit, summary string, probes []*attempts, next ...string) Finding {
	f := Finding{Stage: id, Status: Fail, Culprit: culprit, Summary: summary, Basis: FromProbe, Next: next, impact: blocksOthers}
	var others []string
	for _, a := range probes {
		if a.onPath() {
			f.impact = blocks
		}
		if probeName(a.Probe) != probeName(probes[0].Probe) && a.Kind != evidence.ProbeInvalid {
			others = append(others, probeName(a.Probe))
		}
	}
	f.Evidence = []string{outcome(probes[0].Probe)}
	if len(others) > 0 {
		f.Evidence = append(f.Evidence, "likewise: "+text.List(distinct(others), 4))
	}
	return f
}

// outcome words how a probe ended.
func outcome(p evidence.Probe) string {
	message := text.Shorten(p.Message, 400)
	switch {
	case p.Pending:
		return probeName(p) + ": " + message
	case p.Code == 0:
		return probeName(p) + " failed: " + message
	default:
		return strings.TrimSuffix(fmt.Sprintf("%s got %d after %s: %s", probeName(p), p.Code, text.Duration(p.Elapsed), message), ": ")
	}
}

func probeName(p evidence.Probe) string {
	switch p.Kind {
	case evidence.ProbeInvalid:
		return "invalid " + p.Subject
	case evidence.ProbeStale:
		return "stale " + p.Subject
	case evidence.ProbeConflict:
		return "contested " + p.Subject
	case evidence.ProbeWrite:
		return "real " + p.Subject
	case evidence.ProbeLookup:
		return p.Needs
	case evidence.ProbeVersion, evidence.ProbeReady, evidence.ProbeStream, evidence.ProbeScrape:
		return "GET " + p.Subject
	default:
		return p.Subject
	}
}

// timings words what each try took.
func (a *attempts) timings() string {
	var took []string
	for _, p := range a.tries {
		if !p.Pending || p.AuditID == a.AuditID {
			took = append(took, text.Duration(p.Elapsed))
		}
	}
	if a.Pending {
		return outcome(a.Probe)
	}
	return probeName(a.Probe) + " took " + strings.Join(took[:min(len(took), 3)], ", then ")
}
