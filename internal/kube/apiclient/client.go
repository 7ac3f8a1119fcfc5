// Package apiclient is the only way that the plugin reaches a cluster: every
// request is guarded against doing harm, timed, and sent exactly once.
package apiclient

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/reqpath/kubectl-reqpath/internal/kube/execplugin"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Ten seconds is client-go's own patience with a handshake; a silent TCP peer gets the same.
	connectTimeout = 10 * time.Second
	// As in client-go. It matters only without HTTP/2.
	maxIdle   = 25
	userAgent = "kubectl-reqpath"
)

// Client sends requests over one connection pool, which with HTTP/2 is one connection.
type Client struct {
	*Guard
	config *rest.Config
	server *url.URL
	tls    *tls.Config
	// subject applies --as; caller does not.
	subject, caller http.RoundTripper

	privacy *privacy
	// plugin is nil without an exec plugin. pluginName may also name an auth provider.
	plugin         *execplugin.Plugin
	pluginName     string
	certificate    certificateSource
	refreshFailure *atomic.Pointer[refreshFailure]

	pool   *http.Transport
	dialer *connrotation.Dialer
	spares *spares
}

// New prepares a client and dials nothing.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	if !strings.HasPrefix(config.UserAgent, userAgent) {
		config.UserAgent = userAgent
	}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		// The error quotes the address, which may hold a password.
		return nil, errors.New("the server address is not a URL or a host:port pair")
	}
	// A name and password in the URL are never sent, and client-go would log them.
	server.User, server.Path = nil, strings.TrimSuffix(server.Path, "/")
	plugin, err := execplugin.For(config)
	if err != nil {
		return nil, fmt.Errorf("credential plugin in the kubeconfig: %w", err)
	}
	execConfig := config.ExecProvider
	config.ExecProvider = nil
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("credentials or CA in the kubeconfig: %w", err)
	}
	c := &Client{Guard: &Guard{pathPrefix: server.Path}, config: config, server: server, tls: cmp.Or(tlsConfig, &tls.Config{})}
	c.privacy = &privacy{redactor: redact.New()}
	c.Redactor().LearnCredentials(config.BearerToken, config.Password)
	c.certificate, c.refreshFailure = c.tls.GetClientCertificate, new(atomic.Pointer[refreshFailure])
	if plugin != nil {
		c.plugin, c.pluginName, c.certificate = plugin, execConfig.Command, plugin.Certificate
		config.Wrap(plugin.Wrap)
	} else if config.AuthProvider != nil {
		c.pluginName = config.AuthProvider.Name
	}
	c.tls.GetClientCertificate = notingClientCAs(c.certificate)

	asCaller := rest.CopyConfig(config)
	asCaller.Impersonate = rest.ImpersonationConfig{}
	if c.subject, err = rest.HTTPWrappersForConfig(config, guarded{c.Guard}); err != nil {
		return nil, err
	}
	if c.caller, err = rest.HTTPWrappersForConfig(asCaller, guarded{c.Guard}); err != nil {
		return nil, err
	}
	return c.Fork(), nil
}

// Fork returns a client with connections of its own, and the same guard.
func (c *Client) Fork() *Client {
	fork := *c
	fork.spares = new(spares)
	fork.dialer = connrotation.NewDialer(c.config.Dial)
	fork.pool = utilnet.SetTransportDefaults(&http.Transport{
		Proxy:               c.config.Proxy,
		DialContext:         fork.dialer.DialContext,
		TLSClientConfig:     c.tls.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: maxIdle,
		DisableCompression:  c.config.DisableCompression,
	})
	return &fork
}

// Close ends the client's dials and connections, also those on which a request was abandoned.
func (c *Client) Close() {
	c.pool.CloseIdleConnections()
	c.dialer.CloseAll()
	c.spares.close()
}

// Server is the apiserver's URL, without any password.
func (c *Client) Server() string { return c.server.String() }

// Target says where requests go.
func (c *Client) Target(namespace string) evidence.Target {
	return evidence.Target{
		Server: c.Server(), Proxy: c.proxy(), Insecure: c.config.Insecure,
		Namespace: namespace, As: c.config.Impersonate.UserName, RequestTimeout: c.config.Timeout,
	}
}

// proxy is the host of the proxy that requests go through, or empty.
func (c *Client) proxy() string {
	proxy, err := c.pool.Proxy(&http.Request{URL: c.server})
	if err != nil || proxy == nil {
		return ""
	}
	return proxy.Host
}
