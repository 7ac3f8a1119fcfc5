package diagnose

import (
	"cmp"
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/repeat"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// intermittent reports failures or long waits that came too seldom to convict.
func intermittent(v *view) (findings []Finding) {
	for _, a := range v.all(repeat.Resampled...) {
		slow := triesWhere(a.tries, func(p evidence.Probe) bool { return v.net(p) >= v.slowAfter && !broke(p) })
		if len(slow) > 0 && a.took < v.warnAfter {
			findings = append(findings, v.seldomSlow(a, slow)...)
		}
		failures := triesWhere(a.tries, failedUnthrottled)
		if len(failures) == 0 || broke(a.Probe) {
			continue
		}
		fault := faultOf(failures[0])
		id := v.stageOfFault(fault)
		findings = append(findings, Finding{
			Stage: id, Status: Warn, Culprit: cmp.Or(fault.Culprit, id.Name()), Basis: FromProbe, impact: degrades,
			Summary:  fmt.Sprintf("%d of %d attempts at %s failed: %s", len(failures), len(a.tries), article(probeName(a.Probe)), cmp.Or(fault.Summary, "see the error")),
			Evidence: []string{outcome(failures[0])}, Next: []string{watchLonger},
		})
	}
	return findings
}

// seldomSlow names the webhook that made some tries slow. Without one it was probably a cold cache, and no finding.
func (v *view) seldomSlow(a *attempts, slow []evidence.Probe) []Finding {
	for _, ref := range a.Matches {
		if a.meets(ref.Phase, ref.Name) && v.webhookCalls(ref.Phase, ref.Name).histogram().over(v.net(slow[0])/2).count > 0 {
			return one(v.aboutWebhook(Finding{
				Status: Warn, Basis: FromMetrics, impact: degrades, Next: []string{watchLonger},
				Summary:  fmt.Sprintf("webhook %s was slow in %d of %d attempts at %s", ref.Name, len(slow), len(a.tries), article(probeName(a.Probe))),
				Evidence: []string{"one took " + text.Duration(slow[0].Elapsed) + ", and the median " + text.Duration(a.Elapsed)},
			}, ref.Phase, ref.Name))
		}
	}
	return nil
}
