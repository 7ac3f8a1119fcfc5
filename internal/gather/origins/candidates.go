package origins

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// candidate is a Deployment or StatefulSet that may be an object's controller.
type candidate struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas *int32
		Selector metav1.LabelSelector
		Template struct {
			Spec struct{ ServiceAccountName string }
		}
	}
	Status struct{ ReadyReplicas int }

	kind  *workload.Kind
	score int
	clue  string
}

func (c candidate) account() rbac.Ref {
	return rbac.Ref{Kind: rbacv1.ServiceAccountKind, Namespace: c.Metadata.Namespace, Name: cmp.Or(c.Spec.Template.Spec.ServiceAccountName, "default")}
}

// clues are what ties a workload to an object. Kubernetes records no such link.
type clues struct {
	wait
	// users have a rule for the object's resource, and owners for its status or finalizers.
	users, owners []rbac.Ref
	// namesakes are bound to some role, and named like the finalizer, the API group or the field manager.
	namesakes []rbac.Ref
	// words are the distinctive parts of its finalizer and API group.
	words []string
}

var (
	controllerName = regexp.MustCompile(`operator|controller|manager`)
	// Field managers are named after their binary, so these tell nothing of a workload's name.
	genericManager = regexp.MustCompile(`^(manager|controller|operator|main|app|helm|kubectl.*|Go-http-client|OpenAPI-Generator)$`)
	commonWord     = regexp.MustCompile(`^(.{0,3}|finalizers?|kubernetes|cleanup|protection|operator|controller|manager)$`)
)

func (a *authorizer) cluesTo(ctx context.Context, w wait) clues {
	if genericManager.MatchString(w.manager) || len(validation.IsDNS1123Subdomain(w.manager)) > 0 {
		w.manager = ""
	}
	found := clues{wait: w}
	policy, names := a.roles(ctx), w.finalizer
	found.users = policy.AccountsNaming(w.target(""))
	if manifest.IsCustom(w.resource.Group) {
		found.owners = slices.Concat(policy.AccountsNaming(w.target("status")), policy.AccountsNaming(w.target("finalizers")))
		names += "." + w.resource.Group
	}
	found.words = slices.DeleteFunc(strings.FieldsFunc(names, func(r rune) bool { return r == '.' || r == '/' }), commonWord.MatchString)
	fits := func(account rbac.Ref) bool {
		return text.ContainsAny(account.Namespace+"/"+account.Name, found.words...) || w.manager != "" && strings.HasPrefix(account.Name, w.manager)
	}
	found.namesakes = slices.DeleteFunc(policy.Accounts(), func(account rbac.Ref) bool { return !fits(account) })
	if !manifest.IsCustom(w.resource.Group) {
		// Very many roles name a built-in resource.
		found.users = slices.DeleteFunc(found.users, func(account rbac.Ref) bool { return !fits(account) })
	}
	return found
}

// A candidate needs one strong clue, or two weak ones.
const weakClue, strongClue = 1, 2

func (k clues) weigh(c candidate) candidate {
	name := c.Metadata.Name
	add := func(holds bool, weight int, clue string) {
		if holds {
			c.score, c.clue = c.score+weight, cmp.Or(c.clue, clue)
		}
	}
	add(k.manager != "" && (name == k.manager || c.account().Name == k.manager), strongClue, "it is named as field manager "+k.manager)
	add(k.manager != "" && strings.HasPrefix(name, k.manager), weakClue, "it is named after field manager "+k.manager)
	add(slices.Contains(k.owners, c.account()), strongClue, "its role covers the status or finalizers of "+k.resource.Resource)
	add(slices.Contains(k.users, c.account()), weakClue, "its role names "+k.resource.Resource)
	add(text.ContainsAny(name, k.words...), weakClue, "its name fits "+cmp.Or(k.finalizer, k.resource.Group))
	if c.score > 0 && controllerName.MatchString(name) {
		c.score += weakClue
	}
	return c
}

// findController picks the candidate with the most clues, and none among equals.
func (a *authorizer) findController(ctx context.Context, w wait) (best candidate, found bool) {
	k := a.cluesTo(ctx, w)
	tied := false
	for _, c := range a.candidates(ctx, k) {
		switch c = k.weigh(c); {
		case c.score > best.score:
			best, tied = c, false
		case c.score == best.score && c.Metadata.UID != best.Metadata.UID:
			tied = true
		}
	}
	return best, best.score >= strongClue && !tied
}

// candidates spares the cluster a list of all its workloads. It reads a few namespaces, and elsewhere only what has a fitting name.
func (a *authorizer) candidates(ctx context.Context, k clues) (all []candidate) {
	var namespaces []string
	for _, account := range slices.Concat(k.owners, k.users, k.namesakes) {
		namespaces = append(namespaces, account.Namespace)
	}
	namespaces = text.Distinct(append(first(text.Distinct(namespaces), mostTraced), k.namespace))
	var tasks []session.Task
	var mu sync.Mutex
	search := func(kind *workload.Kind, request apiclient.Request) {
		tasks = append(tasks, func(ctx context.Context, s *session.Session) {
			found, _ := items[candidate](ctx, s, request)
			mu.Lock()
			defer mu.Unlock()
			for _, c := range found {
				c.kind = kind
				all = append(all, c)
			}
		})
	}
	for _, kind := range []*workload.Kind{workload.Deployment, workload.StatefulSet} {
		for _, namespace := range namespaces {
			search(kind, apiclient.List(kind.GroupVersionResource, namespace))
		}
	}
	everywhere := apiclient.List(workload.Deployment.GroupVersionResource, "")
	if k.manager != "" {
		search(workload.Deployment, everywhere.With("fieldSelector", "metadata.name="+k.manager))
	}
	// Kubebuilder gives its Deployments this label.
	search(workload.Deployment, everywhere.With("labelSelector", "control-plane=controller-manager"))
	<-a.Begin(ctx, tasks...)
	return all
}
