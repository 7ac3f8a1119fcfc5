package prometheus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
)

const (
	// A query of this length, once escaped, still fits the 8 KiB that gateways allow a URL.
	longestQuery = 3600
	// Prometheus runs 20 queries at once, and has dashboards and rules to serve as well.
	queriesAtOnce = 4
	// termLabel tells the terms of one query apart.
	termLabel = "reqpath"
)

// ask sends one query, and keeps count of it and of its warnings.
func ask[T model.Value](ctx context.Context, r *Reader, send func() (model.Value, v1.Warnings, error)) (answer T, err error) {
	value, warnings, err := send()
	r.mu.Lock()
	r.history.Queries++
	r.history.Warnings = append(r.history.Warnings, warnings...)
	r.mu.Unlock()
	answer, expected := value.(T)
	var refused *v1.Error
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = errors.New("it did not answer in time: raise --timeout, or shorten the range")
	case errors.As(err, &refused) && refused.Type == v1.ErrBadResponse || err == nil && !expected:
		err = errors.New("its answer is not that of a Prometheus query API")
	}
	if err == nil {
		return answer, nil
	}
	problem := r.server.redactor.Text(err.Error())
	if !r.server.answered.Load() && r.server.otherWay != "" {
		problem += "; " + r.server.otherWay
	}
	return answer, fmt.Errorf("asking Prometheus at %s: %s", r.history.Source, problem)
}

// instant evaluates a query at the end of the range.
func instant[T model.Value](ctx context.Context, r *Reader, query string) (T, error) {
	return instantAt[T](ctx, r, query, r.history.Until)
}

func instantAt[T model.Value](ctx context.Context, r *Reader, query string, at time.Time) (T, error) {
	return ask[T](ctx, r, func() (model.Value, v1.Warnings, error) { return r.api.Query(ctx, query, at) })
}

// batches joins the terms into a few queries. A family stays in one, so that its parts come from one replica.
func (r *Reader) batches(chosen chosenNames) (queries []string) {
	var batch, family union
	for i, term := range r.terms {
		selector := r.targets.apiservers
		if ofEtcd(term) {
			selector = r.targets.cluster
		}
		selector = slices.Concat(selector, chosen.selector(term.Family))
		query := fmt.Sprintf(`label_replace(%s,"%s","%d","","")`, term.Query(selector.matchers()), termLabel, i)
		if term.Part == families.Buckets {
			family.large = append(family.large, query)
		} else {
			family.small = append(family.small, query)
		}
		if i+1 < len(r.terms) && r.terms[i+1].Family == term.Family {
			continue
		}
		joined := union{slices.Concat(batch.small, family.small), slices.Concat(batch.large, family.large)}
		if len(batch.small) > 0 && len(joined.String()) > longestQuery {
			queries = append(queries, batch.String())
			joined = family
		}
		batch, family = joined, union{}
	}
	if len(batch.small)+len(batch.large) > 0 {
		queries = append(queries, batch.String())
	}
	return queries
}

// union is PromQL for the series of several queries. Each "or" copies all series of both sides at every step,
// at a quarter of the cost of reading them. So the queries form a shallow tree, with the large ones nearest its root.
type union struct{ small, large []string }

func (u union) String() string {
	if len(u.small) == 0 || len(u.large) == 0 {
		return balancedOr(slices.Concat(u.small, u.large))
	}
	return balancedOr([]string{balancedOr(u.small), balancedOr(u.large)})
}

func balancedOr(queries []string) string {
	if len(queries) == 1 {
		return queries[0]
	}
	half := len(queries) / 2
	return "(" + balancedOr(queries[:half]) + " or " + balancedOr(queries[half:]) + ")"
}

var etcdTerms = families.EtcdTerms()

func ofEtcd(term families.Term) bool {
	return slices.ContainsFunc(etcdTerms, func(other families.Term) bool { return other.Family == term.Family })
}

// readSpan adds the totals at evenly spaced times, or nothing if a query fails. It returns the terms that had series.
func (r *Reader) readSpan(ctx context.Context, span Span, steps int, chosen chosenNames) (found []families.Term, err error) {
	step := (span.End.Sub(span.Start) / time.Duration(steps)).Truncate(time.Millisecond)
	times := v1.Range{Start: span.End.Add(-time.Duration(steps) * step), End: span.End, Step: max(step, time.Millisecond)}
	queries := r.batches(chosen)
	answers := make([]model.Matrix, len(queries))
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(queriesAtOnce)
	for i, query := range queries {
		group.Go(func() (err error) {
			answers[i], err = ask[model.Matrix](ctx, r, func() (model.Value, v1.Warnings, error) { return r.api.QueryRange(running, query, times) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	answered := make([]bool, len(r.terms))
	for _, stream := range slices.Concat(answers...) {
		if at, err := strconv.Atoi(string(stream.Metric[termLabel])); err == nil && at >= 0 && at < len(r.terms) {
			answered[at] = true
			r.record(r.terms[at], stream)
		}
	}
	for i, term := range r.terms {
		if answered[i] {
			found = append(found, term)
		}
	}
	return found, nil
}
