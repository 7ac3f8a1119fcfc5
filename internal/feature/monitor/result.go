package monitor

import (
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/feature/compare"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

type subject = finding.Subject

func subjectOf(f diagnose.Finding) subject { return compare.SubjectOf(f).InEitherPhase() }

// strayCheck reports a try or two that went wrong, which is too few for a finding of ours.
const strayCheck = "intermittent"

// firm findings may be announced. The others only show that something goes on.
func firm(f diagnose.Finding) bool { return f.ID != strayCheck && f.SymptomOf == "" }

func isFault(f diagnose.Finding) bool { return firm(f) && worse(f.Status, diagnose.Warn) }

func worse(a, b diagnose.Status) bool { return a.Urgency() > b.Urgency() }

// look is one run, judged.
type look struct {
	run    *evidence.Run
	report *diagnose.Report
	full   bool
	// findings has the first of each subject, without those that --ignore accepts.
	findings map[subject]diagnose.Finding
}

func newLook(run *evidence.Run, report *diagnose.Report, full bool) look {
	l := look{run, report, full, map[subject]diagnose.Finding{}}
	for _, f := range report.Findings {
		// A light run reads too little to tell whether a hazard is there.
		if f.Ignored || f.Hazard && !full {
			continue
		}
		if first, seen := l.findings[subjectOf(f)]; !seen || firm(f) && !firm(first) {
			l.findings[subjectOf(f)] = f
		}
	}
	return l
}

// supersedes reports whether a full run blames something that the light one before it did not, and so explains it better.
func (l look) supersedes(light look) bool {
	for about, f := range l.findings {
		if _, shared := light.findings[about]; isFault(f) && !shared {
			return true
		}
	}
	return false
}

func (l look) throttled() bool {
	return slices.ContainsFunc(l.run.Probes, func(p evidence.Probe) bool { return p.Code == http.StatusTooManyRequests })
}
