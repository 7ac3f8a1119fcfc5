package clientload

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"sigs.k8s.io/yaml"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Containment is a change that relieves the apiserver of a client.
type Containment struct {
	Command, Undo command.Command
	Risk          string
}

// One share is about three of the default 600 seats. Precedence 10 comes before every built-in FlowSchema but "exempt" and "probes".
const containment = `apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: %[1]s}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 1
    borrowingLimitPercent: 0
    limitResponse: {type: Queue, queuing: {}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: %[1]s}
spec:
  matchingPrecedence: 10
  priorityLevelConfiguration: {name: %[1]s}
  distinguisherMethod: {type: ByUser}
  rules:
  %[2]s`

// Containments come gentlest first: stopping one workload touches no other, while flow control is the whole cluster's.
func Containments(c Client, load *evidence.Load) (containments []Containment) {
	if stop, possible := scaleDown(c, load); possible {
		containments = append(containments, stop)
	}
	if limit, possible := limitSeats(c); possible {
		containments = append(containments, limit)
	}
	return containments
}

// scaleDown is false unless one workload alone runs as the client. The cluster itself needs those in kube-* namespaces.
func scaleDown(c Client, load *evidence.Load) (Containment, bool) {
	namespace, _, _ := ServiceAccount(c.User)
	workloads := c.Workloads(load)
	if len(workloads) != 1 || strings.HasPrefix(namespace, "kube-") {
		return Containment{}, false
	}
	w := workloads[0]
	scale, replicas := command.Kubectl(namespace, "scale %s/%s", strings.ToLower(w.Kind), w.Name), strconv.Itoa(len(w.Pods))
	return Containment{
		// Only its Pods were counted, so the precondition makes sure that the undo restores the true number.
		Command: scale.Then("--current-replicas=%s --replicas=0", replicas),
		Undo:    scale.Then("--replicas=%s", replicas),
		Risk:    w.Kind + " " + w.Name + " stops, and so does any webhook or API that it serves",
	}, (w.Kind == "Deployment" || w.Kind == "StatefulSet") && scale != command.Command{}
}

// Exempt reports a client that no FlowSchema can contain, because the one for system:masters always comes first.
func (c Client) Exempt() bool {
	return slices.ContainsFunc(c.Activities, func(a evidence.Activity) bool { return a.FlowSchema == flowcontrolv1.FlowSchemaNameExempt })
}

// Requests below this part of a client's time keep their level.
const containedShare = 0.2

// isHeartbeat picks out what must never be held up: late leases unseat leaders, and make nodes NotReady.
func isHeartbeat(access evidence.Access) bool {
	return access.Resource == "leases" && access.Verb != "list" || access.Target() == "nodes/status"
}

var containedLevel = text.Lazy(`^contain-([a-z0-9-]*-)?[0-9a-f]{6}$`)

// IsContainment recognises a priority level that limitSeats made. Waits and 429s are its purpose.
func IsContainment(level string) bool { return containedLevel().MatchString(level) }

func (c Client) contained() bool {
	return !slices.ContainsFunc(c.Activities, func(a evidence.Activity) bool {
		return a.Access == c.Requests[0].Access && !IsContainment(a.PriorityLevel)
	})
}

// limitSeats gives a client's heaviest requests a small priority level of their own.
// It is false where no FlowSchema can do that, and where one already does.
func limitSeats(c Client) (Containment, bool) {
	c = c.Narrowed()
	rule := flowcontrolv1.PolicyRulesWithSubjects{Subjects: []flowcontrolv1.Subject{subject(c)}}
	var contained []string
	for i, r := range c.Requests {
		if i > 0 && r.Share < containedShare*c.Share || isHeartbeat(r.Access) {
			continue
		}
		contained = append(contained, r.String())
		if r.URL != "" {
			rule.NonResourceRules = append(rule.NonResourceRules,
				flowcontrolv1.NonResourcePolicyRule{Verbs: []string{r.Verb}, NonResourceURLs: []string{r.URL, strings.TrimSuffix(r.URL, "/") + "/*"}})
			continue
		}
		rule.ResourceRules = append(rule.ResourceRules, flowcontrolv1.ResourcePolicyRule{
			Verbs: []string{r.Verb}, APIGroups: []string{r.Group}, Resources: []string{strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/")},
			ClusterScope: true, Namespaces: []string{flowcontrolv1.NamespaceEvery},
		})
	}
	encoded, err := yaml.Marshal([]flowcontrolv1.PolicyRulesWithSubjects{rule})
	// A user named "*" would match everyone.
	if err != nil || len(contained) == 0 || c.Exempt() || c.contained() || c.User == flowcontrolv1.NameAll {
		return Containment{}, false
	}
	name := levelName(c.User)
	rules := strings.ReplaceAll(strings.TrimSpace(string(encoded)), "\n", "\n  ")
	apply := command.New("kubectl apply -f -").Reading(fmt.Sprintf(containment, name, rules))
	return Containment{
		Command: apply,
		Undo:    command.New("kubectl delete flowschema,prioritylevelconfiguration %s", name),
		Risk: fmt.Sprintf("%s gets only a few seats to %s: those requests wait or get 429, and what depends on them falls behind",
			c.User, strings.Join(contained, " and ")),
	}, apply != command.Command{}
}

func subject(c Client) flowcontrolv1.Subject {
	if len(c.Members) > 0 {
		return flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindGroup, Group: &flowcontrolv1.GroupSubject{Name: Nodes}}
	}
	if namespace, name, ok := ServiceAccount(c.User); ok {
		account := &flowcontrolv1.ServiceAccountSubject{Namespace: namespace, Name: name}
		return flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindServiceAccount, ServiceAccount: account}
	}
	return flowcontrolv1.Subject{Kind: flowcontrolv1.SubjectKindUser, User: &flowcontrolv1.UserSubject{Name: c.User}}
}

var notInName = text.Lazy(`[^a-z0-9]+`)

const longestHint = 30

// levelName hints at the user, and ends in a hash, so that containing a second client never replaces the first one's objects.
func levelName(user string) string {
	hint := notInName().ReplaceAllString(strings.ToLower(user[strings.LastIndex(user, ":")+1:]), "-")
	hash := sha256.Sum256([]byte(user))
	return fmt.Sprintf("%s-%x", strings.TrimRight("contain-"+hint[:min(len(hint), longestHint)], "-"), hash[:3])
}
