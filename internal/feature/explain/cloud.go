package explain

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	jsoniter "github.com/json-iterator/go"
)

// rawJSON is a column that exports write as an object or as a string.
type rawJSON = jsoniter.RawMessage

// aksRow is a row of the AKSAudit or AKSAuditAdmin table.
type aksRow struct {
	AuditID     string  `json:"AuditId"`
	Stage       string  `json:"Stage"`
	RequestURI  string  `json:"RequestUri"`
	Verb        string  `json:"Verb"`
	UserAgent   string  `json:"UserAgent"`
	Received    string  `json:"RequestReceivedTime"`
	Ended       string  `json:"StageReceivedTime"`
	User        rawJSON `json:"User"`
	ObjectRef   rawJSON `json:"ObjectRef"`
	Status      rawJSON `json:"ResponseStatus"`
	Annotations rawJSON `json:"Annotations"`
}

func (r *aksRow) event() *event {
	e := &event{
		AuditID: r.AuditID, Stage: r.Stage, RequestURI: r.RequestURI, Verb: r.Verb, UserAgent: r.UserAgent, Received: r.Received, Ended: r.Ended,
	}
	err := errors.Join(column(r.User, &e.User), column(r.ObjectRef, &e.ObjectRef), column(r.Status, &e.Status), column(r.Annotations, &e.Annotations))
	e.incomplete = err != nil || e.Verb == "" || e.Stage == "ResponseComplete" && e.Status.Code == 0
	return e
}

// column decodes an object that may be written as a string. The CLI writes an empty cell as "None".
func column[Object any](cell rawJSON, object *Object) error {
	var quoted string
	if fastJSON().Unmarshal(cell, &quoted) == nil {
		cell = rawJSON(quoted)
	}
	if len(cell) == 0 || string(cell) == "None" {
		return nil
	}
	return fastJSON().Unmarshal(cell, object)
}

// gkeEntry is an entry of Cloud Logging, whose labels are the event's annotations.
type gkeEntry struct {
	Payload struct {
		// Method is as in io.k8s.core.v1.pods.exec.create, and Resource as in core/v1/namespaces/shop/pods/web/exec.
		Method   string `json:"methodName"`
		Resource string `json:"resourceName"`
		Caller   struct {
			Name string `json:"principalEmail"`
		} `json:"authenticationInfo"`
		Request struct {
			UserAgent string `json:"callerSuppliedUserAgent"`
		} `json:"requestMetadata"`
		Status responseStatus `json:"status"`
	} `json:"protoPayload"`
	Operation struct {
		ID    string `json:"id"`
		First bool   `json:"first"`
		Last  bool   `json:"last"`
	} `json:"operation"`
	InsertID  string            `json:"insertId"`
	Labels    map[string]string `json:"labels"`
	Timestamp string            `json:"timestamp"`
}

// httpCodes are the HTTP codes of gRPC's, by number.
var httpCodes = map[int]int{
	0: http.StatusOK, 1: http.StatusGatewayTimeout, 3: http.StatusBadRequest, 4: http.StatusGatewayTimeout, 5: http.StatusNotFound,
	6: http.StatusConflict, 7: http.StatusForbidden, 8: http.StatusTooManyRequests, 9: http.StatusBadRequest, 10: http.StatusConflict,
	11: http.StatusGone, 12: http.StatusMethodNotAllowed, 14: http.StatusServiceUnavailable, 16: http.StatusUnauthorized,
}

func (g *gkeEntry) event() *event {
	payload := &g.Payload
	e := &event{
		AuditID: cmp.Or(g.Operation.ID, g.InsertID), Stage: "ResponseComplete", RequestURI: "/" + payload.Resource,
		Verb: payload.Method[strings.LastIndexByte(payload.Method, '.')+1:], UserAgent: payload.Request.UserAgent,
		User: userInfo{payload.Caller.Name}, ObjectRef: objectAt(payload.Resource), Annotations: g.Labels,
		Status:            responseStatus{cmp.Or(httpCodes[payload.Status.Code], http.StatusInternalServerError), payload.Status.Message},
		Ended:             g.Timestamp,
		annotatedTimeOnly: true,
		incomplete:        g.Timestamp == "",
	}
	if g.Operation.First && !g.Operation.Last {
		e.Stage = "ResponseStarted"
	}
	e.Received = e.Ended
	if ended, err := time.Parse(time.RFC3339, e.Ended); err == nil && e.latency("total") > 0 {
		e.Received = ended.Add(-e.latency("total")).Format("2006-01-02T15:04:05.000000Z07:00")
	}
	return e
}

// objectAt reads GROUP/VERSION[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]]. Any other path names no object.
func objectAt(path string) objectRef {
	group, path, _ := strings.Cut(path, "/")
	version, path, _ := strings.Cut(path, "/")
	if !strings.HasPrefix(version, "v") || path == "" || group == "openapi" {
		return objectRef{}
	}
	ref := objectRef{APIVersion: version}
	if group != "core" {
		ref.APIGroup = group
	}
	if inNamespace, found := strings.CutPrefix(path, "namespaces/"); found {
		if namespace, rest, _ := strings.Cut(inNamespace, "/"); rest != "" && rest != "status" && rest != "finalize" {
			ref.Namespace, path = namespace, rest
		}
	}
	ref.Resource, path, _ = strings.Cut(path, "/")
	ref.Name, path, _ = strings.Cut(path, "/")
	ref.Subresource, _, _ = strings.Cut(path, "/")
	return ref
}
