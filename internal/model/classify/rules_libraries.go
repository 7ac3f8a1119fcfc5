package classify

import (
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// libraryRules cover what client libraries and controller frameworks fail at by themselves.
func libraryRules() []rule {
	client := stages{stage.Client}
	contexts := []string{"kubectl config get-contexts"}
	outdated := rule{
		kind: Undecodable, stages: client, next: []string{"kubectl version"},
		summary: "the client library cannot decode the server's answer[ at {field}]",
		meaning: "The request passed. The library's types are older or stricter than this cluster's API: upgrade it.",
	}
	return []rule{
		outdated.on("in the JSON string is not defined in the ").when("`V\\d").around("The field `(?P<field>\\w+)`"),
		outdated.on("Unrecognized field ").when(`<field> \(class io\.(?:fabric8|kubernetes)\.`),
		outdated.on("ValueError: Invalid value for `").when("(?P<field>\\w+)`, must not be `None`").asCommon(),
		outdated.on("SchemaError(").when(`[\w./-]+\): `),
		{
			cues: []string{"KubeConfigException: ", "failed to infer config", "Failed to infer configuration"},
			kind: BadKubeconfig, stages: client, summary: "the client found no kubeconfig that it can use", next: contexts,
			meaning: "Nothing was sent to the cluster. Set KUBECONFIG; in a pod, the ServiceAccount's token must be mounted.",
		}, {
			cues: []string{"HTTP protocol is not allowed when skipTLSVerify"}, kind: BadKubeconfig, stages: client, next: contexts,
			summary: "the JavaScript client has a server without TLS, or no cluster configured",
			meaning: "Nothing was sent. With no kubeconfig it falls back to http://localhost:8080, and then refuses that.",
		}, {
			cues: []string{"JcaPEMKeyConverter is provided by BouncyCastle"}, kind: BadKubeconfig, stages: client, next: []string{viewConfig},
			summary: "the Java client cannot read the kubeconfig's EC key",
			meaning: "Nothing was sent to the cluster. Add BouncyCastle's bcpkix to the class path, or use a token.",
		}, {
			cues: []string{"Ran out of valid credentials"}, kind: Unauthorized, stages: stages{stage.Authn, stage.Client},
			summary: "kopf has no credential left that the server accepts", next: []string{authWhoami},
			meaning: "Its token expired and was refused, or it has no client library with which to read a kubeconfig.",
		}, {
			cues: []string{"ResourceNotFoundError: No matches found for", "Failed to determine GroupVersionResource for manifest"},
			kind: UnknownAPI, stages: stages{stage.Schema, stage.Aggregation}, traits: refusal | vague, next: []string{listResources},
			summary: "discovery does not list that kind",
			meaning: "Its CRD is not installed yet, its API version was removed, or discovery failed.",
		}, {
			cues: []string{"because of unknown namespace for the cache"}, kind: ToolRefused, stages: client,
			summary: "the controller asked its cache for a namespace that it does not watch", next: []string{command.ListNamespaces},
			meaning: "Nothing was sent, and no role is missing. Add the namespace to those that it watches, or read past the cache.",
		}, {
			cues: []string{"the cache is not started, can not read objects"}, kind: ToolRefused, stages: client,
			summary: "the controller read from its cache before starting it",
			meaning: "Nothing was sent. Before the manager runs, read through its API reader.",
		}, {
			cues: []string{
				"cross-namespace owner references are disallowed", "cluster-scoped resource must not have a namespace-scoped owner",
				"is already owned by another ",
			},
			near: `owner references|scoped owner|another \w+ controller`, kind: ToolRefused, stages: client, traits: refusal,
			summary: "the controller's library refused to set an owner",
			meaning: "Nothing was sent. An object has one controller, which must be in its own namespace or cluster-scoped.",
		},
	}
}
