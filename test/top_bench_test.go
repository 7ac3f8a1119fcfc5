package test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// BenchmarkTop is the apiserver's CPU while top runs, less that of as long without it. It includes connecting and both scrapes.
func BenchmarkTop(b *testing.B) {
	const span, settling = 10 * time.Second, 10 * time.Second
	shared := lab.Start(b)
	time.Sleep(settling)
	for _, running := range []int{5, 200} {
		b.Run(fmt.Sprintf("%d-running", running), func(b *testing.B) {
			l := shared.With(b)
			// These fill the table that is sampled, and cost next to nothing themselves.
			holder, kubeconfig := l.Caller(l.Client), l.Kubeconfig(l.Client)
			l.Traffic(running, 0, func(ctx context.Context) { holder.HoldSeat(ctx, 55*time.Second) })
			time.Sleep(2 * time.Second)
			var with, without, took time.Duration
			var samples int
			for b.Loop() {
				before, began := l.APIServerCPU(), time.Now()
				samples += decode[struct{ Samples int }](b, reqpath(b, kubeconfig, "top", "--for", span.String(), "-o", "json")).Samples
				between, lasted := l.APIServerCPU(), time.Since(began)
				time.Sleep(lasted)
				with += between - before
				without += l.APIServerCPU() - between
				took += lasted
			}
			b.ReportMetric(100*(with-without).Seconds()/took.Seconds(), "%-of-a-core")
			b.ReportMetric(100*without.Seconds()/took.Seconds(), "%-idle")
			b.ReportMetric(float64(samples)/float64(b.N), "samples")
		})
	}
}
