package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// applications is five objects for each of n, one of them a workload.
// Its Services are headless, since the lab has only 254 cluster IPs.
func applications(n int, namespace func(int) string) string {
	var documents []string
	for i := range n {
		name := fmt.Sprintf("app-%d, namespace: %s", i, namespace(i))
		documents = append(documents,
			strings.Replace(workloadOf("Deployment", "replicas: 2,", webContainer), "name: web", "name: "+name, 1),
			configMapOf(name, "data: {a: b}"),
			"{apiVersion: v1, kind: Service, metadata: {name: "+name+"}, spec: {clusterIP: None, ports: [{port: 80}]}}",
			fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: pa55word-%d}}", name, i),
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}")
	}
	return inputOf(documents...)
}

// BenchmarkManifest times 500 objects, a fifth of them workloads, against kubectl apply --dry-run=server with warm caches.
func BenchmarkManifest(b *testing.B) {
	l := lab.Start(b)
	file := l.File("app-*.yaml", yamlStart+applications(100, func(int) string { return "default" }))
	kubeconfig, cache := l.Kubeconfig(l.Client), b.TempDir()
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

// benchmarkLongManifest follows 5,000 objects in 100 namespaces, and opens the run that it saved.
func benchmarkLongManifest(b *testing.B, l *lab.Lab) {
	file := l.File("app-*.yaml", yamlStart+applications(1000, func(i int) string { return fmt.Sprint("team-", i%100) }))
	kubeconfig, cache, saved := l.Kubeconfig(l.Client), b.TempDir(), filepath.Join(b.TempDir(), "run.json")
	type cost struct{ seconds, megabytes float64 }
	measure := func(total *cost, program string, args ...string) {
		began := time.Now()
		total.megabytes = max(total.megabytes, runForPeak(b, l, command(b, kubeconfig, program, args...)))
		total.seconds += time.Since(began).Seconds()
	}
	// This fills kubectl's discovery cache.
	kubectl(b, l, kubeconfig, "api-resources", "--cache-dir", cache)
	var ours, theirs, reopened cost
	for b.Loop() {
		measure(&ours, plugin, "diagnose", "-f", file, "-o", "json", "--timeout=10m", "--slow-after=1m", "--save", saved)
		measure(&theirs, l.Binary("kubectl"), "apply", "--dry-run=server", "-f", file, "--cache-dir", cache)
	}
	measure(&reopened, plugin, "diagnose", "--from", saved, "-o", "json")
	mustSay := "the apply would pass: 5000 objects would be created"
	if r := reqpath(b, "", "diagnose", "--from", saved); !strings.Contains(r.stdout, mustSay) {
		b.Fatalf("%.3000s", r)
	}
	info, err := os.Stat(saved)
	l.Must(err)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.seconds/float64(b.N), "reqpath-s/op")
	b.ReportMetric(theirs.seconds/float64(b.N), "kubectl-s/op")
	b.ReportMetric(ours.seconds/theirs.seconds, "ratio")
	b.ReportMetric(ours.megabytes, "peak-MB")
	b.ReportMetric(theirs.megabytes, "kubectl-peak-MB")
	b.ReportMetric(float64(info.Size())/1e6, "saved-MB")
	b.ReportMetric(reopened.seconds, "reopen-s")
}
