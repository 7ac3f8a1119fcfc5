package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var webhookFamilies = []evidence.Family{evidence.WebhookTime, evidence.WebhookRejections, evidence.WebhookFailOpen}

const (
	// All webhooks are read while their number times that of the apiservers is within this.
	allWebhooksWithin = 200
	// Otherwise this many are, or fewer if their names would make a query too long.
	mostWebhooks, longestNames = 24, 900
)

// webhookTotals are one webhook's over the whole range.
type webhookTotals struct {
	calls, seconds, errors float64
	// quick and notSlow count the calls within 0.1 s and within 1 s.
	quick, notSlow float64
	hasBuckets     bool
}

// bad counts the calls that failed or were slow. Without buckets, only a slow mean shows those.
func (w *webhookTotals) bad() float64 {
	switch {
	case w.hasBuckets:
		return w.errors + w.calls - w.notSlow
	case w.seconds >= w.calls:
		return w.errors + w.calls
	default:
		return w.errors
	}
}

func worseFirst(a, b *webhookTotals) int {
	// increase() extrapolates, which leaves fractions.
	return cmp.Or(int(b.bad())-int(a.bad()), int(b.calls-b.quick)-int(a.calls-a.quick), cmp.Compare(b.calls, a.calls))
}

// chooseWebhooks asks for totals, so that only the webhooks to which something happened are read step by step.
func (r *Reader) chooseWebhooks(ctx context.Context) error {
	matchers, window := r.targets.apiservers.matchers(), time.Duration(r.span())
	calls, err := instant[model.Vector](ctx, r, termOf(evidence.WebhookTime, families.Value).Increase(matchers, window))
	if err != nil || len(calls) <= mostWebhooks || len(calls)*len(r.scrapes) <= allWebhooksWithin {
		return err
	}
	totals, err := r.readWebhookTotals(ctx, calls)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(totals))
	slices.SortStableFunc(names, func(a, b string) int { return worseFirst(totals[a], totals[b]) })
	var patterns, omitted []string
	room := longestNames
	for _, name := range names {
		// An escaped dot would take seven characters of the URL.
		pattern := strings.ReplaceAll(regexp.QuoteMeta(name), `\.`, ".")
		if len(patterns) < mostWebhooks && len(pattern) < room {
			patterns, room = append(patterns, pattern), room-len(pattern)-1
		} else if totals[name].bad() >= tries.MinBad {
			omitted = append(omitted, name)
		}
	}
	r.webhooks = Selector{{"name", "=~", strings.Join(patterns, "|")}}
	if len(omitted) > 0 {
		const named = 3
		r.history.Unread = append(r.history.Unread, fmt.Sprintf(
			"only the worst %d webhooks were read, and %s also had slow or failed calls: shorten the range", len(patterns), text.List(omitted, named)))
	}
	return nil
}

func (r *Reader) readWebhookTotals(ctx context.Context, calls model.Vector) (map[string]*webhookTotals, error) {
	matchers, window := r.targets.apiservers.matchers(), time.Duration(r.span())
	errorsOf := func(family evidence.Family) string {
		counter := termOf(family, families.Value).Selector(append(slices.Clip(matchers), `error_type!="no_error"`))
		// increase() would miss the errors with which a counter begins.
		return fmt.Sprintf("sum by(name)((max_over_time(%[1]s[%[2]s]) unless %[1]s offset %[2]s) or increase(%[1]s[%[2]s]))", counter, r.span())
	}
	var quick, notSlow, rejected, failedOpen, seconds model.Vector
	within := func(bound string) string {
		return termOf(evidence.WebhookTime, families.Buckets).Increase(append(slices.Clip(matchers), "le=~"+strconv.Quote(bound)), window)
	}
	var group errgroup.Group
	for answer, query := range map[*model.Vector]string{
		&quick: within("0[.]1"), &notSlow: within("1([.]0)?"), &rejected: errorsOf(evidence.WebhookRejections), &failedOpen: errorsOf(evidence.WebhookFailOpen),
	} {
		group.Go(func() (err error) {
			*answer, err = instant[model.Vector](ctx, r, query)
			return err
		})
	}
	err := group.Wait()
	if err == nil && len(notSlow) == 0 {
		seconds, err = instant[model.Vector](ctx, r, termOf(evidence.WebhookTime, families.Sum).Increase(matchers, window))
	}
	totals := map[string]*webhookTotals{}
	add := func(answer model.Vector, field func(*webhookTotals) *float64) {
		for _, sample := range answer {
			name := string(sample.Metric["name"])
			totals[name] = cmp.Or(totals[name], &webhookTotals{hasBuckets: len(notSlow) > 0})
			*field(totals[name]) += float64(sample.Value)
		}
	}
	add(calls, func(w *webhookTotals) *float64 { return &w.calls })
	add(seconds, func(w *webhookTotals) *float64 { return &w.seconds })
	add(quick, func(w *webhookTotals) *float64 { return &w.quick })
	add(notSlow, func(w *webhookTotals) *float64 { return &w.notSlow })
	add(append(rejected, failedOpen...), func(w *webhookTotals) *float64 { return &w.errors })
	return totals, err
}
