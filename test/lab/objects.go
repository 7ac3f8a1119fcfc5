package lab

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// DeleteLater removes objects, given by their paths, when the lab's T ends.
func (l *Lab) DeleteLater(paths ...string) {
	for _, path := range paths {
		l.T.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
			defer cancel()
			_ = l.Admin.RESTClient().Delete().AbsPath(path).Do(ctx).Error()
		})
	}
}

// Apply applies YAML documents as the admin, under the field manager "lab".
// Objects without a namespace go to "default". A kind whose CRD is new is waited for.
func (l *Lab) Apply(manifests string) {
	l.T.Helper()
	// Without a logger, controller-runtime prints a stack trace after 30 seconds.
	log.SetLogger(logr.Discard())
	admin, err := client.New(l.AdminConfig, client.Options{})
	l.Must(err)
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifests), 4096)
	for {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return
		} else if l.Must(err); object.Object == nil {
			continue
		}
		l.Eventually("the server knows "+object.GetKind(), func(context.Context) bool {
			namespaced, err := admin.IsObjectNamespaced(&object)
			if namespaced && object.GetNamespace() == "" {
				object.SetNamespace(metav1.NamespaceDefault)
			}
			return err == nil
		})
		l.Must(admin.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("lab"),
			client.ForceOwnership))
	}
}

// Delete really deletes the object at a path, and does not wait for it to go.
func (l *Lab) Delete(path string) {
	l.T.Helper()
	l.Must(l.Admin.RESTClient().Delete().AbsPath(path).Do(context.Background()).Error())
}

// AwaitText waits until the answer to a GET, be it an error, has a text in it.
func (l *Lab) AwaitText(path, text string) {
	l.T.Helper()
	l.Eventually(path+" says "+text, func(ctx context.Context) bool {
		answer, _ := l.Admin.RESTClient().Get().RequestURI(path).MaxRetries(0).DoRaw(ctx)
		return strings.Contains(string(answer), text)
	})
}
