package apiclient

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	apirequest "k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes/scheme"
)

// Guard decides what may be sent: reads, review APIs and dry runs, and the
// few exceptions that a caller has named.
type Guard struct {
	pathPrefix string
	// local says by group whether kube-apiserver itself serves it. The other two are sets of types.NamespacedName.
	local, secrets, canaries sync.Map
	// removals are the paths of the deletes and evictions that may be sent as dry runs.
	removals sync.Map
	// secretNames is true when the user asked about a list of Secrets.
	secretNames atomic.Bool
	checks      checks
}

// NoteGroup records who serves an API group. One aggregated version closes the group for good.
func (g *Guard) NoteGroup(group string, servedByAPIServer bool) {
	if servedByAPIServer {
		g.local.LoadOrStore(group, true)
	} else {
		g.local.Store(group, false)
	}
}

// KnowsGroup reports whether it is known who serves a group.
func (g *Guard) KnowsGroup(group string) bool {
	_, noted := g.local.Load(group)
	return noted || builtIn(group)
}

// HonoursDryRun reports whether kube-apiserver itself is known to serve the
// group. An aggregated server may ignore dryRun, and really write.
func (g *Guard) HonoursDryRun(group string) bool {
	if local, noted := g.local.Load(group); noted {
		return local.(bool)
	}
	return builtIn(group)
}

func builtIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == "apiextensions.k8s.io" || group == "apiregistration.k8s.io"
}

// AllowSecret opens one Secret, which the user named, to reads and dry runs.
func (g *Guard) AllowSecret(namespace, name string) {
	g.secrets.Store(types.NamespacedName{Namespace: namespace, Name: name}, true)
}

// AllowCanary opens the ConfigMap and the Secret of this name to real writes.
func (g *Guard) AllowCanary(namespace, name string) {
	g.AllowSecret(namespace, name)
	g.canaries.Store(types.NamespacedName{Namespace: namespace, Name: name}, true)
}

// AllowSecretNames opens the list of Secrets, in the form of NamesOnly.
func (g *Guard) AllowSecretNames() { g.secretNames.Store(true) }

func (g *Guard) listsNames(request *http.Request, to target) bool {
	namesOnly := request.Header.Get("Accept") == table && request.URL.Query().Get("includeObject") == string(metav1.IncludeNone)
	return g.secretNames.Load() && to.Verb == "list" && namesOnly
}

// Why a dry run is not sent.
const (
	DryRunLost      = "something before the apiserver drops dryRun, so the write would be real"
	DryRunUnchecked = "nothing showed that its dryRun would reach the apiserver"
	mayIgnoreDryRun = "an aggregated API server may serve this group, and may ignore dry run"
)

var errRefused = errors.New("refusing to send")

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
	to := parseTarget(request.Method, strings.TrimPrefix(request.URL.Path, g.pathPrefix), request.URL.RawQuery)
	_, secretAllowed := g.secrets.Load(to.key())
	reads := request.Method == http.MethodGet
	switch {
	case request.Header.Get("Upgrade") != "" || slices.Contains([]string{"exec", "attach", "portforward"}, to.Subresource):
		return "it would open a session"
	case to.Subresource == "proxy" && (!reads || !servesMetrics(to)):
		return "only /metrics and Prometheus queries are read through the proxy"
	case request.URL.Query().Has("dryRun") && g.DryRunLoss() != "":
		return DryRunLost
	case isCheck(request, to) && g.HonoursDryRun(to.APIGroup):
		return ""
	case to.is("secrets") && request.Method != http.MethodPost && !secretAllowed && !listsCanaries(request, to) && !g.listsNames(request, to):
		return "it would read a Secret that you did not name"
	case reads:
		return ""
	case request.Method == http.MethodPost && slices.Contains(reviewResources, to.APIGroup+"/"+to.Resource):
		return ""
	case (to.is("secrets") || to.is("configmaps")) && g.isCanary(request, to):
		return ""
	case request.Method == http.MethodDelete || to.Subresource == "eviction":
		return g.removalObjection(request, to)
	case to.Resource == "" || !slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, request.Method):
		return "only reads, reviews and dry runs are sent"
	case !slices.Equal(request.URL.Query()["dryRun"], []string{metav1.DryRunAll}):
		return "it is not a dry run"
	case request.Method == http.MethodPost && to.Name == "" && HeadOf(bodyOf(request)).Metadata.ResourceVersion == "":
		return "it is a create that could be stored"
	case !g.HonoursDryRun(to.APIGroup):
		return mayIgnoreDryRun
	default:
		return ""
	}
}

// CanaryLabel marks what --write creates.
var CanaryLabel = labels.Set{"app.kubernetes.io/managed-by": "kubectl-reqpath"}

// listsCanaries is true for a list of our own objects' metadata.
func listsCanaries(request *http.Request, to target) bool {
	ours := slices.Equal(request.URL.Query()["labelSelector"], []string{CanaryLabel.String()})
	return ours && to.Verb == "list" && request.Header.Get("Accept") == MetadataList
}

// servesMetrics looks at the path behind the proxy. A Prometheus may have a prefix before its API.
func servesMetrics(to target) bool {
	behind := "/" + strings.Join(to.Parts[3:], "/")
	isQuery := strings.HasSuffix(behind, "/api/v1/query") || strings.HasSuffix(behind, "/api/v1/query_range")
	return behind == "/metrics" || isQuery && to.is("services")
}

// isCanary looks at the object that a write would touch; a create carries the name in its body.
func (g *Guard) isCanary(request *http.Request, to target) bool {
	key := to.key()
	if request.Method == http.MethodPost {
		key.Name = HeadOf(bodyOf(request)).Metadata.Name
	}
	_, allowed := g.canaries.Load(key)
	return allowed
}

func bodyOf(request *http.Request) []byte {
	if request.GetBody == nil {
		return nil
	}
	// Every body is a slice in memory, which cannot fail.
	reader, _ := request.GetBody()
	body, _ := io.ReadAll(reader)
	return body
}

// target is a request as the apiserver reads it. A path that is no resource has an empty Resource.
type target struct{ *apirequest.RequestInfo }

func (t target) is(coreResource string) bool { return t.APIGroup == "" && t.Resource == coreResource }

func (t target) key() types.NamespacedName {
	return types.NamespacedName{Namespace: t.Namespace, Name: t.Name}
}

var apiPaths = apirequest.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func parseTarget(method, urlPath, query string) target {
	// The only error is for a path with no resource, and the rest is filled in all the same.
	info, _ := apiPaths.NewRequestInfo(&http.Request{Method: method, URL: &url.URL{Path: urlPath, RawQuery: query}})
	return target{info}
}

// guarded is the one transport wrapper through which every request passes.
type guarded struct{ guard *Guard }

func (g guarded) RoundTrip(request *http.Request) (*http.Response, error) {
	t, _ := tracerOf(request.Context())
	why := g.guard.objection(request)
	if why == "" && t.checked == nil && slices.Equal(request.URL.Query()["dryRun"], []string{metav1.DryRunAll}) {
		why = DryRunUnchecked
	}
	if why != "" {
		return nil, fmt.Errorf("%w %s %s: %s", errRefused, request.Method, request.URL.Path, why)
	}
	return t.send(request)
}
