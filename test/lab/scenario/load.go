package scenario

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// Exporter is a ServiceAccount that lists too much, and Inventory the ConfigMaps that it lists.
const (
	Exporter  = "system:serviceaccount:inventory:exporter"
	Inventory = "/api/v1/namespaces/inventory/configmaps"
)

const inventorySize = 150

// StockInventory makes the Inventory, and two Pods of a Deployment that runs as the Exporter.
func StockInventory(l *lab.Lab) {
	l.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: inventory}")
	l.Apply("apiVersion: v1\nkind: ServiceAccount\nmetadata: {namespace: inventory, name: exporter}")
	l.Apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: inventory, name: exporter}
spec:
  replicas: 2
  selector: {matchLabels: {app: exporter}}
  template:
    metadata: {labels: {app: exporter}}
    spec: {serviceAccountName: exporter, containers: [{name: exporter, image: exporter}]}`)
	for _, suffix := range []string{"a", "b"} {
		l.Apply(`
apiVersion: v1
kind: Pod
metadata:
  namespace: inventory
  name: exporter-5d9c-` + suffix + `
  labels: {pod-template-hash: 5d9c}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: exporter-5d9c, uid: "1", controller: true}]
spec: {serviceAccountName: exporter, containers: [{name: exporter, image: exporter}]}`)
	}
	admin := l.Caller(l.At(l.Address()).Client)
	for i := range inventorySize {
		// The values compress badly, so that an answer outgrows a reader's window.
		body := fmt.Sprintf(`{"metadata":{"name":"item-%d"},"data":{"id":"%s"}}`, i, noise())
		admin.Send(context.Background(), http.MethodPost, Inventory, body)
	}
	l.Grant(Exporter, "", lab.Rule("list", "", "configmaps"))
}

func noise() (text string) {
	for range 40 {
		text += rand.Text()
	}
	return text
}

// ListSlowly keeps some lists of the Inventory running, each for a while. A reader that takes its time costs no CPU.
func ListSlowly(l *lab.Lab, as lab.Client, lists int, query string, each time.Duration) {
	lister := l.Caller(as)
	l.Traffic(lists, 0, func(ctx context.Context) { lister.Ignore(ctx, Inventory+query, each) })
}

// FromCache is the query of a list that spares etcd.
const FromCache = "?resourceVersion=0"

func listStorm(l *lab.Lab) {
	StockInventory(l.Start())
	// Lists that began together would all end together, and leave moments with none.
	const lists = 6
	for range lists {
		ListSlowly(l, l.User(Exporter, "system:serviceaccounts"), 1, FromCache, slow)
		time.Sleep(slow / lists)
	}
	time.Sleep(slow)
}

// Rewrite keeps a user changing the ConfigMap "flapping".
func Rewrite(l *lab.Lab, user string, pause time.Duration) {
	l.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flapping}")
	l.Grant(user, "default", lab.Rule("patch", "", "configmaps"))
	writer := l.Caller(l.User(user))
	var writes atomic.Int64
	l.Traffic(1, pause, func(ctx context.Context) {
		writer.Send(ctx, http.MethodPatch, configMaps+"/flapping", `{"data":{"n":"`+user+strconv.FormatInt(writes.Add(1), 10)+`"}}`)
	})
}

var load = []Scenario{
	{
		Name: "list-storm", Cause: Finding{"list-storm", stage.FlowControl, Exporter},
		Says: []string{"lists of configmaps", "Deployment exporter (2 Pods)", "from the watch cache", "PriorityLevelConfiguration"},
		// On a busy machine the lists also queue.
		Maybe: []Finding{{Check: "queued"}}, Stage: listStorm,
	},
	{
		Name: "list-storm-without-names", Cause: Finding{"list-storm", stage.FlowControl, "configmaps"}, OwnControlPlane: true,
		Says: []string{"naming the client needs get /debug/api_priority_and_fairness/dump_requests"},
		Stage: then(listStorm, func(l *lab.Lab) {
			l.Grant("ana", "", lab.Rule("get", "", "/metrics"), lab.Rule("list", "flowcontrol.apiserver.k8s.io", "flowschemas"))
			l.Client = l.User("ana")
		}),
	},
	{
		Name: "list-storm-slows-commits", Cause: Finding{"list-storm", stage.Etcd, Exporter}, Says: []string{`"symptomOf": "list-storm"`},
		Stage: func(l *lab.Lab) {
			link := l.RelayEtcd()
			l.Flag("watch-cache-sizes", "configmaps#0")
			StockInventory(l.Start())
			link.Commits.Set(1100 * time.Millisecond)
			writers(l, 4)
			ListSlowly(l, l.User(Exporter), 6, "", 2*slow)
			time.Sleep(2 * slow)
		},
	},
	{
		Name: "lists-fill-a-level", Cause: Finding{"queued", stage.FlowControl, "narrow"},
		Says: []string{"filled by " + Exporter + " with list configmaps"},
		Stage: func(l *lab.Lab) {
			oneSeat(l, Queueing)
			StockInventory(l)
			ListSlowly(l, l.User(Exporter, Tenants), 6, FromCache, slow/4)
			time.Sleep(slow)
		},
	},
	{
		Name: "hot-loop", Args: []string{"--window=3s"}, Also: []Finding{{"hot-loop", stage.Concurrency, "configmaps"}},
		Says:  []string{"configmaps default/flapping is written", "written by syncer"},
		Stage: func(l *lab.Lab) { Rewrite(l.Start(), "syncer", 2*time.Millisecond) },
	},
}
