package test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// replay is a real Prometheus that is given recorded series.
type replay struct {
	*lab.Prometheus
	recorded.Showing
	tape recorded.Tape
}

const usualScrapeInterval = 30 * time.Second

// startReplay places the tape in a range, with this much time before and after it.
func startReplay(t testing.TB, l *lab.Lab, tapeStart time.Time, before, after time.Duration) replay {
	r := replay{Prometheus: l.StartPrometheus(), tape: recorded.Incidents(t)}
	r.Showing = recorded.Showing{Since: tapeStart.Add(-before), TapeStart: tapeStart, Every: usualScrapeInterval}
	r.Until = r.At(float64(len(r.tape.Tracks[0].Values))).Add(after)
	return r
}

// play stores what edit makes of each series.
func (r replay) play(edit func(*model.SampleStream) []*model.SampleStream) {
	const samplesPerWrite = 50_000
	var batch []*model.SampleStream
	var samples int
	r.tape.Play(r.Showing, func(stream *model.SampleStream) {
		// The lab's apiservers share a host, and so fight over one identity Lease. Repeated for hours, that is a storm.
		if stream.Metric["resource"] == "leases" && stream.Metric["code"] == "409" {
			return
		}
		for _, edited := range edit(stream) {
			if batch, samples = append(batch, edited), samples+len(edited.Values); samples >= samplesPerWrite {
				r.Write(batch...)
				batch, samples = nil, 0
			}
		}
	})
	if len(batch) > 0 {
		r.Write(batch...)
	}
}

func asRecorded(stream *model.SampleStream) []*model.SampleStream {
	return []*model.SampleStream{stream}
}

func labelled(stream *model.SampleStream, labels model.LabelSet) *model.SampleStream {
	return &model.SampleStream{Metric: model.Metric(model.LabelSet(stream.Metric).Merge(labels)), Values: stream.Values}
}

func (r replay) incidents() (incidents []incident) {
	for _, i := range r.tape.Incidents {
		incidents = append(incidents, incident{i.Check, i.Culprit, r.At(i.From), r.At(i.To)})
	}
	return incidents
}

func (r replay) flags(more ...string) []string { return append(between(r.Since, r.Until), more...) }

func nameOf(stream *model.SampleStream) string { return string(stream.Metric[model.MetricNameLabel]) }

func keeping(pattern string) func(*model.SampleStream) []*model.SampleStream {
	kept := regexp.MustCompile("^(" + pattern + ")$")
	return func(stream *model.SampleStream) []*model.SampleStream {
		if kept.MatchString(nameOf(stream)) {
			return asRecorded(stream)
		}
		return nil
	}
}

func historyRow(history diagnose.History, id stage.ID) diagnose.HistoryRow {
	rows := slices.Concat(history.Stages, history.Gates)
	return rows[slices.IndexFunc(rows, func(row diagnose.HistoryRow) bool { return row.ID == id })]
}

