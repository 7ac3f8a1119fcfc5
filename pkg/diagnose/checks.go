package diagnose

import "github.com/reqpath/kubectl-reqpath/internal/classify"

// check is one kind of finding. Its id is stable, and has a section in docs/checks.md.
type check struct {
	id string
	// brief is what the stage's row says when the check finds something.
	brief string
	find  func(*view) []Finding
}

var checks = []check{
	{"credential-plugin-failed", "the credential plugin fails", credentialPluginFailed},
	{"credential-plugin-slow", "the credential plugin is slow", credentialPluginSlow},

	{"server-unreachable", "no connection", serverUnreachable},
	{"server-silent", "connected, but no answer", serverSilent},
	{"server-lost", "stopped answering", serverLost},
	{"not-an-apiserver", "something else answers", notAnAPIServer},
	{"network-slow", "the way to the server is slow", networkSlow},
	{"connections-differ", "some connections fail", connectionsDiffer},
	{"server-not-ready", "/readyz fails", serverNotReady},

	{"tls-rejected", "the handshake is rejected", tlsRejected},
	{"tls-slow", "the handshake is slow", tlsSlow},
	{"certificate-expiring", "a certificate expires soon", certificateExpiring},
	{"clock-skew", "the clocks disagree", clockSkew},

	{"credential-rejected", "your credential is refused", credentialRejected},
	{"authenticator-failing", "the token webhook fails", authenticatorFailing},
	{"anonymous", "you are anonymous", anonymous},
	{"authn-slow", "authentication is slow", authnSlow},

	{"throttled", "requests get 429", throttled},
	{"queued", "requests wait in a queue", queued},

	{"authorizer-failing", "an authorizer fails", authorizerFailing},
	{"impersonation-denied", "--as is not allowed", impersonationDenied},
	{"authz-slow", "authorization is slow", authzSlow},

	{"apiservice-unavailable", "an APIService is down", apiServiceUnavailable},

	{"webhook-timeout", "a webhook times out", webhookFailing(classify.WebhookTimeout)},
	{"webhook-unreachable", "a webhook cannot be reached", webhookFailing(classify.WebhookUnreachable)},
	{"webhook-no-backend", "a webhook has no backend", webhookNoBackend},
	{"webhook-certificate", "a webhook's TLS fails", webhookCertificate},
	{"webhook-error", "a webhook's calls fail", webhookError},
	{"webhook-failing-open", "a webhook fails open", webhookFailingOpen},
	{"webhook-slow", "a webhook is slow", webhookSlow},
	{"webhooks-add-up", "several webhooks add up", webhooksAddUp},
	{"admission-slow", "admission is slow", admissionSlow},
	{"namespace-unusable", "the namespace takes no objects", namespaceUnusable},
	{"policy-broken", "a policy is misconfigured", policyBroken},
	{"service-account-missing", "no default ServiceAccount", serviceAccountMissing},
	{"mutation-refused", "a mutated Pod is refused", mutationRefused},
	{"quota-exhausted", "a quota is used up", quotaExhausted},
	{"failed-create", "controllers failed to create", failedCreate},

	{"webhook-lockout", "a webhook could lock you out", hazard(lockout)},
	{"webhook-wildcard", "a webhook matches everything", hazard(wildcard)},
	{"webhook-ca-expiring", "a caBundle expires soon", hazard(caExpiring)},
	{"webhook-single-endpoint", "a webhook has one endpoint", hazard(singleEndpoint)},
	{"webhook-timeouts-exceed-deadline", "timeouts add up too far", timeoutsExceedDeadline},

	{"patch-invalid", "a mutation breaks the object", patchInvalid},
	{"conversion-webhook", "CRD conversion is in trouble", conversionWebhook},
	{"refusal-missing", "a bad write was accepted", refusalMissing},
	{"conflict-storm", "many writes conflict", conflictStorm},

	{"kms-down", "the KMS plugin fails", kmsDown},
	{"undecryptable", "data cannot be decrypted", undecryptable},
	{"encryption-slow", "encryption is slow", encryptionSlow},

	{"etcd-no-space", "out of space", etcdNoSpace},
	{"etcd-unavailable", "etcd does not answer", etcdUnavailable},
	{"etcd-slow", "reads are slow", etcdSlow},
	{"etcd-commit-slow", "commits are slow", etcdCommitSlow},
	{"etcd-large", "the database is large", etcdLarge},
	{"canary-left", "a canary was left behind", canaryLeft},

	{"audit-failing", "audit refuses requests", auditFailing},
	{"audit-events-lost", "events are being lost", auditEventsLost},
	{"audit-slow", "the backend is slow", auditSlow},

	{"watch-slow", "events arrive late", watchSlow},
	{"watchers-dropped", "watchers are being dropped", watchersDropped},

	{objectRefused, "an object is refused", objectsWith(objectRefused)},
	{objectConflict, "a field has another owner", objectsWith(objectConflict)},
	{objectTooLarge, "an object is too large", objectsWith(objectTooLarge)},
	{podsRefused, "a workload's Pods are refused", objectsWith(podsRefused)},
	{applyOrder, "an object comes too early", appliedTooEarly},
	{replicasContest, "replicas are autoscaled", objectsWith(replicasContest)},

	// These three take what the checks above left unclaimed.
	{"request-pending", "a request got no answer", requestPending},
	{"request-failed", "a request failed", requestFailed},
	{"intermittent", "one attempt went wrong", intermittent},
}

// CheckIDs lists every id that a Finding can have.
func CheckIDs() []string {
	ids := make([]string, len(checks))
	for i, c := range checks {
		ids[i] = c.id
	}
	return ids
}
