package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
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

// applyVerdict is the answer when nothing is slow or failing.
func applyVerdict(report *Report) (Status, string) {
	counts := map[string]int{}
	for _, o := range report.Objects {
		switch o.Status {
		case Unknown:
			counts["not known"]++
		case Fail:
			counts["refused and ignored"]++
		default:
			counts[actionWords[o.Action]]++
		}
	}
	var parts []string
	for _, outcome := range []string{"would be created", "would be updated", "unchanged", "not known", "refused and ignored"} {
		if counts[outcome] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
		}
	}
	status, lead := OK, "the apply would pass"
	if counts["not known"]+counts["refused and ignored"] > 0 {
		status, lead = Unknown, "nothing is known to stop the apply"
	}
	summary := fmt.Sprintf("%s: of %s, %s", lead, text.Count(len(report.Objects), "object"), strings.Join(parts, ", "))
	if len(parts) == 1 {
		_, outcome, _ := strings.Cut(parts[0], " ")
		summary = fmt.Sprintf("%s: %s %s", lead, text.Count(len(report.Objects), "object"), outcome)
	}
	if warnings := len(slices.DeleteFunc(slices.Clone(report.Findings), func(f Finding) bool { return f.Ignored })); warnings > 0 {
		status, summary = Warn, summary+"; "+text.Count(warnings, "warning")
	}
	return status, summary
}

var actionWords = map[evidence.Action]string{
	evidence.ActionCreate: "would be created", evidence.ActionUpdate: "would be updated", evidence.ActionNone: "unchanged",
}

// objectResults is nil for a run without a manifest.
func (v *view) objectResults() (results []ObjectResult) {
	admitters := map[evidence.Link]Admitter{}
	for _, o := range v.objects {
		result := ObjectResult{
			Source: o.Source, APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Action: o.Action,
			Conflicts: fieldConflicts(o), WriteResult: v.writeResult(o.write, admitters),
		}
		if o.pod != nil {
			result.Pod = new(v.writeResult(o.pod, admitters))
		}
		t := v.worseOf(o)
		result.Status, result.Stage, result.Culprit = t.Status, t.Stage, t.Culprit
		result.Summary = strings.Join(append([]string{t.Summary}, o.notes...), "; ")
		result.Evidence, result.Next = distinct(t.Evidence), v.commands(t.Next...)
		results = append(results, result)
	}
	return results
}

// worseOf is the object's trouble, unless its time is worse news.
func (v *view) worseOf(o *object) Finding {
	worst := Finding{Status: OK, Summary: actionWords[o.Action]}
	if o.trouble != nil {
		worst = o.trouble.Finding
	} else if o.write != nil && len(o.write.Changes) > 0 {
		worst.Summary += "; the server changes it"
	} else if o.pod != nil && len(o.pod.Changes) > 0 {
		worst.Summary += "; the server changes its Pods"
	}
	for _, w := range o.writes() {
		s := v.slowestShare(w)
		if status := v.grade(s.took); w.OK() && worst.Status != Unknown && status.severity() > worst.Status.severity() {
			what := "it"
			if w == o.pod {
				what = "its Pod"
			}
			worst = Finding{Status: status, Stage: s.stage, Culprit: s.culprit(), Summary: fmt.Sprintf("%s; %s waits %s for %s",
				worst.Summary, what, text.Duration(s.took), s.culprit())}
		}
	}
	return worst
}
