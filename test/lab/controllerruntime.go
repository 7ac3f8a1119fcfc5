package lab

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Operator is controller-runtime's own webhook server, and its metrics endpoint.
type Operator struct {
	Host, Path string
	// Name is the DNS name in its certificate.
	Name  string
	Delay time.Duration
	// OnScrape sees each request for its metrics.
	OnScrape func(*http.Request)
}

// RunOperator starts the operator and returns its two ports. The metrics are global, so each needs its own Path.
func (l *Lab) RunOperator(o Operator) (webhookPort, metricsPort int) {
	log.SetLogger(logr.Discard())
	listen := func() (net.Listener, int) {
		listener, err := net.Listen("tcp", net.JoinHostPort(o.Host, "0"))
		l.Must(err)
		return listener, listener.Addr().(*net.TCPAddr).Port
	}
	// The webhook server takes a port, not a listener.
	reserved, webhookPort := listen()
	l.Must(reserved.Close())
	pair := l.serverTLS(l.CA.Issue(Validity{}, o.Name)).Certificates[0]
	server := webhook.NewServer(webhook.Options{Host: o.Host, Port: webhookPort, TLSOpts: []func(*tls.Config){func(c *tls.Config) {
		c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &pair, nil }
	}}})
	allow := admission.HandlerFunc(func(ctx context.Context, _ admission.Request) admission.Response {
		Sleep(ctx, o.Delay)
		return admission.Allowed("")
	})
	server.Register(o.Path, &admission.Webhook{Handler: allow})
	ctx, stop := context.WithCancel(context.Background())
	l.T.Cleanup(stop)
	go func() { _ = server.Start(ctx) }()
	l.Eventually("the operator listens on port "+strconv.Itoa(webhookPort),
		func(context.Context) bool { return server.StartedChecker()(nil) == nil })

	listener, metricsPort := listen()
	exporter := l.server(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.OnScrape(r)
		promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	}))
	go func() { _ = exporter.Serve(listener) }()
	return webhookPort, metricsPort
}
