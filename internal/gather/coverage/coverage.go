// Package coverage finds a dry run for each webhook and admission policy that the samples miss.
package coverage

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/gather/samples"
	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/gather/survey"
	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/match"
	"github.com/reqpath/kubectl-reqpath/internal/kube/minimal"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Coverage may spend about half of a run's requests, and two thirds of a deep run's.
	budget, deepBudget = 70, 400
	// Each resource that is tried for a webhook may cost a list and a dry run. An operator seldom has more kinds.
	maxResourcesTried = 8
	// Few plan at once, so that the budget does not go to lookups for every webhook, and probes for none.
	maxPlanners = 6
)

type coverage struct {
	*session.Session
	served   *catalog.Catalog
	budget   atomic.Int64
	planners chan struct{}
	// Webhooks that ask the same question share its request.
	namespaceSelectors map[label]string
	namespaceLists     session.Shared[namespaceIndex]
	objectLists        session.Shared[unstructured.UnstructuredList]
	paid               session.Shared[bool]
	dryRuns            session.Shared[evidence.Exchange]
}

// Cover sends the dry runs, and notes why any webhook got none.
func Cover(ctx context.Context, s *session.Session) {
	if s.WebhooksHidden.Load() {
		session.Each(oftenHooked, func(name string) { tryBlindly(ctx, s, schema.ParseGroupResource(name)) })
		return
	}
	creates := samples.Creates(s)
	sampled := func(w evidence.Webhook) bool {
		return slices.ContainsFunc(creates, func(p sender.Probe) bool { return s.Meets(p, w).Verdict == match.Yes })
	}
	missed := slices.DeleteFunc(slices.Clone(s.Seen().Webhooks), sampled)
	withPolicies := hasPolicies(ctx, s)
	if len(missed) == 0 && !withPolicies {
		return
	}
	c := &coverage{Session: s, served: s.Discover(ctx), planners: make(chan struct{}, maxPlanners)}
	c.namespaceSelectors = sharedSelectors(c.selectingOthers(missed))
	c.budget.Store(budget)
	if s.Deep {
		c.budget.Store(deepBudget)
	}
	session.Each(missed, func(w evidence.Webhook) {
		if why, idle := c.exercise(ctx, w); why != "" {
			left := evidence.Unexercised{WebhookRef: w.WebhookRef, Why: why, Idle: idle}
			s.Note(func(run *evidence.Run) { run.Unexercised = append(run.Unexercised, left) })
		}
	})
	if withPolicies && c.served != nil {
		session.Each(slices.DeleteFunc(c.policies(ctx), sampled), func(w evidence.Webhook) { c.exercise(ctx, w) })
	}
}

// oftenHooked are the kinds, beside the samples, that webhooks most often match.
var oftenHooked = []string{
	"secrets", "services", "ingresses.networking.k8s.io", "jobs.batch", "statefulsets.apps", "persistentvolumeclaims",
}

// tryBlindly is for a user who may not see what the webhooks match.
func tryBlindly(ctx context.Context, s *session.Session, resource schema.GroupResource) {
	question := survey.Question{Verb: "create", Resource: resource.WithVersion("v1"), Optional: true}
	if !question.Allowed(ctx, s) {
		return
	}
	object, _ := minimal.For(resource)
	p := samples.Create(s, evidence.ProbeCoverage, question.Resource, s.Namespace, object)
	p.KnownValid = true
	// The twin starts beside a slow try, so that a long wait is sat through only once.
	sendTwin := sync.OnceFunc(func() { s.Send(ctx, samples.Invalid(s, p)) })
	overdue := time.AfterFunc(s.Patience(s.WarnAfter), sendTwin)
	if response := s.Send(ctx, p); !overdue.Stop() || response.Code >= http.StatusInternalServerError || response.Elapsed-s.FirstAnswer >= s.WarnAfter {
		sendTwin()
	}
}

func (c *coverage) afford() bool { return c.budget.Add(-1) >= 0 }

const budgetSpent = "the request budget was spent: add --deep"

