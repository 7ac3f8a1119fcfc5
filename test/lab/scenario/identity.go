package scenario

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

func withToken(l *lab.Lab, token string) { l.Client.Pair, l.Client.Token = lab.KeyPair{}, token }

func expiredJWT() string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss":"https://login.example.com","sub":"ana","aud":"lab","exp":%d}`, time.Now().Add(-3*time.Hour).Unix())
	return encode([]byte(`{"alg":"ES256"}`)) + "." + encode(claims) + "." + encode([]byte("signature"))
}

func slowTokenWebhook(become func(*lab.Lab)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		webhook := l.TokenWebhook()
		become(l.Start())
		withToken(l, "opaque-token")
		webhook.Delay.Set(slow)
	}
}

func authorizer(modes string, become func(*lab.Lab), spoil func(*lab.Backend)) func(*lab.Lab) {
	return func(l *lab.Lab) {
		webhook := l.AuthorizationWebhook(modes)
		become(l.Start())
		spoil(webhook)
	}
}

func staff(l *lab.Lab)     { l.Client = l.User("ana", "staff") }
func admin(*lab.Lab)       {}
func delay(b *lab.Backend) { b.Delay.Set(slow) }
func down(b *lab.Backend)  { b.Down.Store(true) }

var identity = []Scenario{
	{
		Name: "expired-client-certificate", Core: true, Cause: Finding{"credential-rejected", stage.Authn, "client certificate"},
		Says: []string{"expired 3 days ago"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) { l.Start().Client.Pair = l.CA.Issue(lab.Expired, "ana") },
	},
	{
		Name: "foreign-client-certificate", Cause: Finding{"credential-rejected", stage.Authn, "client certificate"},
		Says: []string{"a CA that the server does not ask for"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) { l.Start().Client.Pair = l.NewAuthority("other-ca").Issue(lab.Validity{}, "ana") },
	},
	{
		Name: "expired-token", Cause: Finding{"credential-rejected", stage.Authn, "OIDC token"}, Says: []string{"expired 3 hours ago"},
		Refused: createConfigMap,
		Stage:   func(l *lab.Lab) { withToken(l.Start(), expiredJWT()) },
	},
	{
		Name: "anonymous", Cause: Finding{"anonymous", stage.Authn, "system:anonymous"}, Says: []string{"no credentials were sent"},
		Stage: func(l *lab.Lab) { withToken(l.Start(), "") },
	},
	{
		Name: "gateway-drops-certificate", Cause: Finding{"anonymous", stage.Authn, "system:anonymous"},
		Says: []string{"never saw your client certificate"}, Refused: createConfigMap,
		Stage: func(l *lab.Lab) {
			l.Gateway(lab.Client{Server: l.Start().Client.Server, CA: l.CA.PEM}, func(http.ResponseWriter, *http.Request) bool { return false })
		},
	},
	{Name: "slow-token-webhook", Cause: Finding{"authn-slow", stage.Authn, "token webhook"}, Stage: slowTokenWebhook(operator)},
	{Name: "slow-token-webhook-as-developer", Cause: Finding{"authn-slow", stage.Authn, "token webhook"}, Stage: slowTokenWebhook(developer)},
	{
		Name: "dead-token-webhook", Refused: createConfigMap, Cause: Finding{"authenticator-failing", stage.Authn, "token webhook"},
		Stage: func(l *lab.Lab) {
			down(l.TokenWebhook())
			withToken(l.Start(), "opaque-token")
		},
	},
	{
		Name: "slow-authorizer", Cause: Finding{"authz-slow", stage.Authz, "authorization webhook"},
		Stage: authorizer("Webhook,RBAC", staff, delay),
	},
	{
		Name: "slow-authorizer-as-admin", Cause: Finding{"authz-slow", stage.Authz, "authorization webhook"},
		Stage: authorizer("RBAC,Webhook", admin, delay),
	},
	{
		Name: "slow-uncached-authorizer-as-developer", Cause: Finding{"authz-slow", stage.Authz, "authorization webhook"},
		Stage: then(uncachedAuthorizer, authorizer("Webhook,RBAC", developer, delay)),
	},
	{
		Name: "dead-authorizer", Cause: Finding{"authorizer-failing", stage.Authz, "authorization webhook"}, Refused: createConfigMap,
		Stage: authorizer("RBAC,Webhook", staff, down),
	},
	{
		Name: "hung-authorizer", Args: []string{"--timeout=15s"}, Cause: Finding{"authz-slow", stage.Authz, "authorization webhook"},
		Stage: authorizer("RBAC,Webhook", staff, func(b *lab.Backend) { b.Delay.Set(time.Hour) }),
	},
	{
		// Only /readyz gets past the 429s, and it alone cannot tell the authorizer from etcd.
		Name: "throttled-beside-a-slow-authorizer", Cause: Finding{"throttled", stage.FlowControl, ""},
		Also: []Finding{{Check: "time-unattributed"}}, NeverSays: []string{"a symptom of"},
		Stage: tokenUser(uncachedAuthorizer, func(l *lab.Lab) {
			webhook := l.AuthorizationWebhook("Webhook,RBAC")
			oneSeat(l, Rejecting)
			developer(l)
			FillSeat(l, 2, time.Minute)
			delay(webhook)
		}),
	},
	{
		Name: "dead-authorizer-as-admin", Cause: Finding{"authorizer-failing", stage.Authz, "authorization webhook"},
		Stage: authorizer("RBAC,Webhook", admin, down),
	},
	{
		Name: "impersonation-denied", Args: []string{"--as=bo"}, Cause: Finding{"impersonation-denied", stage.Authz, ""},
		Refused: append([]string{"--as=bo"}, createConfigMap...),
		Stage:   func(l *lab.Lab) { developer(l.Start()) },
	},
}
