package classify

import "github.com/reqpath/kubectl-reqpath/internal/stage"

func authnRules() []rule {
	authn := stages{stage.Authn}
	const hidden = "The token or client certificate has expired or belongs to another cluster; on EKS, the IAM role may have no access entry. " +
		"Only the apiserver's log gives the reason."
	unauthorized := func(traits trait, cues ...string) rule {
		return rule{
			cues: cues, kind: Unauthorized, stages: authn, traits: traits,
			summary: "the server did not accept the credential", meaning: hidden, next: []string{diagnose},
			variants: []rule{
				{
					near: aggregatedGroup, stages: stages{stage.Aggregation, stage.Authn}, summary: "the credential was refused on the way to {group}",
					meaning: "If other commands work, it is that aggregated server which rejects the apiserver's front-proxy certificate.",
					next:    []string{"kubectl auth whoami", listAPIService},
				},
				{
					near: `You must be logged in to the server`, stages: stages{stage.Authn, stage.Aggregation},
					meaning: hidden + " If whoami works, an aggregated API rejects the apiserver instead.", next: []string{"kubectl auth whoami", diagnose},
				},
			},
		}
	}
	return []rule{
		{
			cues: []string{"Unable to authenticate the request"}, kind: Unauthorized, stages: authn,
			summary: "the apiserver rejected a client's credential",
			meaning: "No authenticator knew it: a token from another cluster or issuer, or one whose claims fail a rule.", next: []string{diagnoseWindow},
			variants: []rule{
				{
					then: `.*x509: certificate has expired`, summary: "the apiserver rejected an expired client certificate",
					meaning: "Some client, often a kubelet or a controller, needs its certificate renewed. TLS lets it in, and authentication refuses it.",
				},
				{
					then: `.*(?:Post "|authenticator not initialized|fetching keys|an error on the server|deadline exceeded)`, kind: AuthenticatorError,
					summary: "the apiserver could not ask its token webhook or OIDC issuer", meaning: "Good tokens get 401 until that service answers again.",
				},
				{then: `.*x509: `, summary: "the apiserver rejected a client certificate from another CA", meaning: "Some client still uses the certificate of an earlier or another cluster."},
				{then: `.*(?:expired|Expiry)`, summary: "the apiserver rejected an expired token", meaning: "Some client read its token once, and does not reload it."},
				{
					then: `.*(?:invalidated|not found|does not match claim)`, summary: "the apiserver rejected the token of a deleted pod, Secret or ServiceAccount",
					meaning: "Some client outlived the object that its token is bound to.",
				},
			},
		},
		{
			cues: []string{"Failed to make webhook authenticator request", "oidc authenticator: initializing plugin", "oidc: authenticator not initialized"},
			kind: AuthenticatorError, stages: authn, summary: "the apiserver could not ask its token webhook or OIDC issuer",
			meaning: "Good tokens get 401 until that service answers again.", next: []string{diagnoseWindow},
		},
		unauthorized(0, "You must be logged in to the server", "the server has asked for the client to provide credentials"),
		unauthorized(vague|common, "Unauthorized", "invalid bearer token"),
	}
}

const rbacRefusal = `<user> cannot (?P<verb>[\w:*-]+) `

