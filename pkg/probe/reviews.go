package probe

import (
	"context"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var (
	selfReviews       = authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews")
	selfAccessReviews = authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews")
	accessReviews     = authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews")
)

// reviewProbe posts a review. It stores nothing, but passes admission, where a wildcard webhook meets it.
func reviewProbe[Review any](kind evidence.ProbeKind, subject string, resource schema.GroupVersionResource, review func() Review) probe {
	return probe{
		Probe:     evidence.Probe{Kind: kind, Subject: subject, Needs: needs("create", resource.GroupResource())},
		renew:     func() apiclient.Request { return apiclient.Post(apiclient.Path(resource, "", ""), review()) },
		admission: &match.Request{Operation: registration.Create, Resource: resource},
	}
}

func (g *gatherer) whoAmI(ctx context.Context) {
	p := reviewProbe(evidence.ProbeWhoAmI, "identity review", selfReviews, func() (review authenticationv1.SelfSubjectReview) { return review })
	if review, ok := fetch[authenticationv1.SelfSubjectReview](ctx, g, p); ok {
		user := review.Status.UserInfo
		g.locked(func() { g.run.User = &evidence.User{Name: user.Username, Groups: user.Groups} })
	}
}

// review asks whether a probe would be allowed, so that no forbidden write lands in the audit log.
func (g *gatherer) review(verb string, resource schema.GroupVersionResource) task {
	return func(ctx context.Context) {
		g.askAuthorizers(ctx, g.accessReview(verb, resource), needs(verb, resource.GroupResource()))
	}
}

func (g *gatherer) accessReview(verb string, resource schema.GroupVersionResource) probe {
	subject := "access review of " + needs(verb, resource.GroupResource())
	return reviewProbe(evidence.ProbePermission, subject, selfAccessReviews, func() (review authorizationv1.SelfSubjectAccessReview) {
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Namespace: g.Namespace,
		}
		return review
	})
}

func (g *gatherer) askAuthorizers(ctx context.Context, p probe, permission string) (allowed bool) {
	review, ok := fetch[authorizationv1.SubjectAccessReview](ctx, g, p)
	if ok {
		answer := evidence.Permission{Needs: permission, Allowed: review.Status.Allowed, Error: text.WithoutURLTokens(review.Status.EvaluationError)}
		g.locked(func() { g.run.Permissions = append(g.run.Permissions, answer) })
	}
	return review.Status.Allowed
}

// denied reports a clear no. Without an answer the probe itself has to find out.
func (g *gatherer) denied(permission string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Contains(g.run.Permissions, evidence.Permission{Needs: permission})
}

// probeAuthorizers times the whole chain of authorizers, past their caches,
// with a question that is new each time and that RBAC does not allow.
func (g *gatherer) probeAuthorizers(ctx context.Context) {
	question := func() *authorizationv1.ResourceAttributes {
		return &authorizationv1.ResourceAttributes{
			Verb: "get", Group: "reqpath.invalid", Resource: "probes", Namespace: g.Namespace, Name: sample.NamePrefix + rand.String(8),
		}
	}
	own := reviewProbe(evidence.ProbeAuthorizers, "access review", selfAccessReviews, func() (review authorizationv1.SelfSubjectAccessReview) {
		review.Spec.ResourceAttributes = question()
		return review
	})
	if !g.askAuthorizers(ctx, own, own.Subject) {
		return
	}
	// An admin is allowed before any webhook is asked, so ask about nobody.
	other := reviewProbe(evidence.ProbeAuthorizers, "access review for a user with no roles", accessReviews, func() (review authorizationv1.SubjectAccessReview) {
		review.Spec.User, review.Spec.ResourceAttributes = sample.NamePrefix+"user", question()
		return review
	})
	g.askAuthorizers(ctx, other, other.Subject)
}
