package applyverdict

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Further faults of a stage are listed with their objects only.
const findingsPerStage = 4

func (o *Object) impact() finding.Impact {
	switch {
	case o.Trouble.Status != finding.Fail:
		return finding.Advises
	case o.Trouble.ID == PodsRefused && o.Part != evidence.PartHook:
		return finding.StopsPods
	default:
		return finding.StopsApply
	}
}

// Findings has one for each stage and culprit among the troubles with an id. Ignored ones take no room from the others.
func (objects Objects) Findings(id string, ignored int) (findings []finding.Finding) {
	var others [][]string
	// By status too, so that warnings cannot crowd a failure out.
	type group struct {
		stage  stage.ID
		status finding.Status
	}
	listed := map[group]int{}
	for _, o := range facts.Where(objects, func(o *Object) bool { return o.Trouble != nil && o.Trouble.ID == id }) {
		f := o.Trouble.Finding
		if at := slices.IndexFunc(findings, o.Trouble.sameFault); at >= 0 {
			others[at] = append(others[at], o.Title())
			findings[at] = withPoliciesOf(f, findings[at])
		} else if key := (group{f.Stage, f.Status}); listed[key] < findingsPerStage+ignored {
			listed[key]++
			f.Summary = o.Title() + " (" + o.Source + "): " + f.Summary
			f.Impact, f.Place, f.Evidence = o.impact(), o.place, slices.Clone(f.Evidence)
			findings, others = append(findings, f), append(others, nil)
		}
	}
	for i := range findings {
		f := &findings[i]
		if len(others[i]) > 0 {
			f.Evidence = append(f.Evidence, "also affected: "+wording.Few(others[i]))
		}
		if id == Order {
			f.Basis = finding.FromConfig
			if f.Status == finding.Unknown {
				f.Status = finding.Warn
			}
			f.Evidence = append(f.Evidence, "the first kubectl apply would fail here: apply "+f.Culprit+" on its own first")
		}
	}
	return findings
}

// withPoliciesOf adds the policies that only another object violates.
func withPoliciesOf(other, f finding.Finding) finding.Finding {
	for _, policy := range other.Policies {
		listed := slices.ContainsFunc(f.Policies, func(p finding.Policy) bool { return p.Name == policy.Name && p.Rule == policy.Rule })
		if !listed && len(f.Policies) < classify.MostPolicies {
			f.Policies = append(slices.Clip(f.Policies), policy)
			f.Next = slices.Concat(f.Next, other.Next)
		}
	}
	return f
}

func (t *Trouble) sameFault(f finding.Finding) bool {
	return f.ID == t.ID && f.Stage == t.Stage && f.Culprit == t.Culprit && f.Status == t.Status
}

// Lead makes what would stop the apply the cause. A malfunction is reported
// by the check that knows it best, and a fault that no object meets is only a warning.
func (objects Objects) Lead(found []finding.Finding) []finding.Finding {
	if len(objects) == 0 {
		return found
	}
	findings := finding.Sorted(found)
	for _, o := range objects {
		if at := o.Explaining(findings); at >= 0 {
			if f := &findings[at]; o.impact() < f.Impact {
				f.Impact, f.Place = o.impact(), o.place
			}
			findings = slices.DeleteFunc(findings, o.Trouble.sameFault)
		}
	}
	for i, f := range findings {
		if objects.miss(f) && !f.HasSymptomAmong(findings) {
			findings[i].Status, findings[i].Unmet = finding.Warn, true
			findings[i].Evidence = append(slices.Clip(f.Evidence), "it affects no object of this input")
		} else if f.Impact == finding.Degrades && slices.Contains(Stages, f.Stage) {
			// A webhook that fails open stops no apply.
			findings[i].Status = finding.Warn
		}
	}
	return findings
}

// Explaining is the place of the finding about the malfunction that stops an object, or -1.
func (o *Object) Explaining(findings []finding.Finding) int {
	t := o.Trouble
	if t == nil || !t.broken || t.Status != finding.Fail {
		return -1
	}
	atStage := func(f finding.Finding) bool {
		return f.Stage == t.Stage && f.Status == finding.Fail && !isVerdict(f)
	}
	at := slices.IndexFunc(findings, func(f finding.Finding) bool { return atStage(f) && (f.Culprit == t.Culprit || f.Culprit == "") })
	// Admission and aggregation have many independent culprits; any other stage has one fault at a time.
	if at < 0 && !slices.Contains(Stages, t.Stage) && t.Stage != stage.Aggregation {
		return slices.IndexFunc(findings, atStage)
	}
	return at
}

func isVerdict(f finding.Finding) bool {
	return slices.Contains([]string{Refused, Conflict, TooLarge, PodsRefused, Order, Autoscaled, NoEffect}, f.ID)
}

// miss reports whether a fault or hazard lies in a webhook, CRD or APIService that the input does not touch, or in other clients' watches.
func (objects Objects) miss(f finding.Finding) bool {
	if f.ID == fight.CheckID {
		// Only the input's own objects are examined for one.
		return false
	}
	particular := slices.Contains(Stages, f.Stage) || f.Stage == stage.Aggregation || f.Stage == stage.Watch
	if !particular || f.Impact < finding.BlocksOthers || isVerdict(f) || f.Status == finding.Warn && len(f.Explains) > 0 {
		return false
	}
	meets := func(w *Write) bool {
		matching := append(w.Matching(evidence.Mutating), w.Matching(evidence.Validating)...)
		return slices.ContainsFunc(matching, func(name string) bool { return name == f.Culprit || slices.Contains(f.Suspects, name) })
	}
	return !slices.ContainsFunc(objects, func(o *Object) bool { return o.Resource == f.Culprit || slices.ContainsFunc(o.Writes(), meets) })
}
