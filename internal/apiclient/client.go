// Package apiclient is the only way that the plugin reaches a cluster: every
// request is guarded against doing harm, timed, counted and sent exactly once.
package apiclient

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

const (
	// Ten seconds is client-go's own patience with a handshake; a silent TCP peer gets the same.
	connectTimeout = 10 * time.Second
	userAgent      = "kubectl-reqpath"
)

// Client sends requests over one connection pool, which with HTTP/2 is one connection.
type Client struct {
	*Guard
	config *rest.Config
	server *url.URL
	sent   *atomic.Int64
	pool   *http.Transport
	// subject applies --as; caller does not.
	subject, caller http.RoundTripper
}

// New prepares a client and dials nothing.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	if !strings.HasPrefix(config.UserAgent, userAgent) {
		config.UserAgent = userAgent
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("server address: %w", err)
	}
	server.Path = strings.TrimSuffix(server.Path, "/")
	template := Client{Guard: newGuard(server.Path), config: config, server: server, sent: new(atomic.Int64)}
	return template.Fork()
}

// Fork returns a client with connections of its own, and the same guard and request count.
func (c *Client) Fork() (*Client, error) {
	tlsConfig, err := rest.TLSConfigFor(c.config)
	if err != nil {
		return nil, fmt.Errorf("credentials or CA in the kubeconfig: %w", err)
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	tlsConfig.GetClientCertificate = notingClientCAs(tlsConfig.GetClientCertificate)

	fork := *c
	fork.pool = utilnet.SetTransportDefaults(&http.Transport{
		Proxy:               c.config.Proxy,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: 25,
		DisableCompression:  c.config.DisableCompression,
	})
	wire := &guarded{guard: c.Guard, sent: c.sent, next: fork.pool}
	if fork.subject, err = rest.HTTPWrappersForConfig(c.config, wire); err != nil {
		return nil, err
	}
	asCaller := rest.CopyConfig(c.config)
	asCaller.Impersonate = rest.ImpersonationConfig{}
	if fork.caller, err = rest.HTTPWrappersForConfig(asCaller, wire); err != nil {
		return nil, err
	}
	return &fork, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.pool.CloseIdleConnections() }

// Sent counts the requests of this client and its forks.
func (c *Client) Sent() int { return int(c.sent.Load()) }

// Server is the apiserver's URL, without any password.
func (c *Client) Server() string { return c.server.Redacted() }

// Proxy is the host of the proxy that requests go through, or empty.
func (c *Client) Proxy() string {
	proxy, err := c.pool.Proxy(&http.Request{URL: c.server})
	if err != nil || proxy == nil {
		return ""
	}
	return proxy.Host
}
