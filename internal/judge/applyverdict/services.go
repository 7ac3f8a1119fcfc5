package applyverdict

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
)

// addUpServices hands out cluster IPs in the order of the input, since a dry run takes none.
func (j judge) addUpServices(all Objects) {
	if j.ServiceRange == nil {
		return
	}
	free := j.ServiceRange.Size - j.ServiceRange.Used
	for _, o := range facts.Where(all, func(o *Object) bool { return o.TakesServiceIP && o.Trouble == nil }) {
		if free--; free < 0 {
			o.Trouble = &Trouble{Finding: advice.AboutServiceRange(j.Facts)}
			o.Trouble.ID, o.Trouble.Basis = Refused, finding.Inferred
			o.Trouble.Summary = "the Service range " + o.Trouble.Culprit + " has no cluster IP left for it"
		}
	}
}
