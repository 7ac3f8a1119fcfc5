package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

// controllerRules cover what controllers log, and write into conditions, when the API holds them up.
func controllerRules() []rule {
	const stuckNamespaces = "kubectl get namespaces --field-selector status.phase=Terminating -o yaml"
	return []rule{
		{
			cues: []string{"Some content in the namespace has finalizers remaining"}, then: `(?:: (?P<finalizer>[\w./-]+) in \d+)?`,
			kind: FinalizerPending, stages: stages{stage.Watch}, culprit: "{finalizer}",
			summary: "the namespace waits for a controller to remove its finalizer[ {finalizer}]",
			meaning: "The deletes were accepted, but the controller that watches those objects is gone or stuck. " +
				"Bring it back; removing the finalizer by hand skips its clean-up.",
			next: []string{stuckNamespaces},
		}, {
			cues: []string{"Some resources are remaining: "},
			then: `(?P<detail>\S+ has \d+ resource instances(?:, \S+ has \d+ resource instances)*)`,
			kind: FinalizerPending, stages: stages{stage.Watch, stage.Validating}, traits: vague,
			summary: "the namespace waits for objects in it to go",
			meaning: "A finalizer, a pod on a dead node or a webhook that refuses deletes holds them. The other conditions say which.",
			next:    []string{stuckNamespaces},
		}, {
			cues: []string{"Failed to delete all resource types"}, kind: ServerError,
			stages: stages{stage.Validating, stage.Schema, stage.Aggregation}, traits: vague,
			summary: "the namespace controller cannot delete some objects",
			meaning: "Usually an admission or conversion webhook, or an aggregated API, went away before the objects that need it.",
			next:    []string{stuckNamespaces, diagnose},
		}, {
			cues: []string{
				"Discovery failed for some groups", "failed to discover some groups", "waiting for dependency graph builder sync",
				"timed out waiting for quota monitor sync",
			},
			kind: APIServiceUnavailable, stages: stages{stage.Aggregation, stage.Schema}, traits: vague,
			summary: "a controller cannot list every kind of object",
			meaning: "A dead APIService or conversion webhook holds up namespace deletion, garbage collection and quota.",
			next:    []string{listAPIService, diagnose},
		}, {
			cues: []string{"Failed to create new replica set ", "Error creating: "}, then: `(?:\S+: )?Unauthorized`,
			kind: Unauthorized, stages: stages{stage.Authn}, summary: "the apiserver does not accept a controller's token",
			meaning: "Your own credential is not involved. The controller holds a token that was revoked, or whose signing key has changed. " +
				"A restart of kube-controller-manager gets it a new one.",
			next: []string{listSystemPods},
		}, {
			cues: []string{"Failed to delete pod "}, then: `\S+ due to: Too Many Requests`,
			kind: DisruptionBudget, stages: stages{stage.Validating, stage.FlowControl}, traits: refusal,
			summary: "an eviction was refused with 429, and the reason is missing",
			meaning: "For an eviction, 429 usually means that a PodDisruptionBudget allows no more disruptions.", next: []string{listBudgets},
		}, {
			cues: []string{"Found a hash collision for deployment"}, kind: HashCollision, stages: stages{stage.Mutating, stage.Concurrency},
			summary: "a Deployment's new ReplicaSet is not stored as its controller sent it",
			meaning: "One collision is chance. If the count keeps rising, a mutating webhook or policy changes ReplicaSets' pod templates, " +
				"and the controller makes new ones without end. Have it match Pods or Deployments only.",
			next: []string{
				"kubectl get mutatingwebhookconfigurations -o custom-columns=NAME:.metadata.name,RESOURCES:.webhooks..resources",
			},
		}, {
			cues: []string{"failed to renew lease", "Failed to renew lease", "leader election lost", "leaderelection lost", "Leaderelection lost"},
			kind: LeaseLost, stages: stages{stage.Etcd, stage.Network, stage.Validating, stage.Mutating, stage.FlowControl}, traits: vague,
			summary: "a controller could not renew its Lease in time, and stopped",
			meaning: "Its updates were slow or failed, or it had no CPU. The log's earlier lines may say why.", next: measureTraffic,
		}, {
			cues: []string{"unexpected items still remain in namespace"}, kind: FinalizerPending, stages: stages{stage.Watch, stage.Validating},
			traits:  vague,
			summary: "the namespace waits for objects in it to go", next: []string{stuckNamespaces},
			meaning: "Usually a finalizer or a pod on a dead node holds them. The namespace's conditions say which.",
		}, {
			cues: []string{"failed to list *", "Failed to list *"},
			then: `(?P<kind>[\w.]+): .*(?:json: cannot unmarshal|ReadString: |quantities must match)`,
			kind: Undecodable, stages: stages{stage.Schema, stage.Client}, summary: "the client cannot decode a stored {kind}",
			meaning: "The CRD's schema admits a value that the controller's types do not, and one such object fails its whole list. " +
				"Mend that object.",
			next: []string{listResources},
		}, {
			cues: []string{"failed to sync configmap cache", "failed to sync secret cache"},
			kind: CacheSync, stages: stages{stage.Watch, stage.Network, stage.Etcd, stage.Authz}, traits: vague,
			summary: "a kubelet's watch of a volume's object did not start in time", next: measureTraffic,
			meaning: "It waits only a second, and tries again, so a few of these are harmless. If pods stay stuck, the API is slow from that node.",
		}, {
			cues: []string{"Still waiting on: \"kubernetes\"", "plugin/kubernetes: waiting for Kubernetes API"},
			kind: CacheSync, stages: stages{stage.Network, stage.Authz, stage.Watch}, traits: vague, summary: "CoreDNS cannot fill its cache",
			meaning: "Usually pods cannot reach the kubernetes Service, for want of kube-proxy or the CNI. Otherwise its role lacks a kind.",
			next:    []string{listSystemPods, diagnose},
		},
	}
}
