package apiclient

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"net"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Describe keeps the public facts of certificates.
func Describe(chain []*x509.Certificate) []evidence.Certificate {
	var described []evidence.Certificate
	for _, cert := range chain {
		names := slices.Clone(cert.DNSNames)
		for _, ip := range cert.IPAddresses {
			names = append(names, ip.String())
		}
		digest := sha256.Sum256(cert.Raw)
		described = append(described, evidence.Certificate{
			Subject: distinguishedName(cert.RawSubject), Issuer: distinguishedName(cert.RawIssuer), Names: names,
			NotBefore: cert.NotBefore.UTC(), NotAfter: cert.NotAfter.UTC(), SHA256: hex.EncodeToString(digest[:]),
		})
	}
	return described
}

// distinguishedName words every name from its DER form, so that equal names compare equal.
func distinguishedName(der []byte) string {
	var name pkix.RDNSequence
	if _, err := asn1.Unmarshal(der, &name); err != nil {
		return "(unreadable name)"
	}
	return name.String()
}

func handshakeProblem(err error) (evidence.TLSProblem, []evidence.Certificate) {
	var (
		verification *tls.CertificateVerificationError
		invalid      x509.CertificateInvalidError
		alert        *net.OpError
	)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		return evidence.TLSNotSpoken, nil
	case errors.As(err, &alert) && alert.Op == "remote error":
		return evidence.TLSRejected, nil
	case !errors.As(err, &verification):
		return "", nil
	}
	chain := Describe(verification.UnverifiedCertificates)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return evidence.TLSWrongName, chain
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return evidence.TLSUnknownAuthority, chain
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return evidence.TLSOutOfDate, chain
	default:
		return evidence.TLSRejected, chain
	}
}

type certificateSource = func(*tls.CertificateRequestInfo) (*tls.Certificate, error)

// notingClientCAs records which issuers the server asks for: the only local
// evidence that a certificate is foreign, since the handshake accepts any.
func notingClientCAs(source certificateSource) certificateSource {
	return func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if t, ok := tracerOf(request.Context()); ok {
			var issuers []string
			for _, name := range request.AcceptableCAs {
				issuers = append(issuers, distinguishedName(name))
			}
			t.locked(func() {
				if t.dial != nil {
					t.dial.ClientCAs = issuers
				}
			})
		}
		if source == nil {
			return &tls.Certificate{}, nil
		}
		return source(request)
	}
}
