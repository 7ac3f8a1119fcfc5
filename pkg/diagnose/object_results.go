package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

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
