package checks

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Row is what was seen of a stage apart from findings: proof that it works, or why there is none.
type Row struct {
	Works bool
	// Partial marks a stage of which one part works, and another was not tested.
	Partial bool
	Summary string
	// Took has no Basis when nothing measured the stage.
	Took  time.Duration
	Basis finding.Basis
}

func works(summary string) Row { return Row{Works: true, Summary: summary} }
func unseen(why string) Row    { return Row{Summary: why} }

func partial(summary string) Row { return Row{Partial: true, Summary: summary} }

func (r Row) timed(took time.Duration, basis finding.Basis) Row {
	r.Took, r.Basis = took, basis
	return r
}

// RowOf is a stage's row. Its time is the row's own, or else a probe's, or else the mean of the stage's timer.
func RowOf(in Input, id stage.ID) (row Row) {
	switch {
	case !in.Reached && id.Position() > stage.TLS.Position():
		return unseen(wording.NotReached)
	case in.Request != nil && slices.Contains(applyverdict.Stages, id):
		row = requestRow(in, id)
	case in.Manifest != nil && slices.Contains(applyverdict.Stages, id):
		row.Summary, row.Works = in.Objects.Passed(id)
	default:
		row = rows[id](in)
	}
	if unplaced := in.Shares.Longest(func(s attribution.Share) bool { return slices.Contains(s.Stages, id) }); unplaced.Took >= in.SlowAfter {
		row.Works, row.Partial, row.Summary = false, false, mayHold(unplaced.Took)
	} else if unclaimed := unclaimedInAdmission(in, id); (row.Works || row.Partial) && unclaimed >= in.SlowAfter {
		row.Works, row.Partial, row.Summary = false, false, mayHold(unclaimed)
	}
	timer := in.During.Filter(id)
	switch id {
	case stage.Encryption:
		timer = in.During.Encryptions()
	case stage.Etcd:
		timer = in.During.Reads()
	}
	switch share := in.Shares.Of(id); {
	case row.Basis == "" && share.Probe != nil:
		return row.timed(share.Took, share.Basis)
	case row.Basis == "" && timer.Count() > 0:
		return row.timed(timer.Histogram().Mean(), finding.FromMetrics)
	default:
		return row
	}
}

func mayHold(took time.Duration) string {
	return "may be where " + text.Duration(took) + " went"
}

// missing says why there is no usable probe of a kind, which would have needed a verb on one of some resources.
func missing(in Input, kind evidence.ProbeKind, verb string, resources ...string) Row {
	if a := in.Find(kind); a != nil {
		return unseen(wording.Obstacle(&a.Probe))
	}
	for _, resource := range resources {
		if access := (evidence.Access{Verb: verb, Resource: resource}); in.Denied(access) {
			return unseen("needs " + access.String())
		}
	}
	return unseen(wording.NotReached)
}

// unwritten says why a stage that only real writes reach was not seen.
func unwritten(in Input, resource string) string {
	for _, canary := range in.Canaries {
		if canary.Resource == resource && canary.Lacks.Verb != "" {
			return "needs " + canary.Lacks.String()
		}
	}
	if in.Settings.Write {
		return wording.NotReached
	}
	return "not tested: add --write"
}
