package test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func configMaps(n int) string {
	documents := make([]string, n)
	for i := range documents {
		documents[i] = configMapOf(fmt.Sprint("c", i), "")
	}
	return inputOf(documents...)
}

// testLongInput doubles the objects under many webhooks, which must add no more than the objects themselves.
func testLongInput(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "long")
	url := s.Serve(lab.Webhook{}.Handler())
	hooks := []lab.Webhook{{Name: "met.example.com", NamespaceSelector: s.only(), Resources: []string{"configmaps"}, URL: url}}
	for i := range 100 {
		elsewhere := &metav1.LabelSelector{MatchLabels: map[string]string{"team": fmt.Sprint(i)}}
		name := fmt.Sprintf("team-%d.example.com", i)
		hooks = append(hooks, lab.Webhook{Name: name, NamespaceSelector: elsewhere, Resources: []string{"configmaps"}, URL: url})
	}
	s.Validating(hooks...)
	sizes := func(objects int) (output, evidence int) {
		saved := filepath.Join(t.TempDir(), "run.json")
		r := s.diagnose(s.file(configMaps(objects)), "-o", "json", "--save", saved)
		report := decode[diagnose.Report](t, r)
		first, last := report.Objects[0], report.Objects[objects-1]
		if len(first.Skipped) < 100 || len(last.Skipped) != 0 || last.Unlisted != len(first.Skipped) || len(last.Admission) != 1 ||
			len(report.Run.Limits) == 0 {
			t.Fatalf("%d objects: the first skips %d, and the last is %+v", objects, len(first.Skipped), last)
		}
		if again := reqpath(t, "", "diagnose", "--from", saved, "-o", "json"); !sameReport(r, again) {
			t.Errorf("the saved run reads otherwise: %s", again.stderr)
		}
		info, err := os.Stat(saved)
		s.Must(err)
		return len(r.stdout), int(info.Size())
	}
	// One entry for each webhook would be 20 kB.
	const mostPerObject = 4000
	output, evidence := sizes(120)
	moreOutput, moreEvidence := sizes(240)
	if moreOutput-output > 120*mostPerObject || moreEvidence-evidence > 120*mostPerObject {
		t.Errorf("the output grew from %d to %d bytes, and the saved run from %d to %d", output, moreOutput, evidence, moreEvidence)
	}
}

func testDeadline(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "deadline")
	t.Run("waiting for stdin does not count", func(t *testing.T) {
		late, writer := io.Pipe()
		time.AfterFunc(3500*time.Millisecond, func() {
			_, err := io.WriteString(writer, configMaps(1))
			writer.CloseWithError(err)
		})
		cmd := command(t, s.kubeconfig, plugin, "diagnose", "-f", "-", "--timeout=3s", "--warn-after=10s", "--slow-after=20s")
		cmd.Stdin = late
		mustContain(t, finish(t, cmd), "1 object would be created")
	})
	t.Run("the first line counts what was not checked", func(t *testing.T) {
		s.Validating(lab.Webhook{Name: "paced.example.com", NamespaceSelector: s.only(), Resources: []string{"configmaps"}, Delay: time.Second})
		file := s.file(configMaps(100))
		// With a cause, and without.
		for threshold, exit := range map[string]int{"--slow-after=500ms": 1, "--slow-after=20s": 3} {
			r := s.diagnose(file, "--timeout=3s", threshold)
			if line, _, _ := strings.Cut(r.stdout, "\n"); r.code != exit || !regexp.MustCompile(`\d+ of 100 objects were not checked`).MatchString(line) {
				t.Error(r)
			}
		}
	})
}
