package diagnose

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose/internal/facts"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Connection is the way to the server. Each time is the quickest of any connection, and absent for a step that was not needed.
type Connection struct {
	Address          string   `json:"address"`
	DNSSeconds       *float64 `json:"dnsSeconds,omitempty"`
	TCPSeconds       *float64 `json:"tcpSeconds,omitempty"`
	ProxySeconds     *float64 `json:"proxySeconds,omitempty"`
	TLSSeconds       *float64 `json:"tlsSeconds,omitempty"`
	RoundTripSeconds *float64 `json:"roundTripSeconds,omitempty"`
	// ClockSkewSeconds is the least by which the server's clock is ahead of ours, or behind if negative.
	ClockSkewSeconds *float64 `json:"clockSkewSeconds,omitempty"`
	// Certificates is the served chain, leaf first.
	Certificates []evidence.Certificate `json:"certificates"`
	// Details words the fields above.
	Details []string `json:"details"`
}

func (r reporter) connection() *Connection {
	if len(r.Dials) == 0 {
		return nil
	}
	ifTaken := func(d time.Duration) *float64 {
		if d == 0 {
			return nil
		}
		return seconds(d)
	}
	dial := r.QuickestDial()
	c := &Connection{
		Address: dial.Address, DNSSeconds: ifTaken(dial.DNS), TCPSeconds: ifTaken(dial.TCP), ProxySeconds: ifTaken(dial.Proxy),
		TLSSeconds: ifTaken(dial.TLS), RoundTripSeconds: ifTaken(r.RoundTrip), Certificates: append([]evidence.Certificate{}, dial.Chain...),
		Details: []string{dial.Address + ", " + r.DialTimes()},
	}
	const namesShown = 12
	for _, cert := range dial.Chain {
		detail := "certificate " + facts.DescribeCertificate(cert) + ", for " + text.List(cert.Names, namesShown)
		c.Details = append(c.Details, strings.TrimSuffix(detail, ", for "))
	}
	if skew, words := r.ClockSkew(); words != "" {
		c.ClockSkewSeconds, c.Details = seconds(skew), append(c.Details, words)
	}
	return c
}
