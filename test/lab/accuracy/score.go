package main

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// outcome is how a report did. Later ones are worse.
type outcome int

const (
	right outcome = iota
	amongCandidates
	missed
	sureAndWrong
	falseAlarm
	outcomes
)

func (o outcome) String() string {
	return [outcomes]string{"right", "among the candidates", "missed", "sure and wrong", "false alarm"}[o]
}

// A longer list of candidates does not tell the on-call whom to ring.
const mostCandidates = 3

// score is the outcome of one draw.
type score struct {
	draw
	outcome outcome
	// mistake is the finding that earned sureAndWrong or falseAlarm.
	mistake scenario.Reported
	// firstLine is what the user read.
	firstLine string
	// notFound are the faults that are in no finding, such as the second of two.
	notFound []fault
	// inTime is true for a run that ended within the draw's time bound.
	inTime bool
	// strayWarnings name a stage where nothing is broken.
	strayWarnings []scenario.Reported
}

func scoreOf(d draw, report scenario.Report) score {
	s := score{draw: d, firstLine: strings.ToUpper(report.Status) + " " + report.Summary}
	var alarms, mild []scenario.Reported
	for _, f := range report.Findings {
		switch {
		case report.IsTrueSymptom(f):
		case f.IsWarning() && d.matchesMildFault(f):
			mild = append(mild, f)
		case f.IsWarning() && d.match(f) == sureAndWrong && (d.Path == direct || !f.MayBeTheNetwork()):
			s.strayWarnings = append(s.strayWarnings, f)
		case f.IsWarning():
		case d.Path.stalls() && f.MayBeTheNetwork() && d.match(f) >= missed:
			// True, and beside the point.
		default:
			alarms = append(alarms, f)
		}
	}
	alarms = append(alarms, mild...)
	for _, broken := range d.Faults {
		if !slices.ContainsFunc(alarms, func(f scenario.Reported) bool { return d.matchFault(f, broken) < missed }) {
			s.notFound = append(s.notFound, broken)
		}
	}
	wrong := slices.IndexFunc(alarms, func(f scenario.Reported) bool { return d.match(f) == sureAndWrong })
	switch {
	case len(d.Faults) == 0 && len(alarms) == 0:
		s.outcome = right
	case len(d.Faults) == 0:
		s.outcome, s.mistake = falseAlarm, alarms[0]
	case wrong >= 0:
		s.outcome, s.mistake = sureAndWrong, alarms[wrong]
	case len(alarms) == 0:
		s.outcome = missed
	default:
		s.outcome = d.match(alarms[0])
	}
	return s
}

func (d draw) matchesMildFault(f scenario.Reported) bool {
	return slices.ContainsFunc(d.Faults, func(broken fault) bool { return broken.isMild() && d.matchFault(f, broken) < missed })
}

// match is the best that a finding does against any of the faults.
func (d draw) match(f scenario.Reported) outcome {
	best := sureAndWrong
	if len(f.Candidates) > 0 {
		best = missed
	}
	for _, broken := range d.Faults {
		best = min(best, d.matchFault(f, broken))
	}
	return best
}

func (d draw) matchFault(f scenario.Reported, broken fault) outcome {
	listed := slices.Contains(f.Candidates, string(broken.Stage)) || broken.Webhook != "" && slices.Contains(f.Candidates, broken.Webhook)
	switch {
	case listed && len(f.Candidates) <= mostCandidates:
		return amongCandidates
	case len(f.Candidates) > 0:
		return missed
	case f.Stage != broken.Stage || isWebhook(f.Culprit) && f.Culprit != broken.Webhook:
		return sureAndWrong
	case d.User == admin && broken.Webhook != "" && f.Culprit != broken.Webhook:
		// The stage alone leaves an admin all of its webhooks to choose from.
		return amongCandidates
	default:
		return right
	}
}

func isWebhook(culprit string) bool { return strings.HasSuffix(culprit, ".example.com") }
