package apply

import (
	"context"
	"net/http"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/probe/internal/session"
)

// admitter is a webhook or a policy.
type admitter struct {
	link      evidence.Link
	readsUser bool
	meets     func(match.Request) match.Result
}

// admitters lists a phase's policies and then its webhooks, which is the server's order.
func (a *applier) admitters(phase evidence.Phase) (all []admitter) {
	for _, p := range a.policies {
		if p.Phase == phase {
			link := evidence.Link{WebhookRef: evidence.WebhookRef{Phase: phase, Configuration: p.Binding, Name: p.Name}, Policy: true}
			all = append(all, admitter{link, p.ReadsUser, func(r match.Request) match.Result { return match.Policy(p, r) }})
		}
	}
	for _, w := range a.webhooks {
		if w.Phase == phase {
			link := evidence.Link{WebhookRef: w.WebhookRef}
			all = append(all, admitter{link, false, func(r match.Request) match.Result { return match.Webhook(w, r) }})
		}
	}
	return all
}

// chain predicts what a write met. It is worked out here because the objects themselves never enter the evidence.
func (a *applier) chain(ctx context.Context, t *dryRun, answer evidence.Exchange) (links []evidence.Link) {
	if len(a.webhooks)+len(a.policies) == 0 {
		return nil
	}
	before := a.admissionRequest(ctx, t, answer)
	after := before
	if t.stored != nil {
		after.Object = t.stored
	}
	mutators, validators := a.admitters(evidence.Mutating), a.admitters(evidence.Validating)
	results := match.Mutators(meetAll(mutators, before), meetAll(mutators, after))
	results = append(results, meetAll(validators, after)...)
	for i, admitter := range slices.Concat(mutators, validators) {
		link := admitter.link
		link.Match, link.Reason = string(results[i].Verdict), results[i].Reason
		if t.user != nil && results[i].Verdict != match.No {
			theirs := after
			theirs.User = *t.user
			onlyOurs := admitter.meets(theirs).Verdict == match.No && admitter.meets(after).Verdict != match.No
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
func unmet(webhooks []evidence.Webhook, objects []evidence.Object) (left []evidence.Unexercised) {
	met := map[evidence.WebhookRef]bool{}
	note := func(write *evidence.Write) {
		for _, link := range write.Chain {
			met[link.WebhookRef] = met[link.WebhookRef] || link.Match != string(match.No)
		}
	}
	for _, object := range objects {
		if object.Write != nil {
			note(object.Write)
		}
		if object.Pods != nil {
			note(&object.Pods.Write)
		}
	}
	for _, w := range webhooks {
		if !met[w.WebhookRef] {
			left = append(left, evidence.Unexercised{WebhookRef: w.WebhookRef, Why: "no write of this input matches"})
		}
	}
	return left
}
