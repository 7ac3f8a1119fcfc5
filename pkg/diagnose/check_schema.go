package diagnose

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func patchInvalid(v *view) []Finding {
	broken := slices.DeleteFunc(v.failures(classify.Invalid), func(a *attempts) bool {
		// A LimitRange's defaults or a built-in rule may also refuse a sample; without a mutator that is only policy.
		mutated := !v.webhooksKnown(evidence.Mutating) || slices.ContainsFunc(a.Matches, func(ref evidence.WebhookRef) bool { return ref.Phase == evidence.Mutating })
		return !a.KnownValid || !mutated && a.Kind == evidence.ProbeCoverage
	})
	if len(broken) == 0 {
		return nil
	}
	field := "the object"
	if causes := broken[0].Causes; len(causes) > 0 && causes[0].Field != "" {
		field = causes[0].Field
	}
	f := failed(stage.Schema, "", "", broken)
	f.Evidence = append(f.Evidence, "the object was valid when we sent it")
	return one(v.blameMutator(f, broken, "makes "+field+" invalid"))
}

func conversionWebhook(v *view) (findings []Finding) {
	about := func(crd, trouble string) Finding {
		return Finding{
			Stage: stage.Schema, Culprit: crd, Summary: "the conversion webhook of " + crd + " " + trouble,
			Next: []string{text.Kubectl("get", "crd", crd, "-o", "jsonpath={.spec.conversion}")},
		}
	}
	if broken := v.failures(classify.ConversionWebhook); len(broken) > 0 {
		_, crd, _ := strings.Cut(broken[0].Needs, " ")
		f := about(crd, "fails, so its objects cannot be read or written")
		findings = append(findings, failed(f.Stage, crd, f.Summary, broken, f.Next...))
	}
	conversions := v.during.of(evidence.ConversionTime)
	for _, crd := range conversions.names() {
		calls := conversions.named(crd)
		findings = append(findings, othersFailing(about(crd, "fails"), calls.ending("false").count(), calls.count(), "conversions failed")...)
		s := v.othersSlowness(calls.histogram(), "conversions", anyProbe)
		findings = append(findings, s.finding(about(crd, "takes "+s.phrase()))...)
	}
	return findings
}

func refusalMissing(v *view) (findings []Finding) {
	for _, a := range v.all(evidence.ProbeInvalid, evidence.ProbeStale, evidence.ProbeConflict) {
		if !a.OK() {
			continue
		}
		f := Finding{
			Stage: stage.Concurrency, Status: Warn, Culprit: "apiserver", Basis: FromProbe, impact: degrades,
			Summary:  "the dry run of " + article(probeName(a.Probe)) + " was accepted, though it must be refused",
			Evidence: []string{outcome(a.Probe), "a mutating webhook may repair it, or a proxy may answer dry runs itself"},
			Next:     []string{"kubectl get mutatingwebhookconfigurations"},
		}
		if a.Kind == evidence.ProbeInvalid {
			f.Stage = stage.Schema
		}
		findings = append(findings, f)
	}
	return findings
}
