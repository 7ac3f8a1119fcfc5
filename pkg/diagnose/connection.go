package diagnose

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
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
	// Gateway is true when something other than an apiserver seems to end TLS.
	Gateway bool `json:"gateway,omitempty"`
	// APIServers are those that were measured, where there are several.
	APIServers []APIServer `json:"apiServers,omitempty"`
	// Details words the fields above.
	Details []string `json:"details"`
}

// APIServer is what one of several apiservers counted during the run.
type APIServer struct {
	// Instance is its start time in Unix seconds: a scrape has no other name for it.
	Instance string `json:"instance"`
	Requests int    `json:"requests"`
	// EtcdReadSeconds is the mean, and absent if it read nothing.
	EtcdReadSeconds *float64 `json:"etcdReadSeconds,omitempty"`
}

func (r reporter) addAPIServers(c *Connection) {
	servers := r.ByAPIServer()
	if len(servers) < 2 {
		return
	}
	for _, instance := range slices.Sorted(maps.Keys(servers)) {
		server := APIServer{Instance: instance, Requests: whole(servers[instance].Filter(stage.Authn).Count())}
		detail := "the apiserver " + wording.StartedAt(instance) + " served " + text.Count(server.Requests, "request")
		if reads := servers[instance].Reads().Histogram(); reads.Count > 0 {
			server.EtcdReadSeconds = seconds(reads.Mean())
			detail += ", and read etcd in " + text.Duration(reads.Mean())
		}
		c.APIServers, c.Details = append(c.APIServers, server), append(c.Details, detail)
	}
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
		Details: []string{"address " + dial.Address, wording.DialTimes(dial, len(r.Dials))},
	}
	const namesShown = 12
	for _, cert := range dial.Chain {
		detail := "certificate " + wording.DescribeCertificate(cert) + ", for " + text.List(cert.Names, namesShown)
		c.Details = append(c.Details, strings.TrimSuffix(detail, ", for "))
	}
	if skew, words := r.ClockSkew(); words != "" {
		c.ClockSkewSeconds, c.Details = seconds(skew), append(c.Details, words)
	}
	c.Gateway = r.Controls.Gateway
	r.addAPIServers(c)
	return c
}
