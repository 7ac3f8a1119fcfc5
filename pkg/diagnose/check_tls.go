package diagnose

import (
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func describeCertificate(c evidence.Certificate) string {
	return fmt.Sprintf("%s, issued by %s, valid %s to %s", c.Subject, c.Issuer, c.NotBefore.Format(time.RFC3339), c.NotAfter.Format(time.RFC3339))
}

func (v *view) showCertificate() string {
	address := v.server().Host
	if v.server().Port() == "" {
		address += ":443"
	}
	return text.Command("openssl", "s_client", "-connect", address) + " </dev/null | openssl x509 -noout -text"
}

func tlsRejected(v *view) []Finding {
	dial := v.first.Dial
	if v.reached || dial == nil || dial.TLSProblem == "" {
		return nil
	}
	v.claimAll()
	f := Finding{
		Stage: stage.TLS, Status: Fail, Culprit: "serving certificate", Basis: FromProbe, impact: blocks,
		Summary: "the TLS handshake with " + v.server().Host + " is rejected", Evidence: []string{v.first.Message}, Next: []string{v.showCertificate()},
	}
	for _, cert := range dial.Chain {
		f.Evidence = append(f.Evidence, "the server presents "+describeCertificate(cert))
	}
	switch {
	case dial.TLSProblem == evidence.TLSNotSpoken:
		f.Culprit, f.Summary, f.Next = v.server().Host, v.server().Host+" does not speak TLS: the port or the scheme is wrong", []string{showServer}
	case len(dial.Chain) == 0:
		f.Culprit = v.server().Host
	case dial.TLSProblem == evidence.TLSUnknownAuthority:
		f.Culprit, f.Summary = "certificate authority", "the server's certificate is not signed by the CA in your kubeconfig"
		f.Evidence = append(f.Evidence, "the cluster was rebuilt or its CA rotated, or a proxy intercepts TLS: fetch the kubeconfig again")
	case dial.TLSProblem == evidence.TLSWrongName:
		f.Culprit, f.Summary = "server name", "the server's certificate is for other names: "+text.List(dial.Chain[0].Names, 6)
		f.Evidence = append(f.Evidence, "use one of them as the server's address or as tls-server-name, or add yours to the certificate")
	case dial.TLSProblem == evidence.TLSOutOfDate:
		f.Summary, f.Next = v.outOfDate(dial.Chain), append(f.Next, "date -u")
	}
	return one(f)
}

func (v *view) outOfDate(chain []evidence.Certificate) string {
	for _, cert := range chain {
		if v.Started.After(cert.NotAfter) {
			return "the server's certificate expired " + text.Span(v.Started.Sub(cert.NotAfter)) + " ago"
		}
		if v.Started.Before(cert.NotBefore) {
			return "the server's certificate is valid only in " + text.Span(cert.NotBefore.Sub(v.Started)) + ": this machine's clock may be behind"
		}
	}
	return "the CA certificate in your kubeconfig is expired or not yet valid"
}

// handshakeTime is net of the handshake's round trips.
func (v *view) handshakeTime() time.Duration {
	return v.quickest(func(d evidence.Dial) time.Duration { return max(d.TLS-handshakeTrips(d)*v.roundTrip, 0) })
}

func tlsSlow(v *view) []Finding {
	took := v.handshakeTime()
	if len(v.dials()) < 2 || took < 2*v.roundTrip {
		// One handshake is not confirmed, and a retried hello or a long chain may cost another round trip.
		return nil
	}
	return slowness{status: v.grade(took), took: took, basis: FromProbe, impact: slows}.finding(Finding{
		Stage: stage.TLS, Culprit: v.server().Host, Summary: "each new connection's TLS handshake takes " + text.Duration(took),
		Evidence: []string{v.dialTimes(), "requests on an open connection are quicker: whatever ends TLS is short of CPU, or slow to accept"},
		Next:     []string{v.curlServer()},
	})
}

// expiresSoon allows 7 days, or a fifth of the lifetime for a certificate that is meant to be short-lived.
func (v *view) expiresSoon(c evidence.Certificate) bool {
	left := c.NotAfter.Sub(v.now)
	return left > 0 && left < min(7*24*time.Hour, c.NotAfter.Sub(c.NotBefore)/5)
}

func certificateExpiring(v *view) (findings []Finding) {
	report := func(id stage.ID, what string, chain []evidence.Certificate, next string) {
		for _, cert := range chain {
			if v.expiresSoon(cert) {
				findings = append(findings, Finding{
					Stage: id, Status: Warn, Culprit: what, Basis: FromProbe, impact: advises,
					Summary:  "the " + what + " expires in " + text.Span(cert.NotAfter.Sub(v.now)),
					Evidence: []string{describeCertificate(cert)}, Next: []string{next},
				})
				return
			}
		}
	}
	if dials := v.dials(); len(dials) > 0 {
		report(stage.TLS, "serving certificate", dials[0].Chain, v.showCertificate())
	}
	// A plugin renews what it issues.
	if v.Credential.Plugin == nil {
		report(stage.Authn, "client certificate", v.Credential.Certificates, "kubectl config view --minify")
	}
	return findings
}

// Beyond a minute, fresh tokens and certificates are refused as not yet valid.
const maxSkew = time.Minute

func clockSkew(v *view) []Finding {
	p := v.first
	skew, _ := v.clockSkew()
	if skew.Abs() < maxSkew {
		return nil
	}
	return one(Finding{
		Stage: stage.TLS, Status: Warn, Culprit: "clock", Basis: FromProbe, impact: advises,
		Summary:  describeSkew(skew),
		Evidence: []string{fmt.Sprintf("its Date header said %s at %s here", p.Date.Format(time.RFC3339), p.Start.Format(time.RFC3339))},
		Next:     []string{"date -u"},
	})
}
