package checks

import (
	"net/http"
	"slices"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/identity"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const tokenWebhook = "token webhook"

func authnRow(in Input) Row {
	if len(in.Credential.Certificates) == 0 && in.Credential.Token == nil && in.User != nil {
		return works("by a proxy's credentials")
	}
	return works("by " + identity.Method(in.Credential))
}

// rejection is the finding for a 401, if its explanation is on the given side.
func rejection(in Input, byAuthenticator bool) []Finding {
	refused := facts.Where(in.With(probeset.TestsPath), func(a *facts.Attempts) bool {
		return a.Code == http.StatusUnauthorized && a.FromAPIServer && a.Failed() && !refusedByAggregated(in, a)
	})
	if len(refused) == 0 {
		return nil
	}
	if accepted := acceptedMeanwhile(in, refused[0]); accepted > 0 {
		if byAuthenticator {
			return nil
		}
		return one(refusedAtTimes(in, refused, accepted))
	}
	exchange := refused[0].Exchange
	exchange.Dial = in.First.Dial
	why := identity.WhyRejected(in.Credential, exchange)
	if why.Authenticator != byAuthenticator {
		return nil
	}
	f := Finding{Stage: stage.Authn, Culprit: why.Culprit, Summary: why.Summary, Evidence: why.Evidence, Next: why.Next}
	if !why.Certain {
		f.Basis = finding.Inferred
	}
	if len(why.Suspects) > 0 {
		f.Culprit, f.Suspects = "", why.Suspects
	}
	return one(failed(f, refused))
}

// acceptedMeanwhile counts the requests that were authenticated after one was refused, which clears the credential itself.
func acceptedMeanwhile(in Input, refused *facts.Attempts) int {
	return len(facts.Where(in.Sent, func(p evidence.Probe) bool { return p.OK() && p.Start.After(probeset.End(refused.Probe)) }))
}

func refusedAtTimes(in Input, refused []*facts.Attempts, accepted int) Finding {
	method := identity.Method(in.Credential)
	return failed(Finding{
		Stage: stage.Authn, Culprit: in.Server.Host, Basis: finding.Inferred, Next: listAPIServers,
		Summary:  "your " + method + " is good, yet some requests get 401: one apiserver behind " + in.Server.Host + " does not accept it",
		Evidence: []string{text.Count(accepted, "later request") + " passed with it; that apiserver lacks a CA, or its authenticator fails"},
	}, refused)
}

func credentialRejected(in Input) []Finding { return rejection(in, false) }

func authenticatorFailing(in Input) []Finding {
	f := Finding{
		Stage: stage.Authn, Culprit: tokenWebhook, Next: next(serverLog("Unable to authenticate")),
		Summary: "the token webhook seems to be failing: " + in.Say.Clients + " are refused, and slowly",
	}
	// A bad token is also an "error", but only a failing webhook makes one slow.
	attempted := in.During.Of(evidence.AuthnAttempts)
	bad := min(attempted.Ending("error").Count(), in.During.Filter(stage.Authn).Histogram().Over(in.SlowAfter).Count)
	return either(rejection(in, true), othersFailing(in, f, bad, attempted.Count(), "authentications were slow and ended in an error"))
}

// Anonymous is the first probe that shows that the server does not know us, or nil.
func Anonymous(in Input) *facts.Attempts {
	isAnonymous := in.User != nil && in.User.Name == identity.Anonymous
	for _, a := range slices.Concat(in.All(evidence.ProbeWhoAmI), in.With(probeset.TestsPath)) {
		if in.Target.As == "" && (isAnonymous || a.Code == http.StatusForbidden && a.Fault.Kind == classify.Anonymous) {
			return a
		}
	}
	return nil
}

func anonymous(in Input) []Finding {
	seen := Anonymous(in)
	if seen == nil {
		return nil
	}
	f := Finding{
		Stage: stage.Authn, Culprit: identity.Anonymous, Summary: "you are anonymous: no credentials were sent", Next: next(showKubeconfig),
		Evidence: []string{"the context names no user, or a user without a certificate, token or plugin"},
		// The server closes the connection after each anonymous request, which breaks the ones beside it.
		Causes: func(other Finding) bool { return other.Stage == stage.Network && other.Status == finding.Fail },
	}
	if in.Credential.Token != nil || in.Credential.BasicAuth || len(in.Credential.Certificates) > 0 {
		f.Summary = "you are anonymous: the server never saw your " + identity.Method(in.Credential)
		f.Evidence = []string{"a proxy ends TLS or drops the Authorization header, or the server has no authenticator for it"}
	}
	return one(failed(f, []*facts.Attempts{seen}))
}

func authnSlow(in Input) []Finding {
	s := filterSlowness(in, stage.Authn, "authentications")
	culprit := tokenWebhook
	if token := in.Credential.Token; s.probe != nil && token != nil && token.JWT {
		culprit = "token authenticator"
	}
	return s.report(Finding{
		Stage: stage.Authn, Culprit: culprit, Summary: "the " + culprit + " takes " + s.phrase(in), Next: next(WatchLonger, serverLog("webhook")),
		Evidence: []string{"certificates are checked in memory; a token may need a call to a webhook or an OIDC provider"},
	})
}
