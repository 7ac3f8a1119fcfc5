package diagnose

import (
	"net/http"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/internal/identity"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// rejection is the finding for a 401, if its explanation is on the given side.
func (v *view) rejection(byAuthenticator bool) []Finding {
	var refused []*attempts
	for _, a := range v.probes {
		if a.testsPath() && a.Code == http.StatusUnauthorized && a.FromAPIServer && broke(a.Probe) {
			a.claimed = true
			refused = append(refused, a)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	exchange := refused[0].Exchange
	exchange.Dial = v.first.Dial
	why := identity.WhyRejected(v.Credential, exchange)
	if why.Authenticator != byAuthenticator {
		return nil
	}
	f := failed(stage.Authn, why.Culprit, why.Summary, refused, command.Lines(nil, why.Next...)...)
	f.Evidence = append(f.Evidence, why.Evidence...)
	if !why.Certain {
		f.Basis = Inferred
	}
	return one(f)
}

func credentialRejected(v *view) []Finding { return v.rejection(false) }

func authenticatorFailing(v *view) []Finding {
	// A bad token is also an "error", but only a failing webhook makes one slow.
	errors := v.during.of(evidence.AuthnAttempts).ending("error").count()
	slow := v.during.of(evidence.FilterTime).named("authentication").histogram().over(v.slowAfter).count
	return append(v.rejection(true), othersFailing(Finding{
		Stage: stage.Authn, Culprit: "token webhook", Summary: "the token webhook seems to be failing: other clients are refused, and slowly",
		Next: []string{serverLog("Unable to authenticate")},
	}, min(errors, slow), v.during.of(evidence.AuthnAttempts).count(), "authentications were slow and ended in an error")...)
}

func anonymous(v *view) []Finding {
	isAnonymous := v.User != nil && v.User.Name == identity.Anonymous
	var seen []*attempts
	for _, a := range slices.Concat(v.all(evidence.ProbeWhoAmI), v.all(evidence.ProbeStream, evidence.ProbeCachedRead, evidence.ProbeCreate)) {
		if isAnonymous || a.Code == http.StatusForbidden && strings.Contains(a.Message, `User "`+identity.Anonymous+`"`) {
			seen = append(seen, a)
		}
	}
	if len(seen) == 0 || v.Target.As != "" {
		return nil
	}
	method := identity.Method(v.Credential)
	f := failed(stage.Authn, identity.Anonymous, "you are anonymous: no credentials were sent", seen[:1], "kubectl config view --minify")
	switch {
	case v.Credential.Token != nil || v.Credential.BasicAuth || len(v.Credential.Certificates) > 0:
		f.Summary = "you are anonymous: the server never saw your " + method
		f.Evidence = append(f.Evidence, "a proxy ends TLS or drops the Authorization header, or the server has no authenticator for it")
	default:
		f.Evidence = append(f.Evidence, "the context names no user, or a user without a certificate, token or plugin")
	}
	return one(f)
}

func authnSlow(v *view) []Finding {
	s := v.filterSlowness(stage.Authn, "authentication", "authentications")
	culprit := "token webhook"
	if token := v.Credential.Token; s.probe != nil && token != nil && token.JWT {
		culprit = "token authenticator"
	}
	return s.finding(Finding{
		Stage: stage.Authn, Culprit: culprit, Summary: "the " + culprit + " takes " + s.phrase(),
		Evidence: []string{"certificates are checked in memory; a token may need a call to a webhook or an OIDC provider"},
		Next:     []string{watchLonger, serverLog("webhook")},
	})
}

// filterSlowness judges one of the filters that every request passes.
func (v *view) filterSlowness(id stage.ID, filter, what string) slowness {
	return worse(v.ownSlowness(v.longest(id)), v.othersSlowness(v.during.of(evidence.FilterTime).named(filter).histogram(), what, anyProbe))
}
