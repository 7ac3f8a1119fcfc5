// Package inquiry asks a cluster what whoami-can and who-can need to know.
package inquiry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/identity"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Options is what the command line says about where and as whom to ask.
type Options struct {
	// Namespace is the current one, also with AllNamespaces. NamespaceGiven is true for -n.
	Namespace                     string
	NamespaceGiven, AllNamespaces bool
	// OtherNamespaces are those of the kubeconfig's contexts, for a user who may not list namespaces.
	OtherNamespaces []string
	As              rest.ImpersonationConfig
	// Progress is told of each step that may take a while.
	Progress func(step string)
}

// Inquirer is one run of a command, by a user whom the server has recognised.
type Inquirer struct {
	Options
	cluster  *session.Session
	identity rbac.Identity
	// release is read only where it matters.
	release rbac.Release
	// throughCaller is true when no review may be sent as the impersonated user, so that the caller asks about it.
	throughCaller atomic.Bool

	mu           sync.Mutex
	unread       []access.Unread
	hints, notes []string
}

// RejectedError is a 401, and its explanation.
type RejectedError struct{ identity.Rejection }

func (e *RejectedError) Error() string { return e.Summary }

// Open finds out who the user is. It sends one request before any other, so that a bad credential is presented once.
func Open(ctx context.Context, cluster *session.Session, credential evidence.Credential, options Options) (*Inquirer, error) {
	if plugin := credential.Plugin; plugin != nil && (plugin.Error != "" || plugin.Pending) {
		if fault, _ := classify.Message(plugin.Error); fault.Kind == classify.CredentialPlugin && fault.Refusal {
			return nil, errors.New(fault.Summary)
		}
		return nil, fmt.Errorf("credential plugin %s: %s", plugin.Command, cmp.Or(plugin.Error, "no answer after "+text.Duration(plugin.Elapsed)))
	}
	s := &Inquirer{Options: options, cluster: cluster}
	s.Progress("asking the server who you are")
	caller, err := s.whoIs(ctx, credential, selfReview().Caller())
	if err != nil {
		return nil, err
	}
	s.identity = describeCredential(credential, caller)
	if options.As.UserName != "" {
		s.identity.ImpersonatedBy = &caller
		s.identity.User, err = s.whoIs(ctx, credential, selfReview())
	}
	return s, err
}

// do sends outside a run's budget and queue, since inBatch bounds what is sent at once.
func (s *Inquirer) do(ctx context.Context, request apiclient.Request) apiclient.Response {
	p := sender.URL(evidence.ProbeLookup, request)
	p.Urgent = true
	return s.cluster.Send(ctx, p)
}

func selfReview() apiclient.Request {
	return apiclient.Post("/apis/authentication.k8s.io/v1/selfsubjectreviews", authenticationv1.SelfSubjectReview{})
}

func (s *Inquirer) whoIs(ctx context.Context, credential evidence.Credential, request apiclient.Request) (rbac.User, error) {
	response := s.do(ctx, request)
	review, err := apiclient.Decode[authenticationv1.SelfSubjectReview](response)
	switch {
	case err == nil:
		return userOf(review.Status.UserInfo), nil
	case !response.Answered():
		return rbac.User{}, fmt.Errorf("cannot use %s: %w; `kubectl reqpath diagnose` says why", s.cluster.Client().Server(), err)
	case response.Code == http.StatusUnauthorized:
		return rbac.User{}, &RejectedError{identity.WhyRejected(credential, response.Exchange)}
	}

	fault, _ := classify.Message(response.Message)
	switch {
	case fault.Kind == classify.ImpersonationForbidden && !s.mayActAs(ctx):
		return rbac.User{}, fmt.Errorf("--as is refused: %w", err)
	case !request.AsCaller:
		s.throughCaller.Store(response.Code == http.StatusForbidden && fault.Kind != classify.ImpersonationForbidden)
		s.note("the server would not describe %s, so its groups are taken from the flags", s.As.UserName)
		return impersonated(s.As), nil
	case fault.Kind == classify.Anonymous:
		return impersonated(rest.ImpersonationConfig{UserName: identity.Anonymous}), nil
	}
	s.noteUnread("your identity", err)
	user := rbac.User{Groups: []string{}}
	if fault.Kind == classify.Forbidden {
		user.Username = fault.Culprit
	}
	return user, nil
}

// mayActAs reports whether constrained impersonation lets the caller be the user of --as, if only for other requests than reviews.
func (s *Inquirer) mayActAs(ctx context.Context) bool {
	return slices.ContainsFunc(rbac.ActingAs(impersonated(s.As)), func(q rbac.Question) bool {
		got, _ := s.send(ctx, selfAccessReview(q).Caller())
		return got.Allowed
	})
}

