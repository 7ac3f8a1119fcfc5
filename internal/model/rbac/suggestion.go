package rbac

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// Suggest writes the smallest role and binding that allow the user the question, as YAML.
func Suggest(user User, q Question) (string, error) {
	rule := rbacv1.PolicyRule{Verbs: []string{q.Verb}}
	if q.URL != "" {
		rule.NonResourceURLs = []string{q.URL}
	} else {
		rule.APIGroups, rule.Resources = []string{q.APIGroup}, []string{q.ruleResource()}
	}
	if q.Name != "" && !q.nameless() {
		rule.ResourceNames = []string{q.Name}
	}

	self := user.Subject()
	subject := rbacv1.Subject{Kind: self.Kind, Name: self.Name, Namespace: self.Namespace}
	if self.Kind == rbacv1.UserKind {
		subject.APIGroup = rbacv1.GroupName
	}
	roleKind, bindingKind := KindRole, KindRoleBinding
	if q.Namespace == "" {
		roleKind, bindingKind = KindClusterRole, KindClusterRoleBinding
	}
	// The cluster-scoped kinds have the same fields as the namespaced ones.
	version := rbacv1.SchemeGroupVersion.String()
	meta := metav1.ObjectMeta{Name: suggestedName(user, q), Namespace: q.Namespace}
	role, err := yaml.Marshal(rbacv1.Role{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: roleKind}, ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule},
	})
	if err != nil {
		return "", err
	}
	binding, err := yaml.Marshal(rbacv1.RoleBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: bindingKind}, ObjectMeta: meta,
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: meta.Name}, Subjects: []rbacv1.Subject{subject},
	})
	return fmt.Sprintf("---\n%s---\n%s", role, binding), err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// suggestedName ends in a digest, so that applying one suggestion never overwrites another.
func suggestedName(user User, q Question) string {
	const longest = 54
	words := strings.ToLower(strings.Join([]string{user.Subject().Name, q.Verb, q.ruleResource(), q.URL}, "-"))
	words = notInName.ReplaceAllString(words, "-")
	digest := sha256.Sum256([]byte(user.Username + "\x00" + q.String()))
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", strings.Trim(words[:min(len(words), longest)], "-"), digest[:4]), "-")
}
