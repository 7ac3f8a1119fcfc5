// Package identity says how a client authenticates, and why the server turned it away. It is pure.
package identity

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Anonymous is the user of a request that no authenticator recognised.
const Anonymous = "system:anonymous"

// Method names the credential that the server tries first: certificates come before tokens.
func Method(credential evidence.Credential) string {
	token := credential.Token
	switch {
	case len(credential.Certificates) > 0:
		return "client certificate"
	case token != nil && strings.HasPrefix(token.Subject, serviceAccountPrefix):
		return "service account token"
	case token != nil && token.JWT:
		return "OIDC token"
	case token != nil:
		return "bearer token"
	case credential.BasicAuth:
		return "password"
	default:
		return "no credentials"
	}
}

// Expiry is when the credential ends, or zero where it does not say.
func Expiry(credential evidence.Credential) time.Time {
	switch {
	case len(credential.Certificates) > 0:
		return credential.Certificates[0].NotAfter
	case credential.Token != nil:
		return credential.Token.Expires
	default:
		return time.Time{}
	}
}

// Rejection explains a 401.
type Rejection struct {
	// Culprit is the credential's method, or "token webhook".
	Culprit string
	// Authenticator is true when the server's authenticator is at fault, not the credential.
	Authenticator bool
	// Certain is false when the evidence only makes this the likeliest reason.
	Certain bool
	// Suspects are set where the fault may as well be the server's.
	Suspects []string
	Summary  string
	Evidence []string
	Next     []command.Command
}

// A plain refusal takes a round trip; the server retries a failing token webhook for seconds.
const slowRefusal = 1500 * time.Millisecond

// WhyRejected explains a 401 from local evidence, since the server logs its reason and sends none.
// The exchange should be the one that opened the connection.
func WhyRejected(credential evidence.Credential, refused evidence.Exchange) Rejection {
	// Validity is judged by the server's clock.
	now := refused.Date
	if now.IsZero() {
		now = refused.Start
	}
	var dial evidence.Dial
	if refused.Dial != nil {
		dial = *refused.Dial
	}
	why := Rejection{Culprit: Method(credential), Certain: true, Next: []command.Command{command.New(command.ShowKubeconfig)}}
	switch token := credential.Token; {
	case token != nil && token.JWT && outOfDate(token.NotBefore, token.Expires, now) != "":
		why.Culprit = Method(evidence.Credential{Token: token})
		why.Summary = "your " + why.Culprit + " " + outOfDate(token.NotBefore, token.Expires, now)
		why.Evidence = []string{describeToken(token), "log in again, or have a new token issued"}
	case token != nil && refused.Elapsed-dial.TLS >= slowRefusal:
		why = Rejection{
			Culprit: "token webhook", Authenticator: true,
			Summary:  "the token webhook seems to be failing: the server took " + text.Duration(refused.Elapsed) + " to refuse your token",
			Evidence: []string{"a bad token is refused at once; the server retries only when its authenticator fails", serverLogHint},
			Next:     []command.Command{command.New("kubectl reqpath diagnose --context=CONTEXT_WITH_A_CERTIFICATE --window=30s")},
		}
	case len(credential.Certificates) > 0:
		why.explainCertificate(credential.Certificates, dial.ClientCAs, now)
	case token != nil && token.JWT && !token.Expires.IsZero():
		why.explainUnexpired(token, now)
	case token != nil:
		why.Certain = false
		why.Summary = "the server does not accept your " + why.Culprit + ": it is revoked, expired, or meant for another cluster"
		why.Evidence = []string{describeToken(token), serverLogHint}
	case credential.BasicAuth:
		why.Summary = "your kubeconfig sends a password, which Kubernetes no longer accepts"
	default:
		why.Summary = "no credentials were sent, and the server does not allow anonymous requests"
	}
	return why
}

// IsSettled reports a 401 that no other apiserver would answer differently, or that is too slow to ask for again.
func IsSettled(credential evidence.Credential, refused evidence.Exchange) bool {
	expiry := Expiry(credential)
	sentNone := len(credential.Certificates) == 0 && credential.Token == nil
	return sentNone || refused.Elapsed >= slowRefusal || !expiry.IsZero() && expiry.Before(refused.Start)
}

// explainUnexpired words the refusal of a signed token that is still valid.
func (r *Rejection) explainUnexpired(token *evidence.Token, now time.Time) {
	r.Certain, r.Evidence = false, []string{describeToken(token), serverLogHint}
	r.Summary = "your " + r.Culprit + " has " + text.Span(token.Expires.Sub(now)) + " left, yet is refused: "
	if strings.HasPrefix(token.Subject, serviceAccountPrefix) {
		r.Summary += "its ServiceAccount or Pod was deleted, or it is meant for another cluster"
		return
	}
	r.Summary += "the apiserver cannot reach its issuer, or does not trust that issuer or audience"
	r.Suspects = []string{"issuer " + token.Issuer, r.Culprit}
	r.Evidence = append(r.Evidence, "if others who log in there are refused too, it is the apiserver's way to "+token.Issuer)
	r.Next = append(r.Next, command.New("kubectl reqpath diagnose --context=CONTEXT_WITH_A_CERTIFICATE"))
}

const serviceAccountPrefix = "system:serviceaccount:"

const serverLogHint = `the apiserver's log has the reason, after "Unable to authenticate the request"`

func (r *Rejection) explainCertificate(chain []evidence.Certificate, accepted []string, now time.Time) {
	leaf := chain[0]
	r.Evidence = []string{fmt.Sprintf("certificate %s, issued by %s, valid %s to %s",
		leaf.Subject, leaf.Issuer, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))}
	for _, cert := range chain {
		if problem := outOfDate(cert.NotBefore, cert.NotAfter, now); problem != "" {
			r.Summary = "your client certificate " + problem
			r.Evidence = append(r.Evidence, "get a new kubeconfig from whoever issued this one; kubeadm has \"kubeadm certs renew\"")
			return
		}
	}
	asked := slices.ContainsFunc(chain, func(c evidence.Certificate) bool { return slices.Contains(accepted, c.Issuer) })
	switch {
	case len(accepted) == 0:
		r.Summary = "the server did not ask for a client certificate: it takes none, or a proxy ends TLS before it"
	case !asked:
		r.Summary = fmt.Sprintf("your client certificate is from %s, a CA that the server does not ask for", leaf.Issuer)
		const mostListed = 4
		r.Evidence = append(r.Evidence, "the server asks for "+text.List(accepted, mostListed))
	default:
		r.Certain = false
		r.Summary = "the server refuses your client certificate: probably its CA was replaced by one of the same name"
		r.Evidence = append(r.Evidence, serverLogHint)
	}
}

func outOfDate(notBefore, notAfter, now time.Time) string {
	switch {
	case !notAfter.IsZero() && !now.Before(notAfter):
		return "expired " + text.Span(now.Sub(notAfter)) + " ago"
	case now.Before(notBefore):
		return "is not yet valid: it starts in " + text.Span(notBefore.Sub(now)) + " by the server's clock"
	default:
		return ""
	}
}

func describeToken(token *evidence.Token) string {
	if !token.JWT {
		return "the token is opaque, so its expiry cannot be read here"
	}
	described := fmt.Sprintf("token for %q from issuer %q, audience %q", token.Subject, token.Issuer, strings.Join(token.Audience, ", "))
	if !token.Expires.IsZero() {
		described += ", valid to " + token.Expires.Format(time.RFC3339)
	}
	return described
}
