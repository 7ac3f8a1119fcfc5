package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Selector is the user's choice among the series: PromQL's label matchers.
type Selector []matcher

type matcher struct{ label, operator, value string }

// String quotes a name that only Prometheus 3 allows, such as k8s.cluster.name.
func (m matcher) String() string {
	if !model.LegacyValidation.IsValidLabelName(m.label) {
		m.label = strconv.Quote(m.label)
	}
	return m.label + m.operator + strconv.Quote(m.value)
}

// A shell takes the quotes off, so a value may go without them.
var nextMatcher = regexp.MustCompile(`^\s*("[^"\\]+"|[a-zA-Z_][\w./-]*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s,"'{}]*)\s*(?:,|$)`)

// ParseSelector reads matchers such as cluster="prod",job=~"api.*", with or without braces.
func ParseSelector(typed string) (selector Selector, err error) {
	rest := strings.TrimSpace(typed)
	if strings.HasPrefix(rest, "{") {
		rest = strings.TrimSuffix(rest[1:], "}")
	}
	for strings.TrimSpace(rest) != "" {
		parts := nextMatcher.FindStringSubmatch(rest)
		if parts == nil {
			return nil, errors.New(`write label matchers, such as cluster=prod or 'cluster="prod",job=~"api.*"'`)
		}
		value := strings.Trim(parts[3], "'")
		if strings.HasPrefix(parts[3], `"`) {
			if value, err = strconv.Unquote(parts[3]); err != nil {
				return nil, fmt.Errorf("%s is not a valid string", parts[3])
			}
		}
		selector, rest = append(selector, matcher{strings.Trim(parts[1], `"`), parts[2], value}), rest[len(parts[0]):]
	}
	return selector, nil
}

func (s Selector) matchers() (matchers []string) {
	for _, m := range s {
		matchers = append(matchers, m.String())
	}
	return matchers
}

func (s Selector) names(label model.LabelName) bool {
	return slices.ContainsFunc(s, func(m matcher) bool { return m.label == string(label) })
}

func (s Selector) with(label model.LabelName, value string) Selector {
	if m := (matcher{string(label), "=", value}); !slices.Contains(s, m) {
		return append(slices.Clone(s), m)
	}
	return s
}

// anchor is a few series that each kube-apiserver has from its start, and that no aggregated server has.
type anchor struct {
	metric, matcher string
	// own are the series' own labels. The others are its target's.
	own string
}

// The second is for those who keep nothing but admission's metrics.
var anchors = []anchor{
	{"apiserver_request_total", `resource="namespaces"`, "verb,dry_run,group,version,resource,subresource,scope,component,code"},
	{"apiserver_admission_controller_admission_duration_seconds_count", `name=~"ServiceAccount|serviceaccount"`, "name,type,operation,rejected"},
}

func (a anchor) over(selector Selector, span model.Duration) string {
	return fmt.Sprintf("%s[%s]", families.Selector(a.metric, append(selector.matchers(), a.matcher)), span)
}

// targets are the apiservers of one cluster.
type targets struct {
	labels []model.Metric
	anchor anchor
	// samples counts those of the anchor's longest series, by instance.
	samples map[string]float64
	// apiservers selects them, and cluster whatever else belongs to their cluster.
	apiservers, cluster Selector
}

// findTargets goes by metric name, since the job's differs from one setup to the next.
func (r *Reader) findTargets(ctx context.Context, selector Selector) (targets, error) {
	for _, a := range anchors {
		found, err := instant[model.Vector](ctx, r, fmt.Sprintf("max without(%s)(count_over_time(%s))", a.own, a.over(selector, r.span())))
		if err != nil {
			return targets{}, err
		}
		t := targets{anchor: a, apiservers: selector, cluster: selector, samples: map[string]float64{}}
		for _, sample := range found {
			instance := string(sample.Metric[model.InstanceLabel])
			t.labels, t.samples[instance] = append(t.labels, sample.Metric), max(t.samples[instance], float64(sample.Value))
		}
		if len(t.labels) > 0 {
			return r.oneCluster(ctx, t)
		}
	}
	return targets{apiservers: selector}, nil
}

