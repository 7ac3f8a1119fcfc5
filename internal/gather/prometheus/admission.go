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
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/model/tries"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// admitter is a kind of admission step with series for each name. In a large cluster they are most of all series,
// so their totals are read first, and then only the worst of them step by step.
type admitter struct {
	plural string
	timer  evidence.Family
	errors []evidence.Family
	// alwaysRead is how many of the worst are read even if none of their calls was slow or failed.
	alwaysRead int
}

var admitters = []admitter{
	{"webhooks", evidence.WebhookTime, []evidence.Family{evidence.WebhookRejections, evidence.WebhookFailOpen}, mostNames},
	{"admission plugins", evidence.PluginTime, nil, 8},
}

func (a admitter) families() []evidence.Family { return append(slices.Clip(a.errors), a.timer) }

const (
	// All of a kind are read while their number times that of the apiservers is within this.
	readAllWithin = 200
	// Otherwise at most this many are, or fewer if their names would make a query too long.
	mostNames, longestNames = 24, 900
	// quickCall is a bucket bound that both kinds have.
	quickCall = 100 * time.Millisecond
)

// chosenNames narrows some families to the series with these names. The other families are read whole.
type chosenNames map[evidence.Family][]string

func (c chosenNames) selector(family evidence.Family) Selector {
	names, narrowed := c[family]
	if !narrowed {
		return nil
	}
	var patterns []string
	for _, name := range names {
		// An escaped dot would take seven characters of the URL.
		patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(name), `\.`, "."))
	}
	return Selector{{"name", "=~", strings.Join(patterns, "|")}}
}

// troubledIn keeps the names with a call that failed or was not quick in some steps.
func (c chosenNames) troubledIn(steps series.Set) chosenNames {
	troubled := chosenNames{}
	for family, names := range c {
		troubled[family] = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			own := steps.Named(name)
			timer := append(own.Of(evidence.WebhookTime), own.Of(evidence.PluginTime)...)
			return timer.Histogram().From(quickCall).Count == 0 && own.WebhookErrors().Count() == 0
		})
	}
	return troubled
}

// callTotals are one webhook's or plugin's over the whole range.
type callTotals struct {
	calls, seconds, errors float64
	// quick and notSlow count the calls within 0.1 s and within 1 s.
	quick, notSlow float64
	hasBuckets     bool
}

// bad counts the calls that failed or were slow. Without buckets, only a slow mean shows those.
func (t *callTotals) bad() float64 {
	switch {
	case t.hasBuckets:
		return t.errors + t.calls - t.notSlow
	case t.seconds >= t.calls:
		return t.errors + t.calls
	default:
		return t.errors
	}
}

func worseFirst(a, b *callTotals) int {
	// increase() extrapolates, which leaves fractions.
	return cmp.Or(int(b.bad())-int(a.bad()), int(b.calls-b.quick)-int(a.calls-a.quick), cmp.Compare(b.calls, a.calls))
}

// chooseWorst narrows a kind to its worst names, if it has too many to read.
func (r *Reader) chooseWorst(ctx context.Context, kind admitter) error {
	matchers, window := r.targets.apiservers.matchers(), time.Duration(r.span())
	calls, err := instant[model.Vector](ctx, r, termOf(kind.timer, families.Value).Increase(matchers, window))
	if err != nil || len(calls) <= kind.alwaysRead || len(calls)*len(r.scrapes) <= readAllWithin {
		return err
	}
	totals, err := r.readCallTotals(ctx, kind, calls)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(totals))
	slices.SortStableFunc(names, func(a, b string) int { return worseFirst(totals[a], totals[b]) })
	var chosen, omitted []string
	room := longestNames
	for _, name := range names {
		hadFault := totals[name].bad() >= tries.MinBad
		wanted := hadFault || len(chosen) < kind.alwaysRead
		if wanted && len(chosen) < mostNames && len(name) < room {
			chosen = append(chosen, name)
			room -= len(name) + 1
		} else if hadFault {
			omitted = append(omitted, name)
		}
	}
	for _, family := range kind.families() {
		r.chosen[family] = chosen
	}
	if len(omitted) > 0 {
		const named = 3
		r.history.Unread = append(r.history.Unread, fmt.Sprintf(
			"only the worst %d %s were read, and %s also had slow or failed calls: shorten the range",
			len(chosen), kind.plural, text.List(omitted, named)))
	}
	return nil
}

func (r *Reader) readCallTotals(ctx context.Context, kind admitter, calls model.Vector) (map[string]*callTotals, error) {
	matchers, window := r.targets.apiservers.matchers(), time.Duration(r.span())
	within := func(bound string) string {
		return termOf(kind.timer, families.Buckets).Increase(append(slices.Clip(matchers), "le=~"+strconv.Quote(bound)), window)
	}
	var quick, notSlow, seconds model.Vector
	queries := map[*model.Vector]string{&quick: within("0[.]1"), &notSlow: within("1([.]0)?")}
	failed := make([]model.Vector, len(kind.errors))
	for i, family := range kind.errors {
		counter := termOf(family, families.Value).Selector(append(slices.Clip(matchers), `error_type!="no_error"`))
		// increase() would miss the errors with which a counter begins.
		queries[&failed[i]] = fmt.Sprintf(
			"sum by(name)((max_over_time(%[1]s[%[2]s]) unless %[1]s offset %[2]s) or increase(%[1]s[%[2]s]))", counter, r.span())
	}
	var group errgroup.Group
	for answer, query := range queries {
		group.Go(func() (err error) {
			*answer, err = instant[model.Vector](ctx, r, query)
			return err
		})
	}
	err := group.Wait()
	if err == nil && len(notSlow) == 0 {
		seconds, err = instant[model.Vector](ctx, r, termOf(kind.timer, families.Sum).Increase(matchers, window))
	}
	totals := map[string]*callTotals{}
	add := func(answer model.Vector, field func(*callTotals) *float64) {
		for _, sample := range answer {
			name := string(sample.Metric["name"])
			totals[name] = cmp.Or(totals[name], &callTotals{hasBuckets: len(notSlow) > 0})
			*field(totals[name]) += float64(sample.Value)
		}
	}
	add(calls, func(t *callTotals) *float64 { return &t.calls })
	add(seconds, func(t *callTotals) *float64 { return &t.seconds })
	add(quick, func(t *callTotals) *float64 { return &t.quick })
	add(notSlow, func(t *callTotals) *float64 { return &t.notSlow })
	add(slices.Concat(failed...), func(t *callTotals) *float64 { return &t.errors })
	return totals, err
}
