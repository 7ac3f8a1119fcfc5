package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/feature/access/inquiry"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	rbacSeed = 3
	// Each request is put to each of ten users.
	rbacRequests = 100
)

// rbacProperty compares the product with the server's own SubjectAccessReviews.
type rbacProperty struct {
	getAllowsExec bool
	t             *testing.T
	*rbacWorld
	clients     []*session.Session
	matrices    []map[string][]rbac.Row
	yes, copied atomic.Int32
}

// rbacRefusal is a question that was denied, and the RBAC suggested for it.
type rbacRefusal struct {
	user       rest.ImpersonationConfig
	request    rbacRequest
	suggestion string
}

func (s shopLab) randomRBAC(t *testing.T) {
	p := &rbacProperty{t: t, getAllowsExec: s.Minor() < 35, rbacWorld: newRBACWorld(s.Lab, rand.New(rand.NewPCG(rbacSeed, 0)))}
	for i, user := range p.users {
		config := s.RESTConfig(s.Client)
		config.Impersonate = user
		client, err := session.Open(config)
		s.Must(err)
		t.Cleanup(client.Close)
		p.clients, p.matrices = append(p.clients, client), append(p.matrices, map[string][]rbac.Row{})
		for _, namespace := range rbacNamespaces {
			session, err := p.open(i, namespace)
			s.Must(err)
			p.matrices[i][namespace] = session.Matrix(t.Context(), false).Matrix
		}
	}

	refusals := make([][]rbacRefusal, rbacRequests)
	requests := make([]rbacRequest, rbacRequests)
	for i := range requests {
		requests[i] = p.request()
	}
	s.Must(inParallel(rbacRequests, func(i int) (err error) {
		refusals[i], err = p.check(requests[i])
		return err
	}))
	questions, refused := rbacRequests*len(p.users), slices.Concat(refusals...)
	t.Logf("%d questions: %d allowed, %d of them through aggregation; %d refused", questions, p.yes.Load(), p.copied.Load(), len(refused))
	if int(p.yes.Load()) < questions/5 || len(refused) < questions/5 || p.copied.Load() == 0 {
		t.Error("the generated RBAC is too one-sided to show anything")
	}

	s.Must(inParallel(len(refused), func(i int) error { return p.apply(refused[i].suggestion) }))
	p.settle()
	s.Must(inParallel(len(refused), func(i int) error {
		allowed, err := p.serverAllows(refused[i].user, refused[i].request)
		if err == nil && !allowed {
			t.Errorf("%+v is still refused %+v after\n%s", refused[i].user, refused[i].request, refused[i].suggestion)
		}
		return err
	}))
}

func inParallel(n int, step func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return step(i) })
	}
	return group.Wait()
}

func (p *rbacProperty) open(user int, namespace string) (*inquiry.Inquirer, error) {
	return inquiry.Open(p.t.Context(), p.clients[user], evidence.Credential{},
		inquiry.Options{Namespace: namespace, As: p.users[user], Progress: func(string) {}})
}

// check puts one request to every user, and to who-can.
func (p *rbacProperty) check(r rbacRequest) (refused []rbacRefusal, err error) {
	session, err := p.open(0, r.namespace)
	if err != nil {
		return nil, err
	}
	holders, _ := session.WhoCan(p.t.Context(), r.typed())
	for i, user := range p.users {
		want, err := p.serverAllows(user, r)
		if err == nil {
			session, err = p.open(i, r.namespace)
		}
		if err != nil {
			return nil, err
		}
		answer, err := session.Ask(p.t.Context(), r.typed(), false)
		if err != nil || answer.Allowed == nil {
			return nil, fmt.Errorf("%+v: no verdict: %s: %w", r, answer.Error, err)
		}
		listed := slices.ContainsFunc(holders.Subjects, func(s rbac.Subject) bool { return standsFor(s.Ref, answer.Identity.User) })
		if able, err := p.isAble(user, r); err != nil || listed != able {
			p.t.Errorf("%+v, %+v: the server says %t, who-can says %t: %v", user, r, able, listed, err)
		}
		for witness, got := range map[string]bool{
			"the verdict": *answer.Allowed,
			"the chain":   slices.ContainsFunc(answer.Grants, func(g rbac.Grant) bool { return g.Source == rbac.FromObjects }),
			"the matrix":  r.allowedBy(p.matrices[i][r.namespace]),
		} {
			if got != want {
				p.t.Errorf("%+v, %+v: the server says %t, %s says %t", user, r, want, witness, got)
			}
		}
		if want {
			p.checkChains(r, answer)
		} else {
			refused = append(refused, rbacRefusal{user, r, answer.Suggestion})
		}
	}
	return refused, nil
}

