package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func authnRules() []rule {
	authn := stages{stage.Authn}
	const hidden = "The token or client certificate has expired or belongs to another cluster; " +
		"on EKS, the IAM role may have no access entry. " +
		"Only the apiserver's log gives the reason."
	unauthorized := func(traits trait, cues ...string) rule {
		return rule{
			cues: cues, kind: Unauthorized, stages: authn, traits: traits,
			summary: "the server did not accept the credential", meaning: hidden,
			variants: []rule{
				{
					near: aggregatedGroup, stages: stages{stage.Aggregation, stage.Authn}, summary: "the credential was refused on the way to {group}",
					meaning: "If other commands work, it is that aggregated server which rejects the apiserver's front-proxy certificate.",
					next:    []string{authWhoami, listAPIService},
				}, {
					near: `You must be logged in to the server`, stages: stages{stage.Authn, stage.Aggregation},
					meaning: hidden + " If whoami works, an aggregated API rejects the apiserver instead.", next: []string{authWhoami, diagnose},
				},
			},
		}
	}
	rejected := func(reason, what, meaning string) rule {
		return rule{then: `.*(?:` + reason + `)`, summary: "the apiserver rejected " + what, meaning: meaning}
	}
	unreachable := rule{
		cues: []string{"Failed to make webhook authenticator request", "oidc authenticator: initializing", "oidc: authenticator not initialized"},
		kind: AuthenticatorError, stages: authn, summary: "the apiserver could not ask its token webhook or OIDC issuer",
		meaning: "Good tokens get 401 until that service answers again.", next: measureTraffic,
	}
	return []rule{
		{
			cues: []string{"Unable to authenticate the request"}, kind: Unauthorized, stages: authn,
			summary: "the apiserver rejected a client's credential",
			meaning: "No authenticator knew it: a token from another cluster or issuer, or one whose claims fail a rule, such as email_verified.",
			next:    measureTraffic,
			variants: []rule{
				rejected(`x509: certificate has expired`, "an expired client certificate",
					"Some client, often a kubelet or a controller, needs its certificate renewed. TLS lets it in, and authentication refuses it."),
				unreachable.when(`.*(?:Post "|authenticator not initialized|fetching keys|an error on the server|deadline exceeded)`),
				rejected(`cryptographic primitive|failed to verify (?:id token )?signature|no keys found`, "a token whose signature it cannot verify",
					"The token is from another cluster or an old key, or the control plane's nodes hold different service account keys."),
				rejected(`audience`, "a token meant for another audience", "Its aud must be among --api-audiences, or be the OIDC client's id."),
				rejected(`not valid yet|before the nbf|issued in the future`, "a token that is not yet valid",
					"The clocks of its issuer and this apiserver disagree."),
				rejected(`email not verified|claim .*not present|required claim`, "an OIDC token for its claims",
					"The token is sound, but lacks a claim that the apiserver's OIDC settings require, such as email_verified."),
				rejected(`x509: `, "a client certificate from another CA", "Some client still uses the certificate of an earlier or another cluster."),
				rejected(`expired|Expiry`, "an expired token", "Some client read its token once, and does not reload it."),
				rejected(`invalidated|not found|does not match claim`, "the token of a deleted pod, Secret or ServiceAccount",
					"Some client outlived the object that its token is bound to."),
			},
		},
		unreachable,
		unauthorized(0, "You must be logged in to the server", "the server has asked for the client to provide credentials"),
		unauthorized(vague|common, statusCues(401, "Unauthorized", "invalid bearer token")...),
	}
}

