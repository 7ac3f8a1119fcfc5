package test

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

var charts = flag.String("charts", "", "the folder with the public charts of BenchmarkPublicCharts")

// BenchmarkPublicCharts foretells the install and the upgrade of real charts, has Helm confirm each, and times the upgrade.
// It does nothing without -charts, since the charts are no part of the project.
func BenchmarkPublicCharts(b *testing.B) {
	if *charts == "" {
		b.Skip("needs -charts: see make test-charts")
	}
	for _, release := range lab.HelmReleases {
		b.Run(release, func(b *testing.B) {
			l := lab.New(b).Start()
			for _, name := range []string{"podinfo", "ingress-nginx", "kube-prometheus-stack"} {
				b.Run(name, func(b *testing.B) { benchmarkChart(b, l.With(b), l.Helm(release), name) })
			}
		})
	}
}

func benchmarkChart(b *testing.B, l *lab.Lab, helm, name string) {
	kubeconfig := l.Kubeconfig(l.Client)
	line := []string{"upgrade", "--install", name, filepath.Join(*charts, name), "-n", name, "--create-namespace"}
	diagnose := append([]string{"diagnose", "--timeout=5m", "--warn-after=30s", "--slow-after=1m", "--", helm}, line...)
	timed := func(program string, args ...string) (result, time.Duration) {
		began := time.Now()
		r := finish(b, command(b, kubeconfig, program, args...))
		if r.code != 0 {
			b.Fatal(r)
		}
		return r, time.Since(began)
	}
	for range 2 {
		r, took := timed(plugin, diagnose...)
		headline, _, _ := strings.Cut(r.stdout, "\n")
		if b.Logf("%s (%s)", headline, took.Round(time.Millisecond)); *show {
			fmt.Println(r)
		}
		// No image runs here, so no hook would do its work.
		timed(helm, append(line, "--no-hooks")...)
	}
	var ours, helms time.Duration
	for b.Loop() {
		_, took := timed(plugin, diagnose...)
		ours += took
		_, took = timed(helm, append(line, "--dry-run=server", "-o", "json")...)
		helms += took
	}
	b.ReportMetric(ours.Seconds()/float64(b.N), "s/upgrade")
	b.ReportMetric(float64(ours)/float64(helms), "x-helm")
}
