package classify

import (
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const kmsDown = "The plugin is down, or its key is disabled or out of reach."

var (
	etcdHealth = []string{diagnoseWrite, "kubectl get --raw /readyz/etcd"}
	kmsHealth  = []string{"kubectl get --raw /readyz/kms-providers", diagnose}
	kmsCall    = rule{
		kind: KMSFailed, stages: stages{stage.Encryption}, summary: "the call to the KMS plugin failed", meaning: kmsDown, next: kmsHealth,
	}
)

func encryptionRules() []rule {
	encryption := stages{stage.Encryption}
	return []rule{
		{
			cues: []string{
				"failed to decrypt DEK", "failed to encrypt DEK", "encryptedDEKSource with keyID hash", "EDEK with keyID",
				"got unexpected nil transformer", "section of the healthz check for KMS", "kms-providers check failed", "[-]kms-providers failed",
				"[-]kms-provider-0 failed", "[-]kms-provider-1 failed", "kms-provider-0 check failed", "failed to create connection to unix socket",
			},
			kind: KMSFailed, stages: encryption,
			summary: "the KMS plugin fails, so encrypted resources cannot be read or written",
			meaning: kmsDown + " With KMS v2, writes go on for some minutes before they fail.", next: kmsHealth,
		}, {
			cues: []string{
				"no matching prefix found", "identity transformer tried to read encrypted data", "invalid padding on input", "unable to transform key ",
				"data from the storage is not transformable", "no matching key was found for the provided",
				"the stored data was shorter than the required size", `"failed to decrypt data"`,
				"Internal error occurred: cipher: message authentication failed",
				"Internal error occurred: output array was not large enough for encryption",
			},
			kind: Undecryptable, stages: encryption, summary: "a stored object cannot be decrypted",
			meaning: "Its key is missing from the EncryptionConfiguration, or the apiservers hold different keys. Put the old key back; " +
				"one such object fails a whole list.",
			variants: []rule{{
				then: `.*(?:rpc error|decrypt DEK)`, kind: KMSFailed, summary: "the KMS plugin could not decrypt a stored object", meaning: kmsDown,
				next: kmsHealth,
			}},
		},
		kmsCall.on("Internal error occurred: ").when(`(?:failed to (?:en|de)crypt|[^":]*\b(?:KMS|Key ?Vault)\b)`),
		{
			cues: []string{"object not decodable"}, kind: CorruptObject, stages: stages{stage.Etcd, stage.Encryption},
			summary: "a stored object cannot be decoded",
			meaning: "Its bytes in etcd are damaged, or are in a version or encryption that this apiserver does not know.",
		}, {
			cues: []string{"failed to read one or more "}, then: `(?P<resource>\S+) from the storage`,
			kind: CorruptObject, stages: stages{stage.Encryption, stage.Etcd}, traits: vague,
			summary: "some stored {resource} cannot be read",
			meaning: "They cannot be decrypted or decoded. The causes in the response name their keys.",
		},
	}
}

func etcdRules() []rule {
	etcd := stages{stage.Etcd}
	const unwell = "Usually its disk is slow, or it has lost its leader or its quorum. " + mayBeStored
	tooLarge := rule{
		cues: []string{"etcdserver: request is too large", "trying to send message larger than max"}, kind: EtcdTooLarge, stages: etcd,
		summary: "the object is too large for etcd",
		meaning: "etcd takes about 1.5 MiB, managedFields and annotations included. A dry run does not notice. Split or trim the object.",
	}
	noSpace := rule{
		cues: []string{"mvcc: database space exceeded", "etcdserver: no space", "alarm:NOSPACE", "exceeded backend quota"}, kind: EtcdNoSpace,
		stages:  etcd,
		summary: "etcd is over its space quota, and refuses writes",
		meaning: "Reads, dry runs and /readyz still pass. Delete what has piled up, then compact, defragment and disarm the alarm.",
		next:    []string{diagnose, command.ShowEtcdStatus, command.ShowEtcdAlarms},
	}
	return []rule{
		tooLarge, noSpace,
		{
			cues: []string{"etcdserver: leader changed"}, kind: EtcdUnavailable, stages: etcd,
			summary: "etcd elected a new leader during the request",
			meaning: "One election is harmless: retry. Frequent ones point at etcd's disk or network.", next: etcdHealth,
		}, {
			cues: []string{"etcdserver: "},
			then: `(?P<what>request timed out|no leader|not leader|too many requests|server stopped|unhealthy cluster|not capable|corrupt cluster|` +
				`rpc not supported for learner|too many operations|requested lease not found|permission denied|invalid auth token|` +
				`user name is empty|throttle)`,
			kind: EtcdUnavailable, stages: etcd, summary: "etcd failed the request: {what}", meaning: unwell, next: etcdHealth,
		}, {
			cues: []string{"mvcc: required revision has been compacted"}, kind: VersionExpired, stages: stages{stage.Watch, stage.Etcd},
			summary: "the revision that was asked for has been compacted away",
			meaning: "This is routine: the reader lists again. If it is constant, the reader cannot keep up.", next: measureTraffic,
		}, {
			cues: []string{"mvcc: required revision is a future revision"}, kind: CacheBehind, stages: stages{stage.Etcd, stage.Watch},
			summary: "etcd has not reached the revision that was asked for",
			meaning: "It was restored from a backup, or a member lags. Restart the apiservers and controllers after a restore.", next: etcdHealth,
		}, {
			cues: []string{"could not be completed at this time, please try again"}, kind: EtcdUnavailable, stages: etcd,
			summary: "the apiserver could not reach its storage", meaning: unwell, next: etcdHealth,
		}, {
			cues: []string{
				"[-]etcd failed", "[-]etcd-readiness failed", "etcd check failed", "error getting data from etcd", "retrying of unary invoker failed",
				"etcd cluster is unavailable",
				"etcd client connection not yet established",
			},
			kind: EtcdUnavailable, stages: etcd, summary: "etcd is slow or does not answer", meaning: unwell, next: etcdHealth,
			variants: []rule{noSpace.when(`.*database space exceeded`)},
		}, {
			cues: []string{"addrConn.createTransport failed", "transport: Error while dialing", "transport: authentication handshake failed"},
			near: `:2379\b`, kind: EtcdUnavailable, stages: etcd, summary: "the apiserver cannot connect to etcd",
			meaning: "An etcd member is down, or the certificates between the two have expired.", next: etcdHealth,
		}, {
			// Of the apiserver's gRPC clients, only etcd's sends keepalive pings.
			cues: []string{"keepalive ping failed to receive ACK"}, kind: EtcdUnavailable, stages: etcd,
			summary: "etcd stopped answering the apiserver",
			meaning: "An etcd member is frozen, or the network to it drops packets. " + mayBeStored, next: etcdHealth,
		}, {
			cues: []string{"Internal error occurred: rpc error: code = ", "Error from server: rpc error: code = "}, then: `\w+ desc = `,
			kind: StorageRPC, stages: stages{stage.Encryption, stage.Etcd},
			summary: "a gRPC call from the apiserver failed",
			meaning: "It speaks gRPC to the KMS plugin and to etcd. If only Secrets fail, it is the KMS plugin.", next: []string{readyz, diagnose},
			variants: []rule{
				tooLarge.when(`(?:grpc: )?(?:trying to send|received) message larger|etcdserver: request is too large`),
				noSpace.when(`etcdserver: mvcc: database space`),
				{
					then: `.*(?:database is locked|database disk image|disk is full|\bsql: |\bpq: |SQLSTATE|Error \d{4}\b|\bkine\b|dqlite|bad connection)`,
					kind: EtcdUnavailable, stages: etcd, culprit: "kine", summary: "the SQL datastore failed the request", next: []string{diagnoseWrite},
					meaning: "kine stands in for etcd here, and its database is locked, full or out of reach. SQLite takes one writer at a time.",
				},
				{then: `etcdserver: |.*:2379\b`, kind: EtcdUnavailable, stages: etcd, summary: "etcd failed the request", meaning: unwell},
				kmsCall.when(`.*(?:dial unix|(?i:kms|key ?vault|crypt))`),
			},
		},
	}
}
