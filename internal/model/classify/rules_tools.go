package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

const argoRepoServer = "app.kubernetes.io/name=argocd-repo-server"

// toolRules cover what Argo CD, Flux, Helm, Terraform and kubectl refuse by themselves.
func toolRules() []rule {
	client := stages{stage.Client}
	failedJob := rule{
		kind: ToolRefused, stages: client, traits: refusal, summary: "the Job[ {workload}] that Helm waited for has failed",
		meaning: "The API refused nothing: the Pod of a hook or Job ran and failed, or ran out of time. " +
			"Its log says why, unless a delete policy has removed it.",
		next: []string{"kubectl [-n {place}] logs job/{workload}", "kubectl get jobs -A"},
	}
	return []rule{
		{
			cues: []string{"error building typed value from "}, then: `(?:live|config) resource`,
			kind: Undecodable, stages: stages{stage.Client, stage.Schema}, traits: refusal,
			summary: "Argo CD's own schema does not fit the object[ at {field}]",
			meaning: "No request was refused: Argo CD compares with a schema that is built in. " +
				"If the cluster knows the field, upgrade Argo CD or turn on its server-side diff.",
			next:     []string{"kubectl version"},
			variants: []rule{{then: `.*? (?P<field>\.[^\s:]+): `}},
		}, {
			cues: []string{
				"is not permitted in project", "do not match any of the allowed destinations", `" is not managed`,
				"can not be managed when in namespaced mode",
			},
			near: `project|destinations|namespaced mode|[Nn]amespace "[^"]*" for `,
			kind: ToolRefused, stages: client, traits: refusal, culprit: "Argo CD", summary: "Argo CD's own settings forbid the sync",
			meaning: "The cluster refused nothing. Allow the source, destination or kind in the AppProject, or in the cluster's Secret.",
			next:    []string{"kubectl get appprojects.argoproj.io -A -o yaml"},
		}, {
			cues: []string{
				"does not contain declared merge key", "doesn't match $setElementOrder list", "The order in patch list",
				"unable to find api field in struct",
			},
			kind: Undecodable, stages: stages{stage.Client, stage.Schema}, traits: refusal, summary: "the patch could not be merged",
			meaning: "A list, often env or ports, has an entry twice or without its key, in the manifest or the live object. " +
				"Mend it, and replace the object once.",
		}, {
			cues: []string{
				"an empty namespace may not be set", "namespace not specified: the server", "namespace not specified, error:",
				"the namespace from the provided object",
			},
			kind: ToolRefused, stages: client, traits: refusal, summary: "the object has no namespace, or not the one that the client was given",
			meaning: "Set metadata.namespace, or the tool's target namespace, so that the two agree.", next: []string{viewConfig},
		}, {
			cues: []string{"no kind is registered for the type", "is registered for version"}, near: `no kind .*in scheme`,
			kind: ToolRefused, stages: stages{stage.Client, stage.Schema}, traits: vague, summary: "the program does not know that kind",
			meaning: "Its scheme lacks the type: add it with AddToScheme, or use a client that is new enough for this API version.",
			next:    []string{"kubectl api-versions"},
		}, {
			cues: []string{"has no deployed releases"}, kind: ToolRefused, stages: client, traits: refusal,
			summary: "Helm found no deployed revision to upgrade",
			meaning: "The API refused nothing now: the first install failed. Find out why, then uninstall and install again.",
			next:    []string{"helm list -A --failed --pending"},
		}, {
			cues: []string{"error: unable to decode "}, then: `"[^"]*": json: cannot unmarshal .*? into Go struct field (?P<field>[\w.]+)`,
			kind: Undecodable, stages: stages{stage.Client, stage.Schema}, traits: refusal,
			summary: "the manifest has a value of the wrong type at {field}",
			meaning: "kubectl sent nothing. Often a number or boolean needs quotes.",
		}, {
			cues: []string{"Your active profile is expired", "ssh: cert has expired"}, near: `\btsh\b|[Tt]eleport|kube`,
			kind: CredentialPlugin, stages: client, culprit: "tsh", summary: "your Teleport login has expired",
			meaning: "Nothing was sent to the cluster. Log in again.", next: []string{"tsh status"},
		}, {
			cues: []string{"LocationValueError: No host specified"}, kind: NoKubeconfig, stages: client, traits: common,
			summary: "the Python client has no cluster configured",
			meaning: "Load a kubeconfig, or the in-cluster one, before making the API object.",
			next:    []string{"kubectl config get-contexts"},
		}, {
			cues: []string{"cannot re-use a name that is still in use", "cannot reuse a name that is still in use"},
			kind: ToolRefused, stages: client, traits: refusal, summary: "Helm has a release of that name already",
			meaning: "The API refused nothing. Upgrade it, or uninstall what a failed install left.", next: []string{"helm list -A --failed --pending"},
		}, {
			cues: []string{"chart requires kubeVersion: "}, kind: ToolRefused, stages: client, traits: refusal,
			summary: "the chart does not accept this cluster's version", next: []string{"kubectl version"},
			meaning: "Helm sent no write. A version with a suffix, as on EKS and GKE, fits only a range that ends in -0.",
		}, {
			cues: []string{"not ready. status: ", "resource not ready, name: "},
			near: `resource (?:(?P<kind>\w+)/(?P<place>[^/\s]*)/(?P<workload>\S+) not ready|not ready, name: (?P<workload>[^,]+), kind: (?P<kind>\w+))`,
			kind: ClientTimeout, stages: stages{stage.Client, stage.Mutating, stage.Validating},
			summary:  "Helm gave up waiting for {kind} {workload} to become ready",
			meaning:  "Its own requests passed. Either admission refused the pods, or the trouble is outside the API: scheduling, images or probes.",
			next:     []string{"kubectl reqpath diagnose {kind}/{workload} [-n {place}]"},
			variants: []rule{failedJob.around(`resource Job/\S+ not ready\. status: Failed|kind: Job, status: Failed`)},
		},
		failedJob.on("failed: BackoffLimitExceeded", "failed: DeadlineExceeded").around(`\bjob (?:(?P<workload>[\w.-]+) )?failed: `),
		{
			cues: []string{"SharedResourceWarning"}, kind: ToolRefused, stages: stages{stage.Client, stage.Concurrency}, culprit: "Argo CD",
			summary: "two Argo CD applications manage the same object", next: []string{"kubectl get applications.argoproj.io -A"},
			meaning: "Each sync undoes the other's. Keep the object in one of them.",
		}, {
			cues: []string{"ComparisonError"}, then: `:? +(?:Failed to load target state|rpc error: code = )`,
			kind: ToolRefused, stages: stages{stage.Client, stage.Network}, traits: vague, culprit: "Argo CD",
			summary: "Argo CD could not get the manifests from its repo server", next: []string{"kubectl get pods -A -l " + argoRepoServer},
			meaning: "This gRPC call is Argo CD's own, not the apiserver's. The repo server is down or slow, or Git, Helm or Kustomize failed in it.",
		},
	}
}
