package test

import (
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// runningWeb has a Deployment whose two Pods are ready.
func runningWeb(l *lab.Lab, name string) namespace {
	n := newNamespace(l, name)
	n.apply(deploymentOf("nginx"))
	n.await(twoReady[0], twoReady[1])
	return n
}

func startWorkloads(b *testing.B) *lab.Lab {
	l := lab.Start(b)
	l.ControllerManager([]string{"deployment", "replicaset"})
	l.Scheduler()
	l.AddWorker("worker")
	return l
}

func BenchmarkNamedObject(b *testing.B) {
	l := startWorkloads(b)
	n := runningWeb(l, "shop")
	besideKubectl(b, l, l.Kubeconfig(n.Client), healthyRun+" "+web,
		"describe "+web, "get replicasets,pods -l app=web", "get events", "-n kube-system get leases")
}

// BenchmarkManyPods times a plain run in a namespace of 5,000 Pods, and counts its requests beside those in a namespace of two.
func BenchmarkManyPods(b *testing.B) {
	l := startWorkloads(b)
	small, large := runningWeb(l, "small"), runningWeb(l, "large")
	createMany(l, 5000, large.path("pods"), `{metadata: {name: task-%d}, spec: {nodeName: worker, containers: [{name: task, image: nginx}]}}`)
	large.await("pods/task-4999", "Running")
	requests := func(n namespace) float64 {
		report, r := diagnoseJSON(b, l.Kubeconfig(n.Client), strings.Fields(healthyRun)[1:]...)
		if r.code != 0 {
			b.Fatal(r)
		}
		return float64(report.Run.Requests)
	}
	few, many := requests(small), 0.0
	for b.Loop() {
		many = requests(large)
	}
	b.ReportMetric(many, "requests")
	b.ReportMetric(many/few, "times-the-requests")
	b.ReportMetric(residentPeak(b, l, l.Kubeconfig(large.Client), healthyRun), "peak-MB")
}
