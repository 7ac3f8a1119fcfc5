package rbac

import (
	"fmt"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
)

// Release is the minor version of Kubernetes 1.x, or 0 if the server would not say.
type Release int

const (
	// streamsNeedCreate turns on AuthorizePodWebsocketUpgradeCreatePermission. Before it a WebSocket, which is a GET, needs get alone.
	streamsNeedCreate Release = 35
	// constrainedImpersonation turns on the feature of that name.
	constrainedImpersonation Release = 36
)

// getOpensStreams also holds for an unknown release, since overlooking access is worse than overstating it.
func (r Release) getOpensStreams() bool { return r < streamsNeedCreate }

var podStreams = []string{"exec", "attach", "portforward"}

func (t Target) isPodStream() bool {
	return t.APIGroup == "" && t.Resource == "pods" && slices.Contains(podStreams, t.Subresource)
}

// The verbs that say whom a caller may act as. Rules with "impersonate-on:MODE:VERB" say for which requests.
const (
	asUser           = "impersonate:user-info"
	asServiceAccount = "impersonate:serviceaccount"
	asAnyNode        = "impersonate:arbitrary-node"
	asOwnNode        = "impersonate:associated-node"
)

var impersonationVerbs = []string{asUser, asServiceAccount, asAnyNode, asOwnNode}

// identities are what those verbs act on.
var identities = []catalog.Resource{
	authorizedOnly(authenticationv1.GroupName, "users", asUser),
	authorizedOnly(authenticationv1.GroupName, "groups", asUser),
	authorizedOnly(authenticationv1.GroupName, "uids", asUser),
	authorizedOnly(authenticationv1.GroupName, "userextras", asUser),
	authorizedOnly(authenticationv1.GroupName, "serviceaccounts", asServiceAccount),
	authorizedOnly(authenticationv1.GroupName, "nodes", asAnyNode, asOwnNode),
}

// isImpersonateOn reports a verb such as impersonate-on:user-info:list.
func isImpersonateOn(verb string) bool {
	rest, found := strings.CutPrefix(verb, "impersonate-on:")
	mode, verb, _ := strings.Cut(rest, ":")
	return found && verb != "" && slices.Contains(impersonationVerbs, "impersonate:"+mode)
}

// AddRelease adds what only newer releases ask about.
func (a *API) AddRelease(release Release) {
	if release >= constrainedImpersonation && !a.noDiscovery {
		a.add(identities)
	}
}

// DependsOnRelease reports whether some release has a Substitute for the question.
func (q Question) DependsOnRelease() bool { return q.isPodStream() || q.Verb == "impersonate" }

// Substitute is another permission that lets its holder do what a question is about.
type Substitute struct {
	Question
	// Why is a clause that begins in lower case.
	Why string
}

// Substitute finds the one that a release has for the question.
func (r Release) Substitute(q Question) (Substitute, bool) {
	switch {
	case q.isPodStream() && r.getOpensStreams() && (q.Verb == "create" || q.Verb == "get"):
		q.Verb = "get"
		why := fmt.Sprintf("before Kubernetes 1.%d, get on %s is enough to use it over a WebSocket", streamsNeedCreate, q.Label())
		if r == 0 {
			why += ", and this server's release is unknown"
		}
		return Substitute{q, why}, true
	case q.Verb == "impersonate" && r >= constrainedImpersonation:
		at := slices.IndexFunc(identities, func(identity catalog.Resource) bool { return identity.Resource == q.Resource })
		if at >= 0 {
			q.Verb, q.APIGroup = identities[at].Verbs[0], authenticationv1.GroupName
			return Substitute{q, q.Verb + " allows it too, for the requests that impersonate-on rules name"}, true
		}
	}
	return Substitute{}, false
}

// ActingAs lists the questions of which one must be allowed for constrained impersonation of a user.
func ActingAs(user User) []Question {
	target := Target{APIGroup: authenticationv1.GroupName, Resource: "users", Name: user.Username}
	if node, isNode := strings.CutPrefix(user.Username, "system:node:"); isNode {
		target.Resource, target.Name = "nodes", node
		return []Question{{Verb: asAnyNode, Target: target}, {Verb: asOwnNode, Target: target}}
	}
	if account := user.Subject(); account.Namespace != "" {
		target.Resource, target.Name, target.Namespaced = "serviceaccounts", account.Name, true
		return []Question{{Verb: asServiceAccount, Target: target, Namespace: account.Namespace}}
	}
	return []Question{{Verb: asUser, Target: target}}
}
