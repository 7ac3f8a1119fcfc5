package families

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Families that only a history reads.
const (
	ProcessStart evidence.Family = "process-start" // gauge, Unix seconds
	Release      evidence.Family = "release"       // Name (version); gauge

	// These come from etcd's own endpoint.
	EtcdFsyncTime     evidence.Family = "etcd-fsync-time"
	EtcdLeaderChanges evidence.Family = "etcd-leader-changes"
)

var processSources = map[string]source{
	"process_start_time_seconds": {family: ProcessStart},
	"kubernetes_build_info":      {family: Release, name: "git_version"},
}

var etcdSources = map[string]source{
	"etcd_disk_wal_fsync_duration_seconds":  {family: EtcdFsyncTime},
	"etcd_server_leader_changes_seen_total": {family: EtcdLeaderChanges},
}

var notQueried = []evidence.Family{
	// These say how full a priority level was at one instant, and nothing of a step.
	evidence.SeatsInUse, evidence.Queued, evidence.Seats,
	// These are many series, for a footnote or for a probe's time.
	evidence.ObjectCount, evidence.ObjectSize, evidence.CacheWaitTime, evidence.FreeServiceIPs,
	// These are only leads for a live run.
	evidence.CachedChanges, evidence.CacheCapacity,
}

// These histograms have 24 buckets for each resource and verb, most of an apiserver's series. Half of them judge as well.
var (
	largeHistograms = []evidence.Family{evidence.RequestTime, evidence.EtcdTime}
	fewBounds       = `le=~"0[.](025|1|2|4|5)|(1|2|4|5|10|30)([.]0)?|[+][Ii]nf"`
)

// Part is one of the series that a histogram has in Prometheus. A counter or a gauge has only the first.
type Part int

// The parts.
const (
	Value Part = iota
	Sum
	Buckets
)

// Term is the query for one part of a family: its totals for each instance, under the labels that we keep.
type Term struct {
	Family evidence.Family
	Part   Part
	metric string
	source source
}

// APIServerTerms are what a history reads of the apiservers, and EtcdTerms what it reads of etcd. A family's terms are adjacent.
func APIServerTerms() []Term { return append(termsOf(processSources), termsOf(sources)...) }
func EtcdTerms() []Term      { return termsOf(etcdSources) }

func termsOf(table map[string]source) (terms []Term) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		switch s := table[name]; {
		case slices.Contains(notQueried, s.family):
		case isHistogram(name, s):
			terms = append(terms,
				Term{s.family, Value, name + "_count", s}, Term{s.family, Sum, name + "_sum", s}, Term{s.family, Buckets, name + "_bucket", s})
		default:
			terms = append(terms, Term{s.family, Value, name, s})
			if s.also != nil {
				s.keep = s.also
				terms = append(terms, Term{s.family, Value, name, s})
			}
		}
	}
	return terms
}

func isHistogram(name string, s source) bool {
	return strings.HasSuffix(name, "_seconds") && !IsGauge(s.family)
}

// Query is the term's PromQL, for the targets that some matchers select.
func (t Term) Query(matchers []string) string {
	aggregate := "sum"
	if t.Family == ProcessStart {
		// A target whose labels change is there twice for a moment.
		aggregate = "max"
	}
	return fmt.Sprintf("%s by(%s)(%s)", aggregate, t.grouping(), t.Selector(matchers))
}

// Selector picks the series that the query adds up.
func (t Term) Selector(matchers []string) string {
	if t.Part == Buckets && slices.Contains(largeHistograms, t.Family) {
		matchers = append(slices.Clone(matchers), fewBounds)
	}
	if t.Family == evidence.EtcdTime {
		// Lists are slow by nature, and no check reads their times.
		matchers = append(slices.Clone(matchers), is("operation", "get", "create", "update", "delete").matcher())
	}
	return t.source.inEitherCase().selector(t.metric, matchers)
}

// inEitherCase also matches values in lower case, as Azure's Prometheus may keep them.
func (s source) inEitherCase() source {
	s.keep = slices.Clone(s.keep)
	for i, c := range s.keep {
		for _, value := range c.values {
			if lower := strings.ToLower(value); lower != value {
				s.keep[i].values = append(slices.Clip(s.keep[i].values), lower)
			}
		}
	}
	return s
}

