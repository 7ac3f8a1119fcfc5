package scenario

import (
	"context"
	"net/http"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

const (
	backup   = "example.com/backup"
	shop     = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop}\n---\n"
	shopPath = "/api/v1/namespaces/shop"
	// Held is a ConfigMap with a finalizer that no controller removes.
	Held       = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: held, finalizers: [" + backup + "]}"
	heldInShop = shop + "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: shop, name: held, finalizers: [" + backup + "]}"
	cartInShop = shop + "apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: shop, name: cart}"

	claimInUse = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  nodeName: node-1
  containers: [{name: db, image: postgres}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`

	heldWidget = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: blue, finalizers: [" + backup + "]}\nspec: {size: 3}"
)

// words splits a command line that has no quotes.
func words(line string) []string { return strings.Fields(line) }

func only(operation registration.OperationType, w lab.Webhook, resources ...string) lab.Webhook {
	w.Operations = []registration.OperationType{operation}
	return on(w, resources...)
}

func remove(path string) func(*lab.Lab) { return func(l *lab.Lab) { l.Delete(path) } }

func controllers(names ...string) func(*lab.Lab) {
	return func(l *lab.Lab) { l.StartControllers(names...) }
}

func await(path, text string) func(*lab.Lab) { return func(l *lab.Lab) { l.AwaitText(path, text) } }

// deleteShop waits until the real namespace controller has reported what is in its way.
func deleteShop(obstacle string) func(*lab.Lab) {
	return then(controllers("namespace"), remove(shopPath), await(shopPath, obstacle))
}

var (
	deleteSettings = words("delete configmap/settings")
	deleteHeld     = words("delete configmap/held")
	deleteTheShop  = words("delete namespace/shop")
	stuckOnBackup  = Finding{"finalizer-stuck", stage.Watch, backup}
)

var deletes = []Scenario{
	{
		Name: "delete-passes", Core: true, Args: words("delete cm settings"), Passes: deleteSettings,
		Says:  []string{"a delete of configmap/settings", "passes as a dry run", "it does not affect this request"},
		Also:  []Finding{{"webhook-no-backend", stage.Validating, policy}},
		Stage: then(start, apply(settings), install(missingService)),
	},
	{
		Name: "delete-denied", Core: true, Args: deleteSettings, Refused: deleteSettings,
		Cause: Finding{"request-refused", stage.Validating, policy}, Says: []string{"it is protected"},
		Stage: then(start, apply(settings), install(only(registration.Delete, lab.Webhook{Deny: "it is protected"}, "configmaps"))),
	},
	{
		Name: "delete-forbidden", Args: words("delete service/kubernetes"), Refused: words("delete service/kubernetes"),
		Cause: Finding{"request-refused", stage.Authz, "ana"}, Says: []string{"delete services"},
		Stage: then(start, developer),
	},
	{
		Name: "delete-slow", Args: deleteSettings, Cause: Finding{"webhook-slow", stage.Validating, policy},
		Stage: then(start, apply(settings), install(only(registration.Delete, lab.Webhook{Delay: slow}, "configmaps"))),
	},
	{
		Name: "delete-slow-as-developer", Args: deleteSettings, Candidates: []string{string(stage.Mutating), string(stage.Validating)},
		Stage: then(start, apply(settings), install(only(registration.Delete, lab.Webhook{Delay: slow}, "configmaps")), developer),
	},
	{
		Name: "delete-behind-slow-etcd", Args: deleteSettings, Cause: Finding{"etcd-slow", stage.Etcd, "etcd"},
		Stage: func(l *lab.Lab) { slowEtcd(l, apply(settings)) },
	},
	{
		Name: "finalizer-stuck", Core: true, Args: deleteHeld, Hangs: deleteHeld, Cause: stuckOnBackup,
		Says:  []string{"field manager lab set it", "a dry run of its removal passes", "a last resort"},
		Stage: then(start, apply(Held), remove(configMaps+"/held")),
	},
	{
		Name: "finalizer-behind-dead-webhook", Args: deleteHeld, Hangs: deleteHeld,
		Refused: words(`patch configmap held --type=merge -p {"metadata":{"finalizers":null}}`),
		Cause:   Finding{"webhook-unreachable", stage.Validating, policy}, Also: []Finding{stuckOnBackup},
		Says: []string{"removal of finalizer " + backup}, NeverSays: []string{"a last resort"},
		Stage: then(start, apply(Held), remove(configMaps+"/held"), install(only(registration.Update, refusing, "configmaps"))),
	},
	{
		Name: "claim-in-use", Args: words("delete pvc/data"), Hangs: words("delete pvc/data"),
		Cause: Finding{"finalizer-stuck", stage.Watch, "kubernetes.io/pvc-protection"}, Says: []string{"pod/db"},
		Stage: then(start, apply(claimInUse), controllers("pvc-protection"), remove("/api/v1/namespaces/default/persistentvolumeclaims/data")),
	},
	{
		Name: "crd-held-by-an-object", Args: words("delete crd/widgets.example.com"), Hangs: words("delete crd/widgets.example.com"),
		Cause: stuckOnBackup, Says: []string{"because of widget/blue"},
		Stage: then(start, apply(Widgets), apply(heldWidget), remove(definitions+"widgets.example.com"),
			await("/apis/example.com/v1/widgets", "deletionTimestamp")),
	},
	{
		Name: "foreground-delete-held-by-a-pod", Args: words("delete deploy/web"), Hangs: words("delete deploy/web --cascade=foreground"),
		Cause: stuckOnBackup, Says: []string{"deployment/web stays Terminating because of pod/web-"},
		Stage: func(l *lab.Lab) {
			const pods = "/api/v1/namespaces/default/pods"
			l.Start().StartControllers("deployment", "replicaset", "garbagecollector")
			l.Apply(strings.Replace(webDeployment, "{metadata: {", "{metadata: {finalizers: ["+backup+"], ", 1))
			l.AwaitText(pods, backup)
			l.Caller(l.Client).Send(context.Background(), http.MethodDelete, webPath, `{"propagationPolicy":"Foreground"}`)
			l.AwaitText(pods, "deletionTimestamp")
		},
	},
	{
		Name: "pod-on-a-lost-node", Args: words("delete pod/web"), Hangs: words("delete pod/web"),
		Cause: Finding{"pod-stuck", stage.Watch, node}, Says: []string{"Kubelet stopped posting", "--force"},
		Stage: func(l *lab.Lab) {
			l.Start().AddNode(node, lab.ClosedPort)
			l.Apply(strings.Replace(podOnNode("web"), "GracePeriodSeconds: 0", "GracePeriodSeconds: 30", 1))
			l.LoseNode(node)
			l.Delete("/api/v1/namespaces/default/pods/web")
		},
	},

	{
		Name: "namespace-held-by-a-finalizer", Core: true, Args: deleteTheShop, Hangs: deleteTheShop, Cause: stuckOnBackup,
		Says:  []string{"namespace/shop stays Terminating because of configmap/held", "is orphaned"},
		Stage: then(start, apply(heldInShop), deleteShop("finalizers remaining")),
	},
	{
		Name: "namespace-held-by-a-webhook", Args: words("-n shop"), Hangs: deleteTheShop,
		Cause: Finding{"namespace-stuck", stage.Validating, policy}, Maybe: []Finding{{Culprit: policy}},
		Stage: then(start, apply(cartInShop), install(only(registration.Delete, refusing, "configmaps")), deleteShop("failed calling webhook")),
	},
	{
		Name: "namespace-held-by-an-apiservice", Args: deleteTheShop, Hangs: deleteTheShop,
		Cause: Finding{"namespace-stuck", stage.Aggregation, "v1beta1.metrics.k8s.io"},
		Stage: then(start, apply(shop), DeadAPIService, deleteShop("Discovery failed")),
	},
	{
		Name: "namespace-held-by-a-converter", Args: deleteTheShop, Hangs: deleteTheShop,
		Cause: Finding{"namespace-stuck", stage.Schema, gadgets},
		Stage: then(start, apply(shop), deadConverter("shop"), deleteShop("conversion webhook")),
	},
}
