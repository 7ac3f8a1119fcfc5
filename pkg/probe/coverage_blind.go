package probe

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reqpath/kubectl-reqpath/internal/sample"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// oftenHooked are the kinds, beside the samples, that webhooks most often match.
var oftenHooked = []string{"secrets", "services", "ingresses.networking.k8s.io", "jobs.batch", "statefulsets.apps", "persistentvolumeclaims"}

func (g *gatherer) webhooksHidden() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.sent, func(s sentProbe) bool {
		return s.record.Code == http.StatusForbidden && strings.HasSuffix(s.record.Subject, "webhookconfigurations")
	})
}

// coverBlindly tries the usual kinds, for a user who may not see what the webhooks match.
func (g *gatherer) coverBlindly(ctx context.Context) {
	var tasks []task
	for _, name := range oftenHooked {
		object, _ := sample.For(schema.ParseGroupResource(name))
		resource := schema.ParseGroupResource(name).WithVersion("v1")
		tasks = append(tasks, func(ctx context.Context) {
			// Under the review's own name, since a no is not something that the full view lacks.
			if review := g.accessReview("create", resource); !g.askAuthorizers(ctx, review, review.Subject) {
				return
			}
			p := g.dryCreate(evidence.ProbeCoverage, resource, g.Namespace, object)
			p.KnownValid = true
			if response := g.send(ctx, p); response.Code >= http.StatusInternalServerError || response.Elapsed-g.first.Elapsed >= g.WarnAfter {
				g.send(ctx, g.invalidTwin(resource, object))
			}
		})
	}
	g.round(ctx, 0, tasks...)
}
