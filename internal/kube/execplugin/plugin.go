// Package execplugin runs a kubeconfig's credential plugin. client-go runs one without a context, under a lock,
// and again inside any request that gets a 401, so a plugin that blocks there can be neither left nor ended.
package execplugin

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/pkg/apis/clientauthentication"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/dump"
)

// Plugin is one configured credential plugin.
type Plugin struct {
	config clientcmdapi.ExecConfig
	// cluster is nil unless the plugin asks for it.
	cluster *clientauthentication.Cluster

	running *semaphore.Weighted
	latest  atomic.Pointer[credential]
}

// credential is the answer of one run.
type credential struct {
	token       string
	certificate tls.Certificate
	expires     time.Time
	rejected    atomic.Bool
}

// plugins has one Plugin for each distinct configuration, so that a process logs in once for all its clients.
var plugins sync.Map

// For returns the plugin that client-go would run for config, or nil. Any other credential comes first.
func For(config *rest.Config) (*Plugin, error) {
	if config.ExecProvider == nil {
		return nil, nil
	}
	transport, err := config.TransportConfig()
	if err != nil || transport.HasTokenAuth() || transport.HasBasicAuth() || transport.HasCertAuth() {
		return nil, err
	}
	plugin := &Plugin{config: *config.ExecProvider.DeepCopy(), running: semaphore.NewWeighted(1)}
	if plugin.config.ProvideClusterInfo {
		if plugin.cluster, err = rest.ConfigToExecCluster(config); err != nil {
			return nil, err
		}
	}
	shared, _ := plugins.LoadOrStore(dump.ForHash(plugin.config)+dump.ForHash(plugin.cluster), plugin)
	return shared.(*Plugin), nil
}

// Refresh runs the plugin unless its last credential is still valid.
func (p *Plugin) Refresh(ctx context.Context) error {
	if p.valid() {
		return nil
	}
	if err := p.running.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.running.Release(1)
	if p.valid() {
		return nil
	}
	fresh, err := p.run(ctx)
	if err == nil {
		p.latest.Store(fresh)
	}
	return err
}

func (p *Plugin) valid() bool {
	latest := p.latest.Load()
	return latest != nil && (latest.expires.IsZero() || time.Now().Before(latest.expires))
}

// ForgetRejected drops a credential that has met a 401, so that the next Refresh asks for another.
func (p *Plugin) ForgetRejected() {
	if latest := p.latest.Load(); latest != nil && latest.rejected.Load() {
		expired := &credential{token: latest.token, certificate: latest.certificate, expires: time.Now()}
		p.latest.CompareAndSwap(latest, expired)
	}
}

// Time runs the plugin once more, without the terminal, and discards its answer.
func (p *Plugin) Time(ctx context.Context) time.Duration {
	again := Plugin{config: p.config, cluster: p.cluster}
	again.config.StdinUnavailable = true
	began := time.Now()
	_, _ = again.run(ctx)
	return time.Since(began)
}

// Certificate is for tls.Config. Like Wrap, it needs a successful Refresh first, and never runs the plugin.
func (p *Plugin) Certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return &p.latest.Load().certificate, nil
}

// Wrap adds the token to each request.
func (p *Plugin) Wrap(next http.RoundTripper) http.RoundTripper { return bearer{p, next} }

type bearer struct {
	plugin *Plugin
	next   http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	used := b.plugin.latest.Load()
	if used.token != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+used.token)
	}
	response, err := b.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		used.rejected.Store(true)
	}
	return response, err
}
