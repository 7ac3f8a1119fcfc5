package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const showServer = "kubectl config view --minify -o jsonpath='{.clusters[0].cluster.server}'"

func (v *view) server() *url.URL {
	address, err := url.Parse(v.Target.Server)
	if err != nil {
		return &url.URL{Host: v.Target.Server}
	}
	return address
}

// curlServer asks for /version without credentials: it shows what answers, and how fast.
func (v *view) curlServer() string {
	return text.Command("curl", "-kv", "--max-time", "10", v.Target.Server+"/version")
}

// interruptedEarly reports a request that Ctrl-C ended before its silence meant anything.
func (v *view) interruptedEarly(p evidence.Probe) bool {
	return p.Pending && v.Cut == evidence.CutByInterrupt && v.Elapsed < 2*v.slowAfter
}

func serverUnreachable(v *view) []Finding {
	p := v.first
	if v.reached || p.Dial == nil || p.Dial.StoppedAt == "" || p.Dial.TLSProblem != "" || v.interruptedEarly(p) {
		return nil
	}
	v.claimAll()
	peer := v.server().Host
	if v.Target.Proxy != "" && p.Dial.StoppedAt != evidence.DialTLS {
		peer = "proxy " + v.Target.Proxy
	}
	f := Finding{
		Stage: stage.Network, Status: Fail, Culprit: strings.TrimPrefix(peer, "proxy "), Basis: FromProbe, impact: blocks,
		Evidence: []string{p.Message, v.connectionTally()}, Next: []string{showServer, v.curlServer()},
	}
	silent := p.Pending || strings.Contains(p.Message, "timeout")
	switch phase := p.Dial.StoppedAt; {
	case phase == evidence.DialDNS:
		f.Summary = "the name of " + peer + " does not resolve"
		f.Evidence = append(f.Evidence, "the cluster may be gone, or its name private to a VPN")
	case phase == evidence.DialProxy:
		f.Summary = fmt.Sprintf("%s does not connect us to %s", peer, v.server().Host)
		f.Evidence = append(f.Evidence, "the proxy comes from HTTPS_PROXY or the kubeconfig's proxy-url; NO_PROXY exempts a host")
	case phase == evidence.DialTCP && silent:
		f.Summary = peer + " does not answer: a firewall or route drops the packets, or the host is down"
	case phase == evidence.DialTCP && strings.Contains(p.Message, "refused"):
		f.Summary = peer + " refuses connections: nothing listens there"
	case phase == evidence.DialTCP:
		f.Summary = peer + " cannot be reached"
	case silent:
		f.Summary = peer + " accepts connections and never answers"
		f.Evidence = append(f.Evidence, "the TLS handshake got no reply: a load balancer has no live backend, or the apiserver is frozen")
	default:
		f.Summary = peer + " accepts connections and closes them at once"
		f.Evidence = append(f.Evidence, "load balancers do that when they have no live backend")
	}
	return one(f)
}

func (v *view) claimAll() {
	for _, a := range v.probes {
		a.claimed = true
	}
}

func (v *view) connectionTally() string {
	if others := len(v.all(evidence.ProbeConnection)); others > 0 && !v.reached {
		return fmt.Sprintf("%d of %d connections failed", others+1, others+1)
	}
	return ""
}

func serverSilent(v *view) []Finding {
	p := v.first
	if v.reached || !p.Pending || p.Dial == nil || p.Dial.StoppedAt != "" || v.interruptedEarly(p) {
		return nil
	}
	v.claimAll()
	f := Finding{
		Stage: stage.Network, Status: Fail, Culprit: v.server().Host, Basis: Inferred, impact: blocks,
		Summary: v.server().Host + " completes the handshake and never answers", Evidence: []string{outcome(p)},
		Next: []string{v.curlServer(), serverLog("webhook")},
	}
	switch {
	case len(p.Dial.ClientCAs) == 0:
		f.Evidence = append(f.Evidence, "it asked for no client certificate, so it is probably a proxy whose backend hangs")
	case v.Credential.Token != nil:
		f.Stage, f.Culprit = stage.Authn, "token webhook"
		f.Summary += "; most likely its token webhook hangs"
		f.Evidence = append(f.Evidence, "it may also be an authorization or audit webhook; curl sends no token, so a quick answer to it confirms authn")
	default:
		// A dead authorizer gives up within seconds, while audit retries for a minute.
		f.Stage, f.Culprit = stage.Audit, v.auditBackend()
		f.Summary += "; most likely a blocking audit backend hangs, or else an authorization webhook"
		f.Evidence = append(f.Evidence, "a member of system:masters skips the authorizers, so if that hangs too, it is audit")
		f.Next[1] = serverLog("audit\\|webhook")
	}
	return one(f)
}

// findLoss needs the parting request to have waited well past what the first one took.
func (v *view) findLoss() *evidence.Probe {
	for i, p := range v.Probes {
		if p.Kind == evidence.ProbeParting && !p.Answered() && (!p.Pending || wholeTime(p) >= max(v.slowAfter/2, 3*wholeTime(v.first))) {
			return &v.Probes[i]
		}
	}
	return nil
}

// wholeTime includes opening the connection.
func wholeTime(p evidence.Probe) time.Duration {
	if dial := p.Dial; dial != nil {
		return p.Elapsed + dial.DNS + dial.TCP + dial.Proxy + dial.TLS
	}
	return p.Elapsed
}

func serverLost(v *view) []Finding {
	if v.lost == nil {
		return nil
	}
	return one(Finding{
		Stage: stage.Network, Status: Fail, Culprit: v.server().Host, Basis: FromProbe, impact: blocks,
		Summary:  v.server().Host + " stopped answering during the run",
		Evidence: []string{"on a new connection, " + outcome(*v.lost), "the apiserver froze, died or restarted, or the way to it broke; the other rows are from before that"},
		Next:     []string{"kubectl reqpath diagnose", v.curlServer()},
	})
}

func notAnAPIServer(v *view) []Finding {
	var answered []*attempts
	for _, a := range v.probes {
		wrongContent := a.Kind == evidence.ProbeVersion && a.OK() && !v.reached
		if a.testsPath() && (a.Code != 0 && !a.FromAPIServer || wrongContent) {
			a.claimed = true
			answered = append(answered, a)
		}
	}
	// Gateways that pass the API often keep /readyz to themselves.
	if len(answered) == 0 || v.reached && len(answered) == 1 && answered[0].Kind == evidence.ProbeReady {
		return nil
	}
	p, host := answered[0].Probe, v.server().Host
	f := failed(stage.Network, cmp.Or(p.ServerHeader, host), "", answered, showServer, v.curlServer())
	who := "a proxy or load balancer"
	if p.ServerHeader != "" {
		who += " (" + p.ServerHeader + ")"
	}
	f.Summary = fmt.Sprintf("%s answers %d in the apiserver's place", who, p.Code)
	switch {
	case strings.Contains(p.Message, "HTTP request to an HTTPS server") || strings.Contains(p.Message, "sent to HTTPS port"):
		f.Stage, f.Summary = stage.TLS, host+" expects TLS, but the kubeconfig says http://"
	case p.Location != "":
		f.Summary = fmt.Sprintf("%s redirects to %s, probably a login page", who, p.Location)
	case !v.reached && (p.Code < http.StatusMultipleChoices || p.Code == http.StatusNotFound):
		f.Summary = host + " is not a Kubernetes API server"
	}
	f.Evidence = append(f.Evidence, "the answer lacks the marks of an apiserver's: an Audit-Id header, a Status, or a version", v.connectionTally())
	return one(f)
}
