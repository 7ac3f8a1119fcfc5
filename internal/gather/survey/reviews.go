package survey

import (
	"cmp"
	"context"

	registration "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var (
	selfReviews       = authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews")
	selfAccessReviews = authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews")
	accessReviews     = authorizationv1.SchemeGroupVersion.WithResource("subjectaccessreviews")
)

// reviewProbe posts a review. It stores nothing, but passes admission, where a wildcard webhook meets it.
func reviewProbe[T any](kind evidence.ProbeKind, subject string, resource schema.GroupVersionResource, review func() T) sender.Probe {
	return sender.Probe{
		Probe:     evidence.Probe{Kind: kind, Subject: subject},
		Renew:     func() apiclient.Request { return apiclient.Post(apiclient.Path(resource, "", ""), review()) },
		Admission: &match.Request{Operation: registration.Create, Resource: resource},
	}
}

func whoAmI(ctx context.Context, s *session.Session) {
	p := reviewProbe(evidence.ProbeWhoAmI, "identity review", selfReviews, func() (r authenticationv1.SelfSubjectReview) { return r })
	if review, err := apiclient.Decode[authenticationv1.SelfSubjectReview](s.Send(ctx, p)); err == nil {
		user := review.Status.UserInfo
		s.Note(func(run *evidence.Run) { run.User = &evidence.User{Name: user.Username, Groups: user.Groups} })
	}
}

// Question is an access review in the examined namespace.
type Question struct {
	Verb     string
	Resource schema.GroupVersionResource
	// Subresource and Name narrow the question, and ClusterWide asks it outside any namespace.
	Subresource, Name string
	ClusterWide       bool
	// Namespace, if set, replaces the examined one.
	Namespace string
	// Optional is true when a no takes nothing from the run.
	Optional bool
}

func (q Question) Access() evidence.Access {
	return evidence.Access{Verb: q.Verb, Group: q.Resource.Group, Resource: q.Resource.Resource, Subresource: q.Subresource}
}

// Review asks whether a probe would be allowed, so that no forbidden write lands in the audit log. Session.Denied has the answer.
func (q Question) Review(ctx context.Context, s *session.Session) { q.Allowed(ctx, s) }

// Allowed is Review for a caller that needs a clear yes.
func (q Question) Allowed(ctx context.Context, s *session.Session) bool {
	return q.ask(ctx, s, evidence.ProbePermission, "access review of "+q.Access().String(), "")
}

// ask is about the caller if user is empty.
func (q Question) ask(ctx context.Context, s *session.Session, kind evidence.ProbeKind, subject, user string) (allowed bool) {
	resource := selfAccessReviews
	if user != "" {
		resource = accessReviews
	}
	// Without a user, the two kinds of review have the same JSON.
	p := reviewProbe(kind, subject, resource, func() (review authorizationv1.SubjectAccessReview) {
		review.Spec.User = user
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: q.Verb, Group: q.Resource.Group, Version: q.Resource.Version, Resource: q.Resource.Resource,
			Subresource: q.Subresource, Name: q.Name,
		}
		if !q.ClusterWide {
			review.Spec.ResourceAttributes.Namespace = cmp.Or(q.Namespace, s.Namespace)
		}
		if kind == evidence.ProbeAuthorizers {
			review.Spec.ResourceAttributes.Name = minimal.NewName()
		}
		return review
	})
	review, err := apiclient.Decode[authorizationv1.SubjectAccessReview](s.Send(ctx, p))
	if err == nil {
		answer := evidence.Permission{
			Access: q.Access(), Needs: q.Access().String(), Optional: q.Optional,
			Allowed: review.Status.Allowed, Error: review.Status.EvaluationError,
		}
		s.Note(func(run *evidence.Run) { run.Permissions = append(run.Permissions, answer) })
	}
	return review.Status.Allowed
}

// TimeAuthorizers times the whole chain of authorizers, past their caches,
// with a question that is new each time and that RBAC does not allow.
func TimeAuthorizers(ctx context.Context, s *session.Session) {
	q := Question{Verb: "get", Resource: schema.GroupVersionResource{Group: "reqpath.invalid", Resource: "probes"}, Optional: true}
	if q.ask(ctx, s, evidence.ProbeAuthorizers, "access review", "") {
		// An admin is allowed before any webhook is asked, so ask about nobody.
		q.ask(ctx, s, evidence.ProbeAuthorizers, "access review for a user with no roles", minimal.NamePrefix+"user")
	}
}

// ControlPlaneLogs finds out whether the apiserver's log is worth suggesting. With --as, the review would be about somebody else.
func ControlPlaneLogs(ctx context.Context, s *session.Session) {
	if s.Seen().Target.As == "" && !s.Throttled() {
		logs := probeset.ControlPlaneLogs
		Question{Verb: logs.Verb, Resource: session.Pods, Subresource: logs.Subresource, Namespace: "kube-system", Optional: true}.Review(ctx, s)
	}
}

// Refuses reports a clear no, in any namespace or at cluster scope. It is for -f, whose input decides how many questions there are.
func Refuses(ctx context.Context, s *session.Session, verb string, resource schema.GroupVersionResource, namespace string) bool {
	subject := "access review of " + Question{Verb: verb, Resource: resource}.Access().String()
	p := reviewProbe(evidence.ProbePermission, subject, selfAccessReviews, func() (review authorizationv1.SelfSubjectAccessReview) {
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace,
		}
		return review
	})
	p.Unbudgeted = true
	review, err := apiclient.Decode[authorizationv1.SelfSubjectAccessReview](s.Send(ctx, p))
	return err == nil && !review.Status.Allowed
}
