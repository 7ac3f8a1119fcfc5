package classify

import "github.com/reqpath/kubectl-reqpath/internal/stage"

func encryptionRules() []rule {
	encryption := stages{stage.Encryption}
	kmsHealth := []string{"kubectl get --raw /readyz/kms-providers", diagnose}
	return []rule{
		{
			cues: []string{
				"failed to decrypt DEK", "failed to encrypt DEK", "encryptedDEKSource with keyID hash", "EDEK with keyID",
				"got unexpected nil transformer", "section of the healthz check for KMS", "kms-providers check failed", "[-]kms-providers failed",
				"failed to create connection to unix socket",
			},
			kind: KMSFailed, stages: encryption,
			summary: "the KMS plugin fails, so encrypted resources cannot be read or written",
			meaning: "The plugin is down, or its key is disabled or out of reach. With KMS v2, writes go on for some minutes before they fail.", next: kmsHealth,
		},
		{
			cues: []string{"[-]kms-provider-0 failed", "[-]kms-provider-1 failed", "kms-provider-0 check failed"}, kind: KMSFailed, stages: encryption, summary: "the apiserver's KMS health check fails",
			meaning: "The plugin is down, or its key is disabled or out of reach.", next: []string{readyz},
		},
		{
			cues: []string{
				"no matching prefix found", "identity transformer tried to read encrypted data", "invalid padding on input", "unable to transform key ",
				"data from the storage is not transformable", "no matching key was found for the provided", "the stored data was shorter than the required size", `"failed to decrypt data"`,
				"Internal error occurred: cipher: message authentication failed", "Internal error occurred: output array was not large enough for encryption",
			},
			kind: Undecryptable, stages: encryption, summary: "a stored object cannot be decrypted",
			meaning: "Its key is missing from the EncryptionConfiguration, or the apiservers hold different keys. Put the old key back; one such object fails a whole list.",
			next:    []string{diagnose},
			variants: []rule{{
				then: `.*(?:rpc error|decrypt DEK)`, kind: KMSFailed, summary: "the KMS plugin could not decrypt a stored object",
				meaning: "The plugin is down, or its key is disabled or out of reach.", next: kmsHealth,
			}},
		},
		{
			cues: []string{"Internal error occurred: "}, then: `(?:failed to (?:en|de)crypt|[^":]*\b(?:KMS|Key ?Vault)\b)`,
			kind: KMSFailed, stages: encryption, summary: "the call to the KMS plugin failed",
			meaning: "The plugin is down, or its key is disabled or out of reach.", next: kmsHealth,
		},
		{
			cues: []string{"object not decodable"}, kind: CorruptObject, stages: stages{stage.Etcd, stage.Encryption},
			summary: "a stored object cannot be decoded",
			meaning: "Its bytes in etcd are damaged, or are in a version or encryption that this apiserver does not know.", next: []string{diagnose},
		},
		{
			cues: []string{"failed to read one or more "}, then: `(?P<resource>\S+) from the storage`,
			kind: CorruptObject, stages: stages{stage.Encryption, stage.Etcd}, traits: vague,
			summary: "some stored {resource} cannot be read",
			meaning: "They cannot be decrypted or decoded. The causes in the response name their keys.", next: []string{diagnose},
		},
	}
}

