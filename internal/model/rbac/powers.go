package rbac

import (
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

// Power is access that leads to more access.
type Power struct {
	Verbs    []string `json:"verbs"`
	Resource string   `json:"resource"`
	// Names limits the power to some objects.
	Names []string `json:"names,omitempty"`
	Reach Reach    `json:"reach"`
	Why   string   `json:"why"`
}

type adminRoute struct {
	group, resource string
	verbs           []string
	why             string
}

const (
	admissionGroup = "admissionregistration.k8s.io"
	constrained    = ", for the requests that impersonate-on rules name"
)

// The routes to privilege escalation in Kubernetes' RBAC good practices.
var adminRoutes = []adminRoute{
	{rbacv1.GroupName, "clusterroles", []string{"escalate"}, "put any permission into a ClusterRole"},
	{rbacv1.GroupName, "roles", []string{"escalate"}, "put any permission into a Role"},
	{rbacv1.GroupName, "clusterroles", []string{"bind"}, "hand out a ClusterRole without holding it"},
	{rbacv1.GroupName, "roles", []string{"bind"}, "hand out a Role without holding it"},
	{"", "users", []string{"impersonate"}, "act as another user"},
	{"", "groups", []string{"impersonate"}, "act as a member of another group"},
	{"", "serviceaccounts", []string{"impersonate"}, "act as a service account"},
	{authenticationv1.GroupName, "users", []string{asUser}, "act as another user" + constrained},
	{authenticationv1.GroupName, "groups", []string{asUser}, "act as a member of another group" + constrained},
	{authenticationv1.GroupName, "serviceaccounts", []string{asServiceAccount}, "act as a service account" + constrained},
	{authenticationv1.GroupName, "nodes", []string{asAnyNode, asOwnNode}, "act as a node" + constrained},
	{"", "secrets", []string{"get", "list", "watch"}, "read tokens, passwords and keys"},
	{"", "nodes/proxy", []string{"get", "create"}, "run commands in any pod through the kubelet"},
	{"", "serviceaccounts/token", []string{"create"}, "issue a service account's token"},
	{"", "pods", []string{"create"}, "run as any service account, and mount any Secret"},
	{"", "pods/exec", []string{"get", "create"}, "use the credentials of running pods"},
	{"", "pods/attach", []string{"get", "create"}, "type into the processes of running pods"},
	{"", "pods/portforward", []string{"get", "create"}, "reach any port of running pods"},
	{"certificates.k8s.io", "certificatesigningrequests/approval", []string{"update", "patch"}, "approve client certificates"},
	{admissionGroup, "mutatingwebhookconfigurations", []string{"create", "update", "patch"}, "read and change what others write"},
	{admissionGroup, "validatingwebhookconfigurations", []string{"create", "update", "patch"}, "read what others write"},
	{admissionGroup, "mutatingadmissionpolicies", []string{"create", "update", "patch"}, "change what others write"},
	{admissionGroup, "mutatingadmissionpolicybindings", []string{"create", "update", "patch"}, "apply such a policy to others"},
}

// Powers picks from a matrix the access that amounts to being an administrator.
func Powers(rows []Row, release Release) []Power {
	powers := []Power{}
	for _, d := range adminRoutes {
		var found []Power
		for _, row := range rows {
			if row.APIGroup == d.group && row.ruleResource() == d.resource {
				if row.isPodStream() && !release.getOpensStreams() {
					d.verbs = []string{"create"}
				}
				found = d.add(found, row, ClusterWide)
				found = d.add(found, row, InNamespace)
			}
		}
		powers = append(powers, found...)
	}
	return powers
}

// add records what a row holds of the route at one reach. The general row comes before named ones.
func (d adminRoute) add(found []Power, row Row, reach Reach) []Power {
	verbs := slices.DeleteFunc(slices.Clone(d.verbs), func(verb string) bool {
		return row.Verbs[verb] != reach || slices.ContainsFunc(found, func(p Power) bool {
			return p.Names == nil && p.Reach == reach && slices.Contains(p.Verbs, verb)
		})
	})
	if len(verbs) == 0 {
		return found
	}
	at := slices.IndexFunc(found, func(p Power) bool { return p.Reach == reach && slices.Equal(p.Verbs, verbs) })
	if at < 0 {
		at = len(found)
		found = append(found, Power{Verbs: verbs, Resource: d.resource, Reach: reach, Why: d.why})
	}
	if row.Name != "" {
		found[at].Names = append(found[at].Names, row.Name)
	}
	return found
}