func authzRules() []rule {
	authz := stages{stage.Authz}
	const (
		scope   = `(?: in API group <group>)?(?: in (?:the namespace|project) <namespace>)?`
		request = "{verb} {target}[.{group}][/{subresource}][ in namespace {namespace}]"
		asked   = "{verb} {target}[.{group}] [--subresource {subresource}] [-n {namespace}]"
	)
	return []rule{
		{
			cues: []string{"User "},
			then: rbacRefusal + `(?:path <target>|all (?P<target>[a-z][\w.-]*) in the cluster|resource "?(?P<target>[\w.*-]+)(?:/(?P<subresource>[^\s"]+))?"?|` +
				`(?P<target>[a-z][\w.-]*)(?:/(?P<subresource>[\w-]+))?(?: at the cluster scope| in (?:the namespace|project) <namespace>))` + scope,
			kind: Forbidden, stages: authz, traits: refusal, culprit: "{user}",
			summary: "{user} may not " + request,
			meaning: "No role binding grants this to that user. Check that it is the identity you meant, and that the binding names the right namespace.",
			next:    []string{"kubectl reqpath whoami-can " + asked + " --as {user}", "kubectl reqpath who-can " + asked},
			variants: []rule{
				{
					near: `User "?system:anonymous"? cannot.*` + aggregatedGroup, kind: Anonymous, stages: stages{stage.Aggregation, stage.Authn, stage.Authz},
					summary: "the server behind {group} took the request for anonymous",
					meaning: "If other commands work, it does not trust the apiserver's front-proxy certificate, or the apiserver has none.",
					next:    []string{"kubectl auth whoami", listAPIService},
				},
				{
					near: `User "?system:anonymous"? cannot`, kind: Anonymous, stages: stages{stage.Authn, stage.Authz},
					summary: "the request carried no credential, and system:anonymous may not " + request,
					meaning: "The kubeconfig's user is empty, or a proxy that ends TLS dropped the client certificate. Granting more is not the fix.",
					next:    []string{"kubectl auth whoami", viewConfig},
				},
				{
					near: ` cannot impersonate`, kind: ImpersonationForbidden,
					meaning: "The caller needs the impersonate verb on each user, group and extra that it acts as.",
				},
				{
					then:    `.*requires one of \["?(?P<permission>[\w.]+)`,
					meaning: "On GKE either RBAC or Cloud IAM may allow it, and neither does.",
					summary: "{user} may not " + request + ", and lacks the IAM permission {permission}",
				},
				{
					then:    `.*(?:does not have access to the resource in Azure|Update role assignment)`,
					meaning: "This AKS cluster uses Azure RBAC: the identity needs a role assignment, which takes some minutes to apply.",
				},
				{
					then: `.*GKE Warden authz`, meaning: "GKE Autopilot manages this namespace or resource, and no binding overrides that.",
				},
				{
					then:    `.*RBAC: .*role\.rbac\.authorization\.k8s\.io <role> not found`,
					summary: "{user} may not " + request + ", and is bound to the missing role {role}",
					meaning: "A binding refers to a role that does not exist, so it grants nothing.",
				},
				{
					near:    `User "?arn:aws`,
					meaning: "EKS knows this IAM identity, but no access policy or role binding grants it this.",
				},
				{
					near:    `User "?system:node:`,
					meaning: "A kubelet may read only what its own pods use. This is usual just after a pod or the Node is deleted.",
				},
			},
		},
		{
			cues: []string{"is attempting to grant RBAC permissions not currently held", "attempt to grant extra privileges"},
			near: `(?:user <user> \(groups|attempt)`,
			kind: Escalation, stages: authz, traits: refusal, culprit: "{user}",
			summary: "the user[ {user}] may not grant permissions that it does not hold",
			meaning: "To write a role or binding, the caller must hold every rule in it, or have the escalate or bind verb.",
			next:    []string{"kubectl reqpath whoami-can [--as {user}]"},
		},
		{
			cues: []string{"Forbidden (user="}, then: `(?P<user>[^,]+), verb=(?P<verb>\w+), resource=(?P<target>\w+), subresource\S*=\[?(?P<subresource>\w*)`,
			kind: Forbidden, stages: authz, traits: refusal, culprit: "{user}",
			summary: "the kubelet does not let {user} " + request,
			meaning: "That user, often the apiserver's own, needs a binding to a role such as system:kubelet-api-admin.",
			next:    []string{"kubectl reqpath who-can " + asked},
		},
		{
			cues: []string{"Internal Server Error: "}, then: `"/[^"]*": `,
			kind: AuthorizerError, stages: authz,
			summary: "an authorizer failed, so the request was neither allowed nor denied",
			meaning: "The authorization webhook is down. Requests that RBAC allows before it is asked still work.", next: []string{diagnose},
			variants: []rule{
				{
					then: `failed to (?:store|create) audit event`, kind: AuditFailed, stages: stages{stage.Audit},
					summary: auditRefusedSummary, meaning: auditRefusedMeaning,
				},
				{
					near: aggregatedGroup, stages: stages{stage.Aggregation, stage.Authz},
					summary: "the server behind {group} could not check the caller's permissions",
					meaning: "An aggregated server asks the apiserver to authorize, for which it needs a route back and the system:auth-delegator role.",
					next:    []string{listAPIService},
				},
			},
		},
		{
			cues: []string{"Failed to make webhook authorizer request", "Authorization error (user="}, kind: AuthorizerError, stages: authz,
			summary: "an authorizer failed, so the request was neither allowed nor denied",
			meaning: "The service that decides, a webhook or for a kubelet the apiserver, did not answer.", next: []string{diagnose},
		},
	}
}

