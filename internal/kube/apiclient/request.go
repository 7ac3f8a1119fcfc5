package apiclient

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Media types that requests ask for or send.
const (
	JSON         = "application/json"
	Protobuf     = "application/vnd.kubernetes.protobuf"
	Metadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	MetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	table        = "application/json;as=Table;g=meta.k8s.io;v=v1"

	ProtobufMetadataList = Protobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// Request is one call to the apiserver.
type Request struct {
	Method string
	// Path is not escaped.
	Path  string
	Query url.Values
	Body  []byte
	// ContentType and Accept default to JSON.
	ContentType, Accept string
	// AsCaller leaves out --as, for reading what only explains a verdict.
	AsCaller bool
}

// Path locates a collection, or with a name one object. An empty namespace means cluster scope.
func Path(resource schema.GroupVersionResource, namespace, name string) string {
	parts := []string{"/apis", resource.Group, resource.Version}
	if resource.Group == "" {
		parts = []string{"/api", resource.Version}
	}
	if namespace != "" {
		parts = append(parts, "namespaces", namespace)
	}
	parts = append(parts, resource.Resource)
	if name != "" {
		parts = append(parts, name)
	}
	return strings.Join(parts, "/")
}

// Get reads path.
func Get(path string) Request { return Request{Method: http.MethodGet, Path: path} }

// Object reads one object.
func Object(resource schema.GroupVersionResource, namespace, name string) Request {
	return Get(Path(resource, namespace, name))
}

// List reads a collection.
func List(resource schema.GroupVersionResource, namespace string) Request {
	return Object(resource, namespace, "")
}

// Post sends object, an API type, to path as JSON.
func Post[T any](path string, object T) Request {
	return Request{Method: http.MethodPost, Path: path, Body: Encode(object)}
}

// Patch sends a patch of the given media type to path.
func Patch[T ~string](path string, patchType T, patch []byte) Request {
	return Request{Method: http.MethodPatch, Path: path, Body: patch, ContentType: string(patchType)}
}

// Encode is the JSON of an API object, which always has one.
func Encode[T any](object T) []byte {
	body, err := json.Marshal(object)
	if err != nil {
		panic(err)
	}
	return body
}

// Access is the permission that the request takes.
func (r Request) Access() evidence.Access {
	to := parseTarget(r.Method, r.Path, r.Query.Encode())
	if !to.IsResourceRequest {
		return evidence.Access{Verb: to.Verb, URL: r.Path}
	}
	return evidence.Access{Verb: to.Verb, Group: to.APIGroup, Resource: to.Resource, Subresource: to.Subresource}
}

// Attributes is the request as an access review would put it.
func (r Request) Attributes() *authorizationv1.ResourceAttributes {
	to := parseTarget(r.Method, r.Path, r.Query.Encode())
	return &authorizationv1.ResourceAttributes{
		Verb: to.Verb, Group: to.APIGroup, Version: to.APIVersion, Resource: to.Resource, Subresource: to.Subresource,
		Namespace: to.Namespace, Name: to.Name,
	}
}

// With returns the request with one more query parameter.
func (r Request) With(key, value string) Request {
	query := url.Values{}
	maps.Copy(query, r.Query)
	query.Set(key, value)
	r.Query = query
	return r
}

// Cached lets the watch cache answer a read, which spares etcd and works while etcd does not.
func (r Request) Cached() Request { return r.With("resourceVersion", "0") }

// Accepting returns the request asking for another media type.
func (r Request) Accepting(mediaType string) Request {
	r.Accept = mediaType
	return r
}

// NamesOnly makes a list answer with the columns of kubectl get, and without the objects or their annotations.
func (r Request) NamesOnly() Request { return r.With("includeObject", "None").Accepting(table) }

// Caller returns the request without impersonation.
func (r Request) Caller() Request {
	r.AsCaller = true
	return r
}
