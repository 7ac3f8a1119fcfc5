package facts

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// groupAttempts fills Probed. It leaves out the tries that say nothing about the request path.
func (f *Facts) groupAttempts() {
	groups := map[probeset.Purpose]*Attempts{}
	add := func(p evidence.Probe) {
		purpose := probeset.PurposeOf(p)
		if groups[purpose] == nil || p.Kind == evidence.ProbeLookup {
			groups[purpose] = &Attempts{}
			f.Probed = append(f.Probed, groups[purpose])
		}
		groups[purpose].Tries = append(groups[purpose].Tries, p)
	}
	apiAnswers := f.Reached || slices.ContainsFunc(f.Sent, func(p evidence.Probe) bool { return p.FromAPIServer })
	for i, p := range f.Sent {
		p = f.seenThroughGateway(p)
		throttledByUs := probeset.Throttled(p.Exchange) && !p.Alone
		retriedFirst := i == 0 && f.Reached && (!p.Answered() && !p.Pending || p.Code == http.StatusUnauthorized)
		// Gateways that pass the API often keep its other paths to themselves.
		answeredByGateway := apiAnswers && p.Code != 0 && !p.FromAPIServer && !strings.HasPrefix(p.Path, "/api") && p.Access.URL != "" &&
			(p.Code < http.StatusInternalServerError || p.Kind == evidence.ProbeReady)
		lostWithServer := f.Lost != nil && !p.Answered() || len(f.Hung) > 0 && p.Pending || f.IsBounce(p.Exchange)
		// A /readyz beside a slow first request is given up as soon as that one ends.
		givenUp := p.Kind == evidence.ProbeReady && p.Pending && !f.First.Pending && p.Start.After(f.First.Start) && p.Start.Before(probeset.End(f.First))
		if p.Withheld || givenUp || throttledByUs || retriedFirst || answeredByGateway || p.Kind == evidence.ProbeParting || lostWithServer {
			continue
		}
		add(p)
		if read, isOne := probeset.AsUncachedRead(p); isOne && f.Controls.Gateway {
			add(read)
		}
	}
	for _, a := range f.Probed {
		*a = *newAttempts(f.rules.Summarize(a.Tries))
	}
}

// RepresentedBy is the attempts of some tries, with p as their representative.
func (f *Facts) RepresentedBy(p evidence.Probe, all []evidence.Probe) *Attempts {
	return newAttempts(f.rules.SummarizeBy(p, all))
}

// seenThroughGateway treats a gateway that gave up waiting as a request that got no answer: the fault is behind it.
func (f *Facts) seenThroughGateway(p evidence.Probe) evidence.Probe {
	gaveUp := !p.FromAPIServer && p.Code >= http.StatusBadGateway && p.Code <= http.StatusGatewayTimeout
	if f.Reached && gaveUp && f.Net(p) >= f.SlowAfter {
		p.Message = fmt.Sprintf("no answer after %s, when a gateway gave up with %d", text.Duration(p.Elapsed), p.Code)
		p.Pending, p.Code = true, 0
	}
	return p
}

// Where returns the items that pass a test, in a new slice.
func Where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// All returns the probes of the given kinds, in the order of sending.
func (f *Facts) All(kinds ...evidence.ProbeKind) []*Attempts {
	return Where(f.Probed, func(a *Attempts) bool { return slices.Contains(kinds, a.Kind) })
}

// With returns the probes that have any of the traits.
func (f *Facts) With(traits probeset.Trait) []*Attempts {
	return Where(f.Probed, func(a *Attempts) bool { return a.Has(traits) })
}

func (f *Facts) first(wanted func(*Attempts) bool) *Attempts {
	if at := slices.IndexFunc(f.Probed, wanted); at >= 0 {
		return f.Probed[at]
	}
	return nil
}

// Find returns the first probe of a kind, or nil.
func (f *Facts) Find(kind evidence.ProbeKind) *Attempts {
	return f.first(func(a *Attempts) bool { return a.Kind == kind })
}

// Beside returns the probe of another kind that has the same subject as a, or nil.
func (f *Facts) Beside(a *Attempts, kind evidence.ProbeKind) *Attempts {
	return f.first(func(other *Attempts) bool { return other.Kind == kind && other.Subject == a.Subject })
}

// Twin is the probe that shares a's way through mutating admission and ends there, or nil.
func (f *Facts) Twin(a *Attempts) *Attempts {
	return f.first(func(other *Attempts) bool { return other.Subject == a.Subject && other.Has(probeset.EndsAfterMutation) })
}

// KubeletRead is the last read of a log, or nil. An earlier one may have lacked the name of a container.
func (f *Facts) KubeletRead() *Attempts {
	reads := f.All(evidence.ProbeKubelet)
	if len(reads) == 0 {
		return nil
	}
	return reads[len(reads)-1]
}

// Stored is the canary's real create of a resource, if that succeeded.
func (f *Facts) Stored(resource string) *Attempts {
	return f.first(func(a *Attempts) bool {
		return a.Kind == evidence.ProbeWrite && a.Access.Resource == resource && a.OK()
	})
}

// Failures are the probes that ended in one of the given faults, samples first.
func (f *Facts) Failures(kinds ...classify.Kind) []*Attempts {
	found := Where(f.Probed, func(a *Attempts) bool {
		// These two come from stored data, so even a lookup shows them, and they do not go away by themselves.
		lasting := a.Fault.Kind == classify.ConversionWebhook || a.Fault.Kind == classify.Undecryptable
		counts := a.Has(probeset.TestsPath|probeset.Stores) || lasting && a.Kind == evidence.ProbeLookup
		return counts && a.FromAPIServer && slices.Contains(kinds, a.Fault.Kind)
	})
	slices.SortStableFunc(found, func(a, b *Attempts) int { return finding.TrueFirst(a.Has(probeset.Sample), b.Has(probeset.Sample)) })
	return found
}

// Our own --request-timeout ends a request a little before its time is fully up.
const nearlyTimedOut = 0.9

// WaitedOut reports a probe that stayed unanswered for long enough to mean something.
func (f *Facts) WaitedOut(a *Attempts, enough time.Duration) bool {
	limit := f.Target.RequestTimeout
	return a.Took >= enough || a.Pending && limit > 0 && a.Elapsed.Seconds() >= nearlyTimedOut*limit.Seconds()
}

// HangsAfter is how long a request must stay unanswered to be a hang, not slowness.
func (f *Facts) HangsAfter() time.Duration { return 2 * f.SlowAfter }

func (f *Facts) isNamed(a *Attempts) bool {
	return f.Request != nil && f.Request.Resource == a.Resource()
}

// IsAggregated reports a part of the named request that kube-apiserver only passes on.
func (f *Facts) IsAggregated(a *Attempts) bool { return f.isNamed(a) && f.Request.APIService != "" }

// HasConverter reports a probe of a custom resource that is known to have a conversion webhook.
func (f *Facts) HasConverter(a *Attempts) bool {
	return f.isNamed(a) && f.Request.Converted || len(f.SinceStart.Of(evidence.ConversionTime).Named(a.Resource())) > 0
}
