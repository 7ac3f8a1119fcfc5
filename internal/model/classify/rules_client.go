package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func clientRules() []rule {
	client := stages{stage.Client}
	const noCluster = "No kubeconfig or no current context was found, so the request never left this machine. " +
		"Set KUBECONFIG, or choose a context."
	contexts := []string{"kubectl config get-contexts"}
	localhost := rule{
		kind: NoKubeconfig, stages: client, summary: "no cluster is configured, so the client tried localhost", meaning: noCluster,
		next: contexts,
	}
	return []rule{
		{
			cues: []string{"not allowed: policy set to", "is not permitted by the credential plugin allowlist", "getting credentials: plugin"},
			near: `plugin (?:path )?<plugin> (?:is )?not `, kind: CredentialPlugin, stages: client, traits: refusal, culprit: "{plugin}",
			summary: "your kuberc does not allow credential plugin {plugin}",
			meaning: "Nothing was sent to the cluster. Add the plugin to credentialPluginAllowlist in ~/.kube/kuberc, " +
				"or change credentialPluginPolicy there.",
			next: []string{viewConfig},
		},
		{
			cues: []string{"getting credentials: "}, then: `(?:exec|decoding stdout)`,
			kind: CredentialPlugin, stages: client, culprit: "{plugin}",
			summary: "the kubeconfig's credential plugin gave no credential",
			meaning: "Nothing was sent to the cluster. Run the plugin by hand to see why: " +
				"usually the login has expired, or the environment differs.",
			next: []string{viewConfig},
			variants: []rule{
				{
					then:    `: (?:executable|exec:|fork/exec) <plugin>:? (?:not found|executable file not found|no such file)`,
					summary: "credential plugin {plugin} is not installed",
					meaning: "Nothing was sent to the cluster. Install the plugin, or put it on the PATH of the program that runs it.",
				},
				{then: `: executable <plugin> failed with exit code (?P<code>\d+)`, summary: "credential plugin {plugin} failed with exit code {code}"},
			},
		}, {
			cues: []string{
				"exec plugin: invalid apiVersion", "exec plugin is configured to use API version", "exec plugin cannot support interactive mode",
			},
			kind: CredentialPlugin, stages: client,
			summary: "the client and the kubeconfig's credential plugin do not fit together",
			meaning: "Nothing was sent to the cluster. Update the cloud CLI, and have it write the kubeconfig again.", next: []string{viewConfig},
		}, {
			cues: []string{
				"auth plugin has been removed", "no Auth Provider found for name", "error executing access token command",
				"gke-gcloud-auth-plugin, which is needed",
			},
			kind: CredentialPlugin, stages: client,
			summary: "the kubeconfig's auth provider is missing or failed",
			meaning: "Clients no longer have cloud logins built in. Install gke-gcloud-auth-plugin or kubelogin, and write the kubeconfig again.",
			next:    []string{viewConfig},
		}, {
			cues: []string{"failed to refresh token: ", "No valid id-token, and cannot refresh", "acquiring a token for authorization header"},
			kind: CredentialPlugin, stages: client, traits: common,
			summary: "the client could not get a token from its identity provider",
			meaning: "Nothing was sent to the cluster. Log in again.", next: []string{viewConfig},
		},
		localhost.on("://localhost:8080/", "://127.0.0.1:8080/", "://localhost/", "host='localhost', port=80): Max retries exceeded with url: /").
			when(`(?:api(?:\?|"|/v1|s\b)|openapi/v|version).*(?:refused|connectex|cannot assign)`),
		localhost.on("The connection to the server localhost:8080 was refused",
			"Unable to connect to the server: dial tcp [::1]:8080", "Unable to connect to the server: dial tcp 127.0.0.1:8080"),
		{
			cues: []string{
				"no configuration has been provided", "current-context is not set", "current-context must exist",
				"Missing or incomplete configuration info",
				"unable to load in-cluster configuration", "Invalid kube-config file", "Service host/port is not set",
				"/serviceaccount/token: no such file", "cannot create REST client: no client config", "No active cluster!",
			},
			kind: NoKubeconfig, stages: client, summary: "the client has no cluster configured",
			meaning: noCluster + " In a pod, the ServiceAccount's token must be mounted.", next: contexts,
		}, {
			cues: []string{
				"error loading config file ", "context was not found for specified context", "no context exists with the name",
				"no server found for cluster",
				"cluster has no server defined", "unable to read client-cert", "unable to read client-key", "unable to read certificate-authority",
				"specifying a root certificates file with the insecure flag", "unable to load root certificates: unable to parse bytes as PEM",
				"/.kube/config: no such file", "/.kube/config: permission denied", "error: tls: private key does not match",
				"error: tls: failed to find any PEM data",
			},
			kind: BadKubeconfig, stages: client, summary: "the kubeconfig cannot be used",
			meaning: "It is unreadable, or names a context, cluster or file that is not there. Nothing was sent to the cluster.", next: contexts,
		}, {
			cues: []string{"Please enter Username: "}, kind: BadKubeconfig, stages: client, summary: "the kubeconfig's user has no credential",
			meaning: "kubectl asks for a password when the context names a user that is missing or empty.", next: []string{viewConfig},
		}, {
			cues: []string{"error: context ", "unreachable: context "}, then: `"(?P<context>[^"]*)" does not exist`,
			kind: BadKubeconfig, stages: client, summary: "the kubeconfig has no context {context}",
			meaning: "Nothing was sent to the cluster. Check KUBECONFIG and the context's name.", next: contexts,
		}, {
			cues: []string{"another operation (install/upgrade/rollback) is in progress"}, kind: Conflict, stages: client, traits: refusal,
			summary: "Helm found the release still pending",
			meaning: "The API refused nothing: another run is under way, or one was killed. Roll back to the last deployed revision.",
			next:    []string{"helm list -A --pending"},
		}, {
			cues: []string{
				"FAILED: timed out waiting for the condition", "Error: timed out waiting for the condition", "exceeded its progress deadline",
				"failed: timed out waiting for the condition", "timeout waiting for: [", "error: timed out waiting for the condition on",
				"hooks failed: 1 error occurred: * timed out waiting", "failed pre-install: 1 error occurred: * timed out waiting",
				"failed post-install: 1 error occurred: * timed out waiting",
			},
			kind: ClientTimeout, stages: stages{stage.Client, stage.Mutating, stage.Validating}, traits: vague,
			summary: "the client gave up waiting for a workload to become ready",
			meaning: "Its own requests passed. Either admission refused the pods, or the trouble is outside the API: scheduling, images or probes.",
			next:    []string{failedCreates},
		}, {
			cues: []string{"client rate limiter Wait returned an error", "rate: Wait(n=1) would exceed context deadline"},
			kind: ClientTimeout, stages: stages{stage.Client, stage.Mutating, stage.Validating},
			summary: "the client's own deadline ran out, and its rate limiter noticed first",
			meaning: "The limiter is seldom the cause. Under helm --wait the workload never became ready, perhaps because its pods were refused.",
			next:    []string{failedCreates, diagnose},
			variants: []rule{{
				near: `error: failed to create `, stages: stages{stage.FlowControl, stage.Client},
				meaning: "kubectl was waiting to try again, as it does after a 429, when --request-timeout ran out.", next: []string{diagnose},
			}},
		}, {
			cues: []string{"due to client-side throttling", "client-side throttling, not priority and fairness", "Throttling request took"},
			kind: ClientThrottled, stages: client, summary: "the client held its own requests back",
			meaning: "This is the client's QPS limit, not the server's flow control. Raise its QPS and burst, or make fewer calls.",
		}, {
			cues: []string{"net/http: invalid header field value"}, near: `"Authorization"|key Authorization`, kind: BadKubeconfig, stages: client,
			traits: common, summary: "the token has a character that no header may hold", next: []string{viewConfig},
			meaning: "Nothing was sent. Usually it ends in a line break, or is still or twice in base64.",
		}, {
			cues: []string{"socket: too many open files", "connect: cannot assign requested address"},
			kind: Unreachable, stages: stages{stage.Client, stage.Network}, traits: common, summary: "the client could not open a connection",
			meaning: "It has run out of file descriptors or ports, or its machine has no address of that family.",
		},
	}
}