// isAble also counts get for an exec, where the release takes that.
func (p *rbacProperty) isAble(user rest.ImpersonationConfig, r rbacRequest) (bool, error) {
	allowed, err := p.serverAllows(user, r)
	if allowed || r.Subresource != "exec" || !p.getAllowsExec {
		return allowed, err
	}
	r.verb = "get"
	return p.serverAllows(user, r)
}

func (p *rbacProperty) checkChains(r rbacRequest, answer access.Access) {
	p.yes.Add(1)
	if slices.ContainsFunc(answer.Grants, func(g rbac.Grant) bool { return len(g.AggregatedFrom) > 0 }) {
		p.copied.Add(1)
	}
	for _, grant := range answer.Grants {
		// A chain from the authorizer's reason means that the objects did not yield the binding that it named.
		if grant.Source != rbac.FromObjects || !standsFor(grant.Subject, answer.Identity.User) || !p.writtenIn(grant) {
			p.t.Errorf("%+v: false chain %+v", r, grant)
		}
	}
}

func standsFor(subject rbac.Ref, user rbac.User) bool {
	switch subject.Kind {
	case rbacv1.GroupKind:
		return slices.Contains(user.Groups, subject.Name)
	case rbacv1.ServiceAccountKind:
		return user.Username == "system:serviceaccount:"+subject.Namespace+":"+subject.Name
	default:
		return user.Username == subject.Name
	}
}

func (p *rbacProperty) serverAllows(user rest.ImpersonationConfig, r rbacRequest) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{User: user.UserName, Groups: append([]string{"system:authenticated"}, user.Groups...)}
	if parts := strings.Split(user.UserName, ":"); len(parts) == 4 {
		spec.Groups = append(spec.Groups, "system:serviceaccounts", "system:serviceaccounts:"+parts[2])
	}
	if r.URL != "" {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: r.verb, Path: r.URL}
	} else {
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: r.verb, Group: r.APIGroup, Resource: r.Resource,
			Subresource: r.Subresource, Name: r.Name}
	}
	if r.Namespaced {
		spec.ResourceAttributes.Namespace = r.namespace
	}
	review, err := p.Admin.AuthorizationV1().SubjectAccessReviews().Create(p.t.Context(),
		&authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

func (p *rbacProperty) apply(suggestion string) error {
	for document := range strings.SplitSeq(strings.TrimPrefix(suggestion, "---\n"), "---\n") {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			return err
		}
		err := p.Admin.RbacV1().RESTClient().Patch("application/apply-patch+yaml").NamespaceIfScoped(object.Namespace, object.Namespace != "").
			Resource(strings.ToLower(object.Kind)+"s").Name(object.Name).
			Param("fieldManager", "lab").Body([]byte(document)).Do(context.Background()).Error()
		if err != nil {
			return fmt.Errorf("%w\n%s", err, suggestion)
		}
	}
	return nil
}

// settle waits until the authorizer has seen every RBAC object written so far: each kind's watch is in order.
func (w *rbacWorld) settle() {
	w.settled++
	user := fmt.Sprint("sentinel-", w.settled)
	w.Grant(user, "", lab.Rule("get", "", "pods"))
	w.Apply(fmt.Sprintf(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s},
 rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
 roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, user))
	w.Eventually("the authorizer has seen the last Role", func(ctx context.Context) bool {
		review, err := w.Admin.AuthorizationV1().SubjectAccessReviews().Create(ctx,
			&authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods", Namespace: "default"},
			}}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed
	})
}
