package checks

import (
	"cmp"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func schemaRow(in Input) Row {
	if slices.ContainsFunc(in.All(evidence.ProbeInvalid), func(a *facts.Attempts) bool { return a.Fault.Kind == classify.Invalid }) {
		return works("refuses an invalid object")
	}
	return missing(in, evidence.ProbeInvalid, "create", "configmaps", "pods")
}

func patchInvalid(in Input) []Finding {
	broken := facts.Where(in.Failures(classify.Invalid), func(a *facts.Attempts) bool {
		// A LimitRange's defaults or a built-in rule may also refuse a sample; without a mutator that is only policy.
		mutated := !in.WebhooksKnown(evidence.Mutating) || len(facts.Matching(a.Probe, evidence.Mutating)) > 0
		return a.KnownValid && (mutated || !a.Has(probeset.OffPath))
	})
	field := "the object"
	if len(broken) > 0 && len(broken[0].Causes) > 0 {
		field = cmp.Or(broken[0].Causes[0].Field, field)
	}
	f := Finding{Stage: stage.Schema, Evidence: []string{"the object was valid when we sent it"}}
	return blameMutator(in, f, broken, "makes "+field+" invalid")
}

const quotaExhaustedID = "quota-exhausted"

func showConversion(crd string) command.Command {
	return command.New("kubectl get crd %s -o 'jsonpath={.spec.conversion}'", crd)
}

func conversionWebhook(in Input) (findings []Finding) {
	about := func(crd, trouble string) Finding {
		return Finding{
			Stage: stage.Schema, Culprit: crd, Summary: "the conversion webhook of " + crd + " " + trouble,
			Next: next(showConversion(crd)),
			// Controllers wait for all their caches, so quota usage and garbage collection freeze with one kind.
			Causes: func(other Finding) bool { return other.ID == quotaExhaustedID },
		}
	}
	for _, broken := range groupBy(in.Failures(classify.ConversionWebhook), (*facts.Attempts).Resource) {
		f := about(broken[0].Resource(), "fails, so its objects cannot be read or written")
		f.Evidence = []string{"that can also freeze quota usage, garbage collection and the deletion of namespaces"}
		findings = append(findings, failed(f, broken))
	}
	own := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Stage == stage.Schema && s.Placed() && !s.Probe.Has(probeset.DryRun)
	})
	if s := ownSlowness(in, own); s.matters() && in.HasConverter(own.Probe) {
		findings = append(findings, s.report(about(own.Probe.Resource(), "takes "+s.phrase(in)))...)
	}
	conversions := in.During.Of(evidence.ConversionTime)
	for _, crd := range conversions.Names() {
		calls := conversions.Named(crd)
		findings = append(findings, othersFailing(in, about(crd, "fails"), calls.Ending("false").Count(), calls.Count(), "conversions failed")...)
		s := othersSlowness(in, calls, "conversions", anyProbe)
		findings = append(findings, s.report(about(crd, "takes "+s.phrase(in)))...)
	}
	return findings
}

func refusalMissing(in Input) (findings []Finding) {
	for _, a := range in.All(evidence.ProbeInvalid, evidence.ProbeStale, evidence.ProbeConflict) {
		f := Finding{
			Stage: stage.Concurrency, Status: finding.Warn, Culprit: "apiserver", Impact: finding.Degrades,
			Summary:  "the dry run of " + a.One() + " was accepted, though it must be refused",
			Evidence: []string{wording.Outcome(a.Probe), "a mutating webhook may repair it, or a proxy may answer dry runs itself"},
			Next:     next(advice.ListWebhooks(evidence.Mutating)),
		}
		if a.Kind == evidence.ProbeInvalid {
			f.Stage = stage.Schema
		}
		if a.OK() {
			findings = append(findings, f)
		}
	}
	return findings
}

func serviceRangeFull(in Input) []Finding {
	if r := in.ServiceRange; r == nil || r.Used < r.Size || in.Manifest != nil {
		return nil
	}
	f := advice.AboutServiceRange(in.Facts)
	f.Summary = "the Service range " + f.Culprit + " is full, so no Service that needs a cluster IP can be created"
	f.Basis, f.Impact = finding.FromConfig, finding.BlocksOthers
	return one(f)
}
