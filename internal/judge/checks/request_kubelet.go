package checks

import (
	"net/http"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// lacksLogPermission tells the apiserver's 403 from the kubelet's, which is about the apiserver's own user.
func lacksLogPermission(a *facts.Attempts) bool {
	return probeset.Forbidden(a.Probe) && !strings.Contains(a.Message, "Forbidden (user=")
}

func aboutNode(in Input, node *evidence.Node, id stage.ID) (f Finding, kubelet string) {
	if node == nil {
		return Finding{Stage: id, Culprit: "kubelet", Next: next(command.New(command.ListNodes))}, "the Pod's kubelet"
	}
	f = Finding{Stage: id, Culprit: node.Name, Evidence: []string{nodeState(in, node)}}
	f.Next = next(command.New("kubectl get node %s -o wide", node.Name), command.New(command.DescribeNode, node.Name))
	return f, "the kubelet of node " + node.Name
}

func kubeletUnreachable(in Input) []Finding {
	a := in.KubeletRead()
	if a == nil || plainReadsFail(in) {
		return removalFromDeadNode(in)
	}
	id, trouble := stage.Network, "cannot be reached by the apiserver"
	hint := "a firewall, a dead tunnel or a stopped kubelet; your own request was accepted"
	switch {
	case hangs(in, a) && attribution.Mostly(kubeletShare(in).Took, a.Took):
		trouble = "gives the apiserver no answer"
	case !a.Answered() || a.OK() || lacksLogPermission(a) || a.Code == http.StatusTooManyRequests:
		return nil
	case a.Code == http.StatusBadRequest:
		// The apiserver or the kubelet has answered, about the container.
		return nil
	case a.Code == http.StatusUnauthorized:
		id, trouble = stage.Authn, "does not accept the apiserver's credential"
		hint = "your own credential is fine: see the apiserver's --kubelet-client-certificate"
	case a.Code == http.StatusForbidden:
		id, trouble = stage.Authz, "refuses the apiserver"
		hint = "your own permissions are fine: the apiserver's user needs a role such as system:kubelet-api-admin"
	case a.Code == http.StatusNotFound:
		trouble, hint = "does not know the Pod, or its Node is gone", "another node may have taken its address"
	case a.Fault.Stage == stage.TLS:
		id, trouble = stage.TLS, "fails the TLS handshake with the apiserver"
		hint = "its serving certificate is unapproved, has expired, or lacks the node's address"
	case a.Fault.Kind != classify.KubeletUnreachable && a.Fault.Stage != stage.Network:
		trouble, hint = "does not serve the log", ""
	}
	f, kubelet := aboutNode(in, in.Request.Node, id)
	f.Summary, f.Evidence = kubelet+" "+trouble+", so logs and exec fail", append(f.Evidence, hint)
	if id == stage.TLS {
		f.Next = append(next(command.New(command.ListCSRs)), f.Next...)
	}
	f = failed(f, []*facts.Attempts{a})
	f.Impact = finding.Blocks
	return one(f)
}

// removalFromDeadNode warns of what no dry run shows: kubectl goes on to wait for the Pods to be gone.
func removalFromDeadNode(in Input) (findings []Finding) {
	r := in.Request
	if r == nil || r.Verb != evidence.VerbDelete && len(r.Evictions) == 0 {
		return nil
	}
	nodes := r.Nodes
	if r.Node != nil {
		nodes = []evidence.Node{*r.Node}
	}
	for _, node := range facts.Where(nodes, func(node evidence.Node) bool { return node.NotReady != nil }) {
		f, kubelet := aboutNode(in, &node, stage.Network)
		f.Status, f.Basis, f.Impact = finding.Warn, finding.FromConfig, finding.StopsApply
		f.Summary = kubelet + " is not Ready: if it is down, its Pods stay Terminating and kubectl waits for them"
		findings = append(findings, f)
	}
	return findings
}

// kubeletShare is the time of a log's read that lies beyond the apiserver.
func kubeletShare(in Input) attribution.Share {
	return in.Shares.Longest(func(s attribution.Share) bool {
		return s.Probe.Kind == evidence.ProbeKubelet && s.Stage == stage.Network
	})
}

func kubeletSlow(in Input) []Finding {
	share := kubeletShare(in)
	if share.Probe == nil || !share.Probe.OK() {
		return nil
	}
	f, kubelet := aboutNode(in, in.Request.Node, stage.Network)
	f.Summary = kubelet + " takes " + text.Duration(share.Took) + " to send one byte of log"
	s := ownSlowness(in, share)
	s.impact = finding.Slows
	return s.report(f)
}
