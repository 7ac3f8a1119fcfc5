package inquiry

import (
	"cmp"
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
)

// Without -A, a search for the namespaces that would allow a question is optional, and stays small.
const namespacesSearched = 100

// Ask has the authorizer answer one question, and explains the answer. With deep it dry-runs sensitive writes too.
func (s *Inquirer) Ask(ctx context.Context, typed rbac.Typed, deep bool) (access.Access, error) {
	q, api := s.resolve(ctx, typed)
	s.Progress("asking the authorizer")
	got, err := s.review(ctx, q)
	if err != nil {
		return s.noVerdict(err), nil
	}

	var (
		grants []rbac.Grant
		dryRun *access.DryRun
		denial rbac.Denial
	)
	if got.Allowed {
		inParallel(func() { grants = s.explainYes(ctx, q, got) }, func() { dryRun = s.dryRun(ctx, q, api, deep) })
	} else {
		denial = s.explainNo(ctx, q, api, got)
	}
	s.pointToSubstitute(ctx, q, got.Allowed)
	answer := access.NewAccess(s.header())
	answer.Question, answer.Allowed, answer.Reason, answer.EvaluationError = &q, &got.Allowed, got.Reason, got.EvaluationError
	if got.Allowed {
		answer.Grants, answer.DryRun = grants, dryRun
		return answer, nil
	}
	answer.NearMisses = denial.NearMisses()
	for _, allowed := range denial.Elsewhere {
		answer.AllowedIn = append(answer.AllowedIn, allowed.Namespace)
	}
	if !got.Denied && s.identity.Username != "" && len(denial.Policy.Grants(s.identity.User, q)) == 0 {
		answer.Suggestion, err = rbac.Suggest(s.identity.User, q)
	}
	return answer, err
}

// pointToSubstitute notes another permission that lets the user do the same.
func (s *Inquirer) pointToSubstitute(ctx context.Context, q rbac.Question, allowed bool) {
	substitute, exists := s.release.Substitute(q)
	switch {
	case !exists:
	case allowed && substitute.Question == q:
		s.note("%s", substitute.Why)
	case !allowed && substitute.Question != q:
		if got, _ := s.review(ctx, substitute.Question); got.Allowed {
			s.hints = append(s.hints, "it can be done all the same, since this user may "+substitute.Action()+": "+substitute.Why)
		}
	}
}

func (s *Inquirer) explainYes(ctx context.Context, q rbac.Question, got verdict) []rbac.Grant {
	grants := s.readPolicy(ctx, q.Namespace, false).Grants(s.identity.User, q)
	named, found := rbac.GrantInReason(got.Reason, q, nil)
	if found && !slices.ContainsFunc(grants, func(g rbac.Grant) bool { return g.Binding == named.Binding }) {
		// Without the rules, the chain merely ends at the role.
		own, _ := s.reviewRules(ctx, q.Namespace)
		named, _ = rbac.GrantInReason(got.Reason, q, own.rules)
		grants = append(grants, named)
	}
	return grants
}

func (s *Inquirer) explainNo(ctx context.Context, q rbac.Question, api *rbac.API, got verdict) rbac.Denial {
	home := cmp.Or(q.Namespace, s.Namespace)
	policy := s.readPolicy(ctx, home, true)
	denial := rbac.Denial{User: s.identity.User, Question: q, API: api, Policy: policy, Reason: got.Reason}

	partial := slices.ContainsFunc([]string{rbac.KindRole, rbac.KindRoleBinding, rbac.KindClusterRole, rbac.KindClusterRoleBinding},
		func(kind string) bool { return !policy.Listed(kind, "") })
	if !got.Denied && (partial || s.identity.Username == "") {
		own, _ := s.reviewRules(ctx, home)
		denial.Own, denial.OwnNamespace = own.rules, home
	}
	if q.Namespaced && (partial || s.AllNamespaces) {
		denial.Elsewhere = s.allowedElsewhere(ctx, q)
	}

	switch {
	case got.Denied:
		s.note("an authorizer denies this outright, so no RBAC rule can allow it")
	case len(policy.Grants(s.identity.User, q)) > 0:
		s.note("the RBAC objects do allow this: the apiserver has not seen them yet, or does not authorize by RBAC")
	case s.As.UserName != "" && s.identity.Subject().Kind == rbacv1.UserKind && len(s.As.Groups) == 0:
		s.note("--as carries none of the groups that %s gets at login: add them with --as-group", s.As.UserName)
	case s.identity.Subject().Kind == rbacv1.ServiceAccountKind && len(s.As.Groups) > 0:
		s.note("with --as-group, the server leaves out the service account's own groups")
	}
	return denial
}

// allowedElsewhere asks the same question in the other namespaces.
func (s *Inquirer) allowedElsewhere(ctx context.Context, q rbac.Question) []rbac.Allowance {
	s.Progress("asking in other namespaces")
	var questions []rbac.Question
	for _, namespace := range s.knownNamespaces(ctx) {
		if namespace != q.Namespace {
			questions = append(questions, q.In(namespace))
		}
	}
	if !s.AllNamespaces && len(questions) > namespacesSearched {
		s.note("only %d of the %d other namespaces were tried: -A tries them all", namespacesSearched, len(questions))
		questions = questions[:namespacesSearched]
	}
	verdicts, err := s.reviewAll(ctx, questions)
	if err != nil {
		s.noteUnread("the verdicts of some namespaces", err)
	}
	var allowed []rbac.Allowance
	for i, got := range verdicts {
		if got != nil && got.Allowed {
			allowed = append(allowed, rbac.Allowance{Namespace: questions[i].Namespace, Reason: got.Reason})
		}
	}
	return allowed
}

// WhoCan lists the subjects that RBAC allows a question. It reports whether any list of bindings could be read.
func (s *Inquirer) WhoCan(ctx context.Context, typed rbac.Typed) (answer access.Subjects, sawBindings bool) {
	q, _ := s.resolve(ctx, typed)
	anyNamespace, namespace := s.AllNamespaces && q.Namespaced, q.Namespace
	if anyNamespace {
		namespace = s.Namespace
	}
	policy := s.readPolicy(ctx, namespace, anyNamespace)
	s.note("this is what RBAC allows: other authorizers, such as Node, a webhook or a cloud's IAM, may allow more")
	if substitute, exists := s.release.Substitute(q); exists {
		s.note("%s; those who hold that are listed", substitute.Why)
	}
	sawBindings = policy.Listed(rbac.KindClusterRoleBinding, "") || policy.Listed(rbac.KindRoleBinding, namespace)
	return access.NewSubjects(s.header(), q, policy.WhoCan(q, anyNamespace, s.release)), sawBindings
}
