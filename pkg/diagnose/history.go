package diagnose

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
	"github.com/reqpath/kubectl-reqpath/internal/judge/episode"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// historyReporter turns the episodes of a history into its document.
type historyReporter struct {
	facts.Past
	whole    episode.Span
	episodes []episode.Episode
}

// JudgeHistory runs the checks of Judge on each step of a history. Equal evidence gives an equal result.
func JudgeHistory(past *evidence.History) *History {
	h := historyReporter{facts.NewPast(past), episode.Span{Start: past.Since, End: past.Until}, episode.Find(past)}
	history := &History{APIVersion: evidence.APIVersion, Kind: "History", Episodes: []Episode{}, Marks: h.marks(), Range: h.rangeFacts()}
	for _, e := range h.episodes {
		history.Episodes = append(history.Episodes, h.publishEpisode(e))
	}
	for _, id := range stage.All() {
		if id.Number() == 0 {
			history.Gates = append(history.Gates, h.row(id))
		} else {
			history.Stages = append(history.Stages, h.row(id))
		}
	}
	history.Strip = h.wholeStrip()
	history.Status, history.Summary = h.verdict(history)
	return history
}

func (h historyReporter) publish(f finding.Finding) Finding {
	return reporter{Input: checks.Input{Facts: h.Facts(nil, 0)}}.publish(f)
}

func (h historyReporter) publishEpisode(e episode.Episode) Episode {
	published := Episode{
		Start: e.Start.Round(time.Second), End: e.End.Round(time.Second), BeganEarlier: e.BeganEarlier,
		WithinSeconds: *seconds(e.Within.Round(time.Second)), Instances: e.Instances,
		Finding: h.publish(e.Finding), Symptoms: []Finding{}, Queries: h.queries(e),
	}
	published.Latency, published.Failures = h.charts(e)
	published.Finding.SymptomOf = ""
	if e.Lasts {
		published.End = time.Time{}
	}
	for _, s := range e.Symptoms {
		symptom := h.publish(s.Finding)
		symptom.SymptomOf = e.Finding.ID
		same := func(f Finding) bool { return f.ID == symptom.ID && f.Culprit == symptom.Culprit }
		if !same(published.Finding) && !slices.ContainsFunc(published.Symptoms, same) {
			published.Symptoms = append(published.Symptoms, symptom)
		}
	}
	return published
}

// A rate needs this many scrapes in its window to survive a missed one.
const scrapesPerRate = 4

func (h historyReporter) queries(e episode.Episode) []string {
	var queries []string
	shown := []series.Set{e.Errors(), e.Timer()}
	if e.OfOutage {
		queries, shown = []string{families.Selector("up", h.Matchers)}, nil
		if e.Finding.Stage == stage.Etcd {
			shown = []series.Set{e.Timer()}
		} else {
			queries = append(queries, families.Selector("process_start_time_seconds", h.Matchers))
		}
	}
	window := max(scrapesPerRate*h.ScrapeInterval, time.Second).Round(time.Second)
	for _, set := range shown {
		for _, s := range set {
			if len(set.Of(s.Family).Names()) > 1 {
				s.Name = ""
			}
			queries = append(queries, families.Graph(s.Family, s.Name, h.Matchers, window))
		}
	}
	return text.Distinct(queries)
}

// A chart has at most this many points, and shows at least this many steps on each side of its episode.
const chartPoints, chartMargin = 60, 4

func (h historyReporter) charts(e episode.Episode) ([]LatencyPoint, []FailurePoint) {
	latency, failures := []LatencyPoint{}, []FailurePoint{}
	span := e.Widened(max(e.Length()/2, chartMargin*e.Within))
	if span.Length() <= 0 {
		return latency, failures
	}
	var rates map[int]float64
	if e.Finding.Status == Fail || e.Finding.Took == 0 {
		rates = e.FailureRates(h.History, span, chartPoints)
	}
	for i, calls := range e.Latency(h.History, span, chartPoints) {
		middle := span.Start.Add(span.Length() / chartPoints * time.Duration(2*i+1) / 2).Round(time.Millisecond)
		// A sum of zero is one that was dropped.
		if calls.Sum > 0 {
			latency = append(latency, LatencyPoint{middle, *seconds(calls.Mean())})
		}
		if rate, recorded := rates[i]; recorded {
			failures = append(failures, FailurePoint{middle, math.Round(rate*1e4) / 1e4})
		}
	}
	return latency, failures
}

