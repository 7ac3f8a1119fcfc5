package diagnose

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const authorizationWebhook = "authorization webhook"

// authorizer names the slowest webhook authorizer. One that flags configure is called "default".
func (v *view) authorizer() string {
	name, timed := "default", v.during.of(evidence.AuthorizerTime)
	for _, other := range timed.names() {
		if timed.named(other).histogram().mean() > timed.named(name).histogram().mean() {
			name = other
		}
	}
	if name == "default" {
		return authorizationWebhook
	}
	return authorizationWebhook + " " + name
}

func authorizerFailing(v *view) []Finding {
	next := serverLog("webhook authorizer")
	summary := "the " + v.authorizer() + " fails: requests that RBAC does not allow get 500"
	if broken := v.failures(classify.AuthorizerError); len(broken) > 0 {
		return one(failed(stage.Authz, v.authorizer(), summary, broken, next))
	}
	f := Finding{Stage: stage.Authz, Status: Fail, Culprit: v.authorizer(), Summary: summary, Basis: FromProbe, Next: []string{next}, impact: blocksOthers}
	for _, answer := range v.Permissions {
		// An authorizer that cannot place a made-up user has not failed.
		if answer.Error == "" || strings.Contains(strings.ToLower(answer.Error), "user") && !strings.Contains(answer.Error, "://") {
			continue
		}
		f.Evidence = []string{answer.Needs + ": " + answer.Error}
		if s := v.longest(stage.Authz); s.probe != nil && s.took >= v.warnAfter {
			f.Evidence = append(f.Evidence, s.probe.timings())
			if s.probe.onPath() {
				f.impact = blocks
			}
		}
		return one(f)
	}
	attempted := v.during.of(evidence.AuthzAttempts)
	return othersFailing(f, attempted.ending("error").count(), attempted.count(), "authorizations ended in an error")
}

func impersonationDenied(v *view) []Finding {
	refused := v.failures(classify.ImpersonationForbidden)
	if len(refused) == 0 {
		return nil
	}
	return one(failed(stage.Authz, "impersonation", "you may not act as "+v.Target.As, refused[:1], "kubectl reqpath whoami-can impersonate users"))
}

func authzSlow(v *view) []Finding {
	s := v.filterSlowness(stage.Authz, "authorization", "authorizations")
	return s.finding(Finding{
		Stage: stage.Authz, Culprit: v.authorizer(), Summary: "the " + v.authorizer() + " takes " + s.phrase(),
		Evidence: []string{"RBAC decides in memory; a webhook's answers are cached, so each new user, verb or object pays once"},
		Next:     []string{watchLonger, serverLog("webhook authorizer")},
	})
}