// readRelease goes by the version that the server emulates, since feature gates do.
func (s *Inquirer) readRelease(ctx context.Context) {
	info, _ := apiclient.Decode[version.Info](s.do(ctx, apiclient.Get("/version").Caller()))
	minor, _ := strconv.Atoi(strings.TrimSuffix(cmp.Or(info.EmulationMinor, info.Minor), "+"))
	s.release = rbac.Release(minor)
}

func userOf(info authenticationv1.UserInfo) rbac.User {
	user := rbac.User{Username: info.Username, UID: info.UID, Groups: append([]string{}, info.Groups...), Extra: map[string][]string{}}
	for key, values := range info.Extra {
		user.Extra[key] = append([]string{}, values...)
	}
	return user
}

// impersonated adds the groups that the server's impersonation filter adds.
func impersonated(as rest.ImpersonationConfig) rbac.User {
	const authenticated, unauthenticated = "system:authenticated", "system:unauthenticated"
	user := rbac.User{Username: as.UserName, UID: as.UID, Groups: slices.Clone(as.Groups), Extra: as.Extra}
	if namespace := user.Subject().Namespace; namespace != "" && len(as.Groups) == 0 {
		user.Groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace}
	}
	switch {
	case slices.Contains(user.Groups, unauthenticated):
	case user.Username == identity.Anonymous:
		user.Groups = append(user.Groups, unauthenticated)
	case !slices.Contains(user.Groups, authenticated):
		user.Groups = append(user.Groups, authenticated)
	}
	return user
}

func describeCredential(credential evidence.Credential, owner rbac.User) rbac.Identity {
	described := rbac.Identity{User: owner, Method: identity.Method(credential), Expires: identity.Expiry(credential)}
	if !described.Expires.IsZero() {
		described.ExpiresInSeconds = int64(time.Until(described.Expires).Seconds())
	}
	if credential.Plugin != nil {
		described.Plugin = credential.Plugin.Command
	}
	if owner.Username == identity.Anonymous {
		described.Method = "anonymous"
	}
	return described
}

// discover never fails: without discovery, questions are asked as typed.
func (s *Inquirer) discover(ctx context.Context) *rbac.API {
	served, err := apiclient.Discover(ctx, s.do)
	if err == nil && len(served.Resources) == 0 {
		err = errors.New("the server does not offer aggregated discovery")
	}
	if err != nil {
		s.noteUnread("API discovery", err)
	}
	return rbac.NewAPI(served)
}

// resolve makes the question that the server would ask.
func (s *Inquirer) resolve(ctx context.Context, typed rbac.Typed) (rbac.Question, *rbac.API) {
	typed.Namespace, typed.NamespaceGiven = s.scope(), s.NamespaceGiven && !s.AllNamespaces
	api := rbac.NewAPI(nil)
	if !strings.HasPrefix(typed.Target, "/") {
		api = s.discover(ctx)
	}
	resolved := api.Resolve(typed)
	s.hints, s.notes = resolved.Hints, append(s.notes, resolved.Notes...)
	if resolved.Question.DependsOnRelease() {
		s.readRelease(ctx)
	}
	return resolved.Question, api
}

// scope is the namespace that was asked about, or empty for all.
func (s *Inquirer) scope() string {
	if s.AllNamespaces {
		return ""
	}
	return s.Namespace
}

func (s *Inquirer) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

func (s *Inquirer) noteUnread(what string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread = append(s.unread, access.Unread{What: what, Why: whyFailed(err)})
}

func isForbidden(err error) bool {
	fault, _ := classify.Message(err.Error())
	return fault.Kind == classify.Forbidden || fault.Kind == classify.Anonymous
}

// whyFailed shortens RBAC's refusal, which only repeats the request.
func whyFailed(err error) string {
	if isForbidden(err) || refusesImpersonation(err) {
		return "forbidden"
	}
	const longestReason = 300
	return text.Shorten(err.Error(), longestReason)
}

func (s *Inquirer) header() access.Header {
	slices.SortFunc(s.unread, func(a, b access.Unread) int { return cmp.Compare(a.What, b.What) })
	return access.Header{
		Identity: s.identity, Namespace: s.scope(), AllNamespaces: s.AllNamespaces, Unread: s.unread, Hints: s.hints, Notes: s.notes,
	}
}

// inParallel runs the steps at once, and waits for all.
func inParallel(steps ...func()) {
	var wg sync.WaitGroup
	for _, step := range steps {
		wg.Go(step)
	}
	wg.Wait()
}
