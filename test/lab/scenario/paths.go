package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// tokenUser starts the lab for a user with a bearer token, which a gateway passes on.
func tokenUser(steps ...func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		l.TokenWebhook()
		then(steps...)(l)
		withToken(l, "opaque-token")
	}
}

func nginx(gateway lab.Nginx) func(*lab.Lab) { return func(l *lab.Lab) { l.BehindNginx(gateway) } }

// balanceOverThree adds two apiservers, and has nginx give each request to the next.
func balanceOverThree(l *lab.Lab) {
	l.AddAPIServer()
	l.AddAPIServer()
	l.BehindNginx(lab.Nginx{})
}

// freezeInFurtherTries freezes the link while the further tries at a Pod are in flight. The webhook only gives the cue.
func freezeInFurtherTries(become func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		freeze := &lab.Freeze{For: slow}
		var calls atomic.Int64
		validator(lab.Webhook{Observe: func(context.Context, *admissionv1.AdmissionRequest) {
			if calls.Add(1) == 3 {
				freeze.Begin()
			}
		}})(l)
		become(l)
		l.Link(freeze.Delay)
	}
}

// freezeWithoutWebhooks takes its cue from a gateway instead.
func freezeWithoutWebhooks(l *lab.Lab) {
	freeze := &lab.Freeze{For: slow}
	var creates atomic.Int64
	developer(l.Start())
	l.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/pods") && creates.Add(1) == 5 {
			freeze.Begin()
		}
		return false
	})
	l.Link(freeze.Delay)
}

// audited gives a slow answer an innocent audit backend to be blamed on.
func audited(l *lab.Lab) { l.AuditLog(lab.AuditEverything) }

func uncachedAuthorizer(l *lab.Lab) { l.Flag("authorization-webhook-cache-unauthorized-ttl", "1ns") }

func lossy(l *lab.Lab) { l.Link(lab.Lossy(1, slow)) }

func jitteryGateway(l *lab.Lab) {
	l.BehindNginx(lab.Nginx{Backends: []string{l.Relay(lab.Jittery(1, 400*time.Millisecond), l.Address())}})
}

// largeCRD is about 600 kB, and its descriptions are random so that compression leaves half of that.
func largeCRD() string {
	random := rand.New(rand.NewPCG(1, 1))
	var fields strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&fields, "          field%d: {type: string, description: x", i)
		for range 16 {
			fmt.Fprintf(&fields, "%016x", random.Uint64())
		}
		fields.WriteString("}\n")
	}
	return gadgetDefinition + `
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
` + fields.String()
}

// paths put something noisy or misleading between the user and the apiserver.
var paths = []Scenario{
	{Name: "link-freezes-once", BlamesNoStage: true, Stage: freezeInFurtherTries(admin)},
	{Name: "link-freezes-once-as-developer", BlamesNoStage: true, Stage: freezeInFurtherTries(developer)},
	{Name: "link-freezes-once-without-webhooks", BlamesNoStage: true, Stage: freezeWithoutWebhooks},
	{Name: "lossy-link", BlamesNoStage: true, Stage: then(amongFast(lab.Webhook{}), lossy)},
	{Name: "lossy-link-as-developer", BlamesNoStage: true, Stage: then(amongFast(lab.Webhook{}), developer, lossy)},
	{Name: "jittery-gateway-as-developer", BlamesNoStage: true, Stage: tokenUser(amongFast(lab.Webhook{}), developer, jitteryGateway)},
	{Name: "gateway-slow-at-first", BlamesNoStage: true, Stage: tokenUser(start, operator, nginx(lab.Nginx{SlowFirst: 2 * slow}))},
	{
		Name: "gateway-slow-at-first-as-developer", BlamesNoStage: true,
		Stage: tokenUser(start, developer, nginx(lab.Nginx{SlowFirst: 2 * slow})),
	},
	{Name: "gateway-with-slow-bodies", BlamesNoStage: true, Stage: tokenUser(audited, start, operator, nginx(lab.Nginx{SlowBody: slow}))},
	{
		Name: "large-crd-on-a-narrow-link", BlamesNoStage: true, Manifest: largeCRD, Args: []string{"--server-side"},
		Stage: then(audited, start, func(l *lab.Lab) { l.Link(lab.NarrowDownload(200_000)) }),
	},
	{
		Name: "slow-authorizer-behind-gateway-metrics", Cause: Finding{"authz-slow", stage.Authz, "authorization webhook"},
		NeverSays: []string{"2 apiservers seen"},
		Stage:     tokenUser(uncachedAuthorizer, authorizer("Webhook,RBAC", operator, delay), nginx(lab.Nginx{OwnMetrics: true})),
	},
	{Name: "gateway-for-api-only", Stage: tokenUser(amongFast(lab.Webhook{}), operator, nginx(lab.Nginx{OnlyAPI: true}))},
	{
		Name: "dead-webhook-behind-a-gateway-for-api-only", Cause: Finding{"webhook-unreachable", stage.Validating, policy},
		Stage: tokenUser(validator(refusing), operator, nginx(lab.Nginx{OnlyAPI: true})),
	},
	{
		Name: "one-of-three-apiservers-frozen", Args: []string{"--timeout=15s"}, Cause: Finding{Stage: stage.Network},
		Stage: tokenUser(start, operator, func(l *lab.Lab) {
			// It comes last in the balancer's turn, so the run gets its first answer.
			l.BehindNginx(lab.Nginx{Backends: []string{l.AddAPIServer(), l.AddAPIServer(), l.Address()}})
			l.FreezeAPIServer()
		}),
	},
	{
		Name: "slow-etcd-for-one-of-three-apiservers", Cause: Finding{"etcd-slow", stage.Etcd, ""},
		Says: []string{"for 1 of 3 apiservers"},
		Stage: tokenUser(amongFast(lab.Webhook{}), operator, func(l *lab.Lab) {
			l.AddAPIServer()
			link := l.RelayEtcd()
			l.AddAPIServer()
			l.BehindNginx(lab.Nginx{})
			link.Requests.Set(slow)
		}),
	},
	{
		Name: "hung-etcd-for-one-of-three-apiservers", Args: []string{"--timeout=20s"}, Cause: Finding{Stage: stage.Etcd},
		NeverSays: []string{"more fault"},
		Stage: tokenUser(amongFast(lab.Webhook{}), developer, func(l *lab.Lab) {
			l.AddAPIServer()
			link := l.RelayEtcd()
			l.AddAPIServer()
			l.BehindNginx(lab.Nginx{})
			link.Requests.Set(time.Hour)
		}),
	},
	{
		Name: "slow-webhook-behind-three-apiservers", Cause: Finding{"webhook-slow", stage.Validating, policy},
		Says:  []string{"3 apiservers seen"},
		Stage: tokenUser(besideItsTwin(lab.Webhook{Delay: slow}), operator, balanceOverThree),
	},
	{
		Name: "webhook-fails-open-behind-three-apiservers", Cause: Finding{"webhook-failing-open", stage.Validating, policy},
		Stage: tokenUser(validator(failingOpen), operator, balanceOverThree),
	},
}
