package clientload

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Name is a user, with the number of nodes that it stands for.
func Name(user string, nodes int) string {
	if nodes > 0 {
		return user + " (" + text.Count(nodes, "node") + ")"
	}
	return user
}

func (c Client) Name() string { return Name(c.User, len(c.Members)) }

// ExemptNote is said of a client in place of a mitigation.
const ExemptNote = "no FlowSchema can limit a client in system:masters: stop it, or give it a credential outside that group"

// Percent words a share that came from samples, and so has no decimals.
func Percent(share float64) string {
	if percent := fmt.Sprintf("%.0f%%", 100*share); percent != "0%" || share == 0 {
		return percent
	}
	return "<1%"
}

// Workloads are those that run as the client.
func (c Client) Workloads(load *evidence.Load) (workloads []evidence.Workload) {
	for _, w := range load.Workloads {
		if w.User == c.User {
			workloads = append(workloads, w)
		}
	}
	return workloads
}

// PodLookup is the subject of the probe that lists a ServiceAccount's Pods.
func PodLookup(user string) string { return "pods of " + user }

// DescribeWorkload words one as in "Deployment web (3 Pods)".
func DescribeWorkload(kind, name string, pods int) string {
	if kind == "Pod" {
		return kind + " " + name
	}
	return fmt.Sprintf("%s %s (%s)", kind, name, text.Count(pods, "Pod"))
}

// Find are the commands that lead from a client to the machines that it runs on.
func (c Client) Find() []command.Command {
	if namespace, name, ok := ServiceAccount(c.User); ok {
		return []command.Command{command.Kubectl(namespace, "get pods -o wide --field-selector spec.serviceAccountName=%s", name)}
	}
	if node, isNode := strings.CutPrefix(c.Narrowed().User, nodePrefix); isNode {
		return []command.Command{command.New(command.DescribeNode, node)}
	}
	return nil
}

var rbacVerbs = map[string]string{"POST": "create", "PUT": "update", "APPLY": "patch", "WATCHLIST": "watch"}

// Verb is RBAC's word for a verb of the metrics.
func Verb(ofMetrics string) string { return cmp.Or(rbacVerbs[ofMetrics], strings.ToLower(ofMetrics)) }
