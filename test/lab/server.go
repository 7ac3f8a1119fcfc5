package lab

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"k8s.io/client-go/rest"
)

// Listen opens a loopback port until the lab ends.
func (l *Lab) Listen() net.Listener {
	l.T.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	l.Must(err)
	l.T.Cleanup(func() { _ = listener.Close() })
	return listener
}

// ClosedPort is a loopback address that refuses connections. Port 1 is never handed out, as a freed port could be.
const ClosedPort = "127.0.0.1:1"

// Serve runs an HTTPS server with a certificate from the lab's CA, and returns its URL.
func (l *Lab) Serve(handler http.Handler) string {
	return l.ServeAs(l.CA.Issue(Validity{}, "lab-server"), handler)
}

// ServeAs is Serve with a chosen certificate.
func (l *Lab) ServeAs(pair KeyPair, handler http.Handler) string {
	listener, server := l.Listen(), l.server(handler)
	server.TLSConfig = l.serverTLS(pair)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return "https://" + listener.Addr().String()
}

// ServePlain runs an HTTP server, and returns its URL.
func (l *Lab) ServePlain(handler http.Handler) string {
	listener, server := l.Listen(), l.server(handler)
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String()
}

func (l *Lab) server(handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	l.T.Cleanup(func() { _ = server.Close() })
	return server
}

// Proxy forwards requests to a client's server, with that client's credentials.
func (l *Lab) Proxy(as Client) http.Handler {
	backend, err := url.Parse(as.Server)
	l.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(backend)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	config := l.RESTConfig(as)
	if as.Pair.Cert == nil && as.Token == "" {
		// The apiserver closes an anonymous HTTP/2 connection after each request, which fails the others on it.
		config.NextProtos = []string{"http/1.1"}
	}
	proxy.Transport, err = rest.TransportFor(config)
	l.Must(err)
	return proxy
}

// Gateway ends TLS before the apiserver, and forwards as the given client what intercept does not answer itself.
// The lab's client goes through it from then on.
func (l *Lab) Gateway(as Client, intercept func(http.ResponseWriter, *http.Request) bool) {
	proxy := l.Proxy(as)
	l.Client.Server = l.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
}

// Reviewer serves a JSON review API: answer fills in the object that the apiserver sent.
func Reviewer[Review any](answer func(context.Context, *Review) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review Review
		err := json.NewDecoder(r.Body).Decode(&review)
		if err == nil {
			err = answer(r.Context(), &review)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	})
}

// Sleep waits for d, or until the caller gives up.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
