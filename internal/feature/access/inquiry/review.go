package inquiry

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/identity"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
)

const (
	reviewAPI = "/apis/authorization.k8s.io/v1/"
	// Enough to hide a distant server's round trip, and few enough to share a priority level.
	reviewsAtOnce = 16
	// A batch ends after so many failures: the server is shedding load, or its authorizer is down.
	failuresTolerated = 16
)

type verdict = authorizationv1.SubjectAccessReviewStatus

// review puts one question to the server's authorizers.
func (s *Inquirer) review(ctx context.Context, q rbac.Question) (verdict, error) {
	if !s.throughCaller.Load() {
		got, err := s.send(ctx, selfAccessReview(q))
		if !refusesImpersonation(err) {
			return got, err
		}
		s.throughCaller.Store(true)
	}
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: s.identity.Username, UID: s.identity.UID, Groups: s.identity.Groups, Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range s.identity.Extra {
		spec.Extra[key] = values
	}
	spec.ResourceAttributes, spec.NonResourceAttributes = attributes(q)
	got, err := s.send(ctx, apiclient.Post(reviewAPI+"subjectaccessreviews", authorizationv1.SubjectAccessReview{Spec: spec}).Caller())
	if err != nil && isForbidden(err) {
		err = fmt.Errorf("you may neither send a review as %s nor create subjectaccessreviews. "+
			"That is no denial of the request itself, which may pass", s.identity.Username)
	}
	return got, err
}

func refusesImpersonation(err error) bool {
	if err == nil {
		return false
	}
	fault, _ := classify.Message(err.Error())
	return fault.Kind == classify.ImpersonationForbidden
}

func (s *Inquirer) send(ctx context.Context, accessReview apiclient.Request) (verdict, error) {
	answer, err := apiclient.Decode[authorizationv1.SubjectAccessReview](s.do(ctx, accessReview))
	return redact.All(s.cluster.Client().Redactor(), answer.Status), err
}

func selfAccessReview(q rbac.Question) apiclient.Request {
	var review authorizationv1.SelfSubjectAccessReview
	review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes = attributes(q)
	return apiclient.Post(reviewAPI+"selfsubjectaccessreviews", review)
}

func attributes(q rbac.Question) (*authorizationv1.ResourceAttributes, *authorizationv1.NonResourceAttributes) {
	if q.URL != "" {
		return nil, &authorizationv1.NonResourceAttributes{Verb: q.Verb, Path: q.URL}
	}
	return &authorizationv1.ResourceAttributes{
		Verb: q.Verb, Group: q.APIGroup, Resource: q.Resource, Subresource: q.Subresource, Name: q.Name, Namespace: q.Namespace,
	}, nil
}

// noVerdict is the answer when the deciding review has failed: it still says who the user is.
func (s *Inquirer) noVerdict(err error) access.Access {
	answer := access.NewAccess(s.header())
	answer.Error = "the authorizer gave no verdict: " + err.Error()
	if s.identity.Username == identity.Anonymous && s.identity.ImpersonatedBy == nil {
		answer.Error = "no credential reached the server, and " + identity.Anonymous + " may not ask what it can do"
	}
	return answer
}

// inBatch runs ask for 0 to n-1, a few at once. It returns the first failure, after which some may not have run.
func inBatch(ctx context.Context, n int, ask func(i int) error) error {
	var (
		group    errgroup.Group
		failures atomic.Int32
	)
	group.SetLimit(reviewsAtOnce)
	for i := 0; i < n && failures.Load() < failuresTolerated; i++ {
		group.Go(func() error {
			if ctx.Err() != nil {
				return errors.New("stopped waiting; a longer --timeout gets more")
			}
			err := ask(i)
			if err != nil {
				failures.Add(1)
			}
			return err
		})
	}
	return group.Wait()
}

// reviewAll returns a verdict for each question, or nil for one that got none.
func (s *Inquirer) reviewAll(ctx context.Context, questions []rbac.Question) ([]*verdict, error) {
	verdicts := make([]*verdict, len(questions))
	return verdicts, inBatch(ctx, len(questions), func(i int) error {
		got, err := s.review(ctx, questions[i])
		if err == nil && !got.Allowed && !got.Denied && got.EvaluationError != "" {
			err = errors.New(got.EvaluationError)
		}
		if err == nil {
			verdicts[i] = &got
		}
		return err
	})
}

// ruleList is the answer to a rules review.
type ruleList struct {
	rules rbac.Rules
	// complete is true when the rules are all that the authorizers go by.
	complete bool
	// problem is the server's complaint, such as a missing role, or why the review failed.
	problem string
}

// reviewRules lists the user's rules in a namespace, or for the empty one the cluster-wide rules.
func (s *Inquirer) reviewRules(ctx context.Context, namespace string) (ruleList, error) {
	if s.identity.IsMaster() {
		// The group is allowed before any authorizer that can list rules is asked.
		if got, _ := s.review(ctx, rbac.Anything.In(namespace)); got.Allowed {
			return ruleList{rules: rbac.Everything(), complete: true}, nil
		}
	}
	if namespace == "" {
		// The review insists on a namespace, and one that does not exist has no RoleBindings.
		namespace = "reqpath-none-" + rand.String(12)
	}
	request := apiclient.Post(reviewAPI+"selfsubjectrulesreviews",
		authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace}})
	answer, err := apiclient.Decode[authorizationv1.SelfSubjectRulesReview](s.do(ctx, request))
	if err != nil {
		return ruleList{problem: whyFailed(err)}, err
	}
	return ruleList{rbac.ReviewedRules(answer.Status), !answer.Status.Incomplete, redact.Text(answer.Status.EvaluationError)}, nil
}
