package sender

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"path"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
)

const (
	// The server of custom resources gives its OpenAPI documents this title, within their first bytes.
	customResourceTitle, titleWithin = `"title":"Kubernetes CRD Swagger"`, 1 << 10
	// The document of an aggregated group comes from its own server, which may hang.
	documentPatience = 5 * time.Second
)

// HonoursDryRun reports whether kube-apiserver itself serves a group, and finds out if nothing has shown that yet.
func (s *Sender) HonoursDryRun(ctx context.Context, version schema.GroupVersion) bool {
	once, _ := s.askedGroups.LoadOrStore(version.Group, new(sync.Once))
	once.(*sync.Once).Do(func() {
		if !s.Client().KnowsGroup(version.Group) {
			s.findServer(ctx, version)
		}
	})
	return s.Client().HonoursDryRun(version.Group)
}

// findServer reads the group's APIService, or else its OpenAPI document, which every user may read.
func (s *Sender) findServer(ctx context.Context, version schema.GroupVersion) {
	type apiService struct {
		Spec struct{ Service *struct{} }
	}
	p := Lookup(apiclient.Get("/apis/apiregistration.k8s.io/v1/apiservices/" + version.Version + "." + version.Group).Cached())
	p.Urgent = true
	if registered, err := apiclient.Decode[apiService](s.Send(ctx, p)); err == nil {
		s.Client().NoteGroup(version.Group, registered.Spec.Service == nil)
		return
	}
	p = Lookup(apiclient.Get(path.Join("/openapi/v3/apis", version.String())))
	p.Urgent, p.Patience = true, documentPatience
	p.Read = func(response *http.Response) error {
		start, err := io.ReadAll(io.LimitReader(response.Body, titleWithin))
		if bytes.Contains(start, []byte(customResourceTitle)) {
			s.Client().NoteGroup(version.Group, true)
		}
		return err
	}
	s.Send(ctx, p)
}
