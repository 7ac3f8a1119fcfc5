package classify

import "github.com/reqpath/kubectl-reqpath/internal/output/command"

func policyRules() []rule {
	const verdict = `<policy>(?: with binding <binding>)? denied request: *`
	const misfire = `(?P<detail>(?:failed to configure|expression '.*' resulted in error|compilation (?:error|failed)|error applying patch).*)`
	const showLevel = "kubectl get namespace [{namespace}] -L pod-security.kubernetes.io/enforce"
	policyVariants := []rule{
		{
			then: misfire, kind: PolicyError, traits: broken, summary: "policy {policy} could not be evaluated for {object}",
			meaning: "An expression failed or its parameters are missing, and its failurePolicy is Fail.",
		},
		{then: `(?P<detail>.+)`},
	}
	return []rule{
		{
			cues: []string{"ValidatingAdmissionPolicy ", "is invalid: : ValidatingAdmissionPolicy ", "is invalid: ValidatingAdmissionPolicy "},
			then: verdict, kind: PolicyDenied, stages: validatingPhase, traits: refusal, culprit: "{policy}",
			summary: "ValidatingAdmissionPolicy {policy} denied {object}",
			meaning: "A CEL policy said no, whatever the status code suggests. Change the object, or the binding's scope.",
			next: []string{
				"kubectl get validatingadmissionpolicy {policy} -o yaml", "kubectl get validatingadmissionpolicybinding {binding} -o yaml",
			},
			variants: policyVariants,
		}, {
			cues: []string{"policy ", "MutatingAdmissionPolicy ", "is invalid: : policy ", "is invalid: policy "},
			then: verdict, kind: PolicyDenied, stages: mutatingPhase, traits: refusal, culprit: "{policy}",
			summary:  "MutatingAdmissionPolicy {policy} denied {object}",
			meaning:  "A mutating policy refuses a request only when it cannot be applied and its failurePolicy is Fail.",
			next:     []string{"kubectl get mutatingadmissionpolicy {policy} -o yaml"},
			variants: policyVariants,
		}, {
			cues: []string{"Validation failed for ValidatingAdmissionPolicy "}, then: `<policy> with binding <binding>: *(?P<detail>.*)`,
			kind: PolicyWarning, stages: validatingPhase, traits: refusal, culprit: "{policy}",
			summary: "ValidatingAdmissionPolicy {policy} warned about the object",
			meaning: "This is only a warning: the request passed, and will fail once the binding's action is Deny.",
			next:    []string{"kubectl get validatingadmissionpolicy {policy} -o yaml"},
		}, {
			cues: []string{"violates PodSecurity "}, then: `<level>(?:: (?P<detail>.*))?`,
			kind: PodSecurity, stages: validatingPhase, traits: refusal, culprit: "PodSecurity",
			summary: "PodSecurity level {level} refused {object}",
			meaning: "The namespace's pod-security label forbids this pod; RBAC is not involved. A workload is accepted, and then gets no pods.",
			next:    []string{showLevel},
		}, {
			cues: []string{"would violate PodSecurity "}, then: `<level>(?:: (?P<detail>.*))?`,
			kind: PolicyWarning, stages: validatingPhase, traits: refusal, culprit: "PodSecurity",
			summary: "the pod spec would violate PodSecurity level {level}",
			meaning: "This is only a warning, but where that level is enforced the workload will get no pods.", next: []string{showLevel},
		}, {
			cues: []string{"exceeded quota: "}, then: `<quota>(?:, (?P<detail>requested: .*))?`,
			kind: QuotaExceeded, stages: validatingPhase, traits: refusal | noRoom, culprit: "{quota}",
			summary: "ResourceQuota {quota} has no room for {object}",
			meaning: "Free some of the namespace's quota, ask for less, or have it raised. A rolling update needs room for its surge.",
			next:    []string{showQuota},
		}, {
			cues: []string{"failed quota: "}, then: `<quota>(?:: (?P<detail>.*))?`,
			kind: QuotaExceeded, stages: validatingPhase, traits: refusal, culprit: "{quota}",
			summary: "ResourceQuota {quota} needs requests or limits that {object} does not set",
			meaning: "Set them on every container, init containers and sidecars too, or give the namespace a LimitRange with defaults.",
			next:    []string{showQuota},
		}, {
			cues: []string{"insufficient quota to "}, then: `(?:match these scopes|consume)`,
			kind: QuotaExceeded, stages: validatingPhase, traits: refusal, culprit: "ResourceQuota",
			summary: "{object} needs a ResourceQuota that covers it",
			meaning: "The cluster allows this, usually a system-critical PriorityClass, only in namespaces that have a quota for it. " +
				"GKE does so by default.",
			next: []string{"kubectl get resourcequota -A"},
		}, {
			cues: []string{"status unknown for quota: "}, then: `<quota>`,
			kind: QuotaUnavailable, stages: validatingPhase, culprit: "{quota}",
			summary: "ResourceQuota {quota} has no usage recorded yet, so it refused {object}",
			meaning: "The quota is new, or the quota controller is stuck, often on a dead APIService.", next: []string{showQuota, listAPIService},
		}, {
			cues: []string{"resource quota evaluation timed out", "resource quota evaluates timeout"},
			kind: QuotaUnavailable, stages: validatingPhase, culprit: "ResourceQuota",
			summary: "the quota check timed out",
			meaning: "Writes in a namespace with a quota queue up to charge it, so a burst or a slow etcd runs out its 10 seconds.",
			next:    measureTraffic,
		}, {
			cues: []string{"Cannot evict pod as it would violate the pod's disruption budget", "This pod has more than one PodDisruptionBudget"},
			kind: DisruptionBudget, stages: validatingPhase, traits: refusal, culprit: "PodDisruptionBudget",
			summary: "a PodDisruptionBudget refused the eviction",
			meaning: "This is not throttling, although its code is 429. " +
				"The eviction API checks budgets after admission, and waits for enough healthy pods.",
			next: []string{listBudgets},
			variants: []rule{{
				near: `more than one PodDisruptionBudget`, summary: "the pod has more than one PodDisruptionBudget, so it cannot be evicted",
				meaning: "Eviction refuses such a pod however healthy it is, and waiting does not help. Narrow the selectors, or delete one budget.",
			}},
		},
	}
}

