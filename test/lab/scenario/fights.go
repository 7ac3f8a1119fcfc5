package scenario

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Reverter is the manager that puts values back.
const Reverter = "argocd-controller"

// PatchAs really patches the object at a path, as a field manager.
func PatchAs(l *lab.Lab, manager, path, patch string) {
	l.T.Helper()
	l.Must(l.Admin.RESTClient().Patch(types.MergePatchType).AbsPath(path).Param("fieldManager", manager).Body([]byte(patch)).
		Do(context.Background()).Error())
}

// RevertEdits scales the Deployment at a path to 5 by hand, and has a controller set it back each time.
func RevertEdits(path string, times int) func(*lab.Lab) {
	return func(l *lab.Lab) {
		for range times {
			PatchAs(l, "kubectl-edit", path, `{"spec":{"replicas":5}}`)
			PatchAs(l, Reverter, path, `{"spec":{"replicas":1}}`)
		}
	}
}

// Fight has two managers undo each other's patch of an object, with 20 writes a second between them.
func Fight(path, blue, green string) func(*lab.Lab) {
	return func(l *lab.Lab) {
		const period, headStart = 50 * time.Millisecond, 12
		writer, turn := l.Caller(l.Client), 0
		write := func(ctx context.Context) {
			if turn++; turn%2 == 0 {
				writer.Send(ctx, http.MethodPatch, path+"?fieldManager=blue-operator", blue)
			} else {
				writer.Send(ctx, http.MethodPatch, path+"?fieldManager=green-operator", green)
			}
		}
		for range headStart {
			write(context.Background())
		}
		l.Traffic(1, period, write)
	}
}

// scaleBy scales the Deployment through its scale subresource, as one manager.
func scaleBy(manager string, replicas ...int) func(*lab.Lab) {
	return func(l *lab.Lab) {
		for _, n := range replicas {
			PatchAs(l, manager, webPath+"/scale", fmt.Sprintf(`{"spec":{"replicas":%d}}`, n))
		}
	}
}

const themeConfigMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: theme}\ndata: {color: blue}"

var fights = []Scenario{
	{
		Name: "change-reverted", Core: true, Args: liveWeb, Object: "deployment/web",
		Also:  []Finding{{"field-fight", stage.Concurrency, Reverter}},
		Says:  []string{"spec.replicas was set to 5 by kubectl-edit, and back to 1 by " + Reverter, "3 times"},
		Stage: then(start, apply(webDeployment), scaleBy("kubectl", 1), RevertEdits(webPath, 3)),
	},
	{
		Name: "secret-reverted", Args: words("secret/db"), Object: "secret/db", Also: []Finding{{"field-fight", stage.Concurrency, Reverter}},
		Says: []string{"data.phrase was changed by kubectl-edit, and changed back by " + Reverter}, NeverSays: []string{"bWluZQ", "dGhlaXJz"},
		Stage: then(start, apply("apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {phrase: theirs}"), func(l *lab.Lab) {
			for range 2 {
				PatchAs(l, "kubectl-edit", "/api/v1/namespaces/default/secrets/db", `{"stringData":{"phrase":"mine"}}`)
				PatchAs(l, Reverter, "/api/v1/namespaces/default/secrets/db", `{"stringData":{"phrase":"theirs"}}`)
			}
		}),
	},
	{
		Name: "autoscaled-up-and-down", Args: liveWeb, Object: "deployment/web",
		Stage: then(start, apply(webDeployment), scaleBy("kube-controller-manager", 3, 2, 3, 2, 3, 2, 3, 2)),
	},
	{
		Name: "apply-would-be-reverted", Manifest: func() string { return strings.Replace(webDeployment, "nginx", "nginx:2", 1) },
		Also: []Finding{{"field-fight", stage.Concurrency, Reverter}}, NeverSays: []string{"it affects no object of this input"},
		Stage: then(start, apply(webDeployment), RevertEdits(webPath, 2)),
	},
	{
		Name: "forcing-would-not-last", Args: words("--server-side"), Cause: Finding{"object-conflict", stage.Concurrency, Reverter},
		Manifest: func() string { return strings.Replace(themeConfigMap, "blue", "red", 1) },
		Says:     []string{Reverter + " would put its value back"}, NeverSays: []string{"--force-conflicts"},
		Stage: then(start, apply(themeConfigMap), func(l *lab.Lab) {
			PatchAs(l, "kubectl-edit", configMaps+"/theme", `{"data":{"color":"red"}}`)
			PatchAs(l, Reverter, configMaps+"/theme", `{"data":{"color":"blue"}}`)
		}),
	},
	{
		Name: "two-controllers-fight", Core: true, Object: "configmap/theme", Also: []Finding{{"hot-loop", stage.Concurrency, "configmaps"}},
		Says:  []string{"default/theme is written", "data.color was set to", "blue-operator", "green-operator"},
		Stage: then(start, apply(themeConfigMap), Fight(configMaps+"/theme", `{"data":{"color":"blue"}}`, `{"data":{"color":"green"}}`)),
	},
	{
		// The server tracks no managers for an object that was created with no fields.
		Name: "fight-without-managers", Also: []Finding{{"hot-loop", stage.Concurrency, "configmaps"}},
		Says: []string{"default/bare is written", "data.color was set to", "left no name"},
		Stage: then(start, apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: bare}"), func(l *lab.Lab) {
			for range 10 {
				PatchAs(l, "blue-operator", configMaps+"/bare", `{"data":{"color":"blue"}}`)
				PatchAs(l, "green-operator", configMaps+"/bare", `{"data":{"color":"green"}}`)
			}
		}, Fight(configMaps+"/bare", `{"data":{"color":"blue"}}`, `{"data":{"color":"green"}}`)),
	},
	{
		Name: "conflicts-over-a-field", Args: words("--window=1s"), Also: []Finding{{"conflict-storm", stage.Concurrency, "configmaps"}},
		Says: []string{"default/contested is written most", "data.color was set to", "green-operator"},
		Stage: then(start, func(l *lab.Lab) { conflicts(l, 1) }, apply(strings.Replace(themeConfigMap, "theme", "contested", 1)),
			Fight(configMaps+"/contested", `{"data":{"color":"blue"}}`, `{"data":{"color":"green"}}`)),
	},
}
