package apply

import (
	"cmp"
	"context"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// OpenShift notes on a Pod which security context constraint admitted it, and tries no other if the Pod requires one.
	admittingSCC, requiredSCC = "openshift.io/scc", "openshift.io/required-scc"
	// Every user may use this one.
	commonSCC = "restricted-v2"
)

// checkSCC looks twice at a Pod that OpenShift admitted, since it accepts the SCCs of the caller as well as those of the Pod's account.
func (a *applier) checkSCC(ctx context.Context, t *dryRun, pods *evidence.Pods) {
	if t.stored == nil {
		return
	}
	scc, account := t.stored.GetAnnotations()[admittingSCC], cmp.Or(manifest.ServiceAccount(t.stored), "default")
	if scc == "" || scc == commonSCC || a.mayUseSCC(ctx, t.sent.GetNamespace(), account, scc) {
		return
	}
	if t.sent.GetAnnotations()[requiredSCC] == "" {
		restricted := &dryRun{index: t.index, resource: t.resource, sent: t.sent.DeepCopy(), user: t.user}
		restricted.sent.SetAnnotations(labels.Merge(t.sent.GetAnnotations(), labels.Set{requiredSCC: commonSCC}))
		write := a.write(ctx, restricted, apiclient.Post(t.path(""), restricted.sent.Object))
		if restricted.stored != nil && restricted.stored.GetAnnotations()[admittingSCC] == commonSCC {
			pods.Write = write
			return
		}
	}
	pods.CallersSCC = scc
}

// mayUseSCC is false unless a review clearly says yes.
func (a *applier) mayUseSCC(ctx context.Context, namespace, account, scc string) bool {
	return a.sccs.Get(path.Join(namespace, account, scc), func() bool {
		var review authorizationv1.SubjectAccessReview
		review.Spec.User = serviceaccount.MakeUsername(namespace, account)
		review.Spec.Groups = append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated)
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: "use", Group: "security.openshift.io", Resource: "securitycontextconstraints", Name: scc,
		}
		reviews := authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews")
		p := sender.Lookup(apiclient.Post(apiclient.Path(reviews, "", ""), review))
		answer, _ := apiclient.Decode[authorizationv1.SubjectAccessReview](a.Send(ctx, p))
		return answer.Status.Allowed
	})
}
