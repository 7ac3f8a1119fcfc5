package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/lab"
)

// BenchmarkManifest times 500 objects, a fifth of them workloads, against kubectl apply --dry-run=server with warm caches.
func BenchmarkManifest(b *testing.B) {
	l := lab.Start(b)
	var documents []string
	for i := range 100 {
		name := fmt.Sprintf("app-%d", i)
		documents = append(documents,
			strings.Replace(workloadOf("Deployment", "replicas: 2,", webContainer), "name: web", "name: "+name, 1),
			configMapOf(name, "data: {a: b}"),
			"{apiVersion: v1, kind: Service, metadata: {name: "+name+"}, spec: {ports: [{port: 80}]}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: "+name+"}, stringData: {password: pa55word-"+name+"}}",
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}")
	}
	file, kubeconfig, cache := l.File("app-*.yaml", yamlStart+inputOf(documents...)), l.Kubeconfig(l.Client), b.TempDir()
	timed := func(program string, args ...string) time.Duration {
		began := time.Now()
		if r := finish(b, command(b, kubeconfig, program, args...)); r.code != 0 {
			b.Fatalf("%.3000s", r)
		}
		return time.Since(began)
	}
	apply := []string{"apply", "--dry-run=server", "-f", file, "--cache-dir", cache}
	timed(l.Binary("kubectl"), apply...)
	var ours, theirs time.Duration
	for b.Loop() {
		ours += timed(plugin, "diagnose", "-f", file)
		theirs += timed(l.Binary("kubectl"), apply...)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.Seconds()/float64(b.N), "reqpath-s/op")
	b.ReportMetric(theirs.Seconds()/float64(b.N), "kubectl-s/op")
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "ratio")
}
