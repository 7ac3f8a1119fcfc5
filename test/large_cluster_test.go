package test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// createMany posts n objects as YAML, in which %[1]d is the object's number.
func createMany(l *lab.Lab, n int, path, template string) {
	failures := make([]error, n)
	workqueue.ParallelizeUntil(context.Background(), 16, n, func(i int) {
		body := fmt.Appendf(nil, template, i)
		failures[i] = l.Admin.RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/yaml").Body(body).
			Do(context.Background()).Error()
	})
	for _, err := range failures {
		l.Must(err)
	}
}

func createNamespaces(l *lab.Lab, n int) {
	createMany(l, n, "/api/v1/namespaces", `{metadata: {name: team-%[1]d, labels: {team: t%[1]d}}}`)
}

func createEvents(l *lab.Lab, n int) {
	createMany(l, n, "/api/v1/namespaces/default/events", `{metadata: {name: web-%[1]d.1}, type: Normal, reason: Pulled,
  message: The image is already present, involvedObject: {kind: Pod, namespace: default, name: web-%[1]d}}`)
}

// clusterSize has no more webhooks than namespaces or CRDs. The Events are all in the examined namespace.
type clusterSize struct{ namespaces, events, crds, webhooks int }

// startCluster gives each CRD a group, and each webhook a CRD and a namespace, so that it needs a probe of its own.
func startCluster(b *testing.B, size clusterSize) *lab.Lab {
	l := lab.Start(b)
	createNamespaces(l, size.namespaces)
	createEvents(l, size.events)
	createMany(l, size.crds, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `
metadata: {name: things.g%[1]d.example.com}
spec: {group: g%[1]d.example.com, scope: Namespaced, names: {plural: things, kind: Thing},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`)
	var webhooks []lab.Webhook
	for i := range size.webhooks {
		team := i * size.namespaces / size.webhooks
		webhooks = append(webhooks, lab.Webhook{
			Name: fmt.Sprintf("w%d.example.com", i), Resources: []string{fmt.Sprintf("things.g%d.example.com", i)},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"team": fmt.Sprintf("t%d", team)}},
		})
	}
	l.Validating(webhooks...)
	// A controller manager would have read each kind by now, which starts its watch cache.
	for i := range size.crds {
		l.Eventually("each CRD is served", func(ctx context.Context) bool {
			return l.Admin.RESTClient().Get().AbsPath(fmt.Sprintf("/apis/g%d.example.com/v1/things", i)).Do(ctx).Error() == nil
		})
	}
	// The apiserver holds back creates while a CRD is under five seconds old.
	time.Sleep(6 * time.Second)
	return l
}

// objectsReadFromEtcd is the apiserver's own count so far: what its lists fetched, and one for each get.
func objectsReadFromEtcd(l *lab.Lab) (total float64) {
	scrape, err := l.Admin.RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	l.Must(err)
	var wanted strings.Builder
	for line := range strings.Lines(string(scrape)) {
		isGet := strings.HasPrefix(line, "etcd_requests_total{") && strings.Contains(line, `operation="get"`)
		if isGet || strings.HasPrefix(line, "apiserver_storage_list_fetched_objects_total{") {
			wanted.WriteString(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	l.Must(err)
	if len(families) != 2 {
		l.T.Fatalf("the apiserver does not count its reads from etcd:\n%s", &wanted)
	}
	for _, family := range families {
		for _, metric := range family.Metric {
			total += metric.GetUntyped().GetValue()
		}
	}
	return total
}

func TestNoListMakesTheAPIServerScanEtcd(t *testing.T) {
	t.Parallel()
	// More than a page of Events, and more than the probes themselves read.
	const many = 210
	l := lab.Start(t)
	createNamespaces(l, many)
	createEvents(l, many)
	const leases = "/apis/coordination.k8s.io/v1/namespaces/team-1/leases"
	createMany(l, many, leases, `{metadata: {name: lease-%[1]d, labels: {number: n%[1]d}}}`)
	createMany(l, 1, "/api/v1/namespaces/default/events", `{metadata: {name: zebra-%d}, reason: FailedCreate, lastTimestamp: "`+
		time.Now().UTC().Format(time.RFC3339)+`", involvedObject: {kind: ReplicaSet, namespace: default, name: zebra}}`)
	last := func(label, prefix string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{label: prefix + "99"}}
	}
	l.Validating(
		lab.Webhook{Name: "services.example.com", Resources: []string{"services"}, NamespaceSelector: last("team", "t")},
		lab.Webhook{
			Name: "leases.example.com", Resources: []string{"leases.coordination.k8s.io"}, ObjectSelector: last("number", "n"),
			Operations: []registration.OperationType{registration.Update},
		},
	)
	run := func() (seen *evidence.Run, read float64) {
		before := objectsReadFromEtcd(l)
		seen, err := probe.Run(t.Context(), l.RESTConfig(l.Client), probe.Options{})
		l.Must(err)
		return seen, objectsReadFromEtcd(l) - before
	}
	if seen, _ := run(); len(seen.FailedCreates) != 1 || seen.EventsUnread > 0 {
		t.Errorf("among a few hundred Events, found %+v and left %d", seen.FailedCreates, seen.EventsUnread)
	}

	// So many real Events would take long to create. The benchmark has them.
	l.Gateway(l.Client, func(w http.ResponseWriter, r *http.Request) bool {
		firstPage := strings.HasSuffix(r.URL.Path, "/events") && !r.URL.Query().Has("fieldSelector")
		if firstPage {
			fmt.Fprint(w, `{"metadata": {"continue": "more", "remainingItemCount": 20000}}`)
		}
		return firstPage
	})
	if seen, read := run(); read >= many || seen.EventsUnread != 20000 || len(seen.Unexercised) > 0 {
		t.Errorf("%v objects were read from etcd, %d Events were left, and these webhooks: %+v", read, seen.EventsUnread, seen.Unexercised)
	}
}

// BenchmarkLargeCluster shares one cluster, which is slow to fill.
func BenchmarkLargeCluster(b *testing.B) {
	large := startCluster(b, clusterSize{5000, 20000, 1000, 300})
	b.Run("Default", func(b *testing.B) {
		benchmarkBesideATenth(b, large.With(b), startCluster(b, clusterSize{500, 2000, 100, 30}))
	})
	b.Run("Manifest", func(b *testing.B) { benchmarkLongManifest(b, large.With(b)) })
}

// benchmarkBesideATenth times a default run in turn on the large cluster and on a tenth of it.
func benchmarkBesideATenth(b *testing.B, large, tenth *lab.Lab) {
	onLarge, onTenth := large.Kubeconfig(large.Client), tenth.Kubeconfig(tenth.Client)
	timed := func(kubeconfig string) time.Duration {
		began := time.Now()
		if r := reqpath(b, kubeconfig, strings.Fields(healthyRun)...); r.code != 0 || strings.Contains(r.stdout, "no metrics") {
			b.Fatal(r)
		}
		return time.Since(began)
	}
	timed(onTenth)
	before := objectsReadFromEtcd(large)
	timed(onLarge)
	read := objectsReadFromEtcd(large) - before

	var largeTook, tenthTook time.Duration
	for b.Loop() {
		largeTook += timed(onLarge)
		tenthTook += timed(onTenth)
	}
	b.ReportMetric(float64(largeTook.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(tenthTook.Seconds()/float64(b.N), "tenth-s")
	b.ReportMetric(largeTook.Seconds()/tenthTook.Seconds(), "ratio")
	b.ReportMetric(read, "etcd-objects")
	b.ReportMetric(residentPeak(b, large, onLarge, healthyRun), "peak-MB")
}
