package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// testEnvValues gives every value the same marker, and looks for it in all that a run puts out.
func testEnvValues(t *testing.T, l *lab.Lab) {
	const marker = "Zq7"
	s := newStand(t, l, "env-values")
	env := func(name, value string) string {
		return fmt.Sprintf(`containers: [{name: web, image: "web:1", env: [{name: %s, value: %s}]}]`, name, value)
	}
	s.apply(workloadOf("Deployment", "replicas: 0,", env("CONTESTED", "live"+marker)), "--server-side", "--field-manager=other")
	s.Mutating(lab.Webhook{Name: "inject.example.com", NamespaceSelector: s.only(), Resources: []string{"pods"},
		Patch: `[{"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "DB_PASSWORD", "value": "injected` + marker + `"}]}]`})
	// It refuses with the whole object, which by then holds a value that the plugin has never seen.
	echo := lab.Reviewer(func(_ context.Context, review *admissionv1.AdmissionReview) error {
		object := string(review.Request.Object.Raw)
		_, spec, _ := strings.Cut(object, `"spec":{"`)
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: review.Request.Name == "passes",
			Result: &metav1.Status{Message: "refused " + spec}, Warnings: []string{"DB_PASSWORD=injected" + marker + " is inline"},
		}
		return nil
	})
	s.Validating(lab.Webhook{Name: "echo-pods.example.com", NamespaceSelector: s.only(), Resources: []string{"pods"}, URL: s.Serve(echo)})
	file := s.file(inputOf(
		workloadOf("Deployment", "replicas: 0,", env("CONTESTED", "sent"+marker)),
		podOf(env("OWN", "own"+marker)),
		strings.Replace(podOf(webContainer), "name: web", "name: passes", 1)))

	for _, args := range [][]string{{"-f", file, "--server-side"}, {"-f", file}, nil} {
		saved := filepath.Join(t.TempDir(), "run.json")
		all := reqpath(t, s.kubeconfig, append([]string{"diagnose", "--save", saved}, args...)...).String()
		evidence, err := os.ReadFile(saved)
		s.Must(err)
		all += string(evidence)
		for _, format := range reportFormats {
			r := reqpath(t, "", "diagnose", "--from", saved, "-o", format)
			all += r.String()
			if len(args) > 0 {
				r.stdout = strings.ReplaceAll(r.stdout, `\`, "")
				mustContain(t, r, "DB_PASSWORD", "[redacted]", "echo-pods.example.com")
			}
		}
		if at := strings.Index(all, marker); at >= 0 || !strings.Contains(all, "DB_PASSWORD") {
			t.Errorf("%v: a value leaked, or its name was lost: %s", args, all[max(at-200, 0):min(at+200, len(all))])
		}
		if len(args) == 3 && !strings.Contains(all, "CONTESTED") {
			t.Errorf("the conflict does not name its variable:\n%.3000s", all)
		}
	}
}
