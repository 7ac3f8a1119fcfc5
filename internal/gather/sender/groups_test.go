package sender

import (
	"context"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestACustomResourceIsToldFromAnAggregatedAPI(t *testing.T) {
	l := lab.Start(t)
	l.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: gone}}
`)
	// The second user may read no APIService.
	for _, as := range []string{"", "ana"} {
		config := l.RESTConfig(l.Client)
		if as != "" {
			config = l.RESTConfig(l.User(as))
		}
		s, err := New(config)
		l.Must(err)
		defer s.Close()
		// The server publishes a new group within a second or two.
		l.Must(wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			s.Reset(0)
			return s.HonoursDryRun(ctx, schema.GroupVersion{Group: "example.com", Version: "v1"}), nil
		}))
		for _, group := range []string{"metrics.example.com", "unheard.of"} {
			if s.HonoursDryRun(t.Context(), schema.GroupVersion{Group: group, Version: "v1"}) {
				t.Errorf("as %q, %s is taken for a custom resource", as, group)
			}
		}
	}
}
