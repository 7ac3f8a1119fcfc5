package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Authority is a CA for servers and clients.
type Authority struct {
	PEM []byte

	lab  *Lab
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// KeyPair is a certificate and its key, as PEM.
type KeyPair struct{ Cert, Key []byte }

// Validity is a lifetime relative to now. The zero value lasts a year.
type Validity struct{ From, To time.Duration }

// Expired ended three days ago.
var Expired = Validity{From: -30 * 24 * time.Hour, To: -73 * time.Hour}

// NewAuthority makes a CA that nothing trusts yet.
func (l *Lab) NewAuthority(name string) *Authority { return l.AuthorityValid(name, Validity{}) }

// AuthorityValid is NewAuthority with a chosen lifetime.
func (l *Lab) AuthorityValid(name string, valid Validity) *Authority {
	a := &Authority{lab: l}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	a.cert, a.key = a.sign(template, valid)
	a.PEM = certificatePEM(a.cert)
	return a
}

// Issue signs a certificate for a user and groups. It also serves for localhost and for name as a DNS name.
func (a *Authority) Issue(valid Validity, name string, groups ...string) KeyPair {
	cert, key := a.sign(&x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: groups},
		DNSNames: []string{"localhost", name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, valid)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	a.lab.Must(err)
	return KeyPair{Cert: certificatePEM(cert), Key: keyPEM}
}

func (a *Authority) sign(template *x509.Certificate, valid Validity) (*x509.Certificate, *ecdsa.PrivateKey) {
	if valid == (Validity{}) {
		valid = Validity{From: -time.Hour, To: 365 * 24 * time.Hour}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(valid.From), time.Now().Add(valid.To)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	a.lab.Must(err)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, signer)
	a.lab.Must(err)
	cert, err := x509.ParseCertificate(der)
	a.lab.Must(err)
	return cert, key
}

func certificatePEM(cert *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
}

func (l *Lab) serverTLS(pair KeyPair) *tls.Config {
	cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
	l.Must(err)
	return &tls.Config{Certificates: []tls.Certificate{cert}}
}
