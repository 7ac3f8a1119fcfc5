package lab

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// Backend is a service that the apiserver calls, which starts healthy so that the apiserver can start.
type Backend struct {
	Delay Knob
	Down  atomic.Bool
}

func (b *Backend) serve(ctx context.Context) error {
	Sleep(ctx, b.Delay.Get())
	if b.Down.Load() {
		return errors.New("the backend is down")
	}
	return nil
}

func (l *Lab) backendConfig(handler http.Handler) string {
	return l.Kubeconfig(Client{Server: l.Serve(handler), CA: l.CA.PEM})
}

const namedToken = "user:"

// TokenOf makes a token that TokenWebhook takes for a chosen user.
func TokenOf(user string, groups ...string) string {
	return namedToken + strings.Join(append([]string{user}, groups...), ",")
}

// TokenWebhook accepts those of TokenOf, and any other token as the user "ana". Call it before Start.
func (l *Lab) TokenWebhook() *Backend {
	b := &Backend{}
	authenticate := func(ctx context.Context, review *authenticationv1.TokenReview) error {
		user := authenticationv1.UserInfo{Username: "ana"}
		if list, named := strings.CutPrefix(review.Spec.Token, namedToken); named {
			names := strings.Split(list, ",")
			user = authenticationv1.UserInfo{Username: names[0], Groups: names[1:]}
		}
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: user}
		return b.serve(ctx)
	}
	l.Flag("authentication-token-webhook-version", "v1")
	l.Flag("authentication-token-webhook-config-file", l.backendConfig(Reviewer(authenticate)))
	return b
}

// AuthorizationWebhook allows everything to the group "staff". Modes orders the authorizers. Call it before Start.
func (l *Lab) AuthorizationWebhook(modes string) *Backend {
	b := &Backend{}
	l.Flag("authorization-mode", modes)
	l.Flag("authorization-webhook-version", "v1")
	l.Flag("authorization-webhook-config-file",
		l.backendConfig(Reviewer(func(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
			for _, group := range review.Spec.Groups {
				review.Status.Allowed = review.Status.Allowed || group == "staff"
			}
			return b.serve(ctx)
		})))
	return b
}

// AuditEverything is a policy's rules for the metadata of every request but the apiserver's own.
const AuditEverything = `rules: [{level: None, users: ["system:apiserver"]}, {level: Metadata}]`

func (l *Lab) auditPolicy(rules string) {
	l.Flag("audit-policy-file", l.File("audit-*.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\n"+rules))
}

// AuditWebhook receives audit events in the given mode. Call it before Start.
func (l *Lab) AuditWebhook(mode, rules string) *Backend {
	b := &Backend{}
	l.auditPolicy(rules)
	l.Flag("audit-webhook-mode", mode)
	l.Flag("audit-webhook-initial-backoff", "1ms")
	l.Flag("audit-webhook-config-file", l.backendConfig(Reviewer(func(ctx context.Context, _ *json.RawMessage) error { return b.serve(ctx) })))
	return b
}

// AuditLog writes an audit log and returns its path. Call it before Start.
func (l *Lab) AuditLog(rules string) string {
	path := l.File("audit-*.log", "")
	l.auditPolicy(rules)
	l.Flag("audit-log-path", path)
	return path
}
