package advice

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Grant creates a role and binds a user to it, in a namespace or at cluster scope. Verbs and resources are comma-separated.
// A role of its own survives the upgrade of a chart, and changes nothing for the holders of another.
func Grant(prefix, namespace, user, verbs, resources string) (grant, undo command.Command) {
	kind := "role"
	if namespace == "" {
		kind = "clusterrole"
	}
	// The digest keeps this from colliding with the role for another user or permission.
	name := fmt.Sprintf("%s-%08x", prefix, crc32.ChecksumIEEE([]byte(user+" "+verbs+" "+resources)))
	grant = command.Sequence(
		command.Kubectl(namespace, "create %s %s --verb=%s --resource=%s", kind, name, verbs, resources),
		command.Kubectl(namespace, "create %sbinding %s --%s=%s --user=%s", kind, name, kind, name, user),
	)
	return grant, command.Kubectl(namespace, "delete %sbinding,%s %s", kind, kind, name)
}

// Lift grants what a denial lacks. It is empty for a permission that leads to others: a status may say anything, and a person must decide.
func Lift(d evidence.Denial) []finding.Mitigation {
	access, verbs := d.Access, d.Access.Verb
	reads := slices.Contains([]string{"get", "list", "watch"}, verbs)
	ordinaryWrite := slices.Contains([]string{"create", "update", "patch", "delete"}, verbs)
	builtIn := !strings.Contains(access.Group, ".") || strings.HasSuffix(access.Group, ".k8s.io")
	// Writes to most built-in kinds can run a Pod, or change who may do what.
	harmless := slices.Contains([]string{"configmaps", "events", "leases"}, access.Resource)
	switch {
	case access.Resource == "secrets" || strings.Contains(access.Resource, "*"):
		return nil
	case !slices.Contains([]string{"", "status", "finalizers", "scale", "log"}, access.Subresource):
		return nil
	case !reads && (!ordinaryWrite || builtIn && !harmless && d.Reported):
		return nil
	case verbs == "list" || verbs == "watch":
		// An informer takes all three.
		verbs = "get,list,watch"
	}
	grant, undo := Grant("grant", d.Namespace, d.User, verbs, access.Target())
	place := "in the cluster"
	if d.Namespace != "" {
		place = "in " + d.Namespace
	}
	return []finding.Mitigation{{Command: grant, Undo: undo, Risk: d.User + " can then " + access.Verb + " all " + access.Target() + " " + place}}
}

// OpenPorts adds a NetworkPolicy for each isolated Service. Policies only add up, so the present ones need no change.
func OpenPorts(isolations []evidence.Isolation) []finding.Mitigation {
	if len(isolations) == 0 {
		return nil
	}
	var policies []string
	var undos []command.Command
	for _, i := range isolations {
		if len(i.PodLabels) == 0 || i.PodPort == "" {
			return nil
		}
		name, port := fmt.Sprintf("allow-webhook-%s-%d", i.Service.Name, i.Service.Port), intstr.Parse(i.PodPort)
		policy, _ := yaml.Marshal(networkingv1.NetworkPolicy{
			TypeMeta:   metav1.TypeMeta{APIVersion: "networking.k8s.io/v1", Kind: "NetworkPolicy"},
			ObjectMeta: metav1.ObjectMeta{Namespace: i.Service.Namespace, Name: name},
			Spec: networkingv1.NetworkPolicySpec{
				PodSelector: metav1.LabelSelector{MatchLabels: i.PodLabels},
				Ingress:     []networkingv1.NetworkPolicyIngressRule{{Ports: []networkingv1.NetworkPolicyPort{{Port: &port}}}},
			},
		})
		policies = append(policies, string(policy))
		undos = append(undos, command.Kubectl(i.Service.Namespace, "delete networkpolicy %s", name))
	}
	const risk = "any source can then reach the webhook's port; narrow that to the control plane's addresses later"
	open := command.New("kubectl create -f -").Reading(strings.Join(policies, "---\n"))
	return []finding.Mitigation{{Command: open, Undo: command.Sequence(undos...), Risk: risk}}
}
