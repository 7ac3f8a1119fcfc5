package checks

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var showServer = command.New("kubectl config view --minify -o jsonpath='{.clusters[0].cluster.server}'")

// curlServer asks for /version without credentials: it shows what answers, and how fast.
func curlServer(in Input) command.Command {
	return command.New("curl -kv --max-time 10 %s/version", in.Target.Server)
}

func networkRow(in Input) Row {
	var row Row
	switch dial := in.First.Dial; {
	case in.RoundTrip > 0 && in.Target.Proxy != "":
		row = works("round trip, through a proxy")
	case in.RoundTrip > 0:
		row = works("one round trip")
	case dial != nil && dial.TLSProblem != "":
		return works("connected in " + text.Duration(dial.DNS+dial.TCP+dial.Proxy))
	default:
		return unseen(wording.NotReached)
	}
	if took, _ := networkTime(in); took > in.Shares.Of(stage.Network).Took {
		return row.timed(took, finding.FromProbe)
	}
	return row
}

// A step of connecting may take this many round trips with nothing wrong.
const roundTripsPerStep = 2

// networkTime is the slowest of the round trip and the steps before it, with its name.
func networkTime(in Input) (took time.Duration, what string) {
	took, what = in.RoundTrip, "a round trip to "+in.Server.Host
	consider := func(name string, step time.Duration) {
		if step-roundTripsPerStep*in.RoundTrip > max(took, in.WarnAfter) {
			took, what = step, name
		}
	}
	dial := in.QuickestDial()
	consider("resolving its name", dial.DNS)
	consider("a TCP connect", dial.TCP)
	consider("opening a tunnel through proxy "+in.Target.Proxy, dial.Proxy)
	return took, what
}

func networkSlow(in Input) []Finding {
	if len(in.Dials) == 0 {
		return nil
	}
	f := Finding{Stage: stage.Network, Culprit: in.Server.Host, Evidence: []string{wording.DialTimes(in.QuickestDial(), len(in.Dials))}, Next: next(curlServer(in))}
	took, what := networkTime(in)
	// The way on to a kubelet has its own check.
	behind := in.Shares.Longest(func(s attribution.Share) bool {
		return s.Stage == stage.Network && s.Placed() && s.Probe.Kind != evidence.ProbeKubelet
	})
	if behind.Took <= took {
		f.Summary = what + " takes " + text.Duration(took)
		return measured(in, took).report(f)
	}
	f.Summary = "something in front of the apiserver adds " + text.Duration(behind.Took) + " to requests"
	return ownSlowness(in, behind).report(f)
}

// interruptedEarly reports a first request that Ctrl-C ended before its silence meant anything.
func interruptedEarly(in Input) bool {
	return in.First.Pending && in.Cut == evidence.CutByInterrupt && in.Elapsed < in.HangsAfter()
}

// unreached begins a finding that explains why no request got through.
func unreached(in Input, id stage.ID, culprit string, lines ...string) Finding {
	return Finding{Stage: id, Status: finding.Fail, Culprit: culprit, Evidence: lines, Explains: facts.Purposes(in.Probed...)}
}

func serverUnreachable(in Input) []Finding {
	p := in.First
	if in.Reached || p.Dial == nil || p.Dial.StoppedAt == "" || p.Dial.TLSProblem != "" || interruptedEarly(in) {
		return nil
	}
	f := unreached(in, stage.Network, in.Server.Host, p.Message, connectionTally(in))
	f.Next = next(showServer, curlServer(in))
	peer, hint := f.Culprit, ""
	if in.Target.Proxy != "" && p.Dial.StoppedAt != evidence.DialTLS {
		f.Culprit, peer = in.Target.Proxy, "proxy "+in.Target.Proxy
	}
	silent := p.Pending || strings.Contains(p.Message, "timeout")
	switch phase := p.Dial.StoppedAt; {
	case phase == evidence.DialDNS:
		f.Summary = "the name of " + peer + " does not resolve"
		hint = "the cluster may be gone, or its name private to a VPN"
	case phase == evidence.DialProxy:
		f.Summary = peer + " does not connect us to " + in.Server.Host
		hint = "the proxy comes from HTTPS_PROXY or the kubeconfig's proxy-url; NO_PROXY exempts a host"
	case phase == evidence.DialTCP && silent:
		f.Summary = peer + " does not answer: a firewall or route drops the packets, or the host is down"
	case phase == evidence.DialTCP && strings.Contains(p.Message, "refused"):
		f.Summary = peer + " refuses connections: nothing listens there"
	case phase == evidence.DialTCP:
		f.Summary = peer + " cannot be reached"
	case silent:
		f.Summary = peer + " accepts connections and never answers"
		hint = "the TLS handshake got no reply: a load balancer has no live backend, or the apiserver is frozen"
	default:
		f.Summary = peer + " accepts connections and closes them at once"
		hint = "load balancers do that when they have no live backend"
	}
	f.Evidence = append(f.Evidence, hint)
	return one(f)
}

