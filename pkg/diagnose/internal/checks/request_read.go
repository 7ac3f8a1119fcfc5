package checks

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/series"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/timing"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// resourceOf is a probe's resource as kubectl takes it, which is also the name of its CRD.
func resourceOf(a *facts.Attempts) string {
	return strings.TrimSuffix(a.Access.Resource+"."+a.Access.Group, ".")
}

func storedVersionRemoved(in Input) (findings []Finding) {
	for _, same := range groupBy(in.Failures(classify.StoredVersionRemoved), resourceOf) {
		crd := resourceOf(same[0])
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
	a := in.Find(evidence.ProbeNamedRead)
	if a == nil || in.Request == nil || in.Request.APIService == "" || slowAsAnyRead(in, a) {
		return nil
	}
	name := in.Request.APIService
	f := Finding{Stage: stage.Aggregation, Culprit: name, Next: next(command.New("kubectl describe apiservice %s", name))}
	for _, service := range facts.Where(in.APIServices, func(s evidence.APIService) bool { return s.Name == name }) {
		f.Next = append(f.Next, facts.ShowService(service.Service))
		if service.Unavailable {
			f.Evidence = []string{"the APIService says " + service.Reason + ": " + facts.Quote(service.Message)}
		}
	}
	if hangs(in, a) || facts.Malfunctioned(a.Probe) && a.FromAPIServer {
		f.Summary = "the server behind APIService " + name + " fails " + a.One()
		return one(failed(f, []*facts.Attempts{a}))
	}
	f.Summary = "the server behind APIService " + name + " takes " + text.Duration(a.Took) + " for " + a.One()
	return slowRead(in, a).report(f)
}

// slowAsAnyRead reports a read that fares no worse than that of a ConfigMap, whose trouble has its own finding.
func slowAsAnyRead(in Input, a *facts.Attempts) bool {
	plain := in.Find(evidence.ProbeUncachedRead)
	return plain != nil && (plain.Failed() || plain.Took >= in.WarnAfter && timing.Mostly(plain.Took, a.Took))
}

func slowRead(in Input, a *facts.Attempts) slowness {
	if !a.OK() {
		return slowness{}
	}
	s := measured(in, a.Took)
	s.probe, s.evidence = a, []string{a.Timings() + ", for " + text.Bytes(a.Bytes) + "; the read of a ConfigMap is quick"}
	return s
}

func readSlow(in Input) []Finding {
	a := in.Find(evidence.ProbeNamedRead)
	if a == nil || in.Request == nil || in.Request.APIService != "" || slowAsAnyRead(in, a) {
		return nil
	}
	s, resource := slowRead(in, a), resourceOf(a)
	// A list calls a converter or decrypts many times, so their sums are compared with that of our tries.
	explains := func(timer series.Set) bool {
		return timer.Count() > 0 && timing.Mostly(time.Duration(timer.Count())*timer.Histogram().Mean(), a.Took*time.Duration(len(a.Tries)))
	}
	f := Finding{Summary: a.One() + " takes " + text.Duration(a.Took)}
	switch {
	case explains(in.During.Of(evidence.ConversionTime).Named(resource)):
		f.Stage, f.Culprit, s.basis = stage.Schema, resource, finding.FromMetrics
		f.Summary, f.Next = f.Summary+", mostly in its conversion webhook", next(showConversion(resource))
	case explains(in.During.Of(evidence.TransformTime).Doing("from_storage")):
		f.Stage, f.Culprit, s.basis = stage.Encryption, resource, finding.FromMetrics
		f.Summary, f.Next = f.Summary+", mostly to decrypt", next(serverLog("kms"))
	case !timing.Mostly(a.FirstByte, a.Elapsed):
		f = f.Among([]stage.ID{stage.Network, stage.Schema})
		f.Summary, s.basis = f.Summary+", mostly to encode and send its "+text.Bytes(a.Bytes), finding.Inferred
	default:
		f = f.Among([]stage.ID{stage.Etcd, stage.Schema, stage.Encryption})
		f.Summary, s.basis = f.Summary+" to fetch and decode "+text.Bytes(a.Bytes), finding.Inferred
		f.Next = next(serverLog(a.AuditID))
	}
	return s.report(f)
}
