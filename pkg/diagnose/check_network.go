package diagnose

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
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
	case len(v.Credential.Certificates) > 0 && strings.Contains(v.Credential.Certificates[0].Subject, "O=system:masters"):
		f.Stage, f.Culprit = stage.Audit, v.auditBackend()
		f.Summary += "; most likely a blocking audit backend hangs"
		f.Evidence = append(f.Evidence, "your certificate skips token webhooks, flow control and authorizers, which leaves audit")
	default:
		f.Stage, f.Culprit = stage.Authz, authorizationWebhook
		f.Summary += "; most likely its authorization webhook hangs"
		f.Evidence = append(f.Evidence, "it may also be a blocking audit backend; a member of system:masters skips authorizers, so a quick answer to one confirms authz")
	}
	return one(f)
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

// networkTime is the slowest of the round trip and the steps before it, with its name.
func (v *view) networkTime() (took time.Duration, what string) {
	took, what = v.roundTrip, "a round trip to "+v.server().Host
	steps := v.quickestSteps()
	for _, step := range []struct {
		name string
		took time.Duration
	}{
		{"resolving its name", steps.dns},
		{"a TCP connect", steps.tcp},
		{"opening a tunnel through proxy " + v.Target.Proxy, steps.proxy},
	} {
		// Each of these may take a round trip or two with nothing wrong.
		if step.took-2*v.roundTrip > max(took, v.warnAfter) {
			took, what = step.took, step.name
		}
	}
	return took, what
}

func networkSlow(v *view) []Finding {
	if len(v.dials()) == 0 {
		return nil
	}
	f := Finding{Stage: stage.Network, Culprit: v.server().Host, Evidence: []string{v.dialTimes()}, Next: []string{v.curlServer()}}
	took, what := v.networkTime()
	if behind := v.longest(stage.Network); behind.took > took {
		f.Summary = "probably a proxy in front of the apiserver adds " + text.Duration(behind.took) + " to requests"
		f.Evidence = append(f.Evidence, "the apiserver's own metrics would decide; they need get /metrics")
		if v.measured {
			f.Evidence[1] = "the apiserver's own metrics do not account for the time"
		}
		return v.ownSlowness(behind).finding(f)
	}
	f.Summary = what + " takes " + text.Duration(took)
	return slowness{status: v.grade(took), took: took, basis: FromProbe, impact: slows}.finding(f)
}
