package classify

import (
	"strconv"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const mayBeStored = "A write may have been stored all the same."

func stagelessRules() []rule {
	reading := `\b(?:Get|GET):? "?(?:http|/)|\((?:get|list) [a-z]|[Ff]ailed to (?:list|watch)|method="GET"|GET "/|` +
		`error retrieving resource lock`
	return []rule{
		{
			cues: []string{"stream error when reading response body", "unexpected error when reading response body"},
			kind: ConnectionLost, stages: stages{stage.Etcd, stage.Network}, summary: "a response was cut off while it was being read",
			meaning: "Usually a very large list outlasted the apiserver's 60 seconds, or the client's or a proxy's own limit. " +
				"List in pages, with limit or --chunk-size.",
			next: measureTraffic,
		}, {
			cues: []string{
				"request did not complete within", "the server was unable to return a response in the time allotted",
				"http: Handler timeout", "Timeout or abort while handling", "timeout or abort while handling", "post-timeout activity",
				"Post-timeout activity",
			},
			kind: ServerTimeout, stages: stages{stage.Etcd, stage.Mutating, stage.Validating},
			summary: "the apiserver gave up on the request at its deadline",
			meaning: "It does not say where it waited: usually on etcd, or on webhooks whose times add up. " + mayBeStored,
			next:    []string{diagnoseWindow, readyz},
			variants: []rule{{
				near: reading, stages: stages{stage.Etcd, stage.Aggregation, stage.Network},
				meaning: "Reads skip admission, so it waited on etcd, a very large list or an aggregated API, unless a balancer sent this 504.",
			}},
		}, {
			cues: []string{"apiserver is shutting down", "before all known HTTP paths have been installed", "apiserver not ready"},
			kind: ShuttingDown, stages: stages{stage.Network, stage.FlowControl},
			summary: "the apiserver that answered is shutting down or not yet ready",
			meaning: "This is usual during an upgrade, and a retry reaches another. If it lasts, the balancer does not heed /readyz.",
			next:    []string{readyz},
		}, {
			cues: []string{"PostStartHook "}, then: `<hook> failed`, kind: ShuttingDown, stages: stages{stage.Etcd, stage.Encryption, stage.Validating},
			traits: vague, summary: "the apiserver stopped, since its start-up step {hook} failed", next: etcdHealth,
			meaning: "Its own first requests did not finish in time: etcd is slow, an object cannot be decrypted, or a webhook refuses them.",
		}, {
			cues: []string{"[-]informer-sync failed", "[-]poststarthook/"}, kind: ShuttingDown, traits: vague,
			stages: stages{stage.Etcd, stage.Encryption, stage.Watch}, summary: "the apiserver has not finished starting", next: []string{readyz},
			meaning: "This is usual for some seconds. If it lasts, one of its own lists fails: etcd is slow, or an object cannot be decrypted.",
		}, {
			cues: []string{"apiserver was unable to write a JSON response", "apiserver received an error that is not an metav1.Status"},
			near: `client disconnected|context canceled|stream closed`, kind: ClientTimeout, traits: vague,
			stages: stages{stage.Client, stage.Etcd, stage.Mutating, stage.Validating}, summary: "a client left before the apiserver had answered",
			meaning: "A few are usual, as when a pod stops. Many mean that requests outlast their clients' deadlines.", next: measureTraffic,
		}, {
			cues: []string{"This request caused apiserver to panic", "apiserver panic'd on"},
			kind: ServerPanic, stages: stages{stage.Schema, stage.Mutating, stage.Validating},
			summary: "the apiserver panicked while handling the request",
			meaning: "This is a bug that some object sets off. Only the stack trace in the apiserver's log tells the stage.",
			next:    []string{"kubectl -n kube-system logs -l component=kube-apiserver --tail 200"},
		}, {
			cues: []string{
				"context deadline exceeded", "Client.Timeout exceeded", "Client.Timeout or context cancellation", "Read timed out",
				"timeout awaiting response headers", "SocketTimeoutException", "HttpClient.Timeout of", "ReadTimeoutError",
				"has been exceeded while executing", "read operation timed out", "asyncio.exceptions.TimeoutError", "Timed out reading data from server",
			},
			kind: ClientTimeout, stages: stages{stage.Etcd, stage.Mutating, stage.Validating, stage.Network, stage.FlowControl},
			traits:  common | vague,
			summary: "the deadline ran out before the server answered",
			meaning: "A bare timeout names no stage: a hanging webhook, slow etcd, a queue and a dead link all look like this. " + mayBeStored,
			next:    measureTraffic,
			variants: []rule{
				{
					near:    `\b(?:Put|Patch) "?http\S+/leases/`,
					stages:  stages{stage.Etcd, stage.Validating, stage.Mutating, stage.Network, stage.FlowControl},
					summary: "the deadline ran out before the server answered an update of a Lease",
					meaning: "Leader election waits only a few seconds. Slow etcd, a dead link, or a webhook that matches Leases uses them up, " +
						"even one that fails open.",
				}, {
					near: reading, stages: stages{stage.Network, stage.Etcd, stage.FlowControl},
					summary: "the deadline ran out before the server answered a read",
					meaning: "A bare timeout names no stage, but reads skip admission: a dead link, slow etcd and a queue all look like this.",
				}, {
					near:    `Unable to connect to the server`,
					stages:  stages{stage.Network, stage.Etcd, stage.FlowControl, stage.Mutating, stage.Validating},
					meaning: "A bare timeout names no stage. Usually the link is dead; if the command was a write, a hanging webhook is possible too.",
				}, {
					near:    `(?:(?:UPGRADE|INSTALLATION) FAILED|Helm (?:upgrade|install) failed(?: for release \S+ with chart \S+)?): context deadline`,
					stages:  stages{stage.Client, stage.Mutating, stage.Validating},
					summary: "Helm's own deadline ran out",
					meaning: "Usually --wait gave up on an unready workload. Either admission refused its pods, or the trouble is outside the API.",
					next:    []string{failedCreates, diagnose},
				},
			},
		},
	}
}

// statusCues are a code's reasons, and the ways in which the JavaScript, Ruby and Java clients print the bare number.
func statusCues(code int, reasons ...string) []string {
	for _, lead := range []string{"statusCode: ", "HTTP-Code: ", "HTTP status code ", "HTTP response code: "} {
		reasons = append(reasons, lead+strconv.Itoa(code))
	}
	return reasons
}

// statusRules are the last resort: a status code or reason with no wording that says more.
func statusRules() []rule {
	admission := stages{stage.Authz, stage.Validating, stage.Mutating}
	return []rule{
		{
			cues: []string{"is forbidden: "}, near: `(?:" |s |\.\w+ )is forbidden: `,
			kind: Refused, stages: stages{stage.Validating, stage.Mutating, stage.Authz}, traits: refusal | vague | common,
			summary: "{object} was refused by a rule that the message does not name",
			meaning: "It lacks the wording of RBAC, so it is probably a built-in admission plugin.", next: []string{diagnose, whoami},
		}, {
			cues: []string{": unknown (get ", ": unknown (list ", "server API group list: unknown", "getting openapi resources: unknown"},
			kind: Refused, stages: stages{stage.Authz, stage.Network}, traits: refusal | vague,
			summary: "a read was refused, and the client could not decode the reason",
			meaning: "client-go prints this for a 403 on a watch or on discovery. Usually the role has list but not watch.", next: []string{whoami},
		}, {
			cues: statusCues(403, "Forbidden"), near: `\b403\b|\(Forbidden\)|^Forbidden$|Message: Forbidden|code 'Forbidden'`, kind: Refused,
			stages:  admission,
			traits:  refusal | vague | common,
			summary: "the request was refused with 403, and the reason is missing",
			meaning: "RBAC, quota, PodSecurity and webhooks all answer 403. The response's body says which.", next: []string{whoami},
		}, {
			cues: statusCues(409, "Conflict"), near: `\b409\b|\(Conflict\)|code 'Conflict'`, kind: Conflict, stages: stages{stage.Concurrency},
			traits:  refusal | vague | common,
			summary: "the request was refused with 409, a conflict",
			meaning: "The object exists already, has changed since it was read, or has fields that another manager owns.",
		}, {
			cues: statusCues(422, "Unprocessable Entity", "UnprocessableEntity", "The request is invalid",
				"the server rejected our request due to an error in our request"),
			kind: Invalid, stages: stages{stage.Schema, stage.Validating}, traits: refusal | vague | common,
			summary: "the request was refused with 422, and the reason is missing",
			meaning: "Validation, CEL policies and a JSON patch that does not fit all answer 422. The response's body says which.",
		}, {
			cues: statusCues(400, "Bad Request", "code 'BadRequest'", "Error from server (BadRequest)",
				"the server rejected our request for an unknown reason"),
			kind: Refused, stages: stages{stage.Schema, stage.Validating, stage.Mutating}, traits: refusal | vague | common,
			summary: "the request was refused with 400, and the reason is missing",
			meaning: "A body that cannot be decoded and a webhook's denial both answer 400. The response's body says which.",
			variants: []rule{{
				near: `\((?:get|list) [a-z]`, stages: stages{stage.Network, stage.Schema, stage.Client},
				meaning: "Reads skip admission. A proxy refused it, or a parameter is wrong, or it asks for logs too early.",
			}},
		}, {
			cues: statusCues(504, "Gateway Timeout", "GatewayTimeout"), kind: ServerTimeout,
			stages:  stages{stage.Etcd, stage.Network, stage.Mutating, stage.Validating},
			traits:  vague | common,
			summary: "the request timed out with 504",
			meaning: "The apiserver waited too long on etcd or webhooks, or a balancer gave up on it.", next: measureTraffic,
		}, {
			cues: statusCues(410, "Gone"), near: `\b410\b`, kind: VersionExpired, stages: stages{stage.Watch}, traits: vague | common,
			summary: "the client asked for a resourceVersion that the server no longer keeps",
			meaning: "The client must list again, and watch from there.",
		}, {
			cues: []string{
				"an error on the server (", "Internal error occurred: ", "(InternalError)", "Internal Server Error", "InternalServerError",
			},
			kind: ServerError, stages: stages{stage.Etcd, stage.Aggregation, stage.Network}, traits: vague | common,
			summary: "the server failed without a reason that names a stage",
			meaning: "Usually the apiserver is unhealthy, or an aggregated API or a proxy answered for it.", next: []string{diagnose, readyz},
			variants: []rule{{
				near:    `server API group list: an error on the server|an error on the server \("(?:unknown|Internal Server Error)"\)`,
				stages:  stages{stage.Network, stage.Aggregation, stage.Etcd},
				meaning: "The answer was not a Status, or was one to discovery. Usually a gateway or proxy failed, or the apiserver is starting.",
			}},
		}, {
			cues: []string{"Unable to connect to the server: ", "Kubernetes cluster unreachable"},
			kind: Unreachable, stages: stages{stage.Network, stage.Client, stage.TLS}, traits: vague,
			summary: "the client got no answer from the cluster",
			meaning: "The request failed before any HTTP response, so no later stage is involved.",
		}, {
			cues: []string{"HttpError: HTTP request failed"}, kind: Refused,
			stages: stages{stage.Authz, stage.Authn, stage.Schema, stage.Concurrency},
			traits: vague, near: `^\W*(?:Error: )?HttpError: HTTP request failed\s*(?:$|at )`,
			summary: "the JavaScript client hides why the request failed",
			meaning: "Log the error's statusCode and body, and explain those.", next: []string{whoami},
		},
	}
}
