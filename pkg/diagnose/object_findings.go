package diagnose

import (
	"fmt"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// stopsApply outranks every other impact. An object's place in the input is added to it.
const stopsApply impact = -1 << 30

// Further faults of a stage are listed with their objects only.
const findingsPerStage = 4

func (o *object) impact() impact {
	switch {
	case o.trouble.Status != Fail:
		return advises
	case o.trouble.ID == podsRefused:
		// kubectl itself succeeds, so whatever does stop it comes first.
		return stopsApply/2 + impact(o.index)
	default:
		return stopsApply + impact(o.index)
	}
}

// objectsWith is the check for one id of trouble: a finding for each stage and culprit.
func objectsWith(id string) func(*view) []Finding {
	return func(v *view) []Finding {
		return v.groupTroubles(func(t *trouble) bool { return t.ID == id })
	}
}

func appliedTooEarly(v *view) []Finding {
	findings := v.groupTroubles(func(t *trouble) bool { return t.premature })
	for i := range findings {
		findings[i].Status, findings[i].Basis = Warn, FromConfig
		findings[i].Evidence = append(findings[i].Evidence, "the first kubectl apply would fail here: apply "+findings[i].Culprit+" on its own first")
	}
	return findings
}

func (v *view) groupTroubles(wanted func(*trouble) bool) (findings []Finding) {
	var others [][]string
	// By status too, so that warnings cannot crowd a failure out.
	listed := map[Row]int{}
	for _, o := range v.objects {
		t := o.trouble
		if t == nil || !wanted(t) {
			continue
		}
		if at := slices.IndexFunc(findings, t.sameFault); at >= 0 {
			others[at] = append(others[at], o.title())
		} else if row := (Row{ID: t.Stage, Status: t.Status}); listed[row] < findingsPerStage+len(v.Settings.Ignore) {
			listed[row]++
			f := t.Finding
			f.Summary, f.impact = fmt.Sprintf("%s (%s): %s", o.title(), o.Source, t.Summary), o.impact()
			findings, others = append(findings, f), append(others, nil)
		}
	}
	for i, titles := range others {
		if len(titles) > 0 {
			findings[i].Evidence = append(slices.Clip(findings[i].Evidence), "likewise: "+text.List(titles, 4))
		}
	}
	return findings
}

func (t *trouble) sameFault(f Finding) bool {
	return f.Stage == t.Stage && f.Culprit == t.Culprit && f.Status == t.Status
}

// leadWithApply makes what would stop the apply the cause. A malfunction is reported
// by the check that knows it best, and a fault that no object meets is only a warning.
func (v *view) leadWithApply(findings []Finding) []Finding {
	if v.Manifest == nil {
		return findings
	}
	superseded := map[int]bool{}
	for _, o := range v.objects {
		t := o.trouble
		if t == nil || !t.broken || t.Status != Fail {
			continue
		}
		if at := explaining(findings, t); at >= 0 {
			superseded[slices.IndexFunc(findings, func(f Finding) bool { return f.ID == t.ID && t.sameFault(f) })] = true
			findings[at].impact = min(findings[at].impact, o.impact())
			t.Culprit, t.Evidence = findings[at].Culprit, nil
		}
	}
	var kept []Finding
	for i, f := range findings {
		if v.missesObjects(f) {
			f.Status, f.Evidence = Warn, append(slices.Clip(f.Evidence), "no object of this input meets it")
		}
		if !superseded[i] {
			kept = append(kept, f)
		}
	}
	return kept
}

func explaining(findings []Finding, t *trouble) int {
	for _, sameCulprit := range []bool{true, false} {
		at := slices.IndexFunc(findings, func(f Finding) bool {
			// Admission has many independent culprits; any other stage has one fault at a time.
			fits := f.Culprit == t.Culprit || !sameCulprit && !slices.Contains(objectStages, f.Stage) && f.Stage != stage.Aggregation
			return fits && f.impact != advises && f.Stage == t.Stage && f.Status == Fail && f.ID != objectRefused && f.ID != podsRefused && f.ID != objectTooLarge
		})
		if at >= 0 {
			return at
		}
	}
	return -1
}

// missesObjects reports whether a fault lies in a webhook, CRD or APIService that the input does not touch, or in other clients' watches.
func (v *view) missesObjects(f Finding) bool {
	particular := slices.Contains(objectStages, f.Stage) || f.Stage == stage.Aggregation || f.Stage == stage.Watch
	if !particular || f.impact < blocksOthers || f.Status == Warn {
		return false
	}
	return !slices.ContainsFunc(v.objects, func(o *object) bool {
		return o.Resource == f.Culprit || slices.ContainsFunc(o.writes(), func(w *objectWrite) bool {
			return slices.Contains(w.matching(evidence.Mutating), f.Culprit) || slices.Contains(w.matching(evidence.Validating), f.Culprit)
		})
	})
}
