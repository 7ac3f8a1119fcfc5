package checks

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// All is every check. The order makes no difference. A check runs only in a live run, unless "in" gives it a scope.
//
// The reasons for symptomOf: plugins look objects up in etcd, caches are fed from it, and slow requests hold their seats.
var All = []Check{
	check("credential-plugin-failed", "the credential plugin fails", credentialPluginFailed),
	check("credential-plugin-slow", "the credential plugin is slow", credentialPluginSlow),

	check("server-unreachable", "no connection", serverUnreachable),
	check("server-silent", "connected, but no answer", serverSilent),
	check("server-lost", "stopped answering", serverLost),
	check("not-an-apiserver", "something else answers", notAnAPIServer),
	check("network-slow", "the connection is slow", networkSlow),
	check("connections-differ", "some connections fail", connectionsDiffer),
	check("apiservers-differ", "the apiservers differ", apiServersDiffer),
	check("server-not-ready", "/readyz fails", serverNotReady).symptomOf(stage.Etcd, stage.Encryption),
	check("apiserver-silent", "scrapes go unanswered", apiServerSilent).in(facts.PastOutage),
	check("apiserver-restarted", "an apiserver restarted", apiServerRestarted).in(facts.PastOutage),

	check("tls-rejected", "the handshake is rejected", tlsRejected),
	check("tls-slow", "the handshake is slow", tlsSlow),
	check("certificate-expiring", "a certificate expires soon", certificateExpiring),
	check("clock-skew", "the clocks disagree", clockSkew),

	check("credential-rejected", "your credential is refused", credentialRejected),
	check("authenticator-failing", "the token webhook fails", authenticatorFailing).in(facts.OtherClients),
	check("anonymous", "you are anonymous", anonymous),
	check("authn-slow", "authentication is slow", authnSlow).in(facts.OtherClients),

	check("throttled", "requests get 429", throttled).in(facts.OtherClients),
	check("queued", "requests wait in a queue", queued).in(facts.OtherClients).
		symptomOf(stage.Etcd, stage.Authz, stage.Mutating, stage.Validating),

	check(listStormID, "a storm of slow lists", listStorm).in(facts.OtherClients).symptomOf(stage.Schema, stage.Encryption),
	check(listsFailingID, "other clients' lists fail", listsFailing).in(facts.OtherClients).
		symptomOf(stage.Etcd, stage.Encryption, stage.Schema, stage.Aggregation),

	check("authorizer-failing", "an authorizer fails", authorizerFailing).in(facts.OtherClients),
	check("impersonation-denied", "--as is not allowed", impersonationDenied),
	check(permissionMissingID, "a workload lacks a permission", permissionMissing),
	check("authz-slow", "authorization is slow", authzSlow).in(facts.OtherClients),

	check("apiservice-unavailable", "an APIService is down", apiServiceUnavailable).in(facts.OtherClients),

	check("webhook-timeout", "a webhook times out", webhookFailing(classify.WebhookTimeout)),
	check("webhook-unreachable", "a webhook cannot be reached", webhookFailing(classify.WebhookUnreachable)),
	check("webhook-no-backend", "a webhook has no backend", webhookNoBackend),
	check("webhook-certificate", "a webhook's TLS fails", webhookCertificate),
	check("webhook-error", "a webhook's calls fail", webhookError).in(facts.OtherClients),
	check("webhook-failing-open", "a webhook fails open", webhookFailingOpen).in(facts.OtherClients),
	check("webhook-slow", "a webhook is slow", webhookSlow).in(facts.OtherClients),
	check("webhooks-add-up", "several webhooks add up", webhooksAddUp),
	check(admissionSlowID, "admission is slow", admissionSlow).in(facts.OtherClients),
	check(namespaceUnusableID, "the namespace takes no objects", namespaceUnusable),
	check("policy-broken", "a policy is misconfigured", policyBroken),
	check("service-account-missing", "no default ServiceAccount", serviceAccountMissing),
	check("mutation-refused", "a mutated Pod is refused", mutationRefused),
	check(quotaExhaustedID, "a quota is used up", quotaExhausted),
	check("writes-denied", "every write is denied", writesDenied),
	check(controllers.FailedCreate, "controllers failed to create", failedCreate),
	check("webhook-lockout", "a webhook could lock you out", hazard(lockout)),
	check("webhook-wildcard", "a webhook matches everything", shipped(hazard(wildcard), shipsWildcard)),
	check("webhook-ca-expiring", "a caBundle expires soon", hazard(caExpiring)),
	check("webhook-single-endpoint", "a webhook has one endpoint", shipped(hazard(singleEndpoint), shipsOneReplica)),
	check("webhook-timeouts-exceed-deadline", "timeouts add up too far", timeoutsExceedDeadline),

	check("patch-invalid", "a mutation breaks the object", patchInvalid),
	check("conversion-webhook", "CRD conversion fails or lags", conversionWebhook).in(facts.OtherClients),
	check("refusal-missing", "a bad write was accepted", refusalMissing),
	check("conflict-storm", "many writes conflict", conflictStorm).in(facts.OtherClients),
	check("hot-loop", "one object is written in a loop", hotLoop),
	check(fight.CheckID, "a field goes back and forth", fieldFight),

	check("kms-down", "the KMS plugin fails", kmsDown).in(facts.OtherClients),
	check("undecryptable", "data cannot be decrypted", undecryptable).in(facts.OtherClients),
	check("encryption-slow", "encryption is slow", encryptionSlow).in(facts.OtherClients),

	check("etcd-no-space", "out of space", etcdNoSpace).in(facts.OtherClients),
	check("etcd-unavailable", "etcd does not answer", etcdUnavailable).in(facts.OtherClients | facts.PastOutage),
	check("etcd-slow", "reads are slow", etcdSlow).in(facts.OtherClients),
	check("etcd-commit-slow", "commits are slow", etcdCommitSlow).in(facts.OtherClients),
	check("etcd-large", "the database is large", etcdLarge).in(facts.OtherClients),
	check("canary-left", "a canary was left behind", canaryLeft),

	check("audit-failing", "audit refuses requests", auditFailing).in(facts.OtherClients),
	check("audit-events-lost", "events are being lost", auditEventsLost).in(facts.OtherClients),
	check("audit-slow", "the backend is slow", auditSlow).in(facts.OtherClients),

	check("watch-blocked", "watches do not get through", watchBlocked),
	check("watch-cache-stale", "a cache disagrees with etcd", watchCacheStale).symptomOf(stage.Etcd, stage.Encryption),
	check(watchSlowID, "events arrive late", watchSlow).in(facts.OtherClients).symptomOf(stage.Etcd),
	check("watchers-dropped", "watchers are being dropped", watchersDropped).in(facts.OtherClients).symptomOf(stage.Etcd, stage.Encryption),

	walked(controllers.LeaseLapsed, "a leader Lease has expired"),
	walked(controllers.Idle, "a controller is not acting"),
	check(controllers.Behind, "a controller is behind", controllerBehind),
	walked(controllers.ChildMissing, "an object was not created"),
	walked(controllers.Held, "a workload is paused or held"),
	walked(controllers.PodFailing, "a Pod does not run"),
	walked(controllers.PodMutated, "admission changed a Pod"),
	walked(controllers.NotWorking, "an object does not work"),

	objects(applyverdict.Refused, "an object is refused"),
	objects(applyverdict.Conflict, "a field has another owner"),
	objects(applyverdict.TooLarge, "an object is too large"),
	objects(applyverdict.PodsRefused, "a workload's Pods are refused"),
	objects(applyverdict.Order, "an object comes too early"),
	objects(applyverdict.Autoscaled, "replicas are autoscaled"),
	objects(applyverdict.NoEffect, "nothing would act on it"),

	check(requestRefusedID, "the request is refused", requestRefused).lastResort(),
	check(finalizerStuckID, "a finalizer holds an object", finalizerStuck),
	check("pod-stuck", "a Pod is stuck Terminating", podStuck),
	check(namespaceStuckID, "blocks a namespace's deletion", namespaceStuck),
	check("namespace-terminating", "a namespace is Terminating", namespaceTerminating),
	check("budget-blocks", "a PDB refuses an eviction", budgetBlocks),
	check("budgets-overlap", "a Pod has several PDBs", budgetsOverlap),
	check("budget-too-small", "a PDB slows the drain", budgetTooSmall),
	check("eviction-deferred", "a webhook makes an eviction wait", evictionDeferred),
	check("drain-needs-flag", "kubectl drain needs a flag", drainNeedsFlag),
	check("kubelet-unreachable", "a kubelet cannot be reached", kubeletUnreachable),
	check("kubelet-slow", "a kubelet is slow", kubeletSlow),
	check("read-slow", "the read is slow", readSlow),
	check("aggregated-read", "an aggregated API fails", aggregatedRead),
	check("stored-version-removed", "an object's version is gone", storedVersionRemoved),
	walked(controllers.TemplateRewritten, "a template is rewritten"),
	check("service-range-full", "no cluster IP is left", serviceRangeFull),
	check("webhook-untried", "a webhook has been failing", webhookUntried),
	check("dry-run-dropped", "dry runs would be real", dryRunDropped),
	check("dry-run-unconfirmed", "no dry run was safe to send", dryRunUnconfirmed),

	check("request-pending", "a request got no answer", requestPending).symptomOf(stage.Etcd).lastResort(),
	check("request-failed", "a request failed", requestFailed).symptomOf(stage.Etcd, stage.Encryption).lastResort(),
	check("time-unattributed", "an unexplained delay", timeUnattributed),
	check("stages-add-up", "the largest of several delays", stagesAddUp),
	check("others-unexplained", "other clients have trouble", othersUnexplained).lastResort(),
	check("traffic-slow", "requests are slow", trafficSlow).in(facts.PastStep),
	check("traffic-failing", "requests fail", trafficFailing).in(facts.PastStep),
	check(Intermittent, "one attempt went wrong", intermittent),
}

// IDs lists every id that a finding can have.
func IDs() (ids []string) {
	for _, c := range All {
		ids = append(ids, c.ID)
	}
	return ids
}

func objects(id, brief string) Check {
	return check(id, brief, func(in Input) []Finding { return in.Objects.Findings(id, len(in.Settings.Ignore)) })
}

var rows = map[stage.ID]func(Input) Row{
	stage.Client: clientRow, stage.Network: networkRow, stage.TLS: tlsRow, stage.Authn: authnRow, stage.FlowControl: flowControlRow,
	stage.Authz: authzRow, stage.Aggregation: aggregationRow, stage.Mutating: admissionRow(evidence.Mutating), stage.Schema: schemaRow,
	stage.Concurrency: concurrencyRow, stage.Validating: admissionRow(evidence.Validating), stage.Encryption: encryptionRow,
	stage.Etcd: etcdRow, stage.Audit: auditRow, stage.Watch: watchRow,
}