func flowControlRules() []rule {
	throttled := rule{
		cues: []string{"Too many requests, please try again later", "the server has received too many requests and has asked us to try again later"},
		kind: Throttled, stages: stages{stage.FlowControl},
		summary: "the apiserver is shedding load at this client's priority level",
		meaning: "Some client floods that level, or a slow later stage keeps its seats taken.",
		next:    []string{diagnoseWindow, "kubectl get --raw /debug/api_priority_and_fairness/dump_priority_levels"},
	}
	bare := throttled
	bare.cues, bare.traits = []string{"Too Many Requests", "TooManyRequests"}, vague|common
	bare.near = `\b429\b|TooManyRequests|(?:: |^)Too Many Requests`
	bare.stages = stages{stage.FlowControl, stage.Watch}
	bare.summary = "the request was refused with 429, and the reason is missing"
	bare.meaning = "Usually flow control is shedding load, but a watch cache that is still starting answers 429 too."
	bare.variants = []rule{{
		near: `/eviction|evict`, stages: stages{stage.Validating, stage.FlowControl},
		meaning: "For an eviction, 429 usually means that a PodDisruptionBudget allows no more disruptions.",
		next:    []string{"kubectl get poddisruptionbudgets -A"},
	}}
	retried := bare
	retried.cues, retried.near, retried.variants = []string{"Got a Retry-After"}, "", nil
	retried.summary = "the server told the client to wait and try again"
	return []rule{throttled, bare, retried}
}

// aggregatedGroup captures the API groups that are usually served by another server.
const aggregatedGroup = `(?P<group>(?:(?:custom|external)\.)?metrics\.k8s\.io|packages\.operators\.coreos\.com|\bprojectcalico\.org/v3)`

func aggregationRules() []rule {
	const meaning = "The apiserver itself is well, but the server behind an APIService is not. " +
		"That also breaks discovery and holds up namespace deletion; delete the APIService if it is a leftover."
	aggregation := stages{stage.Aggregation}
	named := []rule{
		{near: `(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)/(?P<version>v\d\w*)(?:: (?:the server|stale|received|Got empty|service unav|an error)|")`},
		{near: `\b(?P<version>v\d\w*)\.(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)`},
		{near: aggregatedGroup},
	}
	unavailable := rule{
		cues: []string{
			"stale GroupVersion discovery", "failing or missing response from", "error trying to reach service", "Got empty response for: ", "received empty response for: ",
			"loading OpenAPI spec for ", "FailedDiscoveryCheck", "(MissingEndpoints)", "(ServiceNotFound)", "Metrics API not available",
		},
		kind: APIServiceUnavailable, stages: aggregation, culprit: "[{version}.]{group}",
		summary: "an aggregated API is unavailable[: {group}]", meaning: meaning,
		next: []string{"kubectl describe apiservice {version}.{group}", listAPIService}, variants: named,
	}
	for i := range named {
		named[i].kind, named[i].stages, named[i].summary, named[i].meaning = unavailable.kind, aggregation, unavailable.summary, meaning
	}
	unnamed := unavailable
	unnamed.cues = []string{"the server is currently unable to handle the request"}
	unnamed.kind, unnamed.stages = Unavailable, stages{stage.Aggregation, stage.Network, stage.Etcd}
	unnamed.summary = "the request was refused with 503"
	unnamed.meaning = "Usually an aggregated API is down. If every API fails, the apiserver is starting or unready, or a balancer has no backend."
	unnamed.next = []string{"kubectl describe apiservice {version}.{group}", listAPIService, readyz}
	unnamed.variants = []rule{named[0], named[2], {near: `\(get [a-z]+\.(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)`}, {
		near: `\((?:post|put|patch) [a-z]+[ )]`, stages: stages{stage.Network, stage.Mutating, stage.Validating, stage.Etcd}, next: []string{diagnose},
		meaning: "Core resources are never aggregated. A balancer has no backend, or gave up on a write that waited for a webhook or etcd.",
	}}
	bare := unnamed
	bare.cues, bare.traits = []string{"service unavailable", "Service Unavailable", "ServiceUnavailable"}, vague|common
	discovery := unavailable
	discovery.cues, discovery.variants = []string{"unable to retrieve the complete list of server APIs: ", "couldn't get resource list for "}, nil
	discovery.then = `(?P<group>(?:\w+\.)?metrics\.k8s\.io)/(?P<version>\w+): (?:the server could not find|an error on the server|Unauthorized|the server has asked)`
	return []rule{unavailable, discovery, unnamed, bare}
}
