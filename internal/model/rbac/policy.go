package rbac

import (
	"cmp"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The kinds of RBAC object.
const (
	KindRole               = "Role"
	KindClusterRole        = "ClusterRole"
	KindRoleBinding        = "RoleBinding"
	KindClusterRoleBinding = "ClusterRoleBinding"
)

// Ref names a subject, a binding or a role.
type Ref struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

func orderRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

type binding struct {
	Ref
	role     Ref
	subjects []Ref
}

// holdsIn reports whether the binding counts for requests in a namespace, or at cluster scope if that is empty.
func (b *binding) holdsIn(namespace string) bool {
	return b.Namespace == "" || b.Namespace == namespace
}

type role struct {
	rules      Rules
	labels     labels.Set
	aggregates []labels.Selector
}

// Policy is as much of a cluster's RBAC objects as could be read.
type Policy struct {
	bindings []*binding
	roles    map[Ref]role
	// listed holds the kind and namespace of each list that was read to its end.
	listed map[Ref]bool
	// members caches what each aggregated ClusterRole selects.
	members map[Ref][]Ref
}

// NewPolicy returns a policy of which nothing has been read.
func NewPolicy() *Policy {
	return &Policy{roles: map[Ref]role{}, listed: map[Ref]bool{}, members: map[Ref][]Ref{}}
}

// AddRole records a Role.
func (p *Policy) AddRole(r *rbacv1.Role) {
	p.roles[Ref{KindRole, r.Name, r.Namespace}] = role{rules: r.Rules}
}

// AddClusterRole records a ClusterRole.
func (p *Policy) AddClusterRole(r *rbacv1.ClusterRole) {
	added := role{rules: r.Rules, labels: r.Labels}
	if r.AggregationRule != nil {
		for _, wanted := range r.AggregationRule.ClusterRoleSelectors {
			if selector, err := metav1.LabelSelectorAsSelector(&wanted); err == nil {
				added.aggregates = append(added.aggregates, selector)
			}
		}
	}
	p.roles[Ref{Kind: KindClusterRole, Name: r.Name}] = added
}

// AddRoleBinding records a RoleBinding.
func (p *Policy) AddRoleBinding(b *rbacv1.RoleBinding) {
	p.addBinding(Ref{KindRoleBinding, b.Name, b.Namespace}, b.RoleRef, b.Subjects)
}

// AddClusterRoleBinding records a ClusterRoleBinding.
func (p *Policy) AddClusterRoleBinding(b *rbacv1.ClusterRoleBinding) {
	p.addBinding(Ref{Kind: KindClusterRoleBinding, Name: b.Name}, b.RoleRef, b.Subjects)
}

func (p *Policy) addBinding(ref Ref, to rbacv1.RoleRef, subjects []rbacv1.Subject) {
	added := &binding{Ref: ref, role: roleRef(to.Kind, to.Name, ref.Namespace)}
	for _, s := range subjects {
		subject := Ref{Kind: s.Kind, Name: s.Name}
		if s.Kind == rbacv1.ServiceAccountKind {
			subject.Namespace = cmp.Or(s.Namespace, ref.Namespace)
		}
		added.subjects = append(added.subjects, subject)
	}
	slices.SortFunc(added.subjects, orderRefs)
	added.subjects = slices.Compact(added.subjects)
	p.bindings = append(p.bindings, added)
}

func roleRef(kind, name, bindingNamespace string) Ref {
	if kind == KindClusterRole {
		return Ref{Kind: kind, Name: name}
	}
	return Ref{kind, name, bindingNamespace}
}

// MarkListed records that every object of a kind in a namespace, or in all if it is empty, has been added.
func (p *Policy) MarkListed(kind, namespace string) {
	p.listed[Ref{Kind: kind, Namespace: namespace}] = true
}

// Listed reports whether every object of a kind in a namespace, or in all if it is empty, is known.
func (p *Policy) Listed(kind, namespace string) bool {
	return p.listed[Ref{Kind: kind}] || p.listed[Ref{Kind: kind, Namespace: namespace}]
}

// missing reports a role that is known not to exist, as opposed to one that could not be read.
func (p *Policy) missing(ref Ref) bool {
	_, found := p.roles[ref]
	return !found && p.Listed(ref.Kind, ref.Namespace)
}

// sortedBindings has cluster-wide bindings first, and each once although a list may have been read twice.
func (p *Policy) sortedBindings() []*binding {
	slices.SortFunc(p.bindings, func(a, b *binding) int { return orderRefs(a.Ref, b.Ref) })
	p.bindings = slices.CompactFunc(p.bindings, func(a, b *binding) bool { return a.Ref == b.Ref })
	return p.bindings
}

// selected lists the ClusterRoles whose rules the controller copies into an aggregated one.
func (p *Policy) selected(ref Ref) []Ref {
	selectors := p.roles[ref].aggregates
	members, cached := p.members[ref]
	if cached || len(selectors) == 0 {
		return members
	}
	for other := range p.roles {
		picks := func(s labels.Selector) bool { return s.Matches(p.roles[other].labels) }
		if other.Kind == KindClusterRole && other != ref && slices.ContainsFunc(selectors, picks) {
			members = append(members, other)
		}
	}
	slices.SortFunc(members, orderRefs)
	p.members[ref] = members
	return members
}

// origin follows a rule down through aggregated ClusterRoles to the one in which somebody wrote it.
func (p *Policy) origin(ref Ref, rule rbacv1.PolicyRule, visited []Ref) []string {
	visited = append(visited, ref)
	for _, member := range p.selected(ref) {
		holds := slices.ContainsFunc(p.roles[member].rules, func(r rbacv1.PolicyRule) bool { return sameRule(r, rule) })
		if holds && !slices.Contains(visited, member) {
			return append([]string{member.Name}, p.origin(member, rule, visited)...)
		}
	}
	return nil
}
