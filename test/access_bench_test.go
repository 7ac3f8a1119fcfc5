package test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	crowdCRDs       = 200
	crowdNamespaces = 50
	crowdBindings   = 10_000
)

// crowdedLab has 200 CRDs, and 10,000 RoleBindings for as many users in 50 namespaces. Ana is an editor in team-0.
func crowdedLab(b *testing.B) *lab.Lab {
	l := lab.New(b)
	l.Flag("enable-priority-and-fairness", "false")
	l.Start().StartControllers("clusterrole-aggregation")
	ctx, create := b.Context(), metav1.CreateOptions{}
	l.Must(inParallel(crowdNamespaces, func(i int) error {
		_, err := l.Admin.CoreV1().Namespaces().Create(ctx,
			&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i)}}, create)
		return err
	}))
	l.Must(inParallel(crowdBindings, func(i int) error {
		return bindMember(l, fmt.Sprint("team-", i%crowdNamespaces), []string{"view", "edit", "admin"}[i%3], i)
	}))
	l.Must(inParallel(crowdCRDs, func(i int) error {
		return l.Admin.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
			SetHeader("Content-Type", "application/yaml").
			Body(fmt.Appendf(nil, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
 metadata: {name: thing%[1]ds.g%[2]d.example.com},
spec: {group: g%[2]d.example.com, scope: Namespaced, names: {plural: thing%[1]ds, kind: Thing%[1]d},
versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object}}}]}}`, i, i%20)).Do(ctx).Error()
	}))
	l.Grant("ana", "team-0", lab.Rule("get,list,watch", "*", "*"))
	l.Bind("ana", "team-0", "edit")
	l.Eventually("every CRD is served", func(context.Context) bool {
		return strings.Count(reqpath(b, l.Kubeconfig(l.Client), "__complete", "who-can", "get", "thing").stdout, "example.com") == crowdCRDs
	})
	return l
}

func BenchmarkAccessMatrix(b *testing.B) {
	l := crowdedLab(b)
	besideKubectl(b, l, l.Kubeconfig(l.User("ana")), "whoami-can -n team-0", "auth whoami", "auth can-i --list -n team-0")
}

func BenchmarkWhoCan(b *testing.B) {
	l := crowdedLab(b)
	besideKubectl(b, l, l.Kubeconfig(l.Client), "who-can get secrets -A", "get roles,rolebindings,clusterroles,clusterrolebindings -A -o name")
}
