package apiclient

import (
	"bytes"
	"net/http"
	"path"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// privacy shows the redactor each object that a client reads, and has it redact each answer.
type privacy struct {
	redactor *redact.Redactor
	// live has the JSON of each object as it was last read, by objectKey.
	live sync.Map
}

// Redactor knows the client's token, and the private values of the objects that Do has read.
func (c *Client) Redactor() *redact.Redactor { return c.privacy.redactor }

// objectKey is the same for an object and its subresources.
func objectKey(to target) string { return path.Join(to.APIGroup, to.Resource, to.Namespace, to.Name) }

// learn takes a single object, or a list of things with containers.
func (p *privacy) learn(request Request, body []byte) {
	to := parseTarget(request.Method, request.Path, "")
	switch {
	case request.Method != http.MethodGet || to.Subresource != "" || to.Resource == "customresourcedefinitions":
	case to.Name != "":
		p.live.Store(objectKey(to), body)
		p.redactor.Learn(decodeObject(body))
	case to.Resource != "" && bytes.Contains(body, []byte(`"env":`)):
		// An item at a time, since decoded JSON takes many times its size.
		var list struct {
			Items []runtime.RawExtension `json:"items"`
		}
		_ = json.Unmarshal(body, &list)
		for _, item := range list.Items {
			p.redactor.Learn(decodeObject(item.Raw))
		}
	}
}

// decodeObject is nil for anything but a JSON object of a size that the server can store.
func decodeObject(body []byte) (object redact.Object) {
	if len(body) <= maxRefusal {
		_ = json.Unmarshal(body, &object)
	}
	return object
}

// redact cleans all that a peer said in answer to a request. It may quote the object as it was sent, as it is, or as it would be stored.
func (p *privacy) redact(exchange *evidence.Exchange, request Request, answer []byte) {
	redactor := p.redactor
	exchange.ServerHeader, exchange.Location = redactor.Text(exchange.ServerHeader), redactor.Text(exchange.Location)
	if exchange.Message == "" && len(exchange.Warnings)+len(exchange.Causes) == 0 {
		return
	}
	if request.Method != http.MethodGet {
		stored, _ := p.live.Load(objectKey(parseTarget(request.Method, request.Path, "")))
		live, _ := stored.([]byte)
		redactor = redactor.For(decodeObject(request.Body), decodeObject(live), decodeObject(answer))
	}
	exchange.Message = redactor.Text(exchange.Message)
	for i, warning := range exchange.Warnings {
		exchange.Warnings[i] = redactor.Text(warning)
	}
	for i, cause := range exchange.Causes {
		exchange.Causes[i].Message = redactor.Text(cause.Message)
	}
}
