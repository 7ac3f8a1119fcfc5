package scenario

import (
	"context"
	"net/http"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	webPath    = "/apis/apps/v1/namespaces/default/deployments/web"
	addSidecar = `[{"op":"add","path":"/spec/template/spec/containers/-","value":{"name":"proxy","image":"proxy"}}]`
)

// endlessReplicaSets stops the real controller once it has shown that it would go on.
func endlessReplicaSets(l *lab.Lab) {
	l.Mutating(Tidy(only(registration.Create, lab.Webhook{Name: injector, Patch: addSidecar}, "replicasets.apps")))
	l.Apply(webDeployment)
	l.Must(lab.Run(func(t lab.T) {
		l.With(t).StartControllers("deployment")
		l.With(t).Eventually("one rollout has made many ReplicaSets", func(ctx context.Context) bool {
			sets, err := l.Admin.AppsV1().ReplicaSets("default").List(ctx, metav1.ListOptions{})
			return err == nil && len(sets.Items) > 3
		})
	}))
}

var (
	liveWeb  = words("deploy/web")
	scaleWeb = words("scale deploy/web --replicas=3")
)

func patching(path, patch string) func(*lab.Lab) {
	return func(l *lab.Lab) { l.Caller(l.Client).Send(context.Background(), http.MethodPatch, path, patch) }
}

var workloads = []Scenario{
	{
		Name: "apply-to-a-paused-deployment", Manifest: func() string { return strings.Replace(webDeployment, "nginx", "nginx:2", 1) },
		Also: []Finding{{"apply-without-effect", stage.Watch, "Deployment/web"}}, Says: []string{"is paused and would stay so"},
		Stage: then(start, apply(webDeployment), patching(webPath, `{"spec":{"paused":true}}`)),
	},
	{
		Name: "apply-to-a-deleted-deployment", Manifest: func() string { return webDeployment },
		Also: []Finding{{"apply-without-effect", stage.Watch, "Deployment/web"}}, Says: []string{"is being deleted"},
		Stage: then(start, apply(webDeployment), patching(webPath, `{"metadata":{"finalizers":["example.com/keep"]}}`), func(l *lab.Lab) {
			l.Caller(l.Client).Send(context.Background(), http.MethodDelete, webPath, "")
		}),
	},
	{
		Name: "workload-passes", Core: true, Args: liveWeb, Passes: words("rollout restart deploy/web"),
		Says:  []string{"dry-run writes pass", "a new Pod would be admitted", "create of a ReplicaSet"},
		Stage: then(amongFast(lab.Webhook{}), apply(webDeployment)),
	},
	{
		Name: "workload-whose-pods-are-refused", Args: liveWeb, Cause: Finding{"pods-refused", stage.Validating, "PodSecurity"},
		Stage: then(start, apply(restricted), apply(webDeployment), controllers("deployment", "replicaset"),
			await(webPath, "violates PodSecurity")),
	},
	{
		Name: "workload-whose-template-is-rewritten", Args: liveWeb, Cause: Finding{"template-rewritten", stage.Mutating, injector},
		Stage: then(start, endlessReplicaSets),
	},
	{
		Name: "scale-passes", Args: words("scale deploy/web"), Passes: scaleWeb, Says: []string{"a scale of deployment/web to 2"},
		Stage: then(start, apply(webDeployment)),
	},
	{
		Name: "scale-denied", Args: scaleWeb, Refused: scaleWeb, Cause: Finding{"request-refused", stage.Validating, policy},
		Stage: then(start, apply(webDeployment), install(on(lab.Webhook{Deny: "two at most"}, "deployments/scale.apps"))),
	},
}
