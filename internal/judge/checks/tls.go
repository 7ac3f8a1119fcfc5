package checks

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func tlsRow(in Input) Row {
	if len(in.Dials) == 0 {
		return unseen(wording.NotReached)
	}
	dial := in.Dials[0]
	if len(dial.Chain) == 0 {
		return unseen("not used: plain http")
	}
	row := works(dial.TLSVersion + ", " + text.Span(dial.Chain[0].NotAfter.Sub(in.Now)) + " left")
	if in.Target.Insecure {
		row = unseen("certificate not verified")
	}
	return row.timed(handshakeTime(in), finding.FromProbe)
}

func showCertificate(in Input) command.Command {
	address := in.Server.Host
	if in.Server.Port() == "" {
		address += ":443"
	}
	return command.New("openssl s_client -connect %s </dev/null | openssl x509 -noout -text", address)
}

var showClock = command.New(command.ShowClock)

func tlsRejected(in Input) []Finding {
	dial, host := in.First.Dial, in.Server.Host
	if in.Reached || dial == nil || dial.TLSProblem == "" {
		return nil
	}
	f := unreached(in, stage.TLS, "serving certificate", in.First.Message)
	f.Summary, f.Next = "the TLS handshake with "+host+" is rejected", next(showCertificate(in))
	for _, cert := range dial.Chain {
		f.Evidence = append(f.Evidence, "the server presents "+wording.DescribeCertificate(cert))
	}
	switch {
	case dial.TLSProblem == evidence.TLSNotSpoken:
		f.Culprit, f.Summary = host, host+" does not speak TLS: the port or the scheme is wrong"
		f.Next = next(showServer)
	case len(dial.Chain) == 0:
		f.Culprit = host
	case dial.TLSProblem == evidence.TLSUnknownAuthority:
		f.Culprit, f.Summary = "certificate authority", "the server's certificate is not signed by the CA in your kubeconfig"
		f.Evidence = append(f.Evidence, "the cluster was rebuilt or its CA rotated, or a proxy intercepts TLS: fetch the kubeconfig again")
	case dial.TLSProblem == evidence.TLSWrongName:
		f.Culprit, f.Summary = "server name", "the server's certificate is for other names: "+text.List(dial.Chain[0].Names, 6)
		f.Evidence = append(f.Evidence, "use one of them as the server's address or as tls-server-name, or add yours to the certificate")
	case dial.TLSProblem == evidence.TLSOutOfDate:
		f.Summary = outOfDate(dial.Chain, in.Started)
		f.Next = append(f.Next, showClock)
	}
	return one(f)
}

func outOfDate(chain []evidence.Certificate, now time.Time) string {
	for _, cert := range chain {
		if now.After(cert.NotAfter) {
			return "the server's certificate expired " + text.Span(now.Sub(cert.NotAfter)) + " ago"
		}
		if now.Before(cert.NotBefore) {
			return "the server's certificate is valid only in " + text.Span(cert.NotBefore.Sub(now)) + ": this machine's clock may be behind"
		}
	}
	return "the CA certificate in your kubeconfig is expired or not yet valid"
}

// handshakeTime is net of the handshake's round trips.
func handshakeTime(in Input) time.Duration {
	dial := in.QuickestDial()
	return max(dial.TLS-probeset.HandshakeTrips(dial)*in.RoundTrip, 0)
}

func tlsSlow(in Input) []Finding {
	took := handshakeTime(in)
	// One handshake is not confirmed, and a retried hello or a long chain may cost more round trips.
	if len(in.Dials) < 2 || took < roundTripsPerStep*in.RoundTrip {
		return nil
	}
	return measured(in, took).report(Finding{
		Stage: stage.TLS, Culprit: in.Server.Host, Summary: "each new connection's TLS handshake takes " + text.Duration(took),
		Evidence: []string{wording.DialTimes(in.QuickestDial(), len(in.Dials)), "requests on an open connection are quicker: whatever ends TLS is short of CPU, or slow to accept"},
		Next:     next(curlServer(in)),
	})
}

// A week is time enough to renew a certificate. One that is meant to be short-lived gets the last fifth of its life.
const (
	renewalTime     = 7 * 24 * time.Hour
	lifetimeDivisor = 5
)

func expiresSoon(c evidence.Certificate, now time.Time) bool {
	left := c.NotAfter.Sub(now)
	return left > 0 && left < min(renewalTime, c.NotAfter.Sub(c.NotBefore)/lifetimeDivisor)
}

func certificateExpiring(in Input) (findings []Finding) {
	report := func(id stage.ID, what string, chain []evidence.Certificate, show command.Command) {
		if at := slices.IndexFunc(chain, func(c evidence.Certificate) bool { return expiresSoon(c, in.Now) }); at >= 0 {
			findings = append(findings, Finding{
				Stage: id, Status: finding.Warn, Culprit: what, Summary: "the " + what + " expires in " + text.Span(chain[at].NotAfter.Sub(in.Now)),
				Evidence: []string{wording.DescribeCertificate(chain[at])}, Next: next(show),
			})
		}
	}
	report(stage.TLS, "serving certificate", in.QuickestDial().Chain, showCertificate(in))
	// A plugin renews what it issues.
	if in.Credential.Plugin == nil {
		report(stage.Authn, "client certificate", in.Credential.Certificates, showKubeconfig)
	}
	return findings
}

// Beyond a minute, fresh tokens and certificates are refused as not yet valid.
const maxSkew = time.Minute

func clockSkew(in Input) []Finding {
	skew, words := in.ClockSkew()
	if skew.Abs() < maxSkew {
		return nil
	}
	return one(Finding{
		Stage: stage.TLS, Status: finding.Warn, Culprit: "clock", Summary: words, Next: next(showClock),
		Evidence: []string{"its Date header said " + in.First.Date.Format(time.RFC3339) + " at " + in.First.Start.Format(time.RFC3339) + " here"},
	})
}
