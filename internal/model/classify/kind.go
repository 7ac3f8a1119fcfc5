package classify

// Kind is the stable name of a sort of fault.
type Kind string

// Faults on the way to the server.
const (
	NoKubeconfig       Kind = "no-kubeconfig"
	BadKubeconfig      Kind = "bad-kubeconfig"
	CredentialPlugin   Kind = "credential-plugin"
	ClientThrottled    Kind = "client-throttled"
	DNSFailed          Kind = "dns-failed"
	Unreachable        Kind = "unreachable"
	ConnectionLost     Kind = "connection-lost"
	ProxyFailed        Kind = "proxy-failed"
	KubeletUnreachable Kind = "kubelet-unreachable"
	UpgradeFailed      Kind = "upgrade-failed"
	GatewayRefused     Kind = "gateway-refused"
	ToolRefused        Kind = "tool-refused"
	HandshakeTimeout   Kind = "handshake-timeout"
	HandshakeFailed    Kind = "handshake-failed"
	CertificateInvalid Kind = "certificate-invalid"
)

// Faults of authentication, flow control, authorization and aggregation.
const (
	Unauthorized           Kind = "unauthorized"
	Anonymous              Kind = "anonymous"
	AuthenticatorError     Kind = "authenticator-error"
	Throttled              Kind = "throttled"
	Forbidden              Kind = "forbidden"
	ImpersonationForbidden Kind = "impersonation-forbidden"
	Escalation             Kind = "rbac-escalation"
	AuthorizerError        Kind = "authorizer-error"
	APIServiceUnavailable  Kind = "apiservice-unavailable"
)

// Faults of admission.
const (
	WebhookDenied         Kind = "webhook-denied"
	WebhookTimeout        Kind = "webhook-timeout"
	WebhookUnreachable    Kind = "webhook-unreachable"
	WebhookNoService      Kind = "webhook-no-service"
	WebhookNoEndpoints    Kind = "webhook-no-endpoints"
	WebhookCertificate    Kind = "webhook-certificate"
	WebhookBadResponse    Kind = "webhook-bad-response"
	WebhookFailed         Kind = "webhook-failed"
	WebhookFailedOpen     Kind = "webhook-failed-open"
	WebhookNoDryRun       Kind = "webhook-no-dry-run"
	WebhookBadPatch       Kind = "webhook-bad-patch"
	MatchConditionError   Kind = "match-condition-error"
	HashCollision         Kind = "hash-collision"
	AdmissionNotReady     Kind = "admission-not-ready"
	NamespaceMissing      Kind = "namespace-missing"
	NamespaceTerminating  Kind = "namespace-terminating"
	ServiceAccountMissing Kind = "service-account-missing"
	LimitRange            Kind = "limit-range"
	PluginDenied          Kind = "plugin-denied"
	PodSecurity           Kind = "pod-security"
	PolicyDenied          Kind = "policy-denied"
	PolicyError           Kind = "policy-error"
	PolicyWarning         Kind = "policy-warning"
	QuotaExceeded         Kind = "quota-exceeded"
	QuotaUnavailable      Kind = "quota-unavailable"
	DisruptionBudget      Kind = "disruption-budget"
)

// Faults of schema and concurrency.
const (
	Invalid              Kind = "invalid"
	Undecodable          Kind = "undecodable"
	UnknownField         Kind = "unknown-field"
	UnknownAPI           Kind = "unknown-api"
	DeprecatedAPI        Kind = "deprecated-api"
	BodyTooLarge         Kind = "body-too-large"
	ConversionWebhook    Kind = "conversion-webhook"
	BrokenCRD            Kind = "broken-crd"
	StoredVersionRemoved Kind = "stored-version-removed"
	StaleVersion         Kind = "stale-version"
	VersionMisused       Kind = "version-misused"
	PreconditionFailed   Kind = "precondition-failed"
	OwnershipConflict    Kind = "ownership-conflict"
	AlreadyExists        Kind = "already-exists"
	Conflict             Kind = "conflict"
)

// Faults of storage, audit and watch.
const (
	Undecryptable    Kind = "undecryptable"
	KMSFailed        Kind = "kms-failed"
	CorruptObject    Kind = "corrupt-object"
	StorageRPC       Kind = "storage-rpc"
	EtcdNoSpace      Kind = "etcd-no-space"
	EtcdTooLarge     Kind = "etcd-too-large"
	EtcdUnavailable  Kind = "etcd-unavailable"
	EtcdCompaction   Kind = "etcd-compaction"
	AuditFailed      Kind = "audit-failed"
	CacheNotReady    Kind = "cache-not-ready"
	CacheBehind      Kind = "cache-behind"
	CacheSync        Kind = "cache-sync"
	VersionExpired   Kind = "version-expired"
	FinalizerPending Kind = "finalizer-pending"
	WatchDropped     Kind = "watch-dropped"
)

// Faults that name no stage.
const (
	ServerTimeout Kind = "server-timeout"
	ClientTimeout Kind = "client-timeout"
	LeaseLost     Kind = "lease-lost"
	ShuttingDown  Kind = "shutting-down"
	ServerPanic   Kind = "server-panic"
	Unavailable   Kind = "unavailable"
	Refused       Kind = "refused"
	ServerError   Kind = "server-error"
)
