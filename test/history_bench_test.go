package test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// BenchmarkHistory reads the recorded incidents of three apiservers, amid a calm day and amid ten.
func BenchmarkHistory(b *testing.B) {
	const day = 24 * time.Hour
	for _, size := range []struct {
		name          string
		length, every time.Duration
	}{{"day", day, usualScrapeInterval}, {"ten-days", 10 * day, 2 * time.Minute}} {
		b.Run(size.name, func(b *testing.B) {
			now := time.Now()
			r := startReplay(b, lab.New(b), now.Add(-day/3), 0, 0)
			r.Since, r.Until, r.Every = now.Add(-size.length), now, size.every
			restarted := r.tape.Incidents[len(r.tape.Incidents)-1].Culprit
			r.play(func(s *model.SampleStream) []*model.SampleStream {
				if string(s.Metric[model.InstanceLabel]) == restarted {
					return asRecorded(s)
				}
				return []*model.SampleStream{s, labelled(s, model.LabelSet{model.InstanceLabel: "third:6443"})}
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
			checkEpisodes(b, history.Episodes, r.incidents(), 3*r.Every)
		})
	}
}
