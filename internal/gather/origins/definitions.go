package origins

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// definition is the part of a CRD that we read.
type definition struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Versions []struct {
			Name   string
			Served bool
			Schema struct{ OpenAPIV3Schema fieldSchema }
		}
	}
}

type fieldSchema struct {
	Properties map[string]fieldSchema
	Items      *fieldSchema
}

// traceDefinitions reads the CRD of each custom resource that was refused for an unknown field.
func traceDefinitions(ctx context.Context, s *session.Session) {
	seen := s.Seen()
	if seen.Manifest == nil {
		return
	}
	var traced []evidence.Definition
	for _, o := range seen.Manifest.Objects {
		kind := schema.FromAPIVersionAndKind(o.APIVersion, o.Kind)
		if o.Write == nil || !manifest.IsCustom(kind.Group) || len(traced) == mostTraced {
			continue
		}
		fault := probeset.FaultOf(evidence.Probe{Exchange: o.Write.Exchange})
		found := evidence.Definition{Name: o.Resource, Field: strings.TrimPrefix(fault.Field, ".")}
		if fault.Kind != classify.UnknownField || slices.Contains(traced, found) || strings.HasPrefix(found.Field, "metadata.") {
			continue
		}
		traced = append(traced, found)
		if crd, err := apiclient.Decode[definition](read(ctx, s, apiclient.Object(definitions, "", o.Resource))); err == nil {
			found = crd.describe(found, kind.Version)
			s.Note(func(run *evidence.Run) { run.Origins.Definitions = append(run.Origins.Definitions, found) })
		}
	}
}

func (crd definition) describe(found evidence.Definition, version string) evidence.Definition {
	labels := crd.Metadata.Labels
	found.Changed, found.Release = crd.Metadata.CreationTimestamp.UTC(), cmp.Or(labels["helm.sh/chart"], labels["app.kubernetes.io/version"])
	for _, entry := range crd.Metadata.ManagedFields {
		ownsSchema := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:versions"`))
		if ownsSchema && entry.Time != nil && (found.Manager == "" || entry.Time.After(found.Changed)) {
			found.Changed, found.Manager = entry.Time.UTC(), entry.Manager
		}
	}
	path := strings.Split(listIndex.ReplaceAllString(found.Field, ""), ".")
	parent, name := path[:len(path)-1], path[len(path)-1]
	for _, v := range crd.Spec.Versions {
		siblings := v.Schema.OpenAPIV3Schema.fieldsAt(parent)
		if v.Name != version && v.Served && slices.Contains(siblings, name) {
			found.KnownIn = v.Name
		}
		if at := text.Closest(name, siblings); v.Name == version && at >= 0 {
			found.Similar = siblings[at]
		}
	}
	return found
}

var listIndex = regexp.MustCompile(`\[[^\]]*\]`)

func (f fieldSchema) fieldsAt(path []string) []string {
	for _, name := range path {
		if f = f.Properties[name]; f.Items != nil {
			f = *f.Items
		}
	}
	return slices.Sorted(maps.Keys(f.Properties))
}
