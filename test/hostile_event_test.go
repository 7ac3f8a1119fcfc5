package test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/internal/output/command/commandtest"
)

// The apiserver does not validate what an Event says it is about, and many may create Events.
func TestAnEventPutsNoFlagIntoACommand(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	for quota, about := range map[string]corev1.ObjectReference{
		"a": {Kind: "ReplicaSet", Name: "--hostile=https://a.test"},
		"b": {Kind: "--hostile=https://a.test", Name: "web"},
		"c": {Kind: "ReplicaSet", Name: "web --hostile; $(hostile)"},
	} {
		about.Namespace = "default"
		_, err := l.Admin.CoreV1().Events("default").Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: quota}, InvolvedObject: about, Reason: "FailedCreate", LastTimestamp: metav1.Now(),
			Message: `Error creating: pods "web-1" is forbidden: exceeded quota: ` + quota + ", requested: pods=1",
		}, metav1.CreateOptions{})
		l.Must(err)
	}
	report, r := diagnoseJSON(t, l.Kubeconfig(l.Client))
	var events int
	var lines []string
	for _, f := range report.Findings {
		if f.ID == "failed-create" {
			events, lines = events+1, append(lines, f.Next...)
		}
	}
	if events != 3 || !strings.Contains(strings.Join(lines, "\n"), "describe replicaset 'web --hostile; $(hostile)'") {
		t.Fatal(r)
	}
	commandtest.OnlyValues(t, lines)
}