func authzRules() []rule {
	authz := stages{stage.Authz}
	const (
		undecided = "an authorizer failed, so the request was neither allowed nor denied"
		scope     = `(?: in API group <group>)?(?: in (?:the namespace|project) <namespace>)?`
		request   = "{verb} {target}[.{group}][/{subresource}][ in namespace {namespace}]"
		asked     = "{verb} {target}[.{group}] [--subresource {subresource}] [-n {namespace}]"
	)
	return []rule{
		{
			cues: []string{"User "},
			then: `<user> cannot (?P<verb>[\w:*-]+) (?:path <target>|all (?P<target>[a-z][\w.-]*) in the cluster|` +
				`resource "?(?P<target>[\w.*-]+)(?:/(?P<subresource>[^\s"]+))?"?|` +
				`(?P<target>[a-z][\w.-]*)(?:/(?P<subresource>[\w-]+))?(?: at the cluster scope| in (?:the namespace|project) <namespace>))` + scope,
			kind: Forbidden, stages: authz, traits: refusal, culprit: "{user}",
			summary: "{user} may not " + request,
			meaning: "No role binding grants this to that user or its groups. Check that it is the identity you meant, " +
				"that its token carries the groups you expect, and that the binding names the right namespace.",
			next: []string{"kubectl reqpath whoami-can " + asked + " --as {user}", "kubectl reqpath who-can " + asked},
			variants: []rule{
				{
					near: `User "?system:anonymous"? cannot.*` + aggregatedGroup, kind: Anonymous,
					stages:  stages{stage.Aggregation, stage.Authn, stage.Authz},
					summary: "the server behind {group} took the request for anonymous",
					meaning: "If other commands work, it does not trust the apiserver's front-proxy certificate, or the apiserver has none.",
					next:    []string{authWhoami, listAPIService},
				}, {
					near: `User "?system:anonymous"? cannot`, kind: Anonymous, stages: stages{stage.Authn, stage.Authz},
					summary: "the request carried no credential, and system:anonymous may not " + request,
					meaning: "The kubeconfig's user is empty, or a proxy that ends TLS dropped the client certificate. Granting more is not the fix.",
					next:    []string{authWhoami, viewConfig},
				}, {
					near: ` cannot impersonate`, kind: ImpersonationForbidden,
					meaning: "The caller needs the impersonate verb on each user, group and extra that it acts as.",
				}, {
					then:    `.*requires one of \["?(?P<permission>[\w.]+)`,
					meaning: "On GKE either RBAC or Cloud IAM may allow it, and neither does.",
					summary: "{user} may not " + request + ", and lacks the IAM permission {permission}",
				}, {
					then:    `.*(?:does not have access to the resource in Azure|Update role assignment)`,
					meaning: "This AKS cluster uses Azure RBAC: the identity needs a role assignment, which takes some minutes to apply.",
				},
				{then: `.*GKE Warden authz`, meaning: "GKE Autopilot manages this namespace or resource, and no binding overrides that."}, {
					then:    `.*RBAC: .*role\.rbac\.authorization\.k8s\.io <role> not found`,
					summary: "{user} may not " + request + ", and is bound to the missing role {role}",
					meaning: "A binding refers to a role that does not exist, so it grants nothing.",
				},
				{near: `User "?arn:aws`, meaning: "EKS knows this IAM identity, but no access policy or role binding grants it this."}, {
					near:    `User "?system:node:`,
					meaning: "A kubelet may read only what its own pods use. This is usual just after a pod or the Node is deleted.",
				},
			},
		}, {
			cues: []string{"is attempting to grant RBAC permissions not currently held", "attempt to grant extra privileges"},
			near: `(?:user <user> \(groups|attempt)`,
			kind: Escalation, stages: authz, traits: refusal, culprit: "{user}",
			summary: "the user[ {user}] may not grant permissions that it does not hold",
			meaning: "To write a role or binding, the caller must hold every rule in it, or have the escalate or bind verb.",
			next:    []string{"kubectl reqpath whoami-can [--as {user}]"},
		}, {
			cues: []string{"Forbidden (user="},
			then: `(?P<user>[^,]+), verb=(?P<verb>\w+), resource=(?P<target>\w+), subresource\S*=\[?(?P<subresource>\w*)`,
			kind: Forbidden, stages: authz, traits: refusal, culprit: "{user}",
			summary: "the kubelet does not let {user} " + request,
			meaning: "That user, often the apiserver's own, needs a binding to a role such as system:kubelet-api-admin.",
			next:    []string{"kubectl reqpath who-can " + asked},
		}, {
			cues: []string{"Internal Server Error: "}, then: `"/[^"]*": `,
			kind: AuthorizerError, stages: authz, summary: undecided,
			meaning: "The authorization webhook is down. Requests that RBAC allows before it is asked still work.",
			variants: []rule{
				auditRefused.when(`failed to (?:store|create) audit event`),
				{
					near: aggregatedGroup, stages: stages{stage.Aggregation, stage.Authz},
					summary: "the server behind {group} could not check the caller's permissions",
					meaning: "An aggregated server asks the apiserver to authorize, for which it needs a route back and the system:auth-delegator role.",
					next:    []string{listAPIService},
				},
			},
		}, {
			cues: []string{"Failed to make webhook authorizer request", "Authorization error (user="}, kind: AuthorizerError, stages: authz,
			summary: undecided,
			meaning: "The service that decides, a webhook or for a kubelet the apiserver, did not answer.",
		}, {
			cues: []string{"GKE Warden authz"}, kind: GatewayRefused, stages: authz, traits: refusal, culprit: "GKE Warden",
			summary: "GKE Autopilot refused the request", meaning: "It manages this namespace or resource, and no binding overrides that.",
			next: []string{whoami},
		},
	}
}
