package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func watchRules() []rule {
	watch := stages{stage.Watch}
	return []rule{
		{
			cues: []string{
				"too old resource version", "The resourceVersion for the provided watch is too old",
				"The resourceVersion for the provided list is too old", "The provided continue parameter is too old",
			},
			kind: VersionExpired, stages: watch, summary: "the client asked for a resourceVersion that the server no longer keeps",
			meaning: "This is routine, and the client must list again. If it is constant, the client falls behind or retries with the same version.",
			next:    measureTraffic,
		}, {
			cues: []string{"Too large resource version"}, kind: CacheBehind, stages: watch,
			summary: "the watch cache is behind the resourceVersion that the client asked for",
			meaning: "The client moved to an apiserver that lags, or etcd was restored. Nothing is too big. " +
				"Restart the client if it does not recover.",
			next: []string{diagnoseWrite},
		}, {
			cues: []string{"storage is (re)initializing"}, kind: CacheNotReady, stages: watch,
			summary: "the watch cache of that resource is not ready",
			meaning: "This is not flow control, although its code is 429. " +
				"It passes soon after a restart or a CRD change, unless objects cannot be decrypted or converted.",
			variants: []rule{
				{
					then: `: .*conversion webhook for `, kind: ConversionWebhook, stages: stages{stage.Schema, stage.Watch},
					summary: "a failing conversion webhook keeps the watch cache from starting",
				}, {
					then: `: .*(?:unable to transform|not transformable)`, kind: Undecryptable, stages: stages{stage.Encryption, stage.Watch},
					summary: "an object that cannot be decrypted keeps the watch cache from starting",
				},
			},
		}, {
			cues: []string{
				"Unable to decode an event from the watch stream", "unable to decode an event from the watch stream", "very short watch",
				"Unexpected EOF during watch stream",
			},
			kind: WatchDropped, stages: stages{stage.Network, stage.Watch}, summary: "a watch was cut off",
			meaning: "Usually a proxy or balancer times out long connections, or the apiserver restarted. The client watches again.",
			next:    measureTraffic,
		}, {
			cues: []string{
				"Connection broken: InvalidChunkLength", "Connection broken: IncompleteRead", "Response ended prematurely",
				"Response payload is not completed",
			},
			kind: WatchDropped, stages: stages{stage.Network, stage.Watch}, traits: common | vague,
			summary: "a watch or a long response was cut off",
			meaning: "Usually a proxy or balancer ends idle connections, or the apiserver restarted. " +
				"The Python clients leave the retry to their caller.",
			next: measureTraffic,
		}, {
			cues: []string{"Terminating all watchers from cacher", "watcher close due to unresponsiveness"}, kind: WatchDropped, stages: watch,
			summary: "the watch cache dropped its watchers",
			meaning: "They read too slowly, or the cache had to start again. Each lists anew, which adds load.", next: measureTraffic,
		}, {
			cues: []string{"unexpected ListAndWatch error"}, kind: CacheNotReady, stages: stages{stage.Watch, stage.Etcd, stage.Encryption},
			traits:  vague,
			summary: "a watch cache could not list its objects, and starts again",
			meaning: "etcd is failing, or one of the objects cannot be decrypted or converted.",
		}, {
			cues: []string{
				"timed out waiting for cache to be synced", "failed to wait for caches to sync", "Could not wait for Cache to sync",
				"unable to sync caches for", "Informer to sync",
			},
			kind: CacheSync, stages: stages{stage.Authz, stage.Schema, stage.Network, stage.Watch}, traits: vague,
			summary: "a controller could not fill its cache in time",
			meaning: "A list keeps failing, often of another kind than the one named: RBAC, or a missing CRD. The log's earlier lines say which.",
			next:    []string{listResources, diagnose},
		},
	}
}
