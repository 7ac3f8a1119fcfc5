package test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

var seriesCache = flag.String("series-cache", "", "BenchmarkHistory keeps its series in this folder, and reuses them")

const day = 24 * time.Hour

// historySize is one case of BenchmarkHistory.
type historySize struct {
	name                 string
	length, every        time.Duration
	apiservers, webhooks int
}

// BenchmarkHistory finds the five recorded incidents amid calm scrapes. Prometheus reads them from a block on disk.
// The large case has about 50,000 series of 2,880 samples each, which take minutes to write.
func BenchmarkHistory(b *testing.B) {
	// A fixed end lets a later run use the same series.
	until := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, size := range []historySize{
		{"day", day, usualScrapeInterval, 3, 2},
		{"ten-days", 10 * day, 2 * time.Minute, 3, 2},
		{"large", day, usualScrapeInterval, 10, 300},
	} {
		b.Run(size.name, func(b *testing.B) {
			l := lab.New(b)
			r := replay{tape: recorded.Incidents(b)}
			r.Showing = recorded.Showing{Since: until.Add(-size.length), TapeStart: until.Add(-day / 3), Until: until, Every: size.every}
			folder := filepath.Join(cmp.Or(*seriesCache, b.TempDir()), size.name)
			if _, err := os.Stat(folder); err != nil {
				r.Prometheus = l.StartPrometheus()
				r.play(size.enlarge(r.tape))
				r.Snapshot(folder)
			}
			r.Prometheus = l.StartPrometheusOn(folder)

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

			exitingZero := []string{"history", "--prometheus", r.URL, "--timeout=5m", "--fail-on=fail", "--ignore=etcd-unavailable,webhook-error"}
			b.ReportMetric(runForPeak(b, l, command(b, "", plugin, append(exitingZero, flags...)...)), "peak-MB")
		})
	}
}

// enlarge adds quiet webhooks to the tape's two, and copies the apiserver that does not restart.
func (size historySize) enlarge(tape recorded.Tape) func(*model.SampleStream) []*model.SampleStream {
	restarted := tape.Incidents[len(tape.Incidents)-1].Culprit
	return func(s *model.SampleStream) []*model.SampleStream {
		all := withQuietWebhooks(size.webhooks - 2)(s)
		if string(s.Metric[model.InstanceLabel]) == restarted {
			return all
		}
		for _, original := range all {
			for i := 2; i < size.apiservers; i++ {
				instance := model.LabelValue(fmt.Sprintf("copy-%d:6443", i))
				all = append(all, labelled(original, model.LabelSet{model.InstanceLabel: instance}))
			}
		}
		return all
	}
}