const showQuota = "kubectl get resourcequota -A --field-selector metadata.name={quota}"

func pluginRules() []rule {
	plugin := func(name string, at stages, meaning, next string, cues ...string) rule {
		return rule{
			cues: cues, kind: PluginDenied, stages: at, traits: refusal, culprit: name,
			summary: "the " + name + " admission plugin refused {object}", meaning: meaning, next: []string{next},
		}
	}
	scc := plugin("SecurityContextConstraint", eitherPhase,
		"No OpenShift SCC that the pod's ServiceAccount may use allows this pod. Drop the setting, often a fixed user id, or grant an SCC.",
		"kubectl get securitycontextconstraints", "unable to validate against any security context constraint")
	scc.summary += "[ for its {field}]"
	scc.variants = []rule{{
		then: `.*?(?P<field>\w+)(?:\[\d+\])?: Invalid value: (?:"[^"]*"|\S+): (?P<detail>must be in the ranges: \[[^\]]*\]|[^,\]]+)`,
	}}
	return []rule{
		{
			cues: []string{"namespaces ", "namespace "}, then: `"(?P<missing>[^"]+)" not found`,
			kind: NamespaceMissing, stages: mutatingPhase, traits: refusal, culprit: "NamespaceLifecycle",
			summary: "namespace {missing} does not exist",
			meaning: "Nothing can be created in it until it does. Create it first, or check the context and the namespace's spelling.",
			next:    []string{command.ListNamespaces, "kubectl config current-context"},
		}, {
			cues: []string{"unable to create new content in namespace "}, then: `<namespace> because it is being terminated`,
			kind: NamespaceTerminating, stages: mutatingPhase, traits: refusal, culprit: "NamespaceLifecycle",
			summary: "namespace {namespace} is being deleted, so {object} cannot be created",
			meaning: "If it stays Terminating, its conditions name the finalizer or the dead APIService that holds it.",
			next:    []string{"kubectl get namespace {namespace} -o yaml"},
		}, {
			cues: []string{"error looking up service account "}, then: `(?P<namespace>[^/\s]+)/(?P<account>[^:\s]+)`,
			kind: ServiceAccountMissing, stages: mutatingPhase, traits: refusal, culprit: "ServiceAccount",
			summary: "ServiceAccount {namespace}/{account} does not exist, so {object} was refused",
			meaning: "It must be in the pod's own namespace. If even default is missing, the controller manager is not running.",
			next:    []string{"kubectl -n {namespace} get serviceaccounts"},
		}, {
			cues: []string{"is forbidden: "},
			then: `\[?(?P<detail>(?:(?:minimum|maximum) \S+ usage per|\S+ max limit to request ratio per) (?:Container|Pod|` +
				`PersistentVolumeClaim).*)`,
			// LimitRanger sets defaults while mutating, and checks the bounds while validating.
			kind: LimitRange, stages: validatingPhase, traits: refusal, culprit: "LimitRanger",
			summary: "{object} is outside the bounds of a LimitRange",
			meaning: "Bring its requests and limits, those of injected sidecars too, within the namespace's LimitRange.",
			next:    []string{"kubectl [-n {namespace}] describe limitrange"},
		}, {
			cues: []string{"no PriorityClass with name "}, then: `<priorityClass> was found`,
			kind: PluginDenied, stages: mutatingPhase, traits: refusal, culprit: "Priority",
			summary: "PriorityClass {priorityClass} does not exist, so {object} was refused",
			meaning: "Create the PriorityClass before the pods that name it.", next: []string{"kubectl get priorityclasses"},
		}, {
			cues: []string{"pod rejected: RuntimeClass "}, then: `<runtimeClass> not found`,
			kind: PluginDenied, stages: mutatingPhase, traits: refusal, culprit: "RuntimeClass",
			summary: "RuntimeClass {runtimeClass} does not exist, so {object} was refused",
			meaning: "Create the RuntimeClass before the pods that name it.", next: []string{"kubectl get runtimeclasses"},
		},
		plugin("Priority", mutatingPhase, "Priority and preemption come from the PriorityClass: remove them from the pod spec.",
			"kubectl get priorityclasses", "the integer value of priority (", "the string value of PreemptionPolicy ("),
		plugin("ServiceAccount", mutatingPhase, "The ServiceAccount has no token yet, which the controller manager of an old cluster issues.",
			"kubectl [-n {namespace}] get serviceaccounts", "No API token found for service account"),
		plugin("NamespaceLifecycle", mutatingPhase, "The default, kube-system and kube-public namespaces cannot be deleted.",
			command.ListNamespaces, "this namespace may not be deleted"),
		plugin("PodNodeSelector", mutatingPhase, "The pod's nodeSelector contradicts the one that its namespace imposes.",
			"kubectl get namespace [{namespace}] -o yaml", "pod node label selector conflicts with its",
			"pod node label selector labels conflict with its"),
		plugin("PodTolerationRestriction", mutatingPhase, "The pod has a toleration that its namespace does not allow.",
			"kubectl get namespace [{namespace}] -o yaml", "pod tolerations (possibly merged with"),
		plugin("DefaultStorageClass", mutatingPhase, "More than one StorageClass is marked as the default.",
			"kubectl get storageclasses", "default StorageClasses were found"),
		plugin("NodeRestriction", mutatingPhase,
			"A kubelet may change only its own Node and pods, and few labels. Its name and its certificate may disagree.",
			"kubectl get nodes", "is not allowed to modify node", "is not allowed to modify labels", "is not allowed to set the following labels",
			"is not allowed to modify taints", "can only access node lease with the same name", "can only access CSINode with the same name"),
		plugin("PodSecurityPolicy", eitherPhase,
			"No PodSecurityPolicy that the pod's ServiceAccount may use allows this pod.",
			"kubectl get podsecuritypolicies", "unable to validate against any pod security policy", "PodSecurityPolicy: unable to admit pod",
			"PodSecurityPolicy: no providers available", "no providers available to validate pod request"),
		scc,
		plugin("PersistentVolumeClaimResize", validatingPhase, "A claim grows only if its StorageClass sets allowVolumeExpansion.",
			"kubectl get storageclasses", "only dynamically provisioned pvc can be resized"),
		plugin("OwnerReferencesPermissionEnforcement", validatingPhase,
			"To set an owner reference, the user needs update on the owner's finalizers, or delete on the object.",
			whoami, "cannot set blockOwnerDeletion", "cannot set an ownerRef on a resource you can't delete"),
		plugin("ImagePolicyWebhook", validatingPhase,
			"The cluster's image policy, such as Binary Authorization on GKE, does not allow this image.",
			diagnose, "image policy webhook backend denied one or more images", "one or more images rejected by webhook backend"),
		plugin("EventRateLimit", validatingPhase, "Events are limited per user, namespace or server. Flow control is not involved.",
			"kubectl get events -A", "limit reached on type"),
	}
}