// One bad minute in a step of this length is near the least share that counts as a fault.
const longStep = 30 * time.Minute

func (h historyReporter) rangeFacts() RangeFacts {
	read := RangeFacts{
		Since: h.Since, Until: h.Until, Source: h.Source, Instances: episode.InstancesOf(h.Intervals), Queries: h.Queries,
		ScrapeSeconds: *seconds(h.ScrapeInterval), StepSeconds: *seconds(h.Step.Round(time.Second)), Limits: []string{},
	}
	read.Summary = fmt.Sprintf("%s, from %s", text.Period(h.Since, h.Until), h.Source)
	if len(h.Intervals) > 0 {
		read.Summary += fmt.Sprintf("; %s scraped every %s", text.Count(len(read.Instances), "apiserver"), text.Duration(h.ScrapeInterval))
	}
	read.Limits = append(read.Limits, h.Unread...)
	for _, warning := range h.Warnings {
		read.Limits = append(read.Limits, "Prometheus warns that its answer may be partial: "+wording.Quote(warning))
	}
	if h.Step >= longStep {
		read.Limits = append(read.Limits, fmt.Sprintf(
			"the range was read in steps of %s, so a brief fault may be missing: use --at to look at one hour",
			text.Span(h.Step.Round(time.Minute))))
	}
	for _, problem := range h.Problems {
		read.Limits = append(read.Limits, "a follow-up query failed, so start and end times are less exact: "+wording.Quote(problem))
	}
	return read
}

// verdict is the first line.
func (h historyReporter) verdict(history *History) (Status, string) {
	counted := facts.Where(history.Episodes, func(e Episode) bool { return !e.Finding.Ignored })
	var worst string
	if len(counted) > 0 {
		e := counted[0]
		worst = e.Finding.Summary + " [" + h.episodes[0].Finding.Where() + "], " + text.Period(e.Start, e.End)
		if len(counted) > 1 {
			worst += "; " + text.Count(len(counted)-1, "more episode")
		}
		if h.episodes[0].Finding.IsFault() {
			return e.Finding.Status, worst
		}
	}
	seen := facts.Where(history.Stages, func(row HistoryRow) bool { return row.Status != Unknown })
	recorded := len(facts.Where(history.Strip, func(s Status) bool { return s != Unknown }))
	words := fmt.Sprintf("nothing was slow or failing in the %s that Prometheus has metrics for", text.Count(len(seen), "stage"))
	if len(counted) < len(history.Episodes) {
		words = strings.Replace(words, "nothing", "nothing else", 1)
	}
	switch {
	case worst != "":
		return Warn, worst + "; nothing was slow or failing"
	case len(h.Intervals) == 0:
		return Unknown, "Prometheus has no kube-apiserver metrics for this range, or only one scrape" + h.selected()
	case len(h.Warnings) > 0:
		return Unknown, "nothing was slow or failing in what Prometheus gave, but it warns that its answer may be partial"
	case len(h.Unread) > 0:
		return Unknown, "nothing was slow or failing in what was read, but " + h.Unread[0]
	case recorded < mostCells:
		return Unknown, fmt.Sprintf("%s, but it has data for only %d%% of the range", words, max(100*recorded/stripCells, 1))
	case !slices.ContainsFunc(seen, func(row HistoryRow) bool { return row.ID == stage.Etcd }) && !h.timesRequests():
		return Unknown, words + ", but it has no latency histogram for requests or for etcd"
	}
	return OK, words
}

func (h historyReporter) selected() string {
	if len(h.Matchers) == 0 {
		return ""
	}
	return ", with the selector " + strings.Join(h.Matchers, ",")
}

func (h historyReporter) timesRequests() bool {
	return slices.ContainsFunc(h.Intervals, func(step evidence.Interval) bool { return h.decisive(series.Set(step.Series).Of(evidence.RequestTime)) })
}