// grpcWords are the codes and methods that checks compare.
var grpcWords = []string{"OK", "Canceled", "DeadlineExceeded", "ResourceExhausted", "Unavailable", "Txn", "Put"}

// asExported undoes a store's lower case.
func asExported(label, value string) string {
	if label == "verb" {
		return strings.ToUpper(value)
	}
	at := slices.IndexFunc(grpcWords, func(word string) bool { return strings.EqualFold(word, value) })
	if at >= 0 && (label == "status" || strings.HasPrefix(label, "grpc_")) {
		return grpcWords[at]
	}
	return value
}

// Native selects the histogram of a Value term where Prometheus keeps it as a native one.
func (t Term) Native(matchers []string) string {
	return Selector(strings.TrimSuffix(t.metric, "_count"), matchers)
}

// Labels gives one series of the query's answer our labels.
func (t Term) Labels(metric model.Metric) evidence.Labels {
	return t.source.labels(func(name string) string { return asExported(name, string(metric[model.LabelName(name)])) })
}

func (s source) grouping() string {
	labels := []string{model.InstanceLabel, s.name, s.operation, s.outcome}
	if s.phased {
		labels = append(labels, "type")
	}
	if s.byResource {
		labels = append(labels, "group", "resource")
	}
	return strings.Join(slices.DeleteFunc(labels, func(label string) bool { return label == "" }), ",")
}

func (s source) selector(metric string, matchers []string) string {
	matchers = slices.Clone(matchers)
	for _, c := range s.keep {
		matchers = append(matchers, c.matcher())
	}
	return Selector(metric, matchers)
}

// Selector is a metric with its matchers.
func Selector(metric string, matchers []string) string {
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

func (c condition) matcher() string {
	equal, among := "!=", "!~"
	if c.wanted {
		equal, among = "=", "=~"
	}
	if len(c.values) == 1 {
		return c.label + equal + strconv.Quote(c.values[0])
	}
	var patterns []string
	for _, value := range c.values {
		patterns = append(patterns, regexp.QuoteMeta(value))
	}
	return c.label + among + strconv.Quote(strings.Join(patterns, "|"))
}

// Graph is PromQL for a person: a histogram's mean, a counter's rate or a gauge. A name narrows it to the series of that Name.
func Graph(family evidence.Family, name string, matchers []string, window time.Duration) string {
	for metric, s := range sources {
		if s.family != family {
			continue
		}
		if name != "" {
			matchers = append(slices.Clone(matchers), is(s.name, name).matcher())
		}
		rate := func(suffix string) string {
			return fmt.Sprintf("sum by(%s)(rate(%s[%s]))", s.grouping(), s.selector(metric+suffix, matchers), model.Duration(window))
		}
		switch {
		case IsGauge(family):
			return s.selector(metric, matchers)
		case isHistogram(metric, s):
			return rate("_sum") + " / " + rate("_count")
		default:
			return rate("")
		}
	}
	return ""
}

// LoadTerms are the number and the time of requests by verb and resource, which have too many series to read for a whole range.
func LoadTerms() (count, sum Term) {
	s := perRequest(evidence.Served)
	s.keep = append(s.keep, isNot("verb", "WATCH", "WATCHLIST", "CONNECT"), notStreaming)
	return Term{evidence.Served, Value, request + "duration_seconds_count", s}, Term{evidence.Served, Sum, request + "duration_seconds_sum", s}
}

// Increase is PromQL for the term's growth over a window, in all the targets that some matchers select.
func (t Term) Increase(matchers []string, window time.Duration) string {
	by := strings.TrimPrefix(t.grouping(), model.InstanceLabel+",")
	return fmt.Sprintf("sum by(%s)(increase(%s[%s]))", by, t.Selector(matchers), model.Duration(window))
}

func (t Term) grouping() string {
	if t.Part == Buckets {
		return t.source.grouping() + ",le"
	}
	return t.source.grouping()
}
