package apply

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// admitter is a webhook or a policy.
type admitter struct {
	link      evidence.Link
	readsUser bool
	meets     func(match.Request) match.Result
	// These are what meets goes by. An entry of criteria may be nil.
	criteria      []*registration.MatchResources
	hasConditions bool
}

// admittersOf lists a phase's policies and then its webhooks, which is the server's order.
func admittersOf(phase evidence.Phase, policies []evidence.Policy, webhooks []evidence.Webhook) (all []admitter) {
	for _, p := range policies {
		if p.Phase == phase {
			all = append(all, admitter{
				link:      evidence.Link{WebhookRef: evidence.WebhookRef{Phase: phase, Configuration: p.Binding, Name: p.Name}, Policy: true},
				readsUser: p.ReadsUser, meets: func(r match.Request) match.Result { return match.Policy(p, r) },
				criteria: []*registration.MatchResources{p.Constraints, p.BoundTo}, hasConditions: len(p.Conditions) > 0,
			})
		}
	}
	for _, w := range webhooks {
		if w.Phase == phase {
			selectors := registration.MatchResources{NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector}
			all = append(all, admitter{
				link: evidence.Link{WebhookRef: w.WebhookRef}, meets: func(r match.Request) match.Result { return match.Webhook(w, r) },
				criteria: []*registration.MatchResources{&selectors}, hasConditions: len(w.Conditions) > 0,
			})
		}
	}
	return all
}

// chains predicts what writes met. That is worked out here because the objects themselves never enter the evidence.
type chains struct {
	mutators, validators []admitter
	alike                likeness
	brief                session.Shared[[]evidence.Link]
}

func newChains(policies []evidence.Policy, webhooks []evidence.Webhook) *chains {
	mutators, validators := admittersOf(evidence.Mutating, policies, webhooks), admittersOf(evidence.Validating, policies, webhooks)
	return &chains{mutators: mutators, validators: validators, alike: newLikeness(slices.Concat(mutators, validators))}
}

func (c *chains) length() int { return len(c.mutators) + len(c.validators) }

// The first objects get whole chains, until those hold this many links. Whole chains for all would be objects times webhooks.
const mostLinksExplained = 10_000

// noteChain fills in what a write met.
func (a *applier) noteChain(ctx context.Context, t *dryRun, write *evidence.Write) {
	c := a.chains
	if c.length() == 0 {
		return
	}
	sent := a.admissionRequest(ctx, t, write.Exchange)
	stored := sent
	stored.Object = cmp.Or(t.stored, sent.Object)
	theirs := stored
	theirs.User = ptr.Deref(t.user, stored.User)
	if t.index*c.length() < mostLinksExplained {
		write.Chain = c.whole(sent, stored, theirs, t.user != nil)
		return
	}
	// Whoever refused the write did see it, whatever the prediction.
	refuser := faultIn(write.Exchange).Culprit
	key := fmt.Sprint(c.alike.key(sent), c.alike.key(stored), c.alike.key(theirs), t.user != nil, refuser)
	write.Chain = c.brief.Get(key, func() (met []evidence.Link) {
		for _, link := range c.whole(sent, stored, theirs, t.user != nil) {
			if link.Match != string(match.No) || link.Name == refuser {
				// A reason may name this object's namespace.
				link.Reason = ""
				met = append(met, link)
			}
		}
		return met
	})
	write.Unlisted = c.length() - len(write.Chain)
}

// whole takes a request as it was sent, as it was stored, and as a controller would make it.
func (c *chains) whole(sent, stored, theirs match.Request, byController bool) (links []evidence.Link) {
	results := match.Mutators(meetAll(c.mutators, sent), meetAll(c.mutators, stored))
	results = append(results, meetAll(c.validators, stored)...)
	for i, admitter := range slices.Concat(c.mutators, c.validators) {
		link := admitter.link
		link.Match, link.Reason = string(results[i].Verdict), results[i].Reason
		if byController && results[i].Verdict != match.No {
			onlyOurs := admitter.meets(theirs).Verdict == match.No && admitter.meets(stored).Verdict != match.No
			link.DependsOnUser = admitter.readsUser || onlyOurs
		}
		links = append(links, link)
	}
	return links
}

func meetAll(admitters []admitter, request match.Request) (results []match.Result) {
	for _, admitter := range admitters {
		results = append(results, admitter.meets(request))
	}
	return results
}

func (a *applier) admissionRequest(ctx context.Context, t *dryRun, answer evidence.Exchange) match.Request {
	request := match.Request{
		Operation: registration.Create, Resource: t.resource.GroupVersionResource, Kind: t.sent.GroupVersionKind(),
		Namespace: t.sent.GetNamespace(), Name: t.sent.GetName(), Object: t.sent, OldObject: t.live, User: a.user,
	}
	if t.live != nil || answer.Code == http.StatusOK {
		request.Operation = registration.Update
	}
	if t.live != nil {
		request.Object = withLiveMetadata(t.sent, t.live)
	}
	if t.deletes {
		request.Operation, request.Object = registration.Delete, nil
	}
	for _, version := range a.served.Versions(t.resource.GroupResource()) {
		if version.Version != t.resource.Version {
			request.Equivalents = append(request.Equivalents, version.GroupVersionResource)
		}
	}
	if request.Namespace != "" {
		if namespace := a.lookup(ctx, session.Namespaces, request.Namespace); namespace != nil {
			request.NamespaceLabels = labels.Merge(nil, namespace.GetLabels())
		}
	}
	return request
}

// withLiveMetadata approximates an update's merged object in the parts that conditions mostly read.
func withLiveMetadata(sent, live *unstructured.Unstructured) *unstructured.Unstructured {
	merged := sent.DeepCopy()
	merged.SetLabels(labels.Merge(live.GetLabels(), sent.GetLabels()))
	merged.SetAnnotations(labels.Merge(live.GetAnnotations(), sent.GetAnnotations()))
	return merged
}

// unmet lists the webhooks that no object matches.
func unmet(webhooks []evidence.Webhook, tried *evidence.Manifest) (left []evidence.Unexercised) {
	met := map[evidence.WebhookRef]bool{}
	for _, write := range tried.Writes() {
		for _, link := range write.Chain {
			met[link.WebhookRef] = met[link.WebhookRef] || link.Match != string(match.No)
		}
	}
	for _, w := range webhooks {
		if !met[w.WebhookRef] {
			left = append(left, evidence.Unexercised{WebhookRef: w.WebhookRef, Why: "no write of this input matches"})
		}
	}
	return left
}