// oneCluster narrows the targets. A label that their "up" lacks tells no clusters apart: OpenShift adds system_client to one metric.
func (r *Reader) oneCluster(ctx context.Context, found targets) (targets, error) {
	const mostAddedLabels = 3
	for asked := 0; ; asked++ {
		t := found
		err := t.narrow()
		var several SeveralClusters
		if !errors.As(err, &several) || clusterLabel.MatchString(string(several.label)) || asked == mostAddedLabels {
			return t, err
		}
		up := families.Selector("up", found.apiservers.with(model.InstanceLabel, string(t.labels[0][model.InstanceLabel])).matchers())
		ups, failure := instant[model.Vector](ctx, r, fmt.Sprintf("count_over_time(%s[%s])", up, r.span()))
		if len(ups) == 0 || slices.ContainsFunc(ups, func(s *model.Sample) bool { return s.Metric[several.label] != "" }) {
			return t, cmp.Or(failure, err)
		}
		for _, labels := range found.labels {
			delete(labels, several.label)
		}
	}
}

var (
	// k3s runs these in the apiserver's process, so that their jobs repeat its series.
	otherComponent = regexp.MustCompile(`kubelet|node|controller|scheduler|proxy|etcd`)
	// Each replica of a Prometheus has all the series.
	replicaLabel = regexp.MustCompile(`replica`)
	clusterLabel = regexp.MustCompile(`(?i)cluster`)
	// Any other label that differs is taken to tell clusters apart: hosted control planes differ only by namespace.
	instanceLabel = regexp.MustCompile(`(?i)(^|[_.])(instance|pod|node|host|container|endpoint|address|zone|ip|uid|hash|version)([_.]?(name|id))?$`)
)

const valuesListed, longestValue = 12, 60

// SeveralClusters is the error for series that must not be mixed.
type SeveralClusters struct {
	label  model.LabelName
	values []string
}

func (e SeveralClusters) Error() string {
	example := matcher{string(e.label), "=", e.values[len(e.values)-1]}
	hint := cmp.Or(command.New("--selector %s", example.String()).String(), "--selector")
	return fmt.Sprintf("the apiservers' series seem to belong to several clusters: the label %s has the values %s; pick one with %s",
		e.label, text.List(quoted(e.values), valuesListed), hint)
}

func quoted(values []string) (all []string) {
	for _, value := range values {
		all = append(all, strconv.Quote(text.Shorten(value, longestValue)))
	}
	return all
}

// narrow leaves one copy of one cluster's series.
func (t *targets) narrow() error {
	isCopy := func(m model.Metric) bool { return otherComponent.MatchString(string(m[model.JobLabel])) }
	if proper := slices.DeleteFunc(slices.Clone(t.labels), isCopy); len(proper) > 0 {
		t.labels = proper
	}
	names := t.labelNames()
	// A label that says "cluster" is the one to name, if several differ.
	for _, label := range names {
		if values := t.values(label); clusterLabel.MatchString(string(label)) && len(values) > 1 {
			return SeveralClusters{label, values}
		}
	}
	for _, label := range names {
		values := t.values(label)
		switch name := string(label); {
		case clusterLabel.MatchString(name):
			t.apiservers, t.cluster = t.apiservers.with(label, values[0]), t.cluster.with(label, values[0])
		case len(values) == 1 && label == model.JobLabel:
			t.apiservers = t.apiservers.with(label, values[0])
		case len(values) == 1 || instanceLabel.MatchString(name) || t.cluster.names(label) || replicaLabel.MatchString(name):
		default:
			return SeveralClusters{label, values}
		}
	}
	for _, label := range names {
		if values := t.values(label); replicaLabel.MatchString(string(label)) && len(values) > 1 {
			t.apiservers, t.cluster = t.apiservers.with(label, values[0]), t.cluster.with(label, values[0])
		}
	}
	return nil
}

func (t *targets) labelNames() []model.LabelName {
	all := model.Metric{}
	for _, target := range t.labels {
		maps.Copy(all, target)
	}
	return slices.Sorted(maps.Keys(all))
}

func (t *targets) values(label model.LabelName) (values []string) {
	for _, target := range t.labels {
		values = append(values, string(target[label]))
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// include reports whether a series such as "up" is that of an apiserver. A kubelet has several targets under one instance.
func (t *targets) include(series model.Metric) bool {
	return slices.ContainsFunc(t.labels, func(target model.Metric) bool {
		for label, value := range target {
			if own, has := series[label]; has && own != value {
				return false
			}
		}
		return true
	})
}
