package classify

const (
	postExec  = `error sending request: Post "https://gate.shop.test/api/v1/namespaces/shop/pods/cart/exec?command=sh": `
	noConnect = "Unable to connect to the server: "
	fabric8   = "io.fabric8.kubernetes.client.KubernetesClientException: "
)

// inLibrariesAndLogs are what client libraries, gateways and the control plane say without the apiserver having refused anything.
var inLibrariesAndLogs = []wording{
	{Undecodable, "client", "", "at observedGeneration", "IllegalArgumentException: The field `observedGeneration` in the JSON string is not defined in the `V1PodCondition` properties."},
	{Undecodable, "client", "", "at emulationMajor", `UnrecognizedPropertyException: Unrecognized field "emulationMajor" (class io.fabric8.kubernetes.client.VersionInfo)`},
	{Undecodable, "client", "", "at conditions", "kubernetes/client/models/v1_status.py ValueError: Invalid value for `conditions`, must not be `None`"},
	{Undecodable, "client", "", "", `error: SchemaError(io.k8s.api.core.v1.Pod): invalid object doesn't have additional properties`},
	{BadKubeconfig, "client", "", "", `k8s.Exceptions.KubeConfigException: kubeconfig file not found at /root/.kube/config`},
	{BadKubeconfig, "client", "", "JavaScript", `Error: HTTP protocol is not allowed when skipTLSVerify is not set or false`},
	{BadKubeconfig, "client", "", "EC key", fabric8 + `JcaPEMKeyConverter is provided by BouncyCastle, an optional dependency.`},
	{BadKubeconfig, "client", "", "token", noConnect + `net/http: invalid header field value for "Authorization"`},
	{Unauthorized, "authn client", "", "kopf", `LoginError: Ran out of valid credentials. Consider installing an API client library`},
	{UnknownAPI, "schema aggregation", "", "", `kubernetes.dynamic.exceptions.ResourceNotFoundError: No matches found for {'kind': 'Cart'}`},
	{ToolRefused, "client", "", "does not watch", `"Reconciler error" err="unable to get: shop/cart because of unknown namespace for the cache"`},
	{ToolRefused, "client", "", "before starting", `err="the cache is not started, can not read objects"`},
	{ToolRefused, "client", "", "owner", `err="Object shop/cart is already owned by another Cart controller old"`},
	{ToolRefused, "client", "", "Helm", `Error: INSTALLATION FAILED: cannot re-use a name that is still in use`},
	{ToolRefused, "client", "", "version", `Error: chart requires kubeVersion: >=1.30.0 which is incompatible with Kubernetes v1.31.4-eks-1`},
	{ToolRefused, "client concurrency", "Argo CD", "", `SharedResourceWarning: Deployment/cart is part of applications a and b`},
	{ToolRefused, "client network", "Argo CD", "repo server", `ComparisonError  rpc error: code = DeadlineExceeded desc = context deadline exceeded`},
	{ClientTimeout, "client mutating-admission validating-admission", "", "", `Error: UPGRADE FAILED: pre-upgrade hooks failed: 1 error occurred: * timed out waiting for the condition`},
	{Unreachable, "client network", "", "", noConnect + `dial tcp 192.0.2.1:443: socket: too many open files`},
	{Unreachable, "network", "", "", `NoStackTraceTimeoutException: The timeout of 10000 ms has been exceeded when getting a connection to 10.96.0.1:443`},
	{ClientTimeout, "network etcd flow-control", "", "read", fabric8 + `The timeout period of 10000ms has been exceeded while executing GET /api/v1/pods for server null`},
	{HandshakeFailed, "tls", "", "speaks TLS", `HTTPSConnectionPool(host='a', port=6443): SSLError(1, '[SSL: WRONG_VERSION_NUMBER] wrong version number')`},
	{ConnectionLost, "network tls", "", "damaged", noConnect + `local error: tls: bad record MAC`},

	{ProxyFailed, "client network", "Teleport", "", "ERROR: Cannot connect Kubernetes clients to Teleport Proxy directly."},
	{GatewayRefused, "authz", "Connect Gateway", "", `Error from server (Forbidden): Permission 'gkehub.gateway.get' denied on resource`},
	{ProxyFailed, "network", "Connect Gateway", "quota", `Quota exceeded for quota metric 'Requests' of service 'connectgateway.googleapis.com'`},
	{ProxyFailed, "network", "", "redirect", `Error from server: the server responded with the status code 302 but did not return more information`},
	{ServerError, "network aggregation etcd", "", "", `couldn't get current server API group list: an error on the server ("unknown") has prevented the request from succeeding`},
	{UpgradeFailed, "network", "", "upgraded", "error: " + postExec + "EOF"},
	{UpgradeFailed, "network", "", "upgraded", "error: Internal error occurred: error executing command in container: " + postExec + `malformed HTTP response "\x00"`},
	{Unreachable, "network", "", "nothing listens", "error: " + postExec + "dial tcp 192.0.2.1:443: connect: connection refused"},
	{Refused, "client", "", "has not run", `Error from server (BadRequest): container "web" in pod "cart" is waiting to start: ContainerCreating`},
	{UpgradeFailed, "client network", "", "in the pod", `an error occurred forwarding 8080 -> 80: dial tcp4 127.0.0.1:80: connect: connection refused`},
	{ConnectionLost, "network", "", "exec", `error: error reading from error stream: next reader: websocket: close 1006 (abnormal closure)`},
	{Refused, "schema validating-admission mutating-admission", "", "400", `Error from server (BadRequest): words that no rule knows`},
	{Invalid, "client schema", "", "selector", `Error from server (BadRequest): unable to parse requirement: found '=', expected: identifier`},
	{Invalid, "schema", "", "finalizer", `metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted`},

	{ShuttingDown, "etcd encryption validating-admission", "", "rbac/bootstrap-roles", `hooks.go:203] PostStartHook "rbac/bootstrap-roles" failed: unable to initialize roles`},
	{ShuttingDown, "etcd encryption watch", "", "starting", `[-]informer-sync failed: 1 informers not started yet: [*v1.Secret]`},
	{EtcdUnavailable, "etcd", "", "does not answer", `[-]poststarthook/crd-informer-synced failed: not finished [-]etcd failed: reason withheld`},
	{EtcdUnavailable, "etcd", "", "damaged", `{"level":"fatal","msg":"discovery failed","error":"wal: crc mismatch"}`},
	{EtcdUnavailable, "etcd", "", "its disk", `{"msg":"failed to save Raft hard state and entries","error":"no space left on device"}`},
	{EtcdUnavailable, "etcd", "", "belong", `{"caller":"rafthttp/stream.go:653","msg":"request sent was ignored by remote peer due to cluster ID mismatch"}`},
	{EtcdUnavailable, "etcd", "", "drops", `{"msg":"dropped internal Raft message since sending buffer is full (overloaded network)"}`},
	{EtcdUnavailable, "etcd", "kine", "", `level=error msg="error while range on /registry/health : query (try: 0): context deadline exceeded"`},
	{CacheSync, "network authz watch", "", "CoreDNS", `[INFO] plugin/ready: Still waiting on: "kubernetes"`},
}
