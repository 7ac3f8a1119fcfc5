package inquiry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// RBAC objects are small: a page of this many bindings is about a megabyte.
const pageSize = "2000"

// listPointer is the pointer to a list type of the API.
type listPointer[List any] interface {
	*List
	runtime.Object
	metav1.ListInterface
}

// list reads a collection as the caller, in protobuf, and hands over one page at a time.
func list[List any, Pointer listPointer[List]](ctx context.Context, do apiclient.Doer, path string, take func(Pointer)) error {
	request := apiclient.Get(path).With("limit", pageSize).Accepting(apiclient.Protobuf + "," + apiclient.JSON).Caller()
	for {
		response := do(ctx, request)
		if !response.OK() {
			return response.Err()
		}
		page := Pointer(new(List))
		if err := runtime.DecodeInto(scheme.Codecs.UniversalDeserializer(), response.Body, page); err != nil {
			return errors.New("the answer is not the list that was asked for")
		}
		take(page)
		if page.GetContinue() == "" {
			return nil
		}
		request = request.With("continue", page.GetContinue())
	}
}

// policyReader fills one Policy from lists that are read at once.
type policyReader struct {
	*Inquirer
	mu     sync.Mutex
	policy *rbac.Policy
}

// readPolicy reads the cluster-scoped RBAC objects and those of a namespace, if one is given.
// With everywhere it reads those of all namespaces, and falls back to the given one if that is forbidden.
func (s *Inquirer) readPolicy(ctx context.Context, namespace string, everywhere bool) *rbac.Policy {
	s.Progress("reading roles and bindings")
	r := &policyReader{Inquirer: s, policy: rbac.NewPolicy()}
	inParallel(
		func() { r.readKind(ctx, rbac.KindClusterRole, "", true) },
		func() { r.readKind(ctx, rbac.KindClusterRoleBinding, "", true) },
		func() { r.readKind(ctx, rbac.KindRole, namespace, everywhere) },
		func() { r.readKind(ctx, rbac.KindRoleBinding, namespace, everywhere) },
	)
	return r.policy
}

func resourceOf(kind string) string { return strings.ToLower(kind) + "s" }

// readKind reads as much of one kind as it may, and records the rest as unread.
func (r *policyReader) readKind(ctx context.Context, kind, namespace string, everywhere bool) {
	what := resourceOf(kind)
	var failed error
	switch {
	case everywhere:
		failed = r.read(ctx, kind, "")
		if failed != nil && isForbidden(failed) && namespace != "" && r.read(ctx, kind, namespace) == nil {
			what += " outside " + namespace
		}
	case namespace != "":
		failed = r.read(ctx, kind, namespace)
		what += " in " + namespace
	}
	if failed != nil {
		r.noteUnread(what, failed)
	}
}

func (r *policyReader) read(ctx context.Context, kind, namespace string) (failed error) {
	path := apiclient.Path(rbacv1.SchemeGroupVersion.WithResource(resourceOf(kind)), namespace, "")
	switch kind {
	case rbac.KindClusterRole:
		failed = list(ctx, r.do, path, func(l *rbacv1.ClusterRoleList) { addAll(&r.mu, l.Items, r.policy.AddClusterRole) })
	case rbac.KindClusterRoleBinding:
		failed = list(ctx, r.do, path, func(l *rbacv1.ClusterRoleBindingList) { addAll(&r.mu, l.Items, r.policy.AddClusterRoleBinding) })
	case rbac.KindRole:
		failed = list(ctx, r.do, path, func(l *rbacv1.RoleList) { addAll(&r.mu, l.Items, r.policy.AddRole) })
	case rbac.KindRoleBinding:
		failed = list(ctx, r.do, path, func(l *rbacv1.RoleBindingList) { addAll(&r.mu, l.Items, r.policy.AddRoleBinding) })
	}
	if failed == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.policy.MarkListed(kind, namespace)
	}
	return failed
}

func addAll[Object any](mu *sync.Mutex, objects []Object, add func(*Object)) {
	mu.Lock()
	defer mu.Unlock()
	for i := range objects {
		add(&objects[i])
	}
}

// Namespaces lists the names of the cluster's namespaces.
func Namespaces(ctx context.Context, do apiclient.Doer) ([]string, error) {
	var names []string
	err := list(ctx, do, "/api/v1/namespaces", func(l *corev1.NamespaceList) {
		for _, namespace := range l.Items {
			names = append(names, namespace.Name)
		}
	})
	return names, err
}

// knownNamespaces lists all namespaces, or else those that the kubeconfig and the user name give.
func (s *Inquirer) knownNamespaces(ctx context.Context) []string {
	names, err := Namespaces(ctx, s.do)
	if err != nil {
		s.noteUnread("namespaces", err)
		names = slices.Concat(names, s.OtherNamespaces, []string{s.Namespace, metav1.NamespaceDefault})
		if home := s.identity.Subject().Namespace; home != "" {
			names = append(names, home)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if err != nil && s.AllNamespaces {
		const mostListed = 10
		s.note("without the list of namespaces, only these were examined: %s", text.List(names, mostListed))
	}
	return names
}
