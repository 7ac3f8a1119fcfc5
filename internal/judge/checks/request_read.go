package checks

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func storedVersionRemoved(in Input) (findings []Finding) {
	for _, same := range groupBy(in.Failures(classify.StoredVersionRemoved), (*facts.Attempts).Resource) {
		crd := same[0].Resource()
		findings = append(findings, failed(Finding{
			Stage: stage.Schema, Culprit: crd, Summary: crd + " cannot be read: " + same[0].Fault.Summary,
			Evidence: []string{"put that version back in the CRD, write every object again, and only then remove it"},
			Next:     next(command.New("kubectl get crd %s -o 'jsonpath={.spec.versions[*].name} {.status.storedVersions}'", crd)),
		}, same))
	}
	return findings
}

// aggregatedRead judges a read that kube-apiserver only passes on.
func aggregatedRead(in Input) []Finding {
	reads := facts.Where(in.All(evidence.ProbeNamedRead, evidence.ProbeTargetRead), in.IsAggregated)
	if len(reads) == 0 {
		return nil
	}
	a, name := reads[0], in.Request.APIService
	f := Finding{Stage: stage.Aggregation, Culprit: name, Next: next(command.New(command.DescribeAPIService, name))}
	for _, service := range facts.Where(in.APIServices, func(s evidence.APIService) bool { return s.Name == name }) {
		f.Next = append(f.Next, advice.ShowService(service.Service))
		if service.Unavailable {
			f.Evidence = []string{"the APIService says " + service.Reason + ": " + wording.Quote(service.Message)}
		}
	}
	if refusedByAggregated(in, a) {
		return one(failed(refusesAPIServer(name), reads))
	}
	if probeset.Malfunctioned(a.Probe) && a.FromAPIServer && !plainReadsFail(in) {
		f.Summary = "the server behind APIService " + name + " fails " + a.One()
		return one(failed(f, reads))
	}
	s := ownSlowness(in, in.Shares.Of(stage.Aggregation))
	f.Summary = "the server behind APIService " + name + " takes " + s.phrase(in)
	return s.report(f)
}

// plainReadsFail reports a fault that lies before the way of a named request parts from that of all others.
func plainReadsFail(in Input) bool {
	plain := in.Find(evidence.ProbeUncachedRead)
	return plain != nil && (plain.Pending || plain.Failed())
}

// readSlow words the unattributed time of the named read, whose size is often the reason.
func readSlow(in Input) []Finding {
	share := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Probe.Kind == evidence.ProbeNamedRead && s.Probe.OK() && !s.Placed()
	})
	if share.Probe == nil {
		return nil
	}
	a := share.Probe
	f := Finding{Summary: a.One() + " takes " + text.Duration(a.Elapsed) + " for " + text.Bytes(a.Bytes), Next: next(serverLog(a.AuditID))}
	if !in.Measured {
		f.Evidence = []string{whatDecides(in, share.Stages)}
	}
	return ownSlowness(in, share).report(f.Among(share.Stages))
}
