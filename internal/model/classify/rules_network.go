package classify

import "github.com/reqpath/kubectl-reqpath/pkg/stage"

func networkRules() []rule {
	network := stages{stage.Network}
	look := []string{diagnose, viewConfig}
	const notListening = "The apiserver is down or restarting, a tunnel is closed, or the kubeconfig has an old port."
	proxy := rule{
		kind: ProxyFailed, stages: network, traits: common, summary: "the proxy before the cluster failed or refused the connection",
		meaning: "Check HTTPS_PROXY and proxy-url, or add the server to NO_PROXY.", next: look,
	}
	return []rule{
		proxy.on("Unable to connect to the server: ").
			when(`Service Unavailable|Bad Gateway|Gateway Time-?out|Bad Request|Not Found|Method Not Allowed|URLBlocked|[Aa]uthenticationrequired`),
		proxy.on("proxyconnect tcp", "Proxy Authentication Required", "socks connect tcp", "Tunnel connection failed", "Cannot connect to proxy"),
		{
			cues: []string{
				"no such host", "server misbehaving", "Temporary failure in name resolution", "Name or service not known",
				"UnknownHostException", "nodename nor servname provided", "failed to lookup address information", "ENOTFOUND", "EAI_AGAIN",
				"No such host is known", "Could not resolve host",
				"dial tcp: lookup ",
			},
			kind: DNSFailed, stages: network, traits: common,
			summary: "the server's name does not resolve",
			meaning: "The cluster was deleted or rebuilt, or it is private and resolves only over its VPN.", next: look,
		}, {
			cues: []string{"The connection to the server "}, then: `(?P<host>\S+) was refused`, kind: Unreachable, stages: network,
			summary: "nothing listens at {host}", meaning: notListening, next: look,
		}, {
			cues: []string{"connection refused", "Connection refused", "actively refused it", "ECONNREFUSED", "Connect call failed"},
			kind: Unreachable, stages: network, traits: common,
			summary: "nothing listens at the server's address", meaning: notListening, next: look,
			variants: []rule{{near: `dial tcp (?P<host>\S+): connect`, summary: "nothing listens at {host}"}},
		}, {
			cues: []string{
				"no route to host", "No route to host", "network is unreachable", "Network is unreachable", "host is down", "i/o timeout",
				"connection timed out", "Connection timed out", "connect timed out", "Connect timed out", "operation timed out",
				"A connection attempt failed", "ConnectTimeoutError", "while waiting for connection", "ETIMEDOUT",
				"EHOSTUNREACH", "ENETUNREACH", "execution expired", "has been exceeded when getting a connection", "Timed out connecting to server",
				"connect: operation not permitted",
			},
			kind: Unreachable, stages: network, traits: common,
			summary: "packets to the server get no answer",
			meaning: "Usually a VPN is down, or a firewall, authorized network list, private endpoint or NetworkPolicy keeps this client out.",
			next:    look,
		}, {
			cues: []string{
				"http2: server sent GOAWAY", "http2: client connection lost", "connection reset by peer", "Connection reset", "broken pipe",
				"forcibly closed by the remote host", `": EOF`, ": unexpected EOF", "server: EOF", "Remote end closed connection",
				"ECONNRESET",
				"stream error: stream ID ", "socket hang up", "Server disconnected", "ServerDisconnectedError",
				"stream was reset: ", "sent ping but didn't receive pong", "use of closed network connection", "EOF occurred in violation of protocol",
				"java.io.EOFException", "Connection was closed", "connection closed before message completed", "The response ended prematurely",
			},
			kind: ConnectionLost, stages: network, traits: common | vague,
			summary: "the connection to the server was cut",
			meaning: "A balancer or proxy dropped it, or the apiserver restarted. " + mayBeStored,
		}, {
			cues: []string{
				"Bad Gateway", "upstream connect error or disconnect", "no healthy upstream", "<html", "<!DOCTYPE html", "Gateway Time-out",
				`": Forbidden`, "server: Forbidden",
			},
			near: `Gateway|upstream|</html> \([a-z]+ [a-z.]+|an error on the server|https://\S+": Forbidden|connect to the server: Forbidden`,
			kind: ProxyFailed, stages: network, traits: common | vague,
			summary: "a proxy or load balancer answered in place of the apiserver",
			meaning: "It has no healthy backend, gave up waiting, or does not let this client through.", next: look,
		},
	}
}
