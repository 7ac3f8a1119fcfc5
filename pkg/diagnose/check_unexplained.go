package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// requestPending blames, for a probe that never ended, the stage in which it spent its time.
func requestPending(v *view) (findings []Finding) {
	for _, a := range v.probes {
		unanswered := a.Pending || a.fault.Kind == classify.ServerTimeout
		if a.claimed || !a.testsPath() || !unanswered || !v.waitedOut(a, v.slowAfter) {
			continue
		}
		s := v.longestOf(func(s share) bool { return s.probe == a })
		if s.took < a.took/2 {
			// Its time went where every request's does, and that stage has its own finding.
			continue
		}
		a.claimed = true
		waited := fmt.Sprintf("%s got no answer in %s", article(probeName(a.Probe)), text.Duration(a.Elapsed))
		f := failed(s.stage, s.stage.Name(), waited, []*attempts{a})
		f.Basis, f.Evidence = s.basis, append(f.Evidence, s.reasoning)
		if len(s.calls) == 0 {
			continue
		}
		phase, c := phases[slices.Index([]stage.ID{stage.Mutating, stage.Validating}, s.stage)], s.calls[0]
		switch {
		case c.name == "":
			f.Summary += fmt.Sprintf(": a %s webhook or plugin hangs", phase)
			f.Next = []string{"kubectl get " + string(phase) + "webhookconfigurations"}
		case len(c.suspects) > 1:
			f.Summary += ": the suspects are the webhooks " + text.List(c.suspects, 4)
			f.Evidence = append(f.Evidence, "with a --timeout longer than theirs, the server's error names the one that hangs")
			f = v.aboutWebhook(f, phase, c.name)
		case c.plugin:
			f.Culprit, f.Summary = c.name, "admission plugin "+c.name+" hangs: "+waited
		default:
			f.Summary = "webhook " + c.name + " hangs: " + waited
			f = v.aboutWebhook(f, phase, c.name)
		}
		findings = append(findings, f)
	}
	return findings
}

// requestFailed reports a failure that no other check knows.
func requestFailed(v *view) (findings []Finding) {
	for _, a := range v.probes {
		if a.claimed || !a.testsPath() || !broke(a.Probe) || a.Code == http.StatusTooManyRequests && len(a.tries) == 1 {
			continue
		}
		id := v.stageOfFault(a.fault)
		if a.Kind == evidence.ProbeUncachedRead && a.FromAPIServer && a.fault.Stage == "" || a.Kind == evidence.ProbeWrite && a.fault.Stage == "" {
			// Storage is all that these add to a probe that passed.
			id = stage.Etcd
		}
		f := failed(id, cmp.Or(a.fault.Culprit, id.Name()), article(probeName(a.Probe))+" fails: "+cmp.Or(a.fault.Summary, text.Shorten(a.Message, 120)), []*attempts{a}, a.fault.Next...)
		if a.fault.Stage == "" {
			f.Basis, f.Evidence = Inferred, append(f.Evidence, "the error names no stage; the apiserver's log has more under Audit-ID "+a.AuditID)
		}
		findings = append(findings, f)
	}
	return findings
}

// slowOnce names a webhook that made one attempt slow. Without one it was probably a cold cache, and no finding.
func (v *view) slowOnce(a *attempts, try evidence.Probe) []Finding {
	for _, ref := range try.Matches {
		if v.webhookCalls(ref.Phase, ref.Name).histogram().over(v.net(try)/2).count > 0 {
			return one(v.aboutWebhook(Finding{
				Status: Warn, Basis: FromMetrics, impact: degrades, Evidence: []string{a.timings()}, Next: []string{watchLonger},
				Summary: fmt.Sprintf("webhook %s was slow in 1 of %d attempts at %s", ref.Name, len(a.tries), article(a.Subject)),
			}, ref.Phase, ref.Name))
		}
	}
	return nil
}

// intermittent reports a failure or a long wait that its repeats did not confirm.
func intermittent(v *view) (findings []Finding) {
	for _, a := range v.all(evidence.ProbeCreate, evidence.ProbeUpdate, evidence.ProbeCoverage, evidence.ProbeUncachedRead) {
		for _, try := range a.tries {
			if v.net(try) >= v.slowAfter && a.took < v.warnAfter && !broke(try) {
				findings = append(findings, v.slowOnce(a, try)...)
			}
			if !broke(try) || broke(a.Probe) || try.Code == http.StatusTooManyRequests {
				continue
			}
			fault := faultOf(try)
			id := v.stageOfFault(fault)
			findings = append(findings, Finding{
				Stage: id, Status: Warn, Culprit: cmp.Or(fault.Culprit, id.Name()), Basis: FromProbe, impact: degrades,
				Summary:  fmt.Sprintf("1 of %d attempts at %s failed: %s", len(a.tries), article(a.Subject), cmp.Or(fault.Summary, "see the error")),
				Evidence: []string{outcome(try)}, Next: []string{watchLonger},
			})
		}
	}
	return findings
}
