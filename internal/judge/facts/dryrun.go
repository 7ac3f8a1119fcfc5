package facts

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// DryRunDropped reports that the apiserver accepted a dryRun that is not valid, and so cannot have seen it.
func (f *Facts) DryRunDropped() bool {
	review := f.Find(evidence.ProbeDryRunCheck)
	return review != nil && review.OK()
}

// DryRunUnconfirmed reports that neither check had a clear answer while the dry runs waited for one.
func (f *Facts) DryRunUnconfirmed() bool {
	query := f.Find(evidence.ProbeQueryCheck)
	if query == nil || f.DryRunDropped() {
		return false
	}
	gaveUp := probeset.End(query.Tries[len(query.Tries)-1])
	return !slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool {
		isCheck := p.Kind == evidence.ProbeDryRunCheck || p.Kind == evidence.ProbeQueryCheck
		return isCheck && probeset.QueryArrived(p.Exchange) && !probeset.End(p).After(gaveUp)
	})
}
