package apiclient

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// tracer notes the instants of one request. Its hooks run on the transport's
// goroutines, some of them after the request was abandoned.
type tracer struct {
	// pool is where the request goes, once the guard has passed it.
	pool            *http.Transport
	proxied, secure bool
	// secret is the token that the request carried.
	secret string
	// answerHeader is kept here while the answer passes the wrappers.
	answerHeader http.Header

	// checked is the only connection that a dry run may take. abort ends the request before a byte of it is sent.
	checked net.Conn
	abort   context.CancelFunc

	mu                 sync.Mutex
	conn               net.Conn
	moved              bool
	dial               *evidence.Dial
	phaseBegan         time.Time
	connected, headers time.Time
}

type tracerKey struct{}

func tracerOf(ctx context.Context) (*tracer, bool) {
	t, ok := ctx.Value(tracerKey{}).(*tracer)
	return t, ok
}

func (t *tracer) locked(update func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update()
}

func (t *tracer) attach(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(context.WithValue(ctx, tracerKey{}, t), &httptrace.ClientTrace{
		DNSStart:     func(httptrace.DNSStartInfo) { t.locked(func() { t.enter(evidence.DialDNS) }) },
		ConnectStart: func(_, address string) { t.locked(func() { t.connecting(address) }) },
		ConnectDone: func(_, address string, err error) {
			if err == nil {
				t.locked(func() { t.tcpDone(address) })
			}
		},
		TLSHandshakeStart: func() { t.locked(func() { t.enter(evidence.DialTLS) }) },
		TLSHandshakeDone: func(state tls.ConnectionState, err error) {
			t.locked(func() { t.handshakeDone(state, err) })
		},
		GotConn: func(info httptrace.GotConnInfo) { t.locked(func() { t.gotConn(info) }) },
	})
}

// enter closes the running phase and opens the next; the empty phase is "connected".
func (t *tracer) enter(phase evidence.DialPhase) {
	if !t.connected.IsZero() {
		return
	}
	if t.dial == nil {
		t.dial = &evidence.Dial{}
	}
	spent := time.Since(t.phaseBegan)
	switch t.dial.StoppedAt {
	case evidence.DialDNS:
		t.dial.DNS += spent
	case evidence.DialTCP:
		t.dial.TCP += spent
	case evidence.DialProxy:
		t.dial.Proxy += spent
	case evidence.DialTLS:
		t.dial.TLS += spent
	}
	t.dial.StoppedAt, t.phaseBegan = phase, time.Now()
}

func (t *tracer) connecting(address string) {
	t.enter(evidence.DialTCP)
	if t.dial != nil {
		t.dial.Address = address
	}
}

func (t *tracer) tcpDone(address string) {
	if t.dial == nil {
		return
	}
	t.dial.Address = address
	if t.proxied {
		t.enter(evidence.DialProxy)
	}
}

func (t *tracer) handshakeDone(state tls.ConnectionState, err error) {
	if t.dial == nil {
		return
	}
	// An https proxy has a handshake of its own before ours; that time is the proxy's.
	t.dial.Proxy, t.dial.TLS = t.dial.Proxy+t.dial.TLS, 0
	if err != nil {
		t.enter(evidence.DialTLS)
		t.dial.TLSProblem, t.dial.Chain = handshakeProblem(err)
		return
	}
	t.dial.TLSVersion, t.dial.Chain = tls.VersionName(state.Version), Describe(state.PeerCertificates)
	if t.proxied {
		t.enter(evidence.DialProxy)
	} else {
		t.enter("")
	}
}

// multiplexed reports an HTTP/2 connection.
func multiplexed(conn net.Conn) bool {
	secured, isTLS := conn.(*tls.Conn)
	return isTLS && secured.ConnectionState().NegotiatedProtocol == "h2"
}

func (t *tracer) gotConn(info httptrace.GotConnInfo) {
	t.conn = info.Conn
	if t.checked != nil && info.Conn != t.checked {
		t.moved = true
		t.abort()
		// HTTP/2 looks at the context before it writes. HTTP/1.1 does not, but nothing else uses its connection.
		if !multiplexed(info.Conn) {
			info.Conn.Close()
		}
	}
	if t.dial != nil {
		t.enter("")
	}
	if t.dial != nil && t.secure && t.dial.TLSVersion == "" {
		// Another request's connection came free before our own dial finished.
		t.dial = nil
	}
	if t.connected.IsZero() {
		t.connected = time.Now()
	}
}

// send is called next to the wire, inside client-go's wrappers.
func (t *tracer) send(request *http.Request) (*http.Response, error) {
	_, t.secret, _ = strings.Cut(request.Header.Get("Authorization"), " ")
	defer t.locked(func() { t.headers = time.Now() })
	response, err := t.pool.RoundTrip(request)
	if err == nil {
		t.answerHeader, response.Header = response.Header, loggable(response.Header)
	}
	return response, err
}

var harmlessHeader = regexp.MustCompile(`^(Audit-Id|Cache-Control|Content-(Type|Length)|Date|Retry-After|X-Kubernetes-Pf-.*)$`)

// loggable is what client-go's wrappers see, and log from -v=8. A warning may quote a Secret, and a cookie is a credential.
func loggable(header http.Header) http.Header {
	shown := maps.Clone(header)
	for name := range shown {
		if !harmlessHeader.MatchString(name) {
			shown[name] = []string{"<masked>"}
		}
	}
	return shown
}

// record adds the time up to the headers to exchange, which holds the time of the body.
func (t *tracer) record(exchange *Response) {
	t.mu.Lock()
	defer t.mu.Unlock()
	exchange.conn, exchange.Moved = t.conn, t.moved
	if t.dial != nil {
		if t.dial.TLSProblem == "" {
			t.enter(t.dial.StoppedAt)
		}
		dial := *t.dial
		exchange.Dial = &dial
	}
	if t.connected.IsZero() {
		return
	}
	waited := t.headers.Sub(t.connected)
	exchange.Elapsed += waited
	if exchange.Code != 0 {
		exchange.FirstByte = waited
	}
}
