package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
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
		f := failed(id, cmp.Or(a.fault.Culprit, id.Name()), article(probeName(a.Probe))+" fails: "+cmp.Or(a.fault.Summary, text.Shorten(a.Message, 120)), []*attempts{a}, command.Lines(nil, a.fault.Next...)...)
		if a.fault.Stage == "" {
			f.Basis, f.Evidence = Inferred, append(f.Evidence, "the error names no stage; the apiserver's log has more under Audit-ID "+a.AuditID)
		}
		findings = append(findings, f)
	}
	return findings
}
