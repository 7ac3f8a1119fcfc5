package lab

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// Caller sends raw requests as another client of the cluster.
type Caller struct {
	server string
	client *http.Client
}

// Caller returns a client that never retries. Its small window makes an unread answer stall at once.
func (l *Lab) Caller(c Client) Caller {
	tlsConfig, err := rest.TLSConfigFor(l.RESTConfig(c))
	l.Must(err)
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true, ExpectContinueTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10},
	}
	l.T.Cleanup(transport.CloseIdleConnections)
	return Caller{server: c.Server, client: &http.Client{Transport: transport}}
}

// Send returns the status code, or 0. A PATCH is a merge patch.
func (c Caller) Send(ctx context.Context, method, path, body string) int {
	return c.send(ctx, method, path, strings.NewReader(body), func(answer io.Reader) { _, _ = io.Copy(io.Discard, answer) })
}

// Ignore opens a GET and reads nothing for a while.
func (c Caller) Ignore(ctx context.Context, path string, d time.Duration) {
	c.send(ctx, http.MethodGet, path, nil, func(io.Reader) { Sleep(ctx, d) })
}

// HoldSeat occupies a seat of flow control for d, by being slow to send a body once the server asks for it.
func (c Caller) HoldSeat(ctx context.Context, d time.Duration) {
	c.SendSlowly(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", d)
}

// SendSlowly keeps any write running for d in that way. Its body is an empty object.
func (c Caller) SendSlowly(ctx context.Context, method, path string, d time.Duration) {
	c.send(ctx, method, path, slowBody{ctx, d}, func(io.Reader) {})
}

type slowBody struct {
	ctx   context.Context
	delay time.Duration
}

func (b slowBody) Read(p []byte) (int, error) {
	Sleep(b.ctx, b.delay)
	return copy(p, "{}"), io.EOF
}

func (c Caller) send(ctx context.Context, method, path string, body io.Reader, read func(io.Reader)) int {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, body)
	if err != nil {
		return 0
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if _, slow := body.(slowBody); slow {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	read(response.Body)
	return response.StatusCode
}

// Traffic repeats act on several goroutines, with a pause between, until the lab ends or an hour has passed.
func (l *Lab) Traffic(workers int, pause time.Duration, act func(context.Context)) {
	ctx, stop := context.WithTimeout(context.Background(), time.Hour)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for ctx.Err() == nil {
				act(ctx)
				Sleep(ctx, pause)
			}
		})
	}
	l.T.Cleanup(func() { stop(); running.Wait() })
}
