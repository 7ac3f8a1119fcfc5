package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// A webhook before RBAC both adds to it and overrules it, and makes every rules review incomplete.
func TestAccessWithWebhookAuthorizer(t *testing.T) {
	var running, busiest atomic.Int32
	l := lab.New(t)
	url := l.Serve(lab.Reviewer(func(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
		asked := review.Spec.ResourceAttributes
		if asked == nil || strings.HasPrefix(asked.Resource, "selfsubject") {
			return nil
		}
		switch {
		case review.Spec.User == "slow" && asked.Resource != "pods":
			lab.Sleep(ctx, time.Minute)
		case review.Spec.User == "unlucky":
			return errors.New("the policy store is down")
		case review.Spec.User == "ana":
			if now := running.Add(1); now > busiest.Load() {
				busiest.Store(now)
			}
			defer running.Add(-1)
			review.Status.Allowed = asked.Resource == "services" && (asked.Verb == "list" || asked.Verb == "get" && asked.Namespace == "default")
			if asked.Resource == "pods" && asked.Verb == "delete" {
				review.Status.Denied, review.Status.Reason = true, "pods are protected"
			}
		}
		return nil
	}))
	l.Flag("authorization-mode", "Webhook,RBAC")
	l.Flag("authorization-webhook-version", "v1")
	l.Flag("authorization-webhook-config-file", l.Kubeconfig(lab.Client{Server: url, CA: l.CA.PEM}))
	l.Start()
	named := lab.Rule("get", "", "secrets")
	named.ResourceNames = []string{"db"}
	l.Grant("ana", "default", lab.Rule("get,delete", "", "pods"), named)
	l.Grant("slow", "default", lab.Rule("get", "", "pods"))
	ana := l.Kubeconfig(l.User("ana"))

	reqpath(t, ana, "whoami-can").says(t, 0, "pods ns - - - - - - -", "services ns all -", "secrets [db] ns -",
		"rules review is incomplete", "!could not read")
	if most := busiest.Load(); most > 16 {
		t.Errorf("%d reviews ran at once", most)
	}
	reqpath(t, l.Kubeconfig(l.Client), "whoami-can", "-A", "--as", "ana").says(t, 0, "services - all -", "access differs in 1 of",
		"Different in default", "services ns all -")
	reqpath(t, ana, "whoami-can", "list", "services").says(t, 0, "another authorizer")
	reqpath(t, ana, "whoami-can", "delete", "pods").says(t, 1, "pods are protected", "no RBAC rule can allow it", "!kind: Role")

	for i := range 20 {
		l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: team-%d}}`, i))
	}
	reqpath(t, l.Kubeconfig(l.Client), "whoami-can", "-A", "--as", "ana").
		says(t, 0, "access differs in 1 of 24", "pods ns - - - - - - -", "secrets [db] ns", "only what RBAC adds in each was reviewed")

	reqpath(t, l.Kubeconfig(l.User("slow")), "whoami-can", "--timeout", "2s").says(t, 0, "as far as is known", "pods ns ",
		"secrets ? ? ?", "could not read")

	// A no from an authorizer that failed is not the user's lack of a role.
	reqpath(t, l.Kubeconfig(l.User("unlucky")), "whoami-can", "get", "pods").says(t, 1, "perhaps only because an authorizer failed",
		"the policy store is down")
}