// exercise sends dry runs that w matches until one gets to it, or says why there is none.
func (c *coverage) exercise(ctx context.Context, w evidence.Webhook) (why string, idle bool) {
	if c.served == nil {
		return "discovery failed", false
	}
	if w.HasSideEffects {
		return "it has side effects, so the server refuses dry runs", false
	}
	targets, why, idle := c.targetsFor(ctx, w)
	sent := false
	for _, to := range targets[:min(len(targets), maxResourcesTried)] {
		c.planners <- struct{}{}
		p, obstacle := c.plan(ctx, w, to)
		paid := obstacle == "" && c.paid.Get(p.Subject, c.afford)
		<-c.planners
		if obstacle != "" {
			why, idle = cmp.Or(why, obstacle), obstacle == noNamespaceMatches
			continue
		}
		if !paid {
			return budgetSpent, false
		}
		switch answer := c.dryRuns.Get(p.Subject, func() evidence.Exchange { return c.Send(ctx, p).Exchange }); {
		case answer.Withheld:
			return budgetSpent, false
		case !stoppedBefore(w, answer):
			return "", false
		}
		sent = true
	}
	if sent {
		// The probes themselves say what stopped them.
		return "", false
	}
	return why, idle
}

// stoppedBefore reports a refusal of this one object on its way to w, which an object of another kind may not meet.
func stoppedBefore(w evidence.Webhook, answer evidence.Exchange) bool {
	fault := probeset.FaultOf(evidence.Probe{Exchange: answer})
	// Validation and CEL policies come after the mutating webhooks, and before the validating ones.
	between := fault.Kind == classify.Invalid || fault.Kind == classify.PolicyDenied || fault.Kind == classify.PodSecurity
	return between && w.Phase == evidence.Validating && fault.Culprit != w.Name
}

// plan builds a dry run on one resource that w matches, or names the obstacle.
func (c *coverage) plan(ctx context.Context, w evidence.Webhook, to target) (p sender.Probe, obstacle string) {
	namespace := ""
	if to.Namespaced {
		namespace, obstacle = c.namespaceFor(ctx, w)
		if obstacle != "" {
			return p, obstacle
		}
	}
	object, builtIn := minimal.For(to.GroupResource())
	builtIn = builtIn && object.GroupVersionKind().Version == to.Version
	var stored *unstructured.Unstructured
	if !builtIn || !to.creates {
		stored = c.storedObject(ctx, w, to, namespace)
	}
	switch {
	case stored != nil && to.updates:
		meta := metav1.ObjectMeta{Namespace: stored.GetNamespace(), Name: stored.GetName(), Labels: stored.GetLabels()}
		existing := samples.Existing{ObjectMeta: meta, Resource: to.GroupVersionResource, Kind: to.Kind}
		p = existing.Update(c.Session, evidence.ProbeCoverage, sender.NoChange)
		p.Admission.Object, p.Admission.OldObject = stored, stored
		if to.subresource != "" {
			p = ofSubresource(p, to.subresource)
		}
		p.Subject += " (" + stored.GetName() + ")"
	case !to.creates && c.budget.Load() < 0:
		return p, budgetSpent
	case !to.creates:
		return p, fmt.Sprintf("it sees only updates, and found none of %s to update", to.GroupResource())
	default:
		if !builtIn {
			object = lookalike(to, stored)
		}
		wanted := labelsFor(w.ObjectSelector)
		if to.GroupResource() == session.Namespaces.GroupResource() {
			wanted = labels.Merge(wanted, labelsFor(w.NamespaceSelector))
		}
		object.SetLabels(labels.Merge(object.GetLabels(), wanted))
		p = samples.Create(c.Session, evidence.ProbeCoverage, to.GroupVersionResource, namespace, object)
		p.KnownValid = builtIn
		if len(wanted) > 0 {
			p.Subject += " (" + wanted.String() + ")"
		}
	}
	if result := c.Meets(p, w); result.Verdict == match.No {
		return p, "no dry run of ours matches: " + result.Reason
	}
	if access := p.Request.Access(); namespace == c.Namespace && c.Denied(access) {
		return p, "needs " + access.String()
	}
	return p, ""
}

// ofSubresource turns an object's empty update into that of its status or scale.
func ofSubresource(p sender.Probe, name string) sender.Probe {
	p.Request.Path += "/" + name
	p.Admission.Subresource = name
	p.Subject = strings.Replace(p.Subject, " update", " "+name+" update", 1)
	if name == "scale" {
		// Admission sees a Scale, which has none of the object's labels or fields.
		scale := &unstructured.Unstructured{}
		scale.SetGroupVersionKind(autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
		p.Admission.Kind, p.Admission.Object, p.Admission.OldObject = scale.GroupVersionKind(), scale, scale
	}
	return p
}
