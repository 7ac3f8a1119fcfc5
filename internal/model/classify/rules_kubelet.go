package classify

import (
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// kubeletRules cover logs, exec, attach and port-forward, which go on from the apiserver to a node.
func kubeletRules() []rule {
	network := stages{stage.Network}
	rejected := rule{
		kind: Unauthorized, stages: stages{stage.Authn}, summary: "the kubelet did not accept the apiserver's credential",
		meaning: "Your own login is fine. The apiserver's kubelet client certificate is missing, expired or from another CA.",
		next:    []string{command.ListNodes},
	}
	badCertificate := rule{
		stages: stages{stage.TLS}, summary: "the apiserver cannot set up TLS with the node's kubelet",
		meaning: "The kubelet's serving certificate is unapproved, expired or lacks the node's address.",
		next:    []string{command.ListCSRs, command.ListNodes},
	}
	unreachable := rule{
		kind: KubeletUnreachable, stages: network, summary: "the apiserver could not reach the node's kubelet",
		meaning: "Your own request was accepted. The node is down, or the way to its kubelet's port is blocked by a firewall, " +
			"a proxy setting on the apiserver or a dead tunnel.",
		next: []string{command.ListNodes, listSystemPods},
		variants: []rule{
			badCertificate.when(`.*(?:x509: |tls: |HTTP response to HTTPS)`),
			rejected.when(`: Unauthorized`),
			{
				then: `.*(?:no such host|server misbehaving)`, summary: "the apiserver cannot resolve the node's name",
				meaning: "Your own request was accepted. Put InternalIP first in its --kubelet-preferred-address-types, or add the node to DNS.",
			}, {
				then:    `.*(?:No agent available|proxy error from|failed to find Session|No SSH tunnels|konnectivity)`,
				summary: "the control plane's tunnel to the node is down",
				meaning: "Your own request was accepted. Check the konnectivity agents; on k3s and RKE2, the agent on that node.",
			}, {
				then:    `.*": (?:Forbidden|Service Unavailable|Bad Gateway|Gateway Timeout|Proxy Auth|proxyconnect)`,
				summary: "a proxy refused the apiserver's connection to the node's kubelet",
				meaning: "This is not RBAC. The apiserver runs with HTTPS_PROXY, and its NO_PROXY lacks the nodes' addresses.",
			}, {
				then: `: dial tcp (?:127\.0\.0\.1|\[::1\]):\d+`, summary: "a stream could not reach its loopback address on the node",
				meaning: "Your own request was accepted. The container runtime's streaming server is down, or the node reports a loopback address.",
			},
		},
	}
	stripped := rule{
		cues: []string{
			"Upgrade request required", "missing upgrade headers in request", "websocket: bad handshake", "unable to upgrade streaming request",
			"invalid upgrade response: status code",
			"when status code '101' was expected", "Expected HTTP 101 response but was", "Handshake status ", "Unexpected server response: ",
		},
		kind: UpgradeFailed, stages: network, traits: common, summary: "the connection could not be upgraded for exec, attach or port-forward",
		meaning: "Usually a proxy or load balancer before the apiserver drops the Upgrade and Connection headers. " +
			"Let it pass WebSocket and SPDY, or use TCP mode.",
		next: []string{viewConfig, diagnose},
	}
	stripped.variants = []rule{
		{
			near: `\b403\b`, stages: stages{stage.Authz, stage.Network}, next: []string{whoami + " get pods --subresource exec"},
			meaning: "A WebSocket is a GET, so the role needs get on pods/exec as well as create. Otherwise a proxy refuses the upgrade.",
		},
		{
			near: `\b401\b`, stages: stages{stage.Authn, stage.Network},
			meaning: "The WebSocket carried no valid credential, or a proxy dropped it.",
		},
		{
			near: `\b(?:400|404|500)\b`, stages: stages{stage.Network, stage.Client},
			meaning: "A proxy dropped the Upgrade headers, or the pod or container is missing or not running. The response's body says which.",
		},
	}
	return []rule{
		unreachable.on("error dialing backend", "no preferred addresses found", "No SSH tunnels currently open"),
		// The kubelet may listen on any port, so its paths tell it.
		unreachable.on("/containerLogs/", "/exec/", "/attach/", "/portForward/").when(`[a-z0-9-]+/[a-z0-9]`).around(kubeletURL),
		unreachable.on("proxy error from ").when(`\S+ while dialing \S+:10250`),
		unreachable.on("the server is currently unable to handle the request ( pods/log"),
		rejected.on("unable to upgrade connection: Unauthorized", "the server has asked for the client to provide credentials ( pods/log"),
		rejected.on("You must be logged in to the server (the server has asked for the client to provide credentials ( pods/log"),
		stripped,
		stripped.on("error sending request: Post ").when(`"?https://\S+/(?:exec|attach|portforward)\b\S*: (?:(?:unexpected )?EOF|malformed HTTP)`),
		{
			cues: []string{"unable to upgrade connection: pod does not exist", "the server could not find the requested resource ( pods/log"},
			kind: KubeletUnreachable, stages: network, summary: "the kubelet that answered does not have that pod",
			meaning: "Unless the pod has just gone, the node reports an address that leads to another machine. Set the kubelet's --node-ip.",
			next:    []string{command.ListNodes},
		}, {
			cues: []string{"unable to upgrade connection", "Unable to upgrade connection", "error upgrading connection"},
			then: `: *(?:$|<|empty server|(?:unexpected )?EOF|404 page|Bad |[45]\d\d |error sending request)`,
			kind: UpgradeFailed, stages: network, traits: vague, summary: stripped.summary, next: []string{viewConfig, command.ListNodes},
			meaning: "Something on the way does not pass streams: a proxy before the apiserver, or the tunnel from it to the node.",
		}, {
			cues: []string{"lost connection to pod", "error creating error stream for port", "error creating forwarding stream for port"},
			kind: ConnectionLost, stages: network, summary: "a port-forward's stream was cut",
			meaning: "The pod restarted or closed its port, or a proxy or the kubelet ended an idle connection.",
		}, {
			cues: []string{"Failed to scrape node", "unable to fully scrape metrics"},
			kind: APIServiceUnavailable, stages: stages{stage.Aggregation, stage.Network}, culprit: "metrics-server",
			summary: "metrics-server cannot read a node's kubelet",
			meaning: "It stays unready without any node's metrics, and then the metrics API answers 503. Check its way to the kubelet's port.",
			next:    []string{listAPIService, command.ListNodes},
			variants: []rule{{
				then: `.*(?:x509: |tls: )`, stages: stages{stage.TLS, stage.Aggregation}, next: badCertificate.next,
				summary: "metrics-server does not trust a kubelet's certificate", meaning: badCertificate.meaning,
			}},
		}, {
			cues: []string{"bootstrap client certificate is expired", "The currently active client certificate has expired"},
			kind: Unauthorized, stages: stages{stage.Authn}, summary: "a kubelet's client certificate has expired",
			meaning: "It cannot renew one that has expired. Give it a bootstrap kubeconfig or a new certificate, and check the node's clock.",
			next:    []string{command.ListCSRs, command.ListNodes},
		}, {
			cues: []string{"Internal error occurred: error executing command in container", "unable to upgrade connection: container not found"},
			kind: UpgradeFailed, stages: stages{stage.Client, stage.Network}, summary: "the node could not run the command in that container",
			meaning: "The API did its part. The container is not running, lacks that program, or its runtime is failing.",
			next:    []string{"kubectl get pods -o wide"},
			variants: []rule{{
				then: `: error sending request`, stages: network, summary: stripped.summary, meaning: stripped.meaning, next: stripped.next,
			}},
		}, {
			cues: []string{"is waiting to start: ", "does not have a host assigned", "previous terminated container "}, near: `\(BadRequest\)`,
			kind: Refused, stages: stages{stage.Client}, traits: refusal, summary: "that container has not run, so it has no log or shell",
			meaning: "The API did its part. The pod's events say what it waits for.", next: []string{"kubectl get pods -o wide"},
		}, {
			cues: []string{"an error occurred forwarding "}, near: `connection refused|Connection refused`,
			kind: UpgradeFailed, stages: stages{stage.Client, stage.Network}, summary: "nothing listens on that port in the pod",
			meaning: "The API and the node did their part. Check the port, and that the program listens on localhost too.",
			next:    []string{"kubectl get pods -o wide"},
		}, {
			cues: []string{"error reading from error stream: "}, kind: ConnectionLost, stages: network, summary: "an exec's stream was cut",
			meaning: "A proxy or balancer ended a long or idle connection, or the apiserver or the kubelet restarted.",
		},
	}
}

const kubeletURL = `://[^/\s"]+/(?:containerLogs|exec|attach|portForward)/[a-z0-9-]+/[^\s"]*(?:": |: )`
