package apiclient

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// Guard decides what may be sent: reads, review APIs and dry runs, and the
// few exceptions that a caller has named.
type Guard struct {
	pathPrefix string

	mu      sync.RWMutex
	local   map[string]bool
	secrets map[types.NamespacedName]bool
	canary  types.NamespacedName
}

func newGuard(pathPrefix string) *Guard {
	return &Guard{pathPrefix: pathPrefix, local: map[string]bool{}, secrets: map[types.NamespacedName]bool{}}
}

// NoteGroup records who serves an API group. One aggregated version closes the group for good.
func (g *Guard) NoteGroup(group string, servedByAPIServer bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if local, known := g.local[group]; !known || local {
		g.local[group] = servedByAPIServer
	}
}

// HonoursDryRun reports whether kube-apiserver itself is known to serve the
// group. An aggregated server may ignore dryRun, and really write.
func (g *Guard) HonoursDryRun(group string) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if local, known := g.local[group]; known {
		return local
	}
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// AllowSecret opens one Secret, which the user named, to reads and dry runs.
func (g *Guard) AllowSecret(namespace, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.secrets[types.NamespacedName{Namespace: namespace, Name: name}] = true
}

// AllowCanary opens the ConfigMap and the Secret of this name to real writes.
func (g *Guard) AllowCanary(namespace, name string) {
	g.AllowSecret(namespace, name)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.canary = types.NamespacedName{Namespace: namespace, Name: name}
}

type harmError struct{ method, path, why string }

func (e *harmError) Error() string {
	return fmt.Sprintf("refusing to send %s %s: %s", e.method, e.path, e.why)
}

var reviewResources = []string{
	"authentication.k8s.io/selfsubjectreviews",
	"authorization.k8s.io/selfsubjectaccessreviews",
	"authorization.k8s.io/selfsubjectrulesreviews",
	"authorization.k8s.io/subjectaccessreviews",
}

// objection says why a request must not be sent, or is empty.
func (g *Guard) objection(request *http.Request) string {
	if request.URL.Path != path.Clean(request.URL.Path) {
		return "the path is not in its plain form"
	}
	to := parseTarget(strings.TrimPrefix(request.URL.Path, g.pathPrefix))
	if to.name == "" {
		to.name = selectedName(request)
	}
	g.mu.RLock()
	secretAllowed, canary := g.secrets[to.key()], g.canary
	g.mu.RUnlock()

	reads := request.Method == http.MethodGet
	switch {
	case request.Header.Get("Upgrade") != "" || slices.Contains([]string{"exec", "attach", "portforward"}, to.subresource):
		return "it would open a session"
	case to.subresource == "proxy" && (!reads || to.proxied != "metrics"):
		return "only /metrics is read through the proxy"
	case to.is("secrets") && request.Method != http.MethodPost && !secretAllowed:
		return "it would read a Secret that you did not name"
	case reads:
		return ""
	case request.Method == http.MethodPost && slices.Contains(reviewResources, to.group+"/"+to.resource):
		return ""
	case canary.Name != "" && (to.is("secrets") || to.is("configmaps")) && written(request, to) == canary:
		return ""
	case to.resource == "" || !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, request.Method):
		return "only reads, reviews and dry runs are sent"
	case !slices.Equal(request.URL.Query()["dryRun"], []string{metav1.DryRunAll}):
		return "it is not a dry run"
	case !g.HonoursDryRun(to.group):
		return "an aggregated API server may serve this group, and may ignore dry run"
	default:
		return ""
	}
}

// selectedName is the one object to which a list or watch is narrowed.
func selectedName(request *http.Request) string {
	name, narrowed := strings.CutPrefix(request.URL.Query().Get("fieldSelector"), "metadata.name=")
	if !narrowed || request.Method != http.MethodGet {
		return ""
	}
	return name
}

// written names the object that a write would touch; a create carries the name in its body.
func written(request *http.Request, to target) types.NamespacedName {
	if request.Method != http.MethodPost || request.GetBody == nil {
		return to.key()
	}
	body, err := request.GetBody()
	if err != nil {
		return types.NamespacedName{}
	}
	defer body.Close()
	var object metav1.PartialObjectMetadata
	if err := json.NewDecoder(io.LimitReader(body, 1<<16)).Decode(&object); err != nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: to.namespace, Name: object.Name}
}

// target is a resource path taken apart. Any other path has no resource.
type target struct{ group, namespace, resource, name, subresource, proxied string }

func (t target) is(coreResource string) bool { return t.group == "" && t.resource == coreResource }

func (t target) key() types.NamespacedName {
	return types.NamespacedName{Namespace: t.namespace, Name: t.name}
}

func parseTarget(urlPath string) (to target) {
	parts := strings.Split(strings.Trim(urlPath, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		to.group, parts = parts[1], parts[3:]
	default:
		return to
	}
	if parts[0] == "watch" && len(parts) > 1 {
		parts = parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 2 {
		to.namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 3 {
		to.proxied = strings.Join(parts[3:], "/")
	}
	parts = append(parts, "", "")
	to.resource, to.name, to.subresource = parts[0], parts[1], parts[2]
	return to
}

// guarded is the one transport wrapper through which every request passes.
type guarded struct {
	guard *Guard
	sent  *atomic.Int64
	next  http.RoundTripper
}

func (g *guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	if why := g.guard.objection(request); why != "" {
		return nil, &harmError{method: request.Method, path: request.URL.Path, why: why}
	}
	g.sent.Add(1)
	if t, ok := tracerOf(request.Context()); ok {
		t.sending(request)
		defer t.answered()
	}
	return g.next.RoundTrip(request)
}
