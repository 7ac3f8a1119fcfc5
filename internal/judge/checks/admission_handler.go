package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/attribution"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// handlerVerdict tells a slow handler from a slow path to it. Quick calls dilute a mean, so it goes by the slow ones.
func handlerVerdict(in Input, phase evidence.Phase, name string, seen time.Duration) string {
	handler, mean := in.Handler(phase, name)
	own := "its own metrics (" + handler.Source + ")"
	var slow series.Tail
	if handler.Histograms != nil {
		slow = series.Set(handler.Histograms.Calls).Histogram().Over(seen / 2)
	}
	switch {
	case handler.Webhook == "":
		return ""
	case handler.Problem != "":
		return "its own metrics were not read (" + handler.Problem + "); --webhook-metrics says where they are"
	case handler.Calls == 0:
		return own + " count no finished call: the calls never arrive, never end, or go to another replica"
	case slow.Count > 0 && int(slow.Count) < handler.Calls:
		return fmt.Sprintf("the handler itself is slow: %.0f of %d calls took %s or more by %s", slow.Count, handler.Calls, text.Duration(slow.Low), own)
	case attribution.Mostly(mean, seen):
		return "the handler itself is slow: " + text.Duration(mean) + " a call by " + own
	}
	if why := whyUncounted(in, handler, phase, seen); why != "" {
		return own + " show no slow call, but that does not clear the handler: " + why
	}
	return "the path to it is slow: the handler takes only " + text.Duration(mean) + " a call by " + own
}

// whyUncounted is empty if the handler's metrics are sure to include a call that the apiserver found slow.
func whyUncounted(in Input, handler evidence.Handler, phase evidence.Phase, seen time.Duration) string {
	w := in.Webhook(phase, handler.Webhook)
	if w == nil {
		return "its configuration could not be read"
	}
	met := facts.Where(in.Sent, func(p evidence.Probe) bool { return facts.Meets(p, phase, w.Name) && (p.OK() || p.Pending) })
	counted := facts.Where(met, func(p evidence.Probe) bool { return p.Start.After(handler.Since) })
	slow := func(p evidence.Probe) bool { return attribution.Mostly(p.Elapsed, seen) }
	replicas := max(handler.Replicas, 1)
	switch backend := in.Backend(*w); {
	case backend != nil && backend.Ready > replicas:
		return fmt.Sprintf("only %d of %d replicas could be read", replicas, backend.Ready)
	case attribution.TimedOut(w, seen):
		return "a call is counted only when it ends, and these time out"
	case slices.ContainsFunc(met, slow) && !slices.ContainsFunc(counted, slow):
		return "the slow calls came before its metrics were first read"
	case !handler.Since.IsZero() && handler.Calls < len(counted):
		return fmt.Sprintf("they count %d of the %d calls that we caused", handler.Calls, len(counted))
	default:
		return ""
	}
}

const (
	// A rule is named if it takes a fifth of the webhook's time: a request runs the rules one after another.
	slowRuleDivisor = 5
	slowRulesNamed  = 5
)

// withSlowRules names the rules that an engine's own histogram finds slow.
func withSlowRules(in Input, f Finding, w evidence.Webhook) Finding {
	handler, _ := in.Handler(w.Phase, w.Name)
	if handler.Histograms == nil || f.Took < in.WarnAfter {
		return f
	}
	type slowRule struct {
		policy, rule string
		took         time.Duration
	}
	var slow []slowRule
	rules, threshold := series.Set(handler.Histograms.Rules), f.Took/slowRuleDivisor
	for _, policy := range rules.Names() {
		for _, rule := range rules.Named(policy).Operations() {
			runs := rules.Named(policy).Doing(rule).Histogram()
			if took := max(runs.Mean(), runs.Over(threshold).Low); took >= threshold {
				slow = append(slow, slowRule{policy, rule, took})
			}
		}
	}
	slices.SortStableFunc(slow, func(a, b slowRule) int { return cmp.Compare(b.took, a.took) })
	slow = slow[:min(len(slow), slowRulesNamed)]
	var show []command.Command
	for _, s := range slow {
		seconds := s.took.Round(time.Millisecond).Seconds()
		f.Policies = append(f.Policies, finding.Policy{Name: s.policy, Rule: s.rule, Seconds: &seconds})
		show = append(show, classify.ShowKyvernoPolicy(s.policy, s.rule))
	}
	if len(slow) > 0 && attribution.Mostly(slow[0].took, f.Took) {
		f.Summary += ", mostly in policy " + strings.TrimSuffix(slow[0].policy+", rule "+slow[0].rule, ", rule ")
	}
	f.Next = append(show, f.Next...)
	return f
}
