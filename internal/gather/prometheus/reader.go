package prometheus

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// What one history may cost, however long its range.
const (
	// LongestRange keeps "up", which is read sample by sample, within the size of one answer.
	LongestRange = 31 * 24 * time.Hour
	maxQueries   = 100
	// The whole range is read in overviewSteps, and the closer looks share closerSteps.
	overviewSteps, closerSteps = 120, 1000
	// A look in fewer steps is not worth its queries, and one in more makes too large an answer.
	fewestSteps, mostSteps = 30, 240
)

// Span is a stretch of time.
type Span struct{ Start, End time.Time }

// Reader reads one range: first all of it in long steps, and then parts of it in short ones.
type Reader struct {
	server  *Server
	api     v1.API
	targets targets
	scrapes scrapesByInstance
	// recorded is the part of the range that has scrapes.
	recorded Span
	terms    []families.Term
	// chosen has the webhooks and plugins that are read, where there are too many to read all.
	chosen chosenNames
	// apiservers and etcd are by instance.
	apiservers, etcd map[string]*totals

	mu      sync.Mutex
	history evidence.History
}

// Read takes an overview of a range. One with no series of an apiserver is no error, and has no intervals.
func Read(ctx context.Context, server *Server, asked Span, selector Selector) (*Reader, error) {
	r := &Reader{
		server: server, api: v1.NewAPI(server), terms: append(families.APIServerTerms(), etcdTerms...),
		apiservers: map[string]*totals{}, etcd: map[string]*totals{}, chosen: chosenNames{},
		history: evidence.History{Since: asked.Start.Truncate(time.Second), Until: asked.End.Truncate(time.Second), Source: server.name},
	}
	var err error
	if r.targets, err = r.findTargets(ctx, selector); err != nil || len(r.targets.labels) == 0 {
		return r, err
	}
	if r.scrapes, err = r.readScrapes(ctx); err != nil {
		return r, err
	}
	interval := scrapeInterval(r.scrapes)
	if interval == 0 {
		return r, nil
	}
	// The steps are spent where there is data.
	r.recorded = Span{r.history.Until, r.history.Since}
	for _, tries := range r.scrapes {
		r.recorded.Start = earlier(r.recorded.Start, tries[0].at.Time())
		r.recorded.End = later(r.recorded.End, earlier(tries[len(tries)-1].at.Time().Add(interval/2), r.history.Until))
	}
	r.history.ScrapeInterval = interval
	steps := r.stepsFor(r.recorded, overviewSteps)
	r.history.Step = max(r.recorded.End.Sub(r.recorded.Start)/time.Duration(steps), interval)
	for _, kind := range admitters {
		if err = r.chooseWorst(ctx, kind); err != nil {
			return r, err
		}
	}
	// What the overview lacks is not asked for again.
	if r.terms, err = r.readSpan(ctx, r.recorded, steps, r.chosen); err != nil {
		return r, err
	}
	return r, r.noteNativeHistograms(ctx)
}

// noteNativeHistograms tells a timer that is not kept from one that is kept in a form that we do not read.
func (r *Reader) noteNativeHistograms(ctx context.Context) error {
	var queries []string
	for _, family := range []evidence.Family{evidence.RequestTime, evidence.WebhookTime, evidence.EtcdTime} {
		if !slices.ContainsFunc(r.terms, func(t families.Term) bool { return t.Family == family }) {
			native := termOf(family, families.Value).Native(r.targets.apiservers.matchers())
			queries = append(queries, fmt.Sprintf("count(count_over_time(%s[%s]))", native, r.span()))
		}
	}
	if len(queries) == 0 {
		return nil
	}
	found, err := instant[model.Vector](ctx, r, strings.Join(queries, " or "))
	if len(found) > 0 {
		r.history.Unread = append(r.history.Unread,
			"Prometheus keeps the apiservers' latency only as native histograms, which are not read: set always_scrape_classic_histograms")
	}
	return err
}

func termOf(family evidence.Family, part families.Part) families.Term {
	terms := families.APIServerTerms()
	return terms[slices.IndexFunc(terms, func(t families.Term) bool { return t.Family == family && t.Part == part })]
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (r *Reader) span() model.Duration { return model.Duration(r.history.Until.Sub(r.history.Since)) }

// stepsFor meets every scrape of a span, if the limit allows.
func (r *Reader) stepsFor(span Span, limit int) int {
	return min(int(span.End.Sub(span.Start)/r.history.ScrapeInterval)+1, limit)
}

// record files each value under the time of the scrape that it came from, since a query repeats the last value for minutes.
func (r *Reader) record(term families.Term, stream *model.SampleStream) {
	instance, all := string(stream.Metric[model.InstanceLabel]), r.apiservers
	tries, isAPIServer := r.scrapes[instance]
	isEtcd := ofEtcd(term)
	if isEtcd {
		all = r.etcd
	}
	bound, err := strconv.ParseFloat(string(stream.Metric[model.BucketLabel]), 64)
	if !isEtcd && !isAPIServer || term.Part == families.Buckets && (err != nil || math.IsNaN(bound)) {
		return
	}
	if all[instance] == nil {
		all[instance] = newTotals()
	}
	t := all[instance]
	column := t.column(term.Labels(stream.Metric), term.Part, bound)
	for _, sample := range stream.Values {
		at, value := sample.Timestamp, float64(sample.Value)
		if !isEtcd {
			last := tries.latest(at)
			if last < 0 || tries[last].failed {
				continue
			}
			at = tries[last].at
		}
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			t.set(at, column, value)
		}
	}
}

// History is all that has been read so far. Its times are in the zone of the range.
func (r *Reader) History() *evidence.History {
	h := r.history
	zone := h.Since.Location()
	h.Matchers, h.Warnings = r.targets.apiservers.matchers(), text.Distinct(h.Warnings)
	if r.server.partial.Load() {
		h.Warnings = append(h.Warnings, "some storage nodes did not answer")
	}
	for _, instance := range slices.Sorted(maps.Keys(r.scrapes)) {
		tries := r.scrapes[instance]
		breaks := tries.breaks(instance, h.ScrapeInterval, h.Until)
		if t := r.apiservers[instance]; t != nil {
			intervals, restarts := t.intervals(instance, zone)
			h.Intervals = append(h.Intervals, intervals...)
			for _, restart := range restarts {
				breaks = tries.withRestart(breaks, instance, restart)
			}
		}
		for _, b := range breaks {
			b.Start, b.End = b.Start.In(zone), b.End.In(zone)
			h.Breaks = append(h.Breaks, b)
		}
	}
	for _, instance := range slices.Sorted(maps.Keys(r.etcd)) {
		intervals, _ := r.etcd[instance].intervals(instance, zone)
		h.Etcd = append(h.Etcd, intervals...)
	}
	return redact.All(r.server.redactor, &h)
}
