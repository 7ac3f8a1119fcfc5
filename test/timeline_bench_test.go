package test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/workqueue"

	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// BenchmarkTimeline is that of a Deployment with a ReplicaSet, a Pod and a fight.
func BenchmarkTimeline(b *testing.B) {
	l := lab.Start(b)
	l.StartControllers("deployment", "replicaset")
	l.Apply(fmt.Sprintf(timelineDeployment, "web"))
	scenario.RevertEdits(defaultDeployments+"web", 3)(l)
	besideKubectl(b, l, l.Kubeconfig(l.Client), "timeline deploy/web", "describe deploy/web")
}

// BenchmarkTimelineOfFullCache has 50,000 versions in the watch cache of ConfigMaps: of other objects, and of the one that is asked for.
func BenchmarkTimelineOfFullCache(b *testing.B) {
	const writers, othersWrites, ownWrites = 8, 30_000, 20_000
	l := lab.Start(b)
	quiet, busy := applyConfigMap(l, "quiet"), applyConfigMap(l, "busy")
	setColor(l, "painter", quiet, "red")
	paths := []string{busy}
	for i := range writers {
		paths = append(paths, applyConfigMap(l, fmt.Sprint("other-", i)))
	}
	writer := l.Caller(l.Client)
	var written atomic.Int64
	workqueue.ParallelizeUntil(b.Context(), len(paths), len(paths), func(i int) {
		count := othersWrites / writers
		if paths[i] == busy {
			count = ownWrites
		}
		for n := range count {
			if writer.Send(b.Context(), http.MethodPatch, paths[i], fmt.Sprintf(`{"data":{"color":"%0200d"}}`, n)) == http.StatusOK {
				written.Add(1)
			}
		}
	})
	// The cache grows only while its oldest version is under 75 seconds old.
	cached := min(float64(written.Load()), metricSum(l, `watch_cache_capacity\{[^}]*resource="configmaps"`))
	const etcdReads = `etcd_request_duration_seconds_count\{[^}]*operation="(?:get|list)"[^}]*(?:resource|type)="[^"]*configmaps"`
	kubeconfig := l.Kubeconfig(l.Client)
	for _, name := range []string{"quiet", "busy"} {
		b.Run(name, func(b *testing.B) {
			before, peak := metricSum(l, etcdReads), 0.0
			for b.Loop() {
				peak = max(peak, residentPeak(b, l.With(b), kubeconfig, "timeline -o json cm/"+name))
			}
			b.ReportMetric(peak, "peak-MB")
			b.ReportMetric(cached, "cached-versions")
			b.ReportMetric(metricSum(l, etcdReads)-before, "etcd-reads")
		})
	}
}

// metricSum adds up the apiserver's series that begin with a pattern, of which there must be some.
func metricSum(l *lab.Lab, pattern string) (sum float64) {
	scrape, err := l.Admin.RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	l.Must(err)
	matches := regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllSubmatch(scrape, -1)
	if len(matches) == 0 {
		l.T.Fatalf("no series matches %s", pattern)
	}
	for _, match := range matches {
		value, err := strconv.ParseFloat(string(match[1]), 64)
		l.Must(err)
		sum += value
	}
	return sum
}
