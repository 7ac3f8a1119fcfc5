package diagnose

import (
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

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
	if often := probes[0].howOften(); often != "" {
		f.Evidence = append(f.Evidence, "that happened"+often+", as when one of several replicas is bad")
	}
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
	case evidence.ProbeWrite, evidence.ProbeCleanup:
		return "real " + p.Subject
	case evidence.ProbeLookup:
		return p.Needs
	case evidence.ProbeVersion, evidence.ProbeParting, evidence.ProbeReady, evidence.ProbeStream, evidence.ProbeScrape:
		return "GET " + p.Subject
	default:
		return p.Subject
	}
}

// timings words what each try took.
func (a *attempts) timings() string {
	if a.affected > 0 && !a.Pending {
		return probeName(a.Probe) + " took about " + text.Duration(a.Elapsed) + a.howOften() + ", and the others were quicker"
	}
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