func etcdRules() []rule {
	etcd := stages{stage.Etcd}
	health := []string{diagnoseWrite, "kubectl get --raw /readyz/etcd"}
	const unwell = "Usually its disk is slow, or it has lost its leader or its quorum. A write may have been stored all the same."
	tooLarge := rule{
		cues: []string{"etcdserver: request is too large", "trying to send message larger than max"}, kind: EtcdTooLarge, stages: etcd,
		summary: "the object is too large for etcd",
		meaning: "etcd takes about 1.5 MiB, managedFields and annotations included. A dry run does not notice. Split or trim the object.",
	}
	noSpace := rule{
		cues: []string{"mvcc: database space exceeded", "etcdserver: no space", "alarm:NOSPACE"}, kind: EtcdNoSpace, stages: etcd,
		summary: "etcd is over its space quota, and refuses writes",
		meaning: "Reads, dry runs and /readyz still pass. Delete what has piled up, then compact, defragment and disarm the alarm.",
		next:    []string{diagnose, "etcdctl endpoint status --cluster -w table", "etcdctl alarm list"},
	}
	return []rule{
		tooLarge, noSpace,
		{
			cues: []string{"etcdserver: leader changed"}, kind: EtcdUnavailable, stages: etcd, summary: "etcd elected a new leader during the request",
			meaning: "One election is harmless: retry. Frequent ones point at etcd's disk or network.", next: health,
		},
		{
			cues: []string{"etcdserver: "},
			then: `(?P<what>request timed out|no leader|not leader|too many requests|server stopped|unhealthy cluster|not capable|corrupt cluster|` +
				`rpc not supported for learner|too many operations|requested lease not found|permission denied|invalid auth token|user name is empty|throttle)`,
			kind: EtcdUnavailable, stages: etcd, summary: "etcd failed the request: {what}", meaning: unwell, next: health,
		},
		{
			cues: []string{"mvcc: required revision has been compacted"}, kind: VersionExpired, stages: stages{stage.Watch, stage.Etcd},
			summary: "the revision that was asked for has been compacted away",
			meaning: "This is routine: the reader lists again. If it is constant, the reader cannot keep up.", next: []string{diagnoseWindow},
		},
		{
			cues: []string{"mvcc: required revision is a future revision"}, kind: CacheBehind, stages: stages{stage.Etcd, stage.Watch},
			summary: "etcd has not reached the revision that was asked for",
			meaning: "It was restored from a backup, or a member lags. Restart the apiservers and controllers after a restore.", next: health,
		},
		{
			cues: []string{"could not be completed at this time, please try again"}, kind: EtcdUnavailable, stages: etcd,
			summary: "the apiserver could not reach its storage", meaning: unwell, next: health,
		},
		{
			cues: []string{
				"[-]etcd failed", "[-]etcd-readiness failed", "etcd check failed", "error getting data from etcd", "retrying of unary invoker failed", "etcd cluster is unavailable",
				"etcd client connection not yet established", "apply request took too long", "waiting for ReadIndex response took too long", "slow fdatasync",
			},
			kind: EtcdUnavailable, stages: etcd, summary: "etcd is slow or does not answer", meaning: unwell, next: health,
			variants: []rule{noSpace.when(`.*database space exceeded`)},
		},
		{
			cues: []string{"addrConn.createTransport failed", "transport: Error while dialing", "transport: authentication handshake failed"},
			near: `:2379\b`, kind: EtcdUnavailable, stages: etcd, summary: "the apiserver cannot connect to etcd",
			meaning: "An etcd member is down, or the certificates between the two have expired.", next: health,
		},
		{
			cues: []string{"Internal error occurred: rpc error: code = ", "Error from server: rpc error: code = "}, then: `\w+ desc = `,
			kind: StorageRPC, stages: stages{stage.Encryption, stage.Etcd},
			summary: "a gRPC call from the apiserver failed",
			meaning: "It speaks gRPC to the KMS plugin and to etcd. If only Secrets fail, it is the KMS plugin.", next: []string{readyz, diagnose},
			variants: []rule{
				tooLarge.when(`(?:grpc: )?(?:trying to send|received) message larger|etcdserver: request is too large`),
				noSpace.when(`etcdserver: mvcc: database space`),
				{then: `etcdserver: |.*:2379\b`, kind: EtcdUnavailable, stages: etcd, summary: "etcd failed the request", meaning: unwell},
				{
					then: `.*(?:dial unix|(?i:kms|key ?vault|crypt))`, kind: KMSFailed, stages: stages{stage.Encryption}, summary: "the call to the KMS plugin failed",
					meaning: "The plugin is down, or its key is disabled or out of reach.",
				},
			},
		},
	}
}

const (
	auditRefusedSummary = "the audit backend failed, so the request was refused"
	auditRefusedMeaning = "In blocking-strict mode, no request is served until its audit event is stored."
)

