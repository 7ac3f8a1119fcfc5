package apiclient

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The apiserver reads a DELETE's options from its body if it has one, and only otherwise from its URL.
// So deletes and evictions carry dryRun in both, and stay dry runs if something on the way drops either.

// DryRunDelete is the dry run of deleting the object at path. The guard passes it after AllowDelete.
func DryRunDelete(path string, options metav1.DeleteOptions) Request {
	options.DryRun = []string{metav1.DryRunAll}
	return Request{Method: http.MethodDelete, Path: path, Body: Encode(options)}.DryRun()
}

// DryRunEviction is the dry run of evicting a Pod. The guard passes it after AllowEviction.
func DryRunEviction(namespace, pod string) Request {
	return Post(evictionPath(namespace, pod), policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: pod},
		DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}},
	}).DryRun()
}

func evictionPath(namespace, pod string) string {
	return Path(corev1.SchemeGroupVersion.WithResource("pods"), namespace, pod) + "/eviction"
}

// AllowDelete opens the object at path, which the user named, to dry-run deletes.
func (g *Guard) AllowDelete(path string) { g.removals.Store(path, true) }

// AllowEviction opens a Pod that the user named, or one on the Node that they named, to dry-run evictions.
func (g *Guard) AllowEviction(namespace, pod string) {
	g.removals.Store(evictionPath(namespace, pod), true)
}

// removalObjection says why a delete or an eviction must not be sent, or is empty.
func (g *Guard) removalObjection(request *http.Request, to target) string {
	deletes := to.Verb == "delete" && to.Name != "" && to.Subresource == ""
	evicts := request.Method == http.MethodPost && to.is("pods") && to.Subresource == "eviction"
	_, named := g.removals.Load(strings.TrimPrefix(request.URL.Path, g.pathPrefix))
	switch {
	case !deletes && !evicts || !named:
		return "it would remove something that you did not name"
	case request.URL.RawQuery != "dryRun="+metav1.DryRunAll:
		return "its URL does not make it a dry run"
	case !slices.Equal(optionsInBody(request, to).DryRun, []string{metav1.DryRunAll}):
		return "its body does not make it a dry run"
	case !g.HonoursDryRun(to.APIGroup):
		return mayIgnoreDryRun
	default:
		return ""
	}
}

// optionsInBody is empty unless the server is sure to read the same options.
func optionsInBody(request *http.Request, to target) metav1.DeleteOptions {
	if request.Header.Get("Content-Type") != JSON {
		return metav1.DeleteOptions{}
	}
	if request.Method == http.MethodDelete {
		return exactBody[metav1.DeleteOptions](request)
	}
	if eviction := exactBody[policyv1.Eviction](request); eviction.Name == to.Name && eviction.DeleteOptions != nil {
		return *eviction.DeleteOptions
	}
	return metav1.DeleteOptions{}
}

// exactBody is the zero value unless the body is byte for byte what Encode writes. Decoders
// disagree about anything else: Go's takes "DryRun" for "dryRun", and the server's ignores it.
func exactBody[T any](request *http.Request) (none T) {
	var decoded T
	body := bodyOf(request)
	if json.Unmarshal(body, &decoded) != nil || !bytes.Equal(body, Encode(decoded)) {
		return none
	}
	return decoded
}
