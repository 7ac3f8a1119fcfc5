package test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func TestAKubeconfigsOwnImpersonationIsTheCaller(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	l.Validating(lab.Webhook{Name: "policy.example.com"})
	l.Grant("bastion", "", lab.Rule("impersonate", "", "users"))
	l.Bind("ana", "", "cluster-admin")
	client := l.User("bastion")
	client.As = "ana"
	for _, flags := range [][]string{nil, {"--as=bob"}} {
		report, r := diagnoseJSON(t, l.Kubeconfig(client), flags...)
		if len(report.Webhooks) != 1 || strings.Contains(r.stdout, "no metrics") {
			t.Errorf("with %v, ana's webhooks and metrics were not read: %s", flags, r)
		}
	}
}

// admitBySCC answers as OpenShift does to an admin: anyuid comes first, unless the Pod requires another.
func admitBySCC(_ context.Context, review *admissionv1.AdmissionReview) error {
	var pod corev1.Pod
	if err := json.Unmarshal(review.Request.Object.Raw, &pod); err != nil {
		return err
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	scc := "anyuid"
	if required := pod.Annotations["openshift.io/required-scc"]; required != "" {
		scc = required
	}
	if security := pod.Spec.SecurityContext; scc == "restricted-v2" && security != nil && security.RunAsUser != nil {
		review.Response.Allowed = false
		review.Response.Result = &metav1.Status{Message: "unable to validate against any security context constraint"}
		return nil
	}
	review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	review.Response.Patch = fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/annotations", "value": {"openshift.io/scc": %q}}]`, scc)
	return nil
}

func TestAWorkloadsPodDoesNotPassOnTheCallersSCC(t *testing.T) {
	t.Parallel()
	s := newStand(t, planes.New(t).Start(), "shop")
	s.Mutating(lab.Webhook{Name: "scc.example.com", URL: s.Serve(lab.Reviewer(admitBySCC))})
	asRoot := s.file(workloadOf("Deployment", "", "securityContext: {runAsUser: 0}, "+webContainer))

	if report, r := s.report(s.file(workloadOf("Deployment", "", webContainer))); report.Objects[0].Status != "ok" {
		t.Errorf("a Pod that fits restricted-v2: %s", r)
	}
	report, r := s.report(asRoot)
	if object := report.Objects[0]; object.Status != "unknown" || object.Culprit != "anyuid" {
		t.Errorf("a Pod that needs the caller's anyuid: %s", r)
	}
	s.Grant("system:serviceaccount:shop:default", "shop", lab.Rule("use", "security.openshift.io", "securitycontextconstraints"))
	if report, r := s.report(asRoot); report.Objects[0].Status != "ok" {
		t.Errorf("a Pod whose own account has anyuid: %s", r)
	}
}
