package apiclient

import (
	"encoding/json"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// StaleVersion is a resourceVersion that no object has: an empty etcd is at that revision.
const StaleVersion = "1"

// DryRun makes a write store nothing. A create also gets a resourceVersion, which
// admission ignores and storage refuses, so it cannot be stored even if dryRun is lost on the way.
func (r Request) DryRun() Request {
	if r.Creates() {
		r.Body = withVersion(r.Body, StaleVersion)
	}
	return r.With("dryRun", metav1.DryRunAll)
}

// ForReal undoes DryRun.
func (r Request) ForReal() Request {
	if r.Creates() {
		r.Body = withVersion(r.Body, "")
	}
	r = r.With("dryRun", "")
	r.Query.Del("dryRun")
	return r
}

// ForRefusal makes the dry run of a create a real one that keeps its resourceVersion, for which storage refuses it.
func (r Request) ForRefusal() Request {
	refused := r.ForReal()
	refused.Body = r.Body
	return refused
}

// IsDryRun reports whether the URL asks for a dry run.
func (r Request) IsDryRun() bool { return slices.Equal(r.Query["dryRun"], []string{metav1.DryRunAll}) }

// Creates reports a POST to a collection.
func (r Request) Creates() bool { return r.Method == http.MethodPost && r.Access().Subresource == "" }

// Removes reports a delete or an eviction.
func (r Request) Removes() bool {
	return r.Method == http.MethodDelete || r.Access().Subresource == "eviction"
}

// withVersion leaves a body that is no object as it is, for the guard to refuse.
func withVersion(body []byte, version string) []byte {
	var object, metadata map[string]json.RawMessage
	if json.Unmarshal(body, &object) != nil || json.Unmarshal(object["metadata"], &metadata) != nil || metadata == nil {
		return body
	}
	metadata["resourceVersion"] = Encode(version)
	object["metadata"] = Encode(metadata)
	return Encode(object)
}

// Head is what names an object in a body.
type Head struct {
	metav1.TypeMeta
	Metadata struct {
		Name            string `json:"name"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
}

// HeadOf is empty for a body that is no object, such as a JSON patch.
func HeadOf(body []byte) (head Head) {
	_ = utiljson.Unmarshal(body, &head)
	return head
}
