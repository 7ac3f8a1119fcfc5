package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

// datastoreRules cover the logs of etcd, and of kine, which puts SQL in its place.
func datastoreRules() []rule {
	etcd := stages{stage.Etcd}
	const took = `(?P<took>\d[\dhm.]*m?s)`
	tookAnywhere := []rule{{near: `(?:"took": ?"|took=|sync duration of |took too long \(|total time: |duration=)` + took}}
	return []rule{
		{
			cues: []string{"slow fdatasync", "wal: sync duration of", "failed to send out heartbeat on time"},
			kind: EtcdUnavailable, stages: etcd, summary: "etcd's disk is slow", next: etcdHealth, variants: tookAnywhere,
			meaning: "Every write waits for that disk, and long waits cost etcd its leader. Give it a faster one, that nothing else uses.",
		}, {
			// Vague, since a slow disk or an election in the same log explains these.
			cues: []string{
				"apply request took too long", "waiting for ReadIndex response took too long", "timed out waiting for read index response",
				"etcdserver: read-only range request", "etcdserver: request \"header", "apply entries took too long",
			},
			near: `took too long|timed out`, kind: EtcdUnavailable, stages: etcd, traits: vague, summary: "etcd is slow to serve requests",
			meaning: "Its disk is slow, it is short of CPU, or clients list too much. A few of about 100ms are harmless.",
			next:    etcdHealth, variants: tookAnywhere,
		}, {
			cues: []string{"lost leader", "changed leader from", "is starting a new election at term"}, near: `\b[0-9a-f]{15,16} .* term \d`,
			kind: EtcdUnavailable, stages: etcd, traits: vague, summary: "etcd is electing a new leader", next: etcdHealth,
			meaning: "Requests wait meanwhile. One election is harmless; frequent ones point at its disk or network.",
		}, {
			cues: []string{"prober detected unhealthy status", "health check for peer", "lost TCP streaming connection with remote peer"},
			near: `unhealthy|could not connect|lost TCP`, kind: EtcdUnavailable, stages: etcd, summary: "an etcd member cannot reach its peer",
			meaning: "That member is down, or the network or certificates between them fail. With one more gone, etcd may lose its quorum.",
			next:    etcdHealth,
		}, {
			cues: []string{"Compact failed", "failed to record compact revision", "failed to compact to revision", "Compaction failed"},
			near: `revision|database|sql: |etcd|deadline`, kind: EtcdCompaction, stages: etcd, summary: "compaction of the datastore fails",
			meaning: "Old revisions pile up, so the database grows and every query slows. Usually the disk is too slow. " +
				"On k3s compaction may stay stopped until a restart.",
			next: []string{diagnoseWrite},
		}, {
			cues: []string{"finished scheduled compaction"}, near: `took"?[:= ]+"?(?P<took>\d[\dhm]*(?:\.\d+)?s)`,
			kind: EtcdCompaction, stages: etcd, traits: vague, summary: "etcd's compaction takes seconds", next: etcdHealth,
			meaning: "It works in batches, between which requests run. A long one points at a slow disk, or at very many writes.",
		}, {
			cues: []string{"Slow SQL"}, near: `\bkine\b|total time: `, kind: EtcdUnavailable, stages: etcd, traits: vague, culprit: "kine",
			summary: "the SQL datastore is slow", next: []string{diagnoseWrite}, variants: tookAnywhere,
			meaning: "kine stands in for etcd here. Its disk is slow, or its table has grown because compaction fails.",
		}, {
			cues: []string{"database is locked", "database disk image is malformed", "database or disk is full"},
			near: `rpc error|Error from server|Internal error|\b(?:k3s|kine|revision|apiserver|dqlite|registry/)|^\W*database `,
			kind: EtcdUnavailable, stages: etcd, culprit: "kine", summary: "the SQL datastore is locked, full or damaged",
			meaning: "SQLite or dqlite stands in for etcd here, and takes one writer at a time. " +
				"Check its disk and its size; a busy cluster needs etcd.",
			next: []string{diagnoseWrite},
		}, {
			cues: []string{"error creating storage factory", "Unable to create storage backend"}, near: `deadline exceeded|refused|x509: |timeout`,
			kind: EtcdUnavailable, stages: etcd, summary: "the apiserver cannot start, since it cannot connect to etcd", next: etcdHealth,
			meaning: "etcd is down or has no quorum, or --etcd-servers or the certificates between the two are wrong. Read etcd's own log.",
		}, {
			cues: []string{"rejected connection"}, near: `embed[/:].*(?:x509: |bad certificate)|(?:x509: |bad certificate).*embed/`,
			kind: EtcdUnavailable, stages: stages{stage.Etcd, stage.TLS},
			summary: "etcd and a client or peer do not trust each other's certificates",
			meaning: "The apiserver's etcd client certificate, or a member's own, has expired or is from another CA.", next: etcdHealth,
		}, {
			cues: []string{"etcdserver: server is likely overloaded", "prober found high clock drift", "the clock difference against peer"},
			kind: EtcdUnavailable, stages: etcd, traits: vague, summary: "an etcd member is late with its heartbeats, or its clock is off",
			meaning: "Its disk or CPU is too slow, or its time is not in step with its peers'.", next: etcdHealth,
		}, {
			cues: []string{
				"wal: crc mismatch", "walpb: crc mismatch", "failed to recover v3 backend from snapshot", "failed to find database snapshot file",
				"freepages: failed to get all reachable pages", "found data inconsistency with peers",
			},
			kind: EtcdUnavailable, stages: etcd, summary: "an etcd member's data are damaged", next: etcdHealth,
			meaning: "Usually a power loss or a full disk did it. Replace the member if the others are well, or else restore a snapshot.",
		}, {
			cues: []string{"failed to save Raft hard state and entries", "failed to preallocate space when creating a new WAL"},
			kind: EtcdUnavailable, stages: etcd, summary: "etcd cannot write to its disk", next: etcdHealth,
			meaning: "The disk is full or failing, and the member stops. This is not etcd's own space quota.",
		}, {
			cues: []string{"cluster ID mismatch", "the member has been permanently removed from the cluster"}, near: `raft|etcd|member`,
			kind: EtcdUnavailable, stages: etcd, summary: "an etcd member does not belong to its cluster", next: etcdHealth,
			meaning: "It was removed, or started anew with old peers. Remove it, empty its data folder, and add it again.",
		}, {
			cues: []string{"dropped internal Raft message since sending buffer is full"}, kind: EtcdUnavailable, stages: etcd, traits: vague,
			summary: "etcd drops messages to a peer", next: etcdHealth,
			meaning: "That peer is down or slow, or the network between them is overloaded.",
		}, {
			cues: []string{"error while range on /registry", "error in txn: ", "building kine: "}, near: `/registry|\(try: \d|kine|dqlite|k3s`,
			kind: EtcdUnavailable, stages: etcd, culprit: "kine", summary: "the SQL datastore is slow or out of reach", next: []string{diagnoseWrite},
			meaning: "kine or dqlite stands in for etcd here. Check its database, its disk and the size of its table.",
		},
	}
}
