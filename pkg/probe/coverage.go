package probe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reqpath/kubectl-reqpath/internal/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/match"
	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	coverageBudget     = 70
	deepCoverageBudget = 400
	// Each resource that is tried for a webhook may cost a list.
	maxResourcesTried = 3
)

// coverage finds a dry run for each webhook that the samples miss.
type coverage struct {
	*gatherer
	served *catalog.Catalog
	budget atomic.Int64
	// Webhooks that ask the same question share its request.
	namespaceLists shared[namespacePage]
	objectLists    shared[*unstructured.Unstructured]
	paid, dryRuns  shared[bool]
	// planners keeps the budget from going to lookups for every webhook, and probes for none.
	planners chan struct{}
}

// shared computes one value for each key, however many goroutines ask.
type shared[T any] struct{ byKey sync.Map }

func (s *shared[T]) get(key string, compute func() T) T {
	once, _ := s.byKey.LoadOrStore(key, sync.OnceValue(compute))
	return once.(func() T)()
}

func (g *gatherer) coverWebhooks(ctx context.Context, samples []probe) {
	if g.webhooksHidden() {
		g.coverBlindly(ctx)
		return
	}
	missed := slices.DeleteFunc(slices.Clone(g.webhooks()), func(w evidence.Webhook) bool {
		return slices.ContainsFunc(samples, func(p probe) bool { return g.verdict(w, p).Verdict == match.Yes })
	})
	if len(missed) == 0 {
		return
	}
	c := &coverage{gatherer: g, planners: make(chan struct{}, 6)}
	c.budget.Store(coverageBudget)
	if g.Deep {
		c.budget.Store(deepCoverageBudget)
	}
	var err error
	c.served, err = g.client.Discover(ctx)
	var tasks []task
	for _, w := range missed {
		tasks = append(tasks, func(ctx context.Context) {
			left := evidence.Unexercised{WebhookRef: w.WebhookRef, Why: "discovery failed"}
			if err == nil {
				left.Why, left.Idle = c.exercise(ctx, w)
			}
			if left.Why != "" {
				g.locked(func() { g.run.Unexercised = append(g.run.Unexercised, left) })
			}
		})
	}
	g.round(ctx, 0, tasks...)
}

func (c *coverage) afford() bool { return c.budget.Add(-1) >= 0 }

const budgetSpent = "the request budget was spent: add --deep"

// exercise sends one dry run that w matches, or says why there is none.
func (c *coverage) exercise(ctx context.Context, w evidence.Webhook) (why string, idle bool) {
	if w.HasSideEffects {
		return "it has side effects, so the server refuses dry runs", false
	}
	targets, why, idle := targetsFor(w, c.served, c.Deep, c.client.HonoursDryRun)
	for _, to := range targets[:min(len(targets), maxResourcesTried)] {
		c.planners <- struct{}{}
		p, obstacle := c.plan(ctx, w, to)
		paid := obstacle == "" && c.paid.get(p.Subject, c.afford)
		if <-c.planners; obstacle != "" {
			why, idle = cmp.Or(why, obstacle), obstacle == noNamespaceMatches
			continue
		}
		if paid && c.dryRuns.get(p.Subject, func() bool { return !c.send(ctx, p).Withheld }) {
			return "", false
		}
		return budgetSpent, false
	}
	return why, idle
}

// plan builds a dry run on one resource that w matches, or names the obstacle.
func (c *coverage) plan(ctx context.Context, w evidence.Webhook, to target) (p probe, obstacle string) {
	namespace := ""
	if to.Namespaced {
		if namespace, obstacle = c.namespaceFor(ctx, w); obstacle != "" {
			return p, obstacle
		}
	}
	object, builtIn := sample.For(to.GroupResource())
	builtIn = builtIn && object.GroupVersionKind().Version == to.Version
	var stored *unstructured.Unstructured
	if !builtIn || !to.creates {
		stored = c.storedObject(ctx, w, to, namespace)
	}
	switch {
	case stored != nil && to.updates:
		meta := metav1.ObjectMeta{Namespace: stored.GetNamespace(), Name: stored.GetName(), Labels: stored.GetLabels()}
		p = c.emptyUpdate(evidence.ProbeCoverage, existing{meta, to.GroupVersionResource, to.Kind})
		p.admission.Object, p.admission.OldObject = stored, stored
		if to.subresource != "" {
			p = p.ofSubresource(to.subresource)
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
		if to.GroupResource() == namespaces.GroupResource() {
			wanted = labels.Merge(wanted, labelsFor(w.NamespaceSelector))
		}
		object.SetLabels(labels.Merge(object.GetLabels(), wanted))
		p = c.dryCreate(evidence.ProbeCoverage, to.GroupVersionResource, namespace, object)
		if p.KnownValid = builtIn; len(wanted) > 0 {
			p.Subject += " (" + wanted.String() + ")"
		}
	}
	if result := c.verdict(w, p); result.Verdict == match.No {
		return p, "no dry run of ours matches: " + result.Reason
	}
	if namespace == c.Namespace && c.denied(p.Needs) {
		return p, "needs " + p.Needs
	}
	return p, ""
}

// ofSubresource turns an object's empty update into that of its status or scale.
func (p probe) ofSubresource(name string) probe {
	p.request.Path, p.Needs, p.admission.Subresource = p.request.Path+"/"+name, p.Needs+"/"+name, name
	p.Subject = strings.Replace(p.Subject, " update", " "+name+" update", 1)
	if name == "scale" {
		// Admission sees a Scale, which has none of the object's labels or fields.
		scale := &unstructured.Unstructured{}
		scale.SetGroupVersionKind(autoscalingv1.SchemeGroupVersion.WithKind("Scale"))
		p.admission.Kind, p.admission.Object, p.admission.OldObject = scale.GroupVersionKind(), scale, scale
	}
	return p
}
