package test

import (
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func testGate(t *testing.T, l *lab.Lab) {
	s := newStand(t, l, "gate")
	settings, pod := s.file(configMapOf("a", "")), s.file(podOf(webContainer))

	// A wildcard is a hazard, and this one is met only in another namespace.
	other := newStand(t, l, "gate-other")
	s.Validating(lab.Webhook{Name: "everything.example.com", Resources: []string{"*"}, NamespaceSelector: other.only()})
	s.diagnose(settings, "--fail-on=unknown").says(t, 0, "webhook-wildcard", "it affects no object of this input")
	other.diagnose(settings, "--fail-on=warn").says(t, 1, "webhook-wildcard")

	// Its Pod cannot be judged by a user who may not create one.
	s.Grant("gated", s.namespace, lab.Rule("get,create,patch", "apps", "deployments"))
	deployment := s.file(workloadOf("Deployment", "", webContainer))
	s.diagnose(deployment, "--as=gated").says(t, 0, "cannot be judged")
	s.diagnose(deployment, "--as=gated", "--fail-on=unknown").says(t, 1, "cannot be judged")

	// No dry run is sent through a proxy that would make it real.
	damaged := s.Damaging(lab.DropQuery)
	damaged.Namespace = s.namespace
	s.kubeconfig = s.Kubeconfig(damaged)
	s.diagnose(pod, "--ignore=dry-run-dropped").says(t, 3, "not sent")
	s.diagnose(pod, "--ignore=dry-run-dropped", "--contexts=*").says(t, 3)
	s.diagnose(pod, "--ignore=dry-run-dropped", "--fail-on=unknown").says(t, 1)
}
