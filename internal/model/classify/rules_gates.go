package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func flowControlRules() []rule {
	throttled := rule{
		cues: []string{
			"Too many requests, please try again later", "the server has received too many requests and has asked us to try again later",
		},
		kind: Throttled, stages: stages{stage.FlowControl},
		summary: "the apiserver is shedding load at this client's priority level",
		meaning: "Some client floods that level, or a slow later stage keeps its seats taken.",
		next:    []string{diagnoseWindow, "kubectl get --raw /debug/api_priority_and_fairness/dump_priority_levels"},
	}
	bare := throttled
	bare.cues, bare.traits = statusCues(429, "Too Many Requests", "TooManyRequests"), vague|common
	bare.near = `\b429\b|TooManyRequests|(?:: |^)Too Many Requests`
	bare.stages = stages{stage.FlowControl, stage.Watch}
	bare.summary = "the request was refused with 429, and the reason is missing"
	bare.meaning = "Usually flow control is shedding load, but a watch cache that is still starting answers 429 too."
	bare.variants = []rule{{
		near: `/eviction|evict`, stages: stages{stage.Validating, stage.FlowControl},
		meaning: "For an eviction, 429 usually means that a PodDisruptionBudget allows no more disruptions.",
		next:    []string{listBudgets},
	}}
	retried := bare
	retried.cues, retried.near, retried.variants = []string{"Got a Retry-After"}, "", nil
	retried.summary = "the server told the client to wait and try again"
	return []rule{throttled, bare, retried}
}

// aggregatedGroup captures the API groups that are usually served by another server.
const aggregatedGroup = `(?P<group>(?:(?:custom|external)\.)?metrics\.k8s\.io|packages\.operators\.coreos\.com|\bprojectcalico\.org/v3)`

func aggregationRules() []rule {
	const meaning = "The apiserver itself is well, but the server behind an APIService is not. " +
		"That also breaks discovery and holds up namespace deletion; delete the APIService if it is a leftover."
	aggregation := stages{stage.Aggregation}
	named := []rule{
		{near: `(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)/(?P<version>v\d\w*)(?:: (?:the server|stale|received|Got empty|service unav|an error)|")`},
		{near: `\b(?P<version>v\d\w*)\.(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)`},
		{near: aggregatedGroup},
	}
	unavailable := rule{
		cues: []string{
			"stale GroupVersion discovery", "failing or missing response from", "Got empty response for: ",
			"received empty response for: ",
			"loading OpenAPI spec for ", "FailedDiscoveryCheck", "(MissingEndpoints)", "(ServiceNotFound)", "Metrics API not available",
		},
		kind: APIServiceUnavailable, stages: aggregation, culprit: "[{version}.]{group}",
		summary: "an aggregated API is unavailable[: {group}]", meaning: meaning,
		next: []string{"kubectl describe apiservice {version}.{group}", listAPIService}, variants: named,
	}
	for i := range named {
		named[i].kind, named[i].stages, named[i].summary, named[i].meaning = unavailable.kind, aggregation, unavailable.summary, meaning
	}
	unnamed := unavailable
	unnamed.cues = []string{"the server is currently unable to handle the request"}
	unnamed.kind, unnamed.stages = Unavailable, stages{stage.Aggregation, stage.Network, stage.Etcd}
	unnamed.summary = "the server says that it is unavailable"
	unnamed.meaning = "Usually an aggregated API is down. " +
		"If every API fails, the apiserver is starting or unready, or a balancer has no backend."
	unnamed.next = []string{"kubectl describe apiservice {version}.{group}", listAPIService, readyz}
	unnamed.variants = []rule{named[0], named[2], {near: `\(get [a-z]+\.(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)`}, {
		near: `\((?:post|put|patch) [a-z]+[ )]`, stages: stages{stage.Network, stage.Mutating, stage.Validating, stage.Etcd},
		next:    []string{diagnose},
		meaning: "Core resources are never aggregated. A balancer has no backend, or gave up on a write that waited for a webhook or etcd.",
	}}
	bare := unnamed
	bare.cues, bare.traits = statusCues(503, "service unavailable", "Service Unavailable", "ServiceUnavailable"), vague|common
	discovery := unavailable
	discovery.cues, discovery.variants = []string{"unable to retrieve the complete list of server APIs: ", "couldn't get resource list for "},
		nil
	discovery.then = `(?P<group>(?:\w+\.)?metrics\.k8s\.io)/(?P<version>\w+): (?:the server could not find|an error on the server|` +
		`Unauthorized|the server has asked)`
	// client-go 0.37 logs the group after the error.
	listed := unavailable.on("Couldn't get resource list").around(`"?(?:gv|` +
		`groupVersion)"?[=:] ?"(?P<group>[a-z0-9-]+(?:\.[a-z0-9-]+)+)/(?P<version>\w+)"`)
	listed.then, listed.variants = `.*(?:currently unable to handle|stale|empty response|[Ss]ervice [Uu]navailable|trying to reach)`, nil
	proxied := unnamed.on("error trying to reach service")
	proxied.stages, proxied.summary = stages{stage.Aggregation, stage.Network}, "a proxy could not reach the service behind it"
	proxied.meaning = "The apiserver says this of an aggregated API or a proxied Service, and Rancher says it of a cluster."
	proxied.variants = named
	blocked := unavailable.on("failing or missing response from").
		when(` https://(?P<host>[^/\s]+)/.*(?:i/o timeout|deadline exceeded|Client\.Timeout|no route to host)`)
	blocked.summary += ", as {host} does not answer"
	blocked.meaning = "The apiserver's check gets no answer. Usually a firewall or security group keeps the control plane from that port."
	blocked.variants = []rule{{near: named[1].near}, {near: `/apis/(?P<group>[a-z0-9.-]+)/(?P<version>v\d\w*)`}}
	return []rule{blocked, unavailable, discovery, listed, proxied, unnamed, bare}
}
