package lab

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"
)

// EtcdLink is the wire between the apiserver and etcd.
type EtcdLink struct {
	// Requests delays everything sent to etcd; Commits only requests that carry an object.
	Requests, Commits Knob
}

// RelayEtcd puts a link with adjustable delays before etcd. It serves the apiservers that start after it.
func (l *Lab) RelayEtcd() *EtcdLink {
	link := &EtcdLink{}
	l.etcdURL = "http://" + l.relay(link.delay, func() string { return l.etcd.URL.Host })
	return link
}

// RelayEtcdAndWatches is RelayEtcd and RelayEtcdWatches in a row.
func (l *Lab) RelayEtcdAndWatches() (*EtcdLink, *Knob) {
	link, events := &EtcdLink{}, l.RelayEtcdWatches()
	l.etcdURL = "http://" + l.Relay(link.delay, strings.TrimPrefix(l.etcdURL, "http://"))
	return link, events
}

func (e *EtcdLink) delay(chunk []byte, toServer bool) time.Duration {
	switch {
	case !toServer:
		return 0
	// Stored objects begin with one of these: protobuf, or ciphertext.
	case bytes.Contains(chunk, []byte("k8s\x00")), bytes.Contains(chunk, []byte("k8s:enc:")):
		return e.Requests.Get() + e.Commits.Get()
	default:
		return e.Requests.Get()
	}
}

// RelayEtcdWatches returns a delay for etcd's watch streams alone. Call it before Start.
func (l *Lab) RelayEtcdWatches() *Knob {
	knob := &Knob{}
	l.proxyEtcd(func(response *http.Response) {
		if strings.HasSuffix(response.Request.URL.Path, "/Watch") {
			late, writer := io.Pipe()
			go forward(response.Body, writer, func([]byte, bool) time.Duration { return knob.Get() }, false)
			response.Body = late
		}
	}, func(*http.Request) {})
	return knob
}

// ProxyEtcdReads shows each read to observe, which may take its time without delaying others. Call it before Start.
func (l *Lab) ProxyEtcdReads(observe func(ctx context.Context, request []byte)) {
	l.proxyEtcd(func(*http.Response) {}, func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/Range") {
			request, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(request))
			observe(r.Context(), request)
		}
	})
}

// proxyEtcd puts a gRPC proxy before etcd.
func (l *Lab) proxyEtcd(onResponse func(*http.Response), onRequest func(*http.Request)) {
	var grpc http.Protocols
	grpc.SetUnencryptedHTTP2(true)
	listener, server := l.Listen(), l.server(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(l.etcd.URL); onRequest(r.Out) },
		ModifyResponse: func(response *http.Response) error { onResponse(response); return nil },
		Transport:      &http.Transport{Protocols: &grpc}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	})
	server.Protocols = &grpc
	go func() { _ = server.Serve(listener) }()
	l.etcdURL = "http://" + listener.Addr().String()
}

// EtcdAddress is the host and port at which etcd also serves its own metrics.
func (l *Lab) EtcdAddress() string { return l.etcd.URL.Host }
