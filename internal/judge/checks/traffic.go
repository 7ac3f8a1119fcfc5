package checks

import (
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// usualSuspects are the stages that most often slow or fail a request.
var usualSuspects = []stage.ID{stage.Etcd, stage.Validating, stage.Mutating}

// unplaced lists the stages with some sign of trouble, then the usual ones that were not recorded, or else those given.
func unplaced(in Input, troubled func(timed, errors series.Set) bool, untimed ...stage.ID) []stage.ID {
	stages := facts.Where(stage.All(), func(id stage.ID) bool { return troubled(in.During.OfStage(id)) })
	for _, id := range usualSuspects {
		if timed, _ := in.During.OfStage(id); len(timed) == 0 && !slices.Contains(stages, id) {
			stages = append(stages, id)
		}
	}
	if len(stages) > 1 {
		return stages
	}
	return append(stages, facts.Where(untimed, func(id stage.ID) bool { return !slices.Contains(stages, id) })...)
}

// trafficSlow and trafficFailing judge whole requests, which is all that some platforms record. A live run has its own probes for that.
func trafficSlow(in Input) []Finding {
	s := othersSlowness(in, in.During.Of(evidence.RequestTime), "requests", anyProbe)
	slow := in.During.Of(evidence.RequestTime).Histogram().Over(in.SlowAfter).Count
	heldBack := atContainedLevels(in.During.Of(evidence.QueueTime)).Histogram().From(in.WarnAfter).Count
	if s.status != finding.Slow || slow-heldBack < in.MinCount(tries.MinBad) {
		return nil
	}
	delayed := func(timed, _ series.Set) bool {
		return timed.Histogram().Over(in.WarnAfter).Count >= in.MinCount(tries.MinBad)
	}
	f := s.report(Finding{Summary: "requests take " + text.Duration(s.took) + " or more", Next: next(serverLog("Trace"))})[0]
	return one(f.Among(unplaced(in, delayed, stage.Schema, stage.Network)))
}

func trafficFailing(in Input) (findings []Finding) {
	requests := in.During.Of(evidence.Requests)
	failed := in.During.FailuresBeyondWebhooks()
	if len(failed) > 0 {
		f := Finding{Summary: "requests for " + wording.Few(failed.Resources()) + " get " + text.Either(failed.Outcomes()), Next: next(serverLog("error"))}
		erring := func(_, errors series.Set) bool {
			return errors.Count() >= max(in.MinCount(tries.MinBad), failed.Count()/2)
		}
		for _, f := range othersFailing(in, f, failed.Count(), requests.Count(), "requests failed") {
			findings = append(findings, f.Among(unplaced(in, erring, stage.Aggregation, stage.Validating, stage.Etcd)))
		}
	}
	if len(in.During.Of(evidence.Throttled)) > 0 {
		return findings
	}
	refused := requests.Ending("429").WithoutEvictions()
	f := Finding{
		Stage: stage.FlowControl, Summary: "clients get 429", Next: next(WatchLonger),
		Evidence: []string{"no priority level counted them: its metrics are not kept, or priority and fairness is off"},
	}
	return append(findings, othersFailing(in, f, refused.Count(), requests.Count(), "requests got 429")...)
}
