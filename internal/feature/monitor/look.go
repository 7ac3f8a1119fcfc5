package monitor

import (
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// subject is what a finding is about. It stays the same when a slow webhook begins to time out.
type subject struct {
	stage               stage.ID
	culprit, candidates string
	// hazard is the check of a hazard, since one webhook can have several beside a fault.
	hazard string
}

// The culprit of this check is a client where a full run has sampled them, and a resource in a light run.
const stormCheck = "list-storm"

func subjectOf(f diagnose.Finding) subject {
	if f.ID == stormCheck {
		return subject{culprit: stormCheck}
	}
	s := subject{stage: f.Stage, culprit: f.Culprit}
	if f.Stage == stage.Mutating {
		// A webhook's error does not tell its phase, so runs may differ on that.
		s.stage = stage.Validating
	}
	if f.Culprit == "" {
		s.candidates = strings.Join(slices.Sorted(slices.Values(f.Candidates)), ",")
	}
	if f.Hazard {
		s.hazard = f.ID
	}
	return s
}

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

// blindTo reports whether a run was stopped before a stage, so that it cannot clear it.
func (l look) blindTo(id stage.ID) bool {
	cause := l.report.Cause
	stopped := cause != nil && cause.Status == diagnose.Fail && cause.Stage != stage.Aggregation && cause.Basis != diagnose.FromConfig
	unseen := slices.ContainsFunc(l.report.Rows(), func(row diagnose.Row) bool { return row.ID == id && row.Status == diagnose.Unknown })
	return l.report.Status == diagnose.Unknown || stopped && unseen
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