// setups are ways in which a Prometheus may hold the same incidents. Each is stored as a cluster of its own.
var setups = map[string]struct {
	edit  func(*model.SampleStream) []*model.SampleStream
	check func(*testing.T, replay, diagnose.History)
}{
	"k3s repeats the series, and Prometheus 3 writes 1.0": {
		func(s *model.SampleStream) []*model.SampleStream {
			if le := s.Metric[model.BucketLabel]; regexp.MustCompile(`^\d+$`).MatchString(string(le)) {
				s.Metric[model.BucketLabel] += ".0"
			}
			return []*model.SampleStream{s, labelled(s, model.LabelSet{"job": "kubelet", "metrics_path": "/metrics"})}
		},
		findsEveryIncident,
	},
	"two replicas of Prometheus": {
		func(s *model.SampleStream) []*model.SampleStream {
			return []*model.SampleStream{
				labelled(s, model.LabelSet{"prometheus_replica": "a"}), labelled(s, model.LabelSet{"prometheus_replica": "b"}),
			}
		},
		findsEveryIncident,
	},
	"only whole requests are kept": {
		keeping(`up|apiserver_request_total|apiserver_request_duration_seconds_.*`),
		func(t *testing.T, _ replay, history diagnose.History) {
			for _, row := range history.Stages {
				if row.Status != diagnose.Unknown && row.ID != stage.Concurrency {
					t.Errorf("%s is %s", row.ID, row.Status)
				}
			}
			for _, e := range history.Episodes {
				if e.Finding.ID != "apiserver-restarted" && len(e.Finding.Candidates) < 2 {
					t.Errorf("it is sure of %+v", e.Finding)
				}
			}
			if history.Status != diagnose.Fail {
				t.Errorf("%s: %s", history.Status, history.Summary)
			}
		},
	},
	"every bucket is dropped": {
		keeping(`.*[^t]|.*_count`),
		func(t *testing.T, _ replay, history diagnose.History) {
			if row := historyRow(history, stage.Authn); row.Status != diagnose.Unknown {
				t.Errorf("authn is %s", row.Status)
			}
			if row := historyRow(history, stage.Mutating); row.Status != diagnose.Slow {
				t.Errorf("the webhook's mean shows it to be slow, but the row is %s", row.Status)
			}
		},
	},
	"OpenShift adds a label to one metric": {withSystemClient, findsEveryIncident},
	"Azure keeps lower case":               {inLowerCaseWithEncryption, findsEveryIncident},
	"kube-prometheus scrapes two targets under one up": {
		withTheSLIsTarget,
		func(t *testing.T, r replay, history diagnose.History) {
			findsEveryIncident(t, r, history)
			if history.Range.ScrapeSeconds != r.Every.Seconds() {
				t.Errorf("scraped every %v s", history.Range.ScrapeSeconds)
			}
		},
	},
	"only native histograms": {
		asNativeHistograms,
		func(t *testing.T, _ replay, history diagnose.History) {
			if !strings.Contains(strings.Join(history.Range.Limits, ";"), "native histograms") {
				t.Errorf("nothing says why: %q", history.Range.Limits)
			}
		},
	},
	"a slow plugin among a hundred": {
		withPlugins,
		func(t *testing.T, _ replay, history diagnose.History) {
			if !slices.ContainsFunc(history.Episodes, func(e diagnose.Episode) bool { return e.Finding.Culprit == "ImagePolicyWebhook" }) {
				t.Errorf("%+v", history.Episodes)
			}
		},
	},
	"a flood of lists fills a level": {
		withAFlood,
		func(t *testing.T, _ replay, history diagnose.History) {
			named := func(e diagnose.Episode) bool {
				return strings.HasSuffix(e.Finding.Summary, "most of the extra load is list jobs.batch")
			}
			if !slices.ContainsFunc(history.Episodes, named) {
				t.Errorf("%+v", history.Episodes)
			}
		},
	},
	"nobody scraped for a while": {
		func(s *model.SampleStream) []*model.SampleStream {
			gap := s.Values[0].Timestamp.Add(2 * time.Minute)
			s.Values = slices.DeleteFunc(s.Values, func(p model.SamplePair) bool {
				return p.Timestamp > gap && p.Timestamp < gap.Add(6*time.Minute) && p.Timestamp.Time().Before(replayStart)
			})
			return asRecorded(s)
		},
		func(t *testing.T, r replay, history diagnose.History) {
			findsEveryIncident(t, r, history)
			if !slices.ContainsFunc(history.Marks, func(m diagnose.Mark) bool { return m.Kind == "gap" && m.End.Before(r.TapeStart) }) {
				t.Errorf("no gap in %+v", history.Marks)
			}
			at := len(history.Strip) * int(5*time.Minute/time.Second) / int(r.Until.Sub(r.Since)/time.Second)
			if status := historyRow(history, stage.Etcd).Strip[at]; status != diagnose.Unknown {
				t.Errorf("in the gap, etcd is %s", status)
			}
		},
	},
}

// The tape is played in the past, at a time that no scrape is aligned with.
var replayStart = time.Now().Add(-3 * time.Hour).Truncate(time.Second)

func findsEveryIncident(t *testing.T, r replay, history diagnose.History) {
	checkEpisodes(t, history.Episodes, r.incidents(), 3*r.Every)
}

