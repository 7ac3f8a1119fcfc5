package origins

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// authorizer answers for other users, from the RBAC objects and from access reviews.
type authorizer struct {
	*session.Session
	policy *rbac.Policy
	// reviewsRefused keeps a user who may not review others from being refused again and again.
	reviewsRefused bool
}

// traceRefusals follows a 403 of the user's own request, and those that objects report.
func (a *authorizer) traceRefusals(ctx context.Context) {
	seen := a.Seen()
	if seen.User != nil {
		if q, message, refused := ownRefusal(seen, a.Sent()); refused {
			a.noteOwnDenial(ctx, rbac.User{Username: seen.User.Name, Groups: seen.User.Groups}, q, message)
		}
	}
	var traced []string
	for _, stop := range overdueStops(seen) {
		says := stop.Says
		if c := stop.Container; c != nil && c.Exit != nil {
			says = cmp.Or(c.Exit.Forbidden, says)
		}
		refusal, found := rbac.RefusalIn(says)
		if !found || slices.Contains(traced, refusal.Text) || len(traced) == mostTraced {
			continue
		}
		traced = append(traced, refusal.Text)
		// The status may be older than a grant.
		if user := rbac.Named(refusal.User); a.decide(ctx, user, refusal.Question) != rbac.Allowed {
			denial := a.explain(ctx, rbac.Denial{User: user, Question: refusal.Question, Reason: says})
			denial.For, denial.Reported = workload.Title(stop.At().ObjectRef), true
			a.note(denial)
		}
	}
}

// ownRefusal is the first request of the user's that the authorizer refused. A controller's write takes the controller's permissions.
func ownRefusal(seen evidence.Run, sent []sender.Probe) (q rbac.Question, message string, refused bool) {
	for _, p := range sent {
		own := slices.Contains([]evidence.ProbeKind{evidence.ProbeNamedWrite, evidence.ProbeNamedRead}, p.Kind) ||
			seen.Request == nil && p.Access.Resource != "pods" && probeset.Has(p.Kind, probeset.OfManifest) ||
			p.Kind == evidence.ProbeKubelet && seen.Request.Verb == evidence.VerbLogs
		if !own || !probeset.Forbidden(p.Probe) {
			continue
		}
		if refusal, found := rbac.RefusalIn(p.Message); found && refusal.User == seen.User.Name {
			return refusal.Question, p.Message, true
		}
	}
	if r := seen.Request; r != nil && r.Refused.Verb != "" {
		target := rbac.Target{APIGroup: r.Refused.Group, Resource: r.Refused.Resource, Subresource: r.Refused.Subresource, Name: r.Name}
		target.Namespaced = r.Namespace != ""
		return rbac.Question{Verb: r.Refused.Verb, Target: target, Namespace: r.Namespace}, "", true
	}
	return q, "", false
}

// noteOwnDenial makes do with the user's own rules where roles cannot be listed.
func (a *authorizer) noteOwnDenial(ctx context.Context, user rbac.User, q rbac.Question, message string) {
	denial := rbac.Denial{User: user, Question: q, Reason: message, OwnNamespace: cmp.Or(q.Namespace, a.Namespace)}
	if !a.roles(ctx).Complete(q.Namespace) {
		review := authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: denial.OwnNamespace}}
		review, _ = apiclient.Decode[authorizationv1.SelfSubjectRulesReview](a.review(ctx, apiclient.Post(reviewPath("selfsubjectrulesreviews"), review)))
		denial.Own = rbac.ReviewedRules(review.Status)
	}
	if len(a.roles(ctx).Grants(user, q)) == 0 {
		a.note(a.explain(ctx, denial))
	}
}

func (a *authorizer) note(denial evidence.Denial) {
	a.Note(func(run *evidence.Run) { run.Origins.Denials = append(run.Origins.Denials, denial) })
}

