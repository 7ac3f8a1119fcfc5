package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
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

// dialSteps are the quickest that any connection took each step: a repeat, in effect.
type dialSteps struct{ dns, tcp, proxy, tls time.Duration }

func (v *view) quickestSteps() dialSteps {
	return dialSteps{
		dns:   v.quickest(func(d evidence.Dial) time.Duration { return d.DNS }),
		tcp:   v.quickest(func(d evidence.Dial) time.Duration { return d.TCP }),
		proxy: v.quickest(func(d evidence.Dial) time.Duration { return d.Proxy }),
		tls:   v.quickest(func(d evidence.Dial) time.Duration { return d.TLS }),
	}
}

func (v *view) dialTimes() string {
	steps := v.quickestSteps()
	var taken []string
	for i, took := range []time.Duration{steps.dns, steps.tcp, steps.proxy, steps.tls} {
		if took > 0 {
			taken = append(taken, []string{"DNS", "TCP", "proxy", "TLS"}[i]+" "+text.Duration(took))
		}
	}
	return fmt.Sprintf("quickest of %s: %s", text.Count(len(v.dials()), "connection"), strings.Join(taken, ", "))
}

// clockSkew is known only within the second that the Date header drops, and the time that the request took.
func (v *view) clockSkew() (skew time.Duration, known bool) {
	p := v.first
	if p.Date.IsZero() || !p.FromAPIServer {
		return 0, false
	}
	answered := p.Start.Add(wholeTime(p))
	return max(p.Date.Sub(answered), 0) + min(p.Date.Add(time.Second).Sub(p.Start), 0), true
}

func (v *view) connection() *Connection {
	dials := v.dials()
	if len(dials) == 0 {
		return nil
	}
	ifTaken := func(d time.Duration) *float64 {
		if d == 0 {
			return nil
		}
		return seconds(d)
	}
	steps := v.quickestSteps()
	c := &Connection{
		Address: dials[0].Address, DNSSeconds: ifTaken(steps.dns), TCPSeconds: ifTaken(steps.tcp), ProxySeconds: ifTaken(steps.proxy),
		TLSSeconds: ifTaken(steps.tls), RoundTripSeconds: ifTaken(v.roundTrip), Certificates: append([]evidence.Certificate{}, dials[0].Chain...),
		Details: []string{dials[0].Address + ", " + v.dialTimes()},
	}
	for _, cert := range c.Certificates {
		c.Details = append(c.Details, strings.TrimSuffix("certificate "+describeCertificate(cert)+", for "+text.List(cert.Names, 12), ", for "))
	}
	if skew, known := v.clockSkew(); known {
		c.ClockSkewSeconds, c.Details = seconds(skew), append(c.Details, describeSkew(skew))
	}
	return c
}

func describeSkew(skew time.Duration) string {
	switch {
	case skew >= time.Second:
		return "the server's clock is " + text.Span(skew) + " ahead of this machine's"
	case skew <= -time.Second:
		return "the server's clock is " + text.Span(skew) + " behind this machine's"
	default:
		return "the server's clock agrees with this machine's"
	}
}