func auditRules() []rule {
	audit := stages{stage.Audit}
	return []rule{
		{
			cues: []string{"failed to store audit event", "failed to create audit event"}, kind: AuditFailed, stages: audit,
			summary: auditRefusedSummary, meaning: auditRefusedMeaning,
		},
		{
			cues: []string{"Error in audit plugin "}, then: `<backend>`, kind: AuditFailed, stages: audit, culprit: "{backend}",
			summary: "the {backend} audit backend is losing events",
			meaning: "Its sink is down or slow. Requests still succeed, unless the mode is blocking-strict.", next: []string{diagnoseWindow},
			variants: []rule{
				{then: `.*no space left`, summary: "the {backend} audit backend is losing events to a full disk", meaning: "Requests still succeed, unrecorded. Rotate the log, or audit less."},
				{then: `.*queue blocked`, summary: "the {backend} audit backend is losing events to a full buffer", meaning: "Events come faster than the sink takes them. This is not an admission webhook."},
			},
		},
	}
}

func watchRules() []rule {
	watch := stages{stage.Watch}
	return []rule{
		{
			cues: []string{"too old resource version", "The resourceVersion for the provided watch is too old", "The resourceVersion for the provided list is too old", "The provided continue parameter is too old"},
			kind: VersionExpired, stages: watch, summary: "the client asked for a resourceVersion that the server no longer keeps",
			meaning: "This is routine, and the client must list again. If it is constant, the client falls behind or retries with the same version.",
			next:    []string{diagnoseWindow},
		},
		{
			cues: []string{"Too large resource version"}, kind: CacheBehind, stages: watch,
			summary: "the watch cache is behind the resourceVersion that the client asked for",
			meaning: "The client moved to an apiserver that lags, or etcd was restored. Nothing is too big. Restart the client if it does not recover.",
			next:    []string{diagnoseWrite},
		},
		{
			cues: []string{"storage is (re)initializing"}, kind: CacheNotReady, stages: watch,
			summary: "the watch cache of that resource is not ready",
			meaning: "This is not flow control, although its code is 429. It passes soon after a restart or a CRD change, unless objects cannot be decrypted or converted.",
			next:    []string{diagnose},
			variants: []rule{
				{then: `: .*conversion webhook for `, kind: ConversionWebhook, stages: stages{stage.Schema, stage.Watch}, summary: "a failing conversion webhook keeps the watch cache from starting"},
				{then: `: .*(?:unable to transform|not transformable)`, kind: Undecryptable, stages: stages{stage.Encryption, stage.Watch}, summary: "an object that cannot be decrypted keeps the watch cache from starting"},
			},
		},
		{
			cues: []string{"Unable to decode an event from the watch stream", "unable to decode an event from the watch stream", "very short watch", "Unexpected EOF during watch stream"},
			kind: WatchDropped, stages: stages{stage.Network, stage.Watch}, summary: "a watch was cut off",
			meaning: "Usually a proxy or balancer times out long connections, or the apiserver restarted. The client watches again.",
			next:    []string{diagnoseWindow},
		},
		{
			cues: []string{"Terminating all watchers from cacher", "watcher close due to unresponsiveness"}, kind: WatchDropped, stages: watch,
			summary: "the watch cache dropped its watchers", meaning: "They read too slowly, or the cache had to start again. Each lists anew, which adds load.",
			next: []string{diagnoseWindow},
		},
		{
			cues: []string{"unexpected ListAndWatch error"}, kind: CacheNotReady, stages: stages{stage.Watch, stage.Etcd, stage.Encryption}, traits: vague,
			summary: "a watch cache could not list its objects, and starts again",
			meaning: "etcd is unwell, or one of the objects cannot be decrypted or converted.", next: []string{diagnose},
		},
		{
			cues: []string{"timed out waiting for cache to be synced", "failed to wait for caches to sync", "Could not wait for Cache to sync", "unable to sync caches for", "Informer to sync"},
			kind: CacheSync, stages: stages{stage.Authz, stage.Schema, stage.Network, stage.Watch}, traits: vague,
			summary: "a controller could not fill its cache in time",
			meaning: "A list keeps failing, often of another kind than the one named: RBAC, or a missing CRD. The log's earlier lines say which.",
			next:    []string{"kubectl api-resources", diagnose},
		},
	}
}
