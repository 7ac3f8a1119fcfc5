package test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// everyForm has a delete of each kind whose storage has code of its own.
var everyForm = []string{
	"delete pod/web-1", "delete service/web", "delete deploy/web", "delete namespace/shop", "delete node/node-1",
	"delete crd/widgets.example.com", "delete widget/blue", "delete configmap/held", "delete secret/db",
	"evict web-1", "drain node-1 --deep", "scale deploy/web", "deploy/web", "get widget/blue", "list secrets -A", "logs web-1", "exec web-1",
}

const secretValue = "hunter2"

func stageEveryForm(l *lab.Lab) {
	l.Apply(inputOf(yamlStart+workloadOf("Deployment", "", webContainer), scenario.Widgets, "\n"+scenario.Held,
		"\napiVersion: v1\nkind: Namespace\nmetadata: {name: shop}",
		"\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}",
		"\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: "+secretValue+"}"))
	l.Delete("/api/v1/namespaces/default/configmaps/held")
	scenario.WebPods(2, 2)(l)
	// A real eviction would write to the budget. Its controller is stopped, so that nothing else does.
	l.Must(lab.Run(func(t lab.T) { scenario.Budgets(1, "web")(l.With(t)) }))
}

func TestNoNamedRequestChangesAnything(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"1.29.4", "1.34.3"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.UseRelease(release)
			auditLog := l.AuditLog(lab.AuditEverything)
			stageEveryForm(l.Start())
			before := l.Revisions()

			requests := 0
			for _, form := range everyForm {
				report, r := diagnoseJSON(t, l.Kubeconfig(l.Client), strings.Fields(form)...)
				r.says(t, r.code, "!was not tried", "!"+secretValue)
				requests += report.Run.Requests
			}
			checkAuditedAsDryRuns(t, audited(t, l, auditLog, requests))

			t.Run("through a proxy that drops the body", func(t *testing.T) {
				kubeconfig := l.Kubeconfig(l.With(t).Damaging(lab.DropBody))
				reqpath(t, kubeconfig, "diagnose", "delete", "pod/web-1").says(t, 0, "a delete of pod/web-1", "passes as a dry run")
			})
			after := l.Revisions()
			for key := range sets.KeySet(before).Union(sets.KeySet(after)) {
				if before[key] != after[key] || before[key] == 0 {
					t.Errorf("%s was at revision %d, and is at %d", key, before[key], after[key])
				}
			}
		})
	}
}

// throughDamage sends each form that writes, and returns the result of the first.
func checkAuditedAsDryRuns(t *testing.T, events []auditv1.Event) {
	deletes := 0
	for _, event := range events {
		if event.Verb == "delete" {
			deletes++
		}
		reads := event.Verb == "get" || event.Verb == "list" || event.Verb == "watch"
		if event.ObjectRef != nil && slices.Contains([]string{"exec", "attach"}, event.ObjectRef.Subresource) ||
			!reads && !strings.HasSuffix(event.ObjectRef.Resource, "reviews") && !strings.Contains(event.RequestURI, "dryRun=All") {
			t.Errorf("sent %s %s", event.Verb, event.RequestURI)
		}
	}
	if deletes == 0 {
		t.Error("the audit log has no delete")
	}
}

func TestNamedRequestArguments(t *testing.T) {
	t.Parallel()
	l := planes.New(t).Start()
	scenario.WebPods(2, 2)(l)
	admin := l.Kubeconfig(l.Client)
	for args, want := range map[string]string{
		"delete pod/absent":       "there is no pod/absent in namespace default",
		"drain absent":            "there is no node/absent",
		"drain node-1 absent":     "there is no node/absent",
		"drain -l pool=none":      "no node has the labels pool=none",
		"drain node-1 -l a=b":     "not both",
		"drain":                   "name the nodes",
		"logs web-1 -l a=b":       "only a drain",
		"get pod/absent":          "there is no pod/absent",
		"list podz":               "podz",
		"evict node/node-1":       "evict works only on pods",
		"scale pod/web-1":         "pods do not support scale",
		"delete pods":             "name one object",
		"delete pod/..":           "no object can be called",
		"delete pod/a pod/b":      "is not one request",
		"delete pod/web-1 -A":     "only a list",
		"logs web-1 --replicas=2": "only scale",
		"delete pod/web-1 -f x":   "--filename takes no request",
	} {
		r := reqpath(t, admin, strings.Fields("diagnose "+args)...)
		if r.says(t, 2, want); r.stdout != "" || strings.Count(r.stderr, "\n") != 1 {
			t.Errorf("%s: want one line on stderr:\n%s", args, r)
		}
	}
	for typed, want := range map[string]string{
		"dr": "drain", "drain n": "node-1", "logs w": "web-1 web-2", "delete po/": "po/web-1 po/web-2", "get pods w": "web-1 web-2",
	} {
		reqpath(t, admin, strings.Fields("__complete diagnose "+typed)...).says(t, 0, want+" :4")
	}
	reqpath(t, admin, "whoami-can", "create", "pod/web-1", "--subresource=eviction").says(t, 0, "an eviction of Pod web-1", "passed")
}
