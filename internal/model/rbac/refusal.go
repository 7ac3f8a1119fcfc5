package rbac

import (
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

var refusal = regexp.MustCompile(`(?:"([^"\s]+)" is forbidden: )?User "([^"]+)" cannot ([a-z]+) resource "([a-z0-9*.-]+)(?:/([a-z]+))?"` +
	` in API group "([a-z0-9.-]*)"(?: in the namespace "([a-z0-9-]+)"| at the cluster scope)`)

// Refusal is a request that the authorizer refused.
type Refusal struct {
	User     string
	Question Question
	// Text is the apiserver's sentence, without what a program wrote around it.
	Text string
}

// RefusalIn finds the apiserver's 403 in a message, even one that a log line has quoted.
func RefusalIn(message string) (Refusal, bool) {
	parts := refusal.FindStringSubmatch(strings.ReplaceAll(message, `\`, ""))
	if parts == nil {
		return Refusal{}, false
	}
	target := Target{Name: parts[1], Resource: parts[4], Subresource: parts[5], APIGroup: parts[6], Namespaced: parts[7] != ""}
	return Refusal{User: parts[2], Question: Question{Verb: parts[3], Target: target, Namespace: parts[7]}, Text: parts[0]}, true
}

// Named is a user with the groups that follow from the name alone.
func Named(username string) User {
	user := User{Username: username, Groups: []string{"system:authenticated"}}
	if self := user.Subject(); self.Kind == rbacv1.ServiceAccountKind {
		user.Groups = append(user.Groups, "system:serviceaccounts", "system:serviceaccounts:"+self.Namespace)
	}
	return user
}

// AccountName is the user name of a ServiceAccount.
func AccountName(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// Own lists the roles that are bound to the user by name, in a way that holds in a namespace.
func (p *Policy) Own(user User, namespace string) (grants []Grant) {
	for _, b := range p.sortedBindings() {
		if subject, bound := (User{Username: user.Username}).among(b.subjects); bound && b.holdsIn(namespace) {
			grants = append(grants, p.grant(subject, b, nil))
		}
	}
	return grants
}

// Accounts lists the ServiceAccounts that have a binding.
func (p *Policy) Accounts() []Ref { return p.accounts(func(Rules) bool { return true }) }

// AccountsNaming lists those with a rule for the target's own API group that covers it.
func (p *Policy) AccountsNaming(target Target) []Ref {
	names := func(rule rbacv1.PolicyRule) bool {
		wildcard := target.Subresource == "" && slices.Contains(rule.Resources, rbacv1.ResourceAll)
		return slices.Contains(rule.APIGroups, target.APIGroup) && (wildcard || slices.Contains(rule.Resources, target.ruleResource()))
	}
	return p.accounts(func(rules Rules) bool { return slices.ContainsFunc(rules, names) })
}

func (p *Policy) accounts(wanted func(Rules) bool) (accounts []Ref) {
	for _, b := range p.sortedBindings() {
		for _, subject := range b.subjects {
			if subject.Kind == rbacv1.ServiceAccountKind && wanted(p.roles[b.role].rules) {
				accounts = append(accounts, subject)
			}
		}
	}
	slices.SortFunc(accounts, orderRefs)
	return slices.Compact(accounts)
}

// Complete reports whether every object that could allow a request in a namespace, or at cluster scope, is known.
func (p *Policy) Complete(namespace string) bool {
	inNamespace := namespace == "" || p.Listed(KindRole, namespace) && p.Listed(KindRoleBinding, namespace)
	return inNamespace && p.Listed(KindClusterRole, "") && p.Listed(KindClusterRoleBinding, "")
}
