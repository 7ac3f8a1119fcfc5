package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// MaxBody is the largest answer that Do reads.
const MaxBody = 64 << 20

// Two bytes of JSON can decode into a kilobyte, so objects are limited too. 5,000 namespaces have about 60,000.
const maxJSONObjects = 500_000

// ReadBody reads an answer of at most limit bytes, if it is safe to decode.
func ReadBody(response *http.Response, limit int64) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case int64(len(body)) > limit:
		return nil, fmt.Errorf("the answer is larger than the limit of %s", text.Bytes(limit))
	case bytes.Count(body, []byte("{")) > maxJSONObjects:
		return nil, fmt.Errorf("the answer has more than the limit of %d JSON objects", maxJSONObjects)
	}
	return body, err
}

// Response is the record of a request, and the body of a successful answer.
type Response struct {
	evidence.Exchange
	Body []byte
	// Moved is true for a dry run that was not sent, since the connection that was checked for it is gone.
	Moved bool
	conn  net.Conn
}

// Err is nil for a whole, successful answer from an apiserver.
func (r Response) Err() error {
	switch {
	case r.OK():
		return nil
	case r.Code != 0 && !r.FromAPIServer:
		return fmt.Errorf("HTTP %d from something that is not a Kubernetes API server", r.Code)
	default:
		return errors.New(cmp.Or(r.Message, fmt.Sprintf("HTTP %d", r.Code)))
	}
}

// Decode reads the JSON body of a successful answer.
func Decode[T any](r Response) (T, error) {
	var value T
	if err := r.Err(); err != nil {
		return value, err
	}
	if err := json.Unmarshal(r.Body, &value); err != nil {
		return value, fmt.Errorf("answer to %s: %w", r.Path, err)
	}
	return value, nil
}

// Doer is Client.Do, or the same with a record.
type Doer func(context.Context, Request) Response

// Do sends the request once. Failure is part of the record, not an error.
func (c *Client) Do(ctx context.Context, request Request) Response {
	var body []byte
	answer := c.send(ctx, request, func(response *http.Response) (err error) {
		body, err = ReadBody(response, MaxBody)
		return err
	})
	if answer.OK() {
		c.privacy.learn(request, body)
	}
	c.privacy.redact(&answer.Exchange, request, body)
	answer.Body = body
	return answer
}

// Stream is Do for a caller that consumes a successful answer as it arrives.
// An error of read's own marks the exchange as withheld.
func (c *Client) Stream(ctx context.Context, request Request, read func(*http.Response) error) evidence.Exchange {
	exchange := c.send(ctx, request, read).Exchange
	c.privacy.redact(&exchange, request, nil)
	return exchange
}

// send leaves the answer's messages unredacted.
func (c *Client) send(ctx context.Context, request Request, read func(*http.Response) error) (answer Response) {
	if problem := c.refreshForRequest(ctx); problem != "" {
		return Response{Exchange: evidence.Exchange{Method: request.Method, Path: request.Path, Withheld: true, Message: problem}}
	}
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	if c.config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
	}
	exchange := &answer.Exchange
	*exchange = evidence.Exchange{Method: request.Method, Path: request.Path, AuditID: string(uuid.NewUUID()), Start: time.Now().UTC()}
	if len(request.Query) > 0 {
		exchange.Path += "?" + request.Query.Encode()
	}

	trace := &tracer{pool: c.pool, proxied: c.proxy() != "", secure: c.server.Scheme == "https", abort: abort}
	if request.IsDryRun() {
		trace.checked = c.checks.connection(c.routeOf(request))
	}
	response, err := c.roundTrip(trace.attach(ctx), request, exchange.AuditID)
	unwanted := false
	if err == nil {
		defer response.Body.Close()
		body := &meter{ReadCloser: response.Body}
		response.Body, response.Header = body, trace.answerHeader
		began := time.Now()
		err = readAnswer(exchange, response, read)
		unwanted = body.err == nil
		exchange.Elapsed, exchange.Bytes = time.Since(began), body.bytes
	}
	trace.record(&answer)
	if answer.conn != nil {
		c.spares.needed.Store(!multiplexed(answer.conn))
	}
	if answer.Moved {
		c.checks.note(c.routeOf(request), nil)
		err = fmt.Errorf("%w %s %s: %s", errRefused, request.Method, request.Path, DryRunUnchecked)
	}

	if err != nil {
		exchange.Message = err.Error()
		switch {
		case unwanted || errors.Is(err, errRefused):
			exchange.Withheld = true
		case ctx.Err() != nil:
			exchange.Pending, exchange.Message = true, "no answer after "+text.Duration(time.Since(exchange.Start))
		default:
			exchange.Broken = true
		}
	}
	c.Redactor().LearnCredentials(trace.secret)
	return answer
}

func (c *Client) outgoing(ctx context.Context, request Request) (*http.Request, error) {
	target := *c.server
	target.Path, target.RawPath, target.RawQuery = target.Path+request.Path, "", request.Query.Encode()
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, target.String(), bytes.NewReader(request.Body))
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Accept", cmp.Or(request.Accept, JSON))
	if request.Body != nil {
		outgoing.Header.Set("Content-Type", cmp.Or(request.ContentType, JSON))
	}
	return outgoing, nil
}

func (c *Client) roundTrip(ctx context.Context, request Request, auditID string) (*http.Response, error) {
	outgoing, err := c.outgoing(ctx, request)
	if err != nil {
		return nil, err
	}
	outgoing.Header.Set("Audit-ID", auditID)
	// No http.Client: it would follow a redirect to wherever a gateway points.
	if request.AsCaller {
		return c.caller.RoundTrip(outgoing)
	}
	return c.subject.RoundTrip(outgoing)
}

// meter counts a body, and remembers whether the connection or its reader failed.
type meter struct {
	io.ReadCloser
	bytes int64
	err   error
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.bytes += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		m.err = err
	}
	return n, err
}
