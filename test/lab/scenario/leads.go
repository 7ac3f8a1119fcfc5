package scenario

import (
	"context"
	"fmt"
	"net/http"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// frozenQuota has room for one ConfigMap, which is gone. Its controller cannot say so while one kind fails to list.
func frozenQuota(l *lab.Lab) {
	l.Apply(settings + "\n---\napiVersion: v1\nkind: ResourceQuota\nmetadata: {name: few}\nspec: {hard: {configmaps: 1}}")
	l.Must(lab.Run(func(t lab.T) {
		l.With(t).StartControllers("resourcequota")
		l.With(t).AwaitText("/api/v1/namespaces/default/resourcequotas/few", `"used":{"configmaps":"1"}`)
	}))
	deadConverter("default")(l)
	l.StartControllers("resourcequota")
	l.Delete(configMaps + "/settings")
}

// terminatingSinceYesterday cannot wait that long, so it writes the namespace to etcd itself.
func terminatingSinceYesterday(l *lab.Lab) {
	l.PutInEtcd("/registry/namespaces/shop", fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace",
		"metadata":{"name":"shop","deletionTimestamp":%q},"spec":{"finalizers":["kubernetes"]},"status":{"phase":"Terminating"}}`,
		time.Now().AddDate(0, 0, -1).Format(time.RFC3339)))
	l.AwaitText("/api/v1/namespaces?resourceVersion=0", "Terminating")
}

// churnedEtcd is filled by the old revisions of one object.
func churnedEtcd(l *lab.Lab) {
	l.EtcdFlag("quota-backend-bytes", "4000000")
	l.Start().Apply(settings)
	admin := l.Caller(l.Client)
	l.Eventually("etcd is full", func(ctx context.Context) bool {
		patch := fmt.Sprintf(`{"data":{"x":"%0300000d"}}`, time.Now().UnixNano())
		return admin.Send(ctx, http.MethodPatch, configMaps+"/settings", patch) == http.StatusInternalServerError
	})
}

const serviceRange = "127.77.0.0/24"

// fillServiceRange leaves some addresses free. The Service "kubernetes" has one of the 254, and a headless one has none.
func fillServiceRange(free int) func(*lab.Lab) {
	return func(l *lab.Lab) {
		const services = "/api/v1/namespaces/default/services"
		l.AwaitText(services, `"kubernetes"`)
		createMany(l, 2, services, `{"metadata":{"generateName":"headless-"},"spec":{"clusterIP":"None"}}`)
		createMany(l, 253-free, services, `{"metadata":{"generateName":"filler-"},"spec":{"ports":[{"port":80}]}}`)
	}
}

func twoServices() string {
	const service = "---\napiVersion: v1\nkind: Service\nmetadata: {name: %s}\nspec: {ports: [{port: 80}]}\n"
	return fmt.Sprintf(service+service, "cart", "web")
}

var leads = []Scenario{
	{
		Name: "dead-converter-freezes-quota", Core: true, Cause: Finding{"conversion-webhook", stage.Schema, gadgets},
		Refused: words("get gadgets"), Fails: createConfigMap, Says: []string{`"symptomOf": "conversion-webhook"`},
		Stage: then(start, frozenQuota),
	},
	{
		Name: "webhook-failed-on-deletes", Also: []Finding{{"webhook-untried", stage.Validating, policy}},
		Fails: deleteSettings, Says: []string{"delete configmaps/NAME"},
		Stage: then(start, apply(settings), install(only(registration.Delete, refusing, "configmaps")), func(l *lab.Lab) {
			l.Caller(l.Client).Send(context.Background(), http.MethodDelete, configMaps+"/settings", "")
		}),
	},
	{
		Name: "namespace-long-terminating", Also: []Finding{{"namespace-terminating", stage.Watch, "shop"}},
		Hangs: deleteTheShop, Says: []string{"delete namespace/shop"}, Stage: then(start, terminatingSinceYesterday),
	},
	{
		Name: "etcd-full-of-old-revisions", Args: write, Cause: Finding{"etcd-no-space", stage.Etcd, "etcd"}, Refused: createSecret,
		Says: []string{"take only"}, NeverSays: []string{"compaction does not free"}, Stage: churnedEtcd,
	},
	{
		Name: "service-range-full", Cause: Finding{"service-range-full", stage.Schema, serviceRange},
		Refused: words("create service clusterip web --tcp=80"), Stage: then(start, fillServiceRange(0)),
	},
	{
		Name: "service-range-too-small-for-a-manifest", Core: true, Manifest: twoServices,
		Cause: Finding{"object-refused", stage.Schema, serviceRange}, Says: []string{"has no cluster IP left for it [stage 5, schema]"},
		Refused: words("apply -f testdata/services.yaml"), Stage: then(start, fillServiceRange(1)),
	},
}
