package test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// BenchmarkHistory reads the recorded incidents amid a calm day and amid ten, and those of a very large cluster.
func BenchmarkHistory(b *testing.B) {
	const day = 24 * time.Hour
	for _, size := range []struct {
		name                 string
		length, every        time.Duration
		apiservers, webhooks int
	}{
		{"day", day, usualScrapeInterval, 3, 2},
		{"ten-days", 10 * day, 2 * time.Minute, 3, 2},
		{"large", day, usualScrapeInterval, 10, 300},
	} {
		b.Run(size.name, func(b *testing.B) {
			now := time.Now()
			l := lab.New(b)
			r := startReplay(b, l, now.Add(-day/3), 0, 0)
			r.Since, r.Until, r.Every = now.Add(-size.length), now, size.every
			restarted := r.tape.Incidents[len(r.tape.Incidents)-1].Culprit
			r.play(func(s *model.SampleStream) []*model.SampleStream {
				all := withQuietWebhooks(size.webhooks - 2)(s)
				if string(s.Metric[model.InstanceLabel]) == restarted {
					return all
				}
				for _, original := range all {
					for i := 2; i < size.apiservers; i++ {
						all = append(all, labelled(original, model.LabelSet{model.InstanceLabel: model.LabelValue(fmt.Sprintf("copy-%d:6443", i))}))
					}
				}
				return all
			})
			flags := r.flags()
			if *keep != "" {
				flags = append(flags, "--save", filepath.Join(*keep, "history-"+size.name+".json"))
			}
			var history diagnose.History
			before := r.CPU()
			for b.Loop() {
				history, _ = historyJSON(b, r.URL, flags...)
			}
			b.ReportMetric((r.CPU()-before).Seconds()/float64(b.N), "prometheus-cpu-s")
			b.ReportMetric(float64(history.Range.Queries), "queries")
			b.ReportMetric(runForPeak(b, l, command(b, "", plugin, append([]string{"history", "--prometheus", r.URL, "--timeout=5m", "--fail-on=fail", "--ignore=etcd-unavailable,webhook-error"}, flags...)...)), "peak-MB")
			checkEpisodes(b, history.Episodes, r.incidents(), 3*r.Every)
		})
	}
}
