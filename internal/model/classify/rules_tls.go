package classify

import (
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func tlsRules() []rule {
	tls := stages{stage.TLS}
	return []rule{
		{
			cues: []string{
				"x509: ", "CERTIFICATE_VERIFY_FAILED", "PKIX path ", "invalid peer certificate", "unable to verify the first certificate",
				"certificate verify failed", "unable to get local issuer certificate", "self signed certificate", "self-signed certificate",
				"ERR_TLS_CERT_ALTNAME_INVALID",
				"CERT_HAS_EXPIRED", "The remote certificate is invalid", "The remote certificate was rejected", "SSL certificate problem",
				"SSLPeerUnverifiedException",
			},
			kind: CertificateInvalid, stages: tls, traits: common,
			summary: "the server's certificate is not trusted",
			meaning: "The kubeconfig holds the CA of another or a rebuilt cluster, or a proxy intercepts TLS.", next: []string{diagnose, viewConfig},
			variants: []rule{
				{
					then:    `.*(?:Missing (?:Authority|Subject) Key Identifier|does not include key usage|not marked critical)`,
					summary: "the client's strict checks refuse the cluster's old certificates",
					meaning: "The CA is the right one, but lacks an extension that Python 3.13 with urllib3 2.4 requires. " +
						"Use an older urllib3 until the cluster's CA is renewed.",
				}, {
					near: `PKIX path building failed`,
					meaning: "Java's trust store lacks the cluster's CA: the client did not load the kubeconfig's, " +
						"read only part of a chain in it, or a proxy intercepts TLS.",
				}, {
					then: `.*verification (?:error|failure)`, summary: "the server's certificate is from another CA of the same name",
					meaning: "The cluster was rebuilt, or its CA replaced, since this kubeconfig was written. Get a current one.",
				}, {
					then: `.*current time \S+ is before`, summary: "the server's certificate is not yet valid by this machine's clock",
					meaning: "The clocks of the client and the control plane disagree.", next: []string{command.ShowClock, diagnose},
				}, {
					near: `has expired|Expired|EXPIRED|validity check failed|NotTimeValid`, summary: "the server's certificate has expired",
					meaning: "Renew the apiserver's serving certificate, unless it is this machine's clock that is wrong.",
					next:    []string{diagnose, command.ShowClock},
				}, {
					near: `is valid for|not valid for|cannot validate certificate for|legacy Common Name|[Mm]ismatch|NotValidForName|ALTNAME|` +
						`not verified`,
					summary: "the server's certificate does not cover the name that was dialled",
					meaning: "Use an address that it lists, set tls-server-name in the kubeconfig, or add the name to the certificate.",
				},
			},
		}, {
			cues: []string{"TLS handshake timeout"}, kind: HandshakeTimeout, stages: stages{stage.Network, stage.TLS}, traits: common,
			summary: "the TLS handshake did not finish in time",
			meaning: "Certificates are seldom the cause. Look for a proxy variable, a VPN's MTU, a balancer with no backend or a starved apiserver.",
		}, {
			cues: []string{"The SSL connection could not be established"}, kind: HandshakeFailed, stages: stages{stage.TLS, stage.Network},
			traits: common | vague, summary: "the TLS handshake failed, and the reason is missing",
			meaning: "The inner exception says why: usually a CA that is not trusted, or a connection that was cut.",
		}, {
			cues: []string{"remote error: tls: ", "Received fatal alert: ", "tls: server selected unsupported protocol version"},
			kind: HandshakeFailed, stages: tls, traits: common,
			summary: "the server ended the TLS handshake",
			meaning: "It shares no protocol or cipher with the client, or is a proxy that does not know the name.",
			variants: []rule{{
				then: `bad.certificate|certificate.required|unknown certificate|expired certificate`, stages: stages{stage.TLS, stage.Authn},
				summary: "the server refused the client certificate during the TLS handshake",
				meaning: "An apiserver checks certificates later, and answers 401. So this is a proxy before it, or a very old server.",
			}},
		}, {
			cues: []string{
				"server gave HTTP response to HTTPS client", "first record does not look like a TLS handshake",
				"Client sent an HTTP request to an HTTPS server", "tls: oversized record received", "WRONG_VERSION_NUMBER",
				"wrong version number", "Unsupported or unrecognized SSL message", "The plain HTTP request was sent to HTTPS port",
			},
			kind: HandshakeFailed, stages: tls, traits: common,
			summary: "one side speaks TLS and the other does not",
			meaning: "The server's URL, or the proxy's, has the wrong scheme or port.", next: []string{viewConfig},
		}, {
			cues: []string{"http: TLS handshake error from "}, near: `^\W*[IWE]\d{4} |apiserver`,
			kind: HandshakeFailed, stages: stages{stage.TLS, stage.Network},
			summary: "a client gave up during the TLS handshake",
			meaning: "With EOF it is usually a balancer's TCP health check, and harmless. With bad certificate, that client holds the wrong CA.",
		}, {
			cues: []string{"tls: bad record MAC"}, kind: ConnectionLost, stages: stages{stage.Network, stage.TLS}, traits: common,
			summary: "data were damaged on the way",
			meaning: "The certificates are fine. A VPN, a virtual network card's offloading or a proxy alters packets.",
		},
	}
}