// explain finds the nearest role, as whoami-can does.
func (a *authorizer) explain(ctx context.Context, d rbac.Denial) evidence.Denial {
	d.Policy, d.API = a.roles(ctx), rbac.NewAPI(a.Discover(ctx))
	q := d.Question
	found := evidence.Denial{
		User: d.User.Username, Namespace: q.Namespace, Name: q.Name,
		Access: evidence.Access{Verb: q.Verb, Group: q.APIGroup, Resource: q.Resource, Subresource: q.Subresource},
	}
	var nearest rbac.Grant
	if misses := d.NearMisses(); len(misses) > 0 {
		found.Miss, nearest = misses[0].Summary, misses[0].Grant
	} else if own := d.Policy.Own(d.User, q.Namespace); len(own) > 0 {
		nearest = own[0]
	}
	found.Role, found.Binding = evidence.RBACRef(nearest.Role), evidence.RBACRef(nearest.Binding)
	return found
}

// decide asks the authorizers about what RBAC does not allow, since another may. Without their answer, it goes by RBAC.
func (a *authorizer) decide(ctx context.Context, user rbac.User, q rbac.Question) rbac.Verdict {
	policy := a.roles(ctx)
	if len(policy.Grants(user, q)) > 0 {
		return rbac.Allowed
	}
	if !a.reviewsRefused {
		review := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user.Username, Groups: user.Groups, ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: q.Verb, Group: q.APIGroup, Resource: q.Resource, Subresource: q.Subresource, Namespace: q.Namespace, Name: q.Name,
			},
		}}
		request := apiclient.Post(reviewPath("subjectaccessreviews"), review).Caller()
		review, err := apiclient.Decode[authorizationv1.SubjectAccessReview](a.review(ctx, request))
		switch a.reviewsRefused = err != nil; {
		case review.Status.Allowed:
			return rbac.Allowed
		case err == nil:
			return rbac.Denied
		}
	}
	if policy.Complete(q.Namespace) {
		return rbac.Denied
	}
	return rbac.Unanswered
}

func reviewPath(resource string) string {
	return apiclient.Path(authorizationv1.SchemeGroupVersion.WithResource(resource), "", "")
}

func (a *authorizer) review(ctx context.Context, request apiclient.Request) apiclient.Response {
	p := sender.NewProbe(evidence.ProbeOrigin, request.Access().String(), request)
	p.Patience, p.Unbudgeted = a.Patience(session.AnswerWait), true
	return a.Send(ctx, p)
}

// roles reads as many of the RBAC objects as this user may, once.
func (a *authorizer) roles(ctx context.Context) *rbac.Policy {
	if a.policy != nil {
		return a.policy
	}
	a.policy = rbac.NewPolicy()
	var adders [4]func()
	session.Each([]func(){
		func() { adders[0] = readKind(ctx, a, rbac.KindClusterRole, "clusterroles", a.policy.AddClusterRole) },
		func() {
			adders[1] = readKind(ctx, a, rbac.KindClusterRoleBinding, "clusterrolebindings", a.policy.AddClusterRoleBinding)
		},
		func() { adders[2] = readKind(ctx, a, rbac.KindRole, "roles", a.policy.AddRole) },
		func() { adders[3] = readKind(ctx, a, rbac.KindRoleBinding, "rolebindings", a.policy.AddRoleBinding) },
	}, func(readOne func()) { readOne() })
	for _, add := range adders {
		add()
	}
	return a.policy
}

// readKind lists a kind everywhere, or else in the examined namespace, and returns what adds it to the policy.
func readKind[T any](ctx context.Context, a *authorizer, kind, plural string, add func(*T)) func() {
	resource, namespace := rbacv1.SchemeGroupVersion.WithResource(plural), ""
	objects, err := items[T](ctx, a.Session, apiclient.List(resource, namespace))
	if err != nil && (kind == rbac.KindRole || kind == rbac.KindRoleBinding) {
		namespace = a.Namespace
		objects, err = items[T](ctx, a.Session, apiclient.List(resource, namespace))
	}
	return func() {
		for i := range objects {
			add(&objects[i])
		}
		if err == nil {
			a.policy.MarkListed(kind, namespace)
		}
	}
}