func TestHistoryOfRecordedSeries(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	r := startReplay(t, l, replayStart, 10*time.Minute, 2*time.Minute)
	for name, setup := range setups {
		t.Run(name, func(t *testing.T) {
			r.play(func(s *model.SampleStream) []*model.SampleStream {
				if len(s.Values) == 0 {
					return nil
				}
				return setup.edit(labelled(s, model.LabelSet{"cluster": model.LabelValue(name)}))
			})
			history, _ := historyJSON(t, r.URL, r.flags("--selector", `cluster="`+name+`"`)...)
			setup.check(t, r, history)
		})
	}
	t.Run("no data is not healthy", func(t *testing.T) {
		history, got := historyJSON(t, r.URL, "--selector=cluster=none")
		if got.code != 3 || history.Status != diagnose.Unknown || strings.Contains(got.stdout, `"ok"`) {
			t.Error(got)
		}
	})
	t.Run("with many webhooks, a long range still has exact edges", func(t *testing.T) {
		long := r
		long.Since = r.Since.Add(-3 * time.Hour)
		long.play(func(s *model.SampleStream) []*model.SampleStream {
			return withQuietWebhooks(110)(labelled(s, model.LabelSet{"cluster": "long"}))
		})
		history, _ := historyJSON(t, r.URL, long.flags("--selector=cluster=long")...)
		findsEveryIncident(t, long, history)
	})
	r.play(withAHostileName)
	t.Run("saved and shared", func(t *testing.T) { checkSavedHistory(t, r) })
	t.Run("a client file", func(t *testing.T) { checkClientFiles(t, l.With(t), r) })
	t.Run("managed stores", func(t *testing.T) { checkManagedStores(t, l.With(t), r) })
	t.Run("behind a gateway", func(t *testing.T) { checkGateways(t, l.With(t), r) })
}

func withAHostileName(s *model.SampleStream) []*model.SampleStream {
	if s.Metric["name"] == slowHook {
		s.Metric["name"] = "<script>\x1b[2J|`x`"
	}
	return asRecorded(s)
}

func checkSavedHistory(t *testing.T, r replay) {
	file := filepath.Join(t.TempDir(), "night.json")
	_, live := historyJSON(t, r.URL, r.flags("--selector=cluster=whole", "--save", file)...)
	if again := reqpath(t, "", "history", "--from", file, "-o", "json"); again.code != 1 || again.stdout != live.stdout {
		t.Errorf("the saved history is judged otherwise:\n%s", again)
	}
	for format, wanted := range map[string][]string{
		"table":    {"FAIL  etcd does not answer [stage 9, etcd]", "█", "PromQL", "restarted"},
		"wide":     {"basis: metrics"},
		"yaml":     {"kind: History"},
		"markdown": {"```promql", "| 9 | etcd |"},
		"html":     {`class="heat"`, "<polyline", "Mean time of a call, from", "Failures, from"},
	} {
		got := reqpath(t, "", "history", "--from", file, "-o", format)
		if format == "table" && strings.Count(got.stdout, " gap ") > 1 {
			t.Errorf("the timeline repeats the failed scrapes of an episode:\n%s", got)
		}
		if strings.Contains(got.stdout, "\x1b") || format == "html" && strings.Contains(got.stdout, "<script") {
			t.Errorf("-o %s passes a webhook's name on as it is", format)
		}
		for _, phrase := range wanted {
			if got.code != 1 || !strings.Contains(got.stdout, phrase) {
				t.Errorf("-o %s lacks %q:\n%s", format, phrase, got)
			}
		}
	}
	if got := reqpath(t, "", "history", "--from", file, "--fail-on=fail", "--ignore=etcd-unavailable,webhook-error"); got.code != 0 {
		t.Errorf("with the failures accepted:\n%s", got)
	}
	if got := reqpath(t, "", "diagnose", "--from", file); got.code != 2 || !strings.Contains(got.stderr, "history --from") {
		t.Errorf("diagnose opens a history:\n%s", got)
	}
	content, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, content[:len(content)/2], 0o600)
	}
	if got := reqpath(t, "", "history", "--from", file); err != nil || got.code != 2 || !strings.Contains(got.stderr, "cut off") {
		t.Errorf("half a file: %v\n%s", err, got)
	}
}

const manualsPrometheus = "http://localhost:9090"

// againstLastNight points a runbook's commands at a Prometheus in which the incidents end just before the last 03:00.
func againstLastNight(t *testing.T, l *lab.Lab, commands []string) (pointed []string) {
	const three = 3 * time.Hour
	lastThree := time.Now().Add(-three).Truncate(24 * time.Hour).Add(three)
	r := startReplay(t, l, lastThree.Add(-25*time.Minute), 5*time.Minute, 0)
	r.play(asRecorded)
	for _, line := range commands {
		pointed = append(pointed, "TZ=UTC "+strings.ReplaceAll(line, manualsPrometheus, r.URL))
	}
	return pointed
}
