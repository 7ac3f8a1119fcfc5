package named

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// kubectl's own --chunk-size.
const pageSize = "500"

// hasConverter is asked first, since a converter that hangs takes all the time that is left.
func (f *follower) hasConverter(ctx context.Context) bool {
	if !manifest.IsCustom(f.target.resource.Group) || f.record.APIService != "" {
		return false
	}
	definition := session.Lookup[struct {
		Spec struct{ Conversion struct{ Strategy string } }
	}](ctx, f.Session, apiclient.Object(definitions, "", f.record.Resource).Cached())
	return definition.Spec.Conversion.Strategy == "Webhook"
}

func (f *follower) get(ctx context.Context) {
	f.found(f.Send(ctx, sender.NewProbe(evidence.ProbeNamedRead, "read of "+f.record.Title, f.target.read())))
}

func (f *follower) list(ctx context.Context) {
	f.record.Title = f.record.Resource
	if f.target.namespace != "" {
		f.record.Title += " in " + f.target.namespace
	}
	request := apiclient.Get(f.target.path()).With("limit", pageSize)
	if f.target.is("secrets") {
		// The server decrypts each of them all the same.
		f.Client().AllowSecretNames()
		request = request.NamesOnly()
	}
	response := f.Send(ctx, sender.NewProbe(evidence.ProbeNamedRead, "list of "+f.record.Title, request))
	if response.Withheld {
		f.record.NotSent = response.Message
	}
	page, err := apiclient.Decode[struct {
		Metadata    metav1.ListMeta
		Items, Rows []struct{}
	}](response)
	if err == nil {
		f.record.Page = &evidence.Page{
			Objects: int64(len(page.Items) + len(page.Rows)),
			More:    page.Metadata.Continue != "", Remaining: ptr.Deref(page.Metadata.RemainingItemCount, 0),
		}
	}
}