func connectionTally(in Input) string {
	if others := len(in.All(evidence.ProbeConnection)); others > 0 && !in.Reached {
		return fmt.Sprintf("%d of %d connections failed", others+1, others+1)
	}
	return ""
}

func serverSilent(in Input) []Finding {
	p := in.First
	if in.Reached || !p.Pending || p.Dial == nil || p.Dial.StoppedAt != "" || interruptedEarly(in) {
		return nil
	}
	f := unreached(in, stage.Network, in.Server.Host, wording.Outcome(p))
	f.Basis, f.Summary = finding.Inferred, in.Server.Host+" completes the handshake and never answers"
	f.Next = next(curlServer(in), serverLog("webhook"))
	hint := "it asked for no client certificate, so it is probably a proxy whose backend hangs"
	switch {
	case len(p.Dial.ClientCAs) == 0:
	case in.Credential.Token != nil:
		f = f.Among([]stage.ID{stage.Authn, stage.Authz, stage.Audit})
		f.Summary += "; most likely its token webhook hangs"
		hint = "it may also be an authorization or audit webhook; curl sends no token, so a quick answer to it confirms authn"
	default:
		// A dead authorizer gives up within seconds, while audit retries for a minute.
		f = f.Among([]stage.ID{stage.Audit, stage.Authz})
		f.Summary += "; most likely a blocking audit backend hangs, or else an authorization webhook"
		f.Next[1] = serverLog(`audit\|webhook`)
		hint = "a member of system:masters skips the authorizers, so if that hangs too, it is audit"
	}
	f.Evidence = append(f.Evidence, hint)
	return one(f)
}

func serverLost(in Input) []Finding {
	if in.Lost == nil {
		return nil
	}
	return one(Finding{
		Stage: stage.Network, Status: finding.Fail, Culprit: in.Server.Host, Summary: in.Server.Host + " stopped answering during the run",
		Evidence: []string{
			"on a new connection, " + wording.Outcome(*in.Lost),
			"the apiserver froze, died or restarted, or the way to it broke; the other rows are from before that",
		},
		Next: next(command.New(command.Diagnose), curlServer(in)),
	})
}

func notAnAPIServer(in Input) []Finding {
	answered := facts.Where(in.With(probeset.TestsPath), func(a *facts.Attempts) bool {
		wrongContent := a.Kind == evidence.ProbeVersion && a.OK() && !in.Reached
		return a.Code != 0 && !a.FromAPIServer || wrongContent
	})
	if len(answered) == 0 {
		return nil
	}
	p, host := answered[0].Probe, in.Server.Host
	who := "a proxy or load balancer"
	if p.ServerHeader != "" {
		who += " (" + p.ServerHeader + ")"
	}
	f := Finding{
		Stage: stage.Network, Culprit: cmp.Or(p.ServerHeader, host), Summary: fmt.Sprintf("%s answers %d in the apiserver's place", who, p.Code),
		Evidence: []string{"the answer lacks the marks of an apiserver's: an Audit-Id header, a Status, or a version", connectionTally(in)},
		Next:     next(showServer, curlServer(in)),
	}
	switch {
	case text.ContainsAny(p.Message, "HTTP request to an HTTPS server", "sent to HTTPS port"):
		f.Stage, f.Summary = stage.TLS, host+" expects TLS, but the kubeconfig says http://"
	case p.Location != "":
		f.Summary = who + " redirects to " + p.Location + ", probably a login page"
	case !in.Reached && (p.Code < http.StatusMultipleChoices || p.Code == http.StatusNotFound):
		f.Summary = host + " is not a Kubernetes API server"
	}
	return one(failed(f, answered))
}
