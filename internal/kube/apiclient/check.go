package apiclient

import (
	"context"
	"maps"
	"net"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
)

// A proxy that loses dryRun makes a write real, and may do so for one method, one path or one of its replicas.
// So each dry run follows a check: the same method and path on the same connection, with a dryRun that is not
// valid and a body that could change nothing. The apiserver refuses that, and quotes the dryRun that reached it.

const (
	// No object can have invalidName. A create of it fails validation, and any other write does not match its URL.
	invalidName = "reqpath%check"
	// A delete needs no body, so its check goes to a random name beside the object.
	absentPrefix = "reqpath-absent-"
)

var (
	// The real value is among these, for a proxy that removes only that.
	invalidDryRun = []string{metav1.DryRunAll, "Check"}
	quotedDryRun  = regexp.MustCompile(`dryRun: Unsupported value: \S*"All", ?"Check"`)
)

// route is what one check vouches for.
type route struct {
	pool         *http.Transport
	method, path string
	creates      bool
}

// checks is what is known about the way to the apiserver.
type checks struct {
	// lost says why no more dry runs are sent.
	lost atomic.Pointer[string]

	mu     sync.Mutex
	passed map[route]net.Conn
}

func (c *checks) connection(of route) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.passed[of]
}

func (c *checks) note(of route, conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.passed == nil {
		c.passed = map[route]net.Conn{}
	}
	c.passed[of] = conn
}

// ForgetChecks has writes to live objects checked again, since a proxy's rules can change under an open connection.
func (g *Guard) ForgetChecks() {
	g.checks.mu.Lock()
	defer g.checks.mu.Unlock()
	maps.DeleteFunc(g.checks.passed, func(of route, _ net.Conn) bool { return !of.creates })
}

// StopDryRuns closes the guard to all dry runs, on the evidence that one was real or would be.
func (g *Guard) StopDryRuns(evidence string) { g.checks.lost.CompareAndSwap(nil, &evidence) }

// DryRunLoss is the evidence that stopped the dry runs, or empty.
func (g *Guard) DryRunLoss() string {
	if evidence := g.checks.lost.Load(); evidence != nil {
		return *evidence
	}
	return ""
}

func (c *Client) routeOf(write Request) route {
	return route{pool: c.pool, method: write.Method, path: write.Path, creates: write.Creates()}
}

// NeedsCheck reports a dry run that the guard would pass, once Check has.
func (c *Client) NeedsCheck(write Request) bool {
	return c.checks.connection(c.routeOf(write)) == nil && c.Passes(write)
}

// Passes reports whether the guard has no objection to a request as such.
func (c *Client) Passes(request Request) bool {
	outgoing, err := c.outgoing(context.Background(), request)
	return err == nil && c.objection(outgoing) == ""
}

// Check sends the check of a dry run. It is not decided if something refused it before the apiserver looked at its options.
func (c *Client) Check(ctx context.Context, write Request) (answer Response, decided bool) {
	answer = c.send(ctx, checkOf(write), func(*http.Response) error { return nil })
	defer c.privacy.redact(&answer.Exchange, write, nil)
	switch {
	case !answer.Answered():
		return answer, false
	case quotedDryRun.MatchString(answer.Message):
		c.checks.note(c.routeOf(write), answer.conn)
		return answer, true
	case gotPastOptions(answer):
		c.StopDryRuns("a " + write.Method + " of " + write.Path + " reached the apiserver without the dryRun that it was sent with")
		return answer, true
	default:
		return answer, false
	}
}

// gotPastOptions knows the answers that a check gets when its dryRun is lost.
func gotPastOptions(answer Response) bool {
	switch answer.Code {
	case http.StatusUnprocessableEntity:
		return true
	case http.StatusNotFound:
		return strings.Contains(answer.Message, `" not found`)
	case http.StatusBadRequest:
		return strings.Contains(answer.Message, "does not match")
	default:
		return answer.OK()
	}
}

func checkOf(write Request) Request {
	check := write.With("dryRun", "")
	check.Query["dryRun"] = invalidDryRun
	if write.Method == http.MethodDelete {
		check.Path = path.Join(path.Dir(write.Path), absentPrefix+rand.String(12))
		check.Body = Encode(metav1.DeleteOptions{DryRun: invalidDryRun})
		return check
	}
	// The body is a whole object, since some gateways decode it.
	head := HeadOf(write.Body)
	head.Metadata.Name, head.Metadata.ResourceVersion = invalidName, StaleVersion
	check.Body = Encode(head)
	if write.ContentType == string(types.JSONPatchType) {
		check.ContentType = string(types.MergePatchType)
	}
	return check
}

// isCheck reports a request that can change nothing, whatever is lost on the way.
func isCheck(request *http.Request, to target) bool {
	if !slices.Equal(request.URL.Query()["dryRun"], invalidDryRun) || to.Subresource == "proxy" {
		return false
	}
	if request.Method == http.MethodDelete {
		return to.Verb == "delete" && strings.HasPrefix(to.Name, absentPrefix)
	}
	return to.Name != invalidName && exactBody[Head](request).Metadata.Name == invalidName
}
