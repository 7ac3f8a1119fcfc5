package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func authzRow(in Input) Row {
	asked := facts.Where(in.Permissions, func(p evidence.Permission) bool { return !p.Optional })
	allowed := facts.Where(asked, func(p evidence.Permission) bool { return p.Allowed })
	switch version := in.Find(evidence.ProbeVersion); {
	case len(asked) > 0:
		return works(fmt.Sprintf("you have %d of %d permissions", len(allowed), len(asked)))
	case version != nil && version.OK():
		return works("reads are allowed")
	default:
		return unseen(wording.NotReached)
	}
}

// authorizer names the slowest webhook authorizer. One that flags configure is called "default".
func authorizer(in Input) string {
	name, timed := "default", in.During.Of(evidence.AuthorizerTime)
	for _, other := range timed.Names() {
		if timed.Named(other).Histogram().Mean() > timed.Named(name).Histogram().Mean() {
			name = other
		}
	}
	return strings.TrimSuffix("authorization webhook "+name, " default")
}

func authorizerFailing(in Input) []Finding {
	f := Finding{Stage: stage.Authz, Culprit: authorizer(in), Next: next(serverLog("webhook authorizer"))}
	f.Summary = "the " + f.Culprit + " fails: requests that RBAC does not allow get 500"
	// The apiserver tries a failing webhook again for seconds, so the wait is part of the failure.
	wait := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Stage == stage.Authz || slices.Contains(s.Stages, stage.Authz)
	})
	if broken := in.Failures(classify.AuthorizerError); len(broken) > 0 {
		f = failed(f, broken)
		if wait.Took >= in.WarnAfter {
			f.Explains = append(f.Explains, facts.Purposes(wait.Probe)...)
		}
		return one(f)
	}
	for _, answer := range in.Permissions {
		// An authorizer that cannot place a made-up user has not failed.
		if answer.Error == "" || strings.Contains(strings.ToLower(answer.Error), "user") && !strings.Contains(answer.Error, "://") {
			continue
		}
		f.Status, f.Impact = finding.Fail, finding.BlocksOthers
		f.Evidence = []string{answer.Needs + ": " + answer.Error}
		if wait.Took >= in.WarnAfter {
			f.Evidence, f.Explains = append(f.Evidence, wait.Probe.Timings()), facts.Purposes(wait.Probe)
			if wait.Probe.OnPath() {
				f.Impact = finding.Blocks
			}
		}
		return one(f)
	}
	attempted := in.During.Of(evidence.AuthzAttempts)
	return othersFailing(in, f, attempted.Ending("error").Count(), attempted.Count(), "authorizations ended in an error")
}

func impersonationDenied(in Input) []Finding {
	// From 1.36 impersonation can be granted for some verbs only, so that reviews are refused while the real requests pass.
	if slices.ContainsFunc(in.With(probeset.DryRun), func(a *facts.Attempts) bool { return a.OK() }) {
		return nil
	}
	refused := in.Failures(classify.ImpersonationForbidden)
	return ifFailed(Finding{
		Stage: stage.Authz, Culprit: "impersonation", Summary: "you may not act as " + in.Target.As,
		Next: next(command.New("kubectl reqpath whoami-can impersonate users")),
	}, refused[:min(len(refused), 1)])
}

func authzSlow(in Input) []Finding {
	s := filterSlowness(in, stage.Authz, "authorizations")
	return s.report(Finding{
		Stage: stage.Authz, Culprit: authorizer(in), Summary: "the " + authorizer(in) + " takes " + s.phrase(in),
		Evidence: []string{"RBAC decides in memory; a webhook's answers are cached, so each new user, verb or object pays once"},
		Next:     next(WatchLonger, serverLog("webhook authorizer")),
	})
}
