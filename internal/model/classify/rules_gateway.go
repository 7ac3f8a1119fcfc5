package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

// gatewayRules cover what stands before a cluster and answers for it: Rancher, Teleport, Connect Gateway, a reverse proxy.
func gatewayRules() []rule {
	network := stages{stage.Network}
	look := []string{diagnose, viewConfig}
	tunnel := rule{
		cues: []string{
			"cluster agent disconnected", "Cluster agent is not connected", "ClusterUnavailable 503", "failed to find Session for client",
			"waiting for cluster agent to connect", "tunnel disconnect", "cannot find active connections for cluster",
			"no kube reverse tunnel for", "is not registered in this teleport cluster",
		},
		kind: ProxyFailed, stages: network, summary: "the gateway has lost its tunnel to the cluster",
		meaning: "The gateway is up, but its agent in the cluster is down or cannot reach it. The cluster may be well: try a direct kubeconfig.",
		next:    []string{viewConfig, "kubectl config get-contexts"},
	}
	webPage := rule{
		cues: []string{
			"invalid character '<' looking for beginning of value", "serializer for text/html", "Unexpected token <", "Unexpected token '<'",
		},
		kind: ProxyFailed, stages: network, traits: common, summary: "a web page came back in place of the API's answer",
		meaning: "The address leads to a proxy's login or error page, or to a web console. Check the server's URL, port and path.", next: look,
	}
	return []rule{
		tunnel,
		tunnel.on("error trying to reach service: ").when(`cluster agent disconnected|tunnel disconnect|failed to find Session`),
		webPage,
		webPage.on("unable to parse the server version: invalid character '<'").always(),
		webPage.on("couldn't get version/kind; json parse error").around(`server API group list|Unable to connect|cluster unreachable|` +
			`^error: couldn.*unmarshal string`),
		{
			cues: []string{"User "}, then: `"?system:unauthenticated"? cannot `, near: `cattle\.io`,
			kind: Unauthorized, stages: stages{stage.Authn}, summary: "Rancher did not accept the kubeconfig's token",
			meaning: "The token has expired or was deleted, so Rancher took the caller for nobody. Download a new kubeconfig; no role is missing.",
			next:    []string{viewConfig},
		}, {
			cues: []string{
				"Teleport role does not allow Kubernetes access", "this user cannot request kubernetes access", "[00] access denied",
				"please select a user to impersonate", "impersonation request has been denied",
			},
			kind: GatewayRefused, stages: stages{stage.Authz}, traits: refusal, culprit: "Teleport",
			summary: "Teleport refused the request before it reached the cluster",
			meaning: "Your Teleport roles decide this, not RBAC: check their kubernetes_groups, kubernetes_users and kubernetes_labels.",
			next:    []string{"tsh status"},
		}, {
			cues: []string{"ENHANCE_YOUR_CALM", "Request Header Or Cookie Too Large", "Request Header Fields Too Large", "status code 431"},
			kind: ProxyFailed, stages: network, traits: common, summary: "a proxy refused the request, probably for the size of its headers",
			meaning: "A token with many groups can pass nginx's limit for a header. Raise the limit, or put fewer groups in the token. " +
				"ENHANCE_YOUR_CALM can also mean too many pings or streams.",
			next: look,
		}, {
			cues: []string{"default backend - 404", "RBAC: access denied", "error code: 1033", "error code: 522", "error code: 524"},
			kind: ProxyFailed, stages: network, traits: common, summary: "a proxy or load balancer answered in place of the apiserver",
			meaning: "An ingress, a service mesh or a CDN has no route to the apiserver, or does not let this client through.", next: look,
		}, {
			cues: []string{"server API group list: the server could not find the requested resource"}, kind: ProxyFailed,
			stages: stages{stage.Network, stage.Client}, summary: "the server at that address has no Kubernetes API", next: look,
			meaning: "Every apiserver serves /api. The kubeconfig's port or path is wrong, or the gateway no longer knows that cluster.",
		}, {
			cues: []string{"malformed HTTP response"}, kind: HandshakeFailed, stages: stages{stage.TLS, stage.Network}, traits: common,
			summary: "the answer is not the HTTP that the client expects", next: look,
			meaning: "The server's URL, or the proxy's, says http where TLS is spoken, or a proxy passes HTTP/2 to a client that speaks HTTP/1.",
		}, {
			cues: []string{"Cannot connect Kubernetes clients to Teleport Proxy directly"}, kind: ProxyFailed,
			stages: stages{stage.Client, stage.Network}, culprit: "Teleport", summary: "Teleport needs a local proxy for this cluster",
			meaning: "A balancer that ends TLS stands before it. Use tsh proxy kube, or tsh kubectl.", next: []string{"tsh status"},
		}, {
			cues: []string{"gkehub.gateway"}, near: `(?i)denied`, kind: GatewayRefused, stages: stages{stage.Authz}, traits: refusal,
			culprit: "Connect Gateway", summary: "Connect Gateway refused the request before it reached the cluster",
			meaning: "Cloud IAM decides this, not RBAC: the caller needs a gateway role in the fleet's project.", next: []string{viewConfig},
		}, {
			cues: []string{"Quota exceeded for quota metric"}, near: `connectgateway\.googleapis\.com`, kind: ProxyFailed, stages: network,
			culprit: "Connect Gateway", summary: "Connect Gateway's quota of requests is used up", next: []string{viewConfig},
			meaning: "This is the gateway's limit for the project, not the cluster's flow control. Send less, or have it raised.",
		}, {
			cues: []string{
				"the server responded with the status code 301", "the server responded with the status code 302",
				"the server responded with the status code 307", "the server responded with the status code 308", "stopped after 10 redirects",
			},
			kind: ProxyFailed, stages: network,
			traits: common, summary: "a redirect came back in place of the API's answer", next: look,
			meaning: "A proxy wants a login or another scheme, or the server's URL is that of a web console.",
		},
	}
}
