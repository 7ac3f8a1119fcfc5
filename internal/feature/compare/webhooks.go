package compare

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Webhook is an admission webhook that was added, removed or changed.
type Webhook struct {
	Change        Change           `json:"change"`
	Name          string           `json:"name"`
	Configuration string           `json:"configuration"`
	Stage         diagnose.StageID `json:"stage"`
	// Differences word what changed in it.
	Differences []string `json:"differences"`
}

var webhookOrder = []Change{Added, Removed, Changed}

var stageOfPhase = map[evidence.Phase]stage.ID{evidence.Mutating: stage.Mutating, evidence.Validating: stage.Validating}

// read reports whether a run's last lookup of a resource succeeded, so that an empty result means none.
func (s side) read(resource string) bool {
	for _, p := range slices.Backward(s.run.Probes) {
		if p.Kind == evidence.ProbeLookup && p.Access.Resource == resource {
			return p.OK()
		}
	}
	return false
}

func (s side) listed(phase evidence.Phase) bool {
	return s.read(string(phase) + "webhookconfigurations")
}

func webhooks(then, now side) []Webhook {
	all := []Webhook{}
	add := func(change Change, w evidence.Webhook, differences ...string) {
		if then.listed(w.Phase) && now.listed(w.Phase) {
			all = append(all, Webhook{change, w.Name, w.Configuration, stageOfPhase[w.Phase], append([]string{}, differences...)})
		}
	}
	left := map[evidence.WebhookRef]evidence.Webhook{}
	for _, w := range then.run.Webhooks {
		left[w.WebhookRef] = w
	}
	for _, w := range now.run.Webhooks {
		if was, existed := left[w.WebhookRef]; !existed {
			add(Added, w)
		} else if found := differences(was, w); len(found) > 0 {
			add(Changed, w, found...)
		}
		delete(left, w.WebhookRef)
	}
	for _, w := range then.run.Webhooks {
		if _, removed := left[w.WebhookRef]; removed {
			add(Removed, w)
		}
	}
	slices.SortStableFunc(all, func(a, b Webhook) int {
		return slices.Index(webhookOrder, a.Change) - slices.Index(webhookOrder, b.Change)
	})
	return all
}

func differences(was, w evidence.Webhook) (found []string) {
	changed := func(field, before, now string) {
		if before != now {
			found = append(found, fmt.Sprintf("%s was %s, is %s", field, before, now))
		}
	}
	policy := map[bool]string{true: "Ignore", false: "Fail"}
	changed("failurePolicy", policy[was.FailOpen], policy[w.FailOpen])
	changed("timeout", text.Duration(was.Timeout), text.Duration(w.Timeout))
	changed("backend", backend(was), backend(w))
	var others []string
	differ := func(field string, equal bool) {
		if !equal {
			others = append(others, field)
		}
	}
	// To Semantic, an empty list equals the nil that it becomes in a saved file.
	differ("rules", equality.Semantic.DeepEqual(was.Rules, w.Rules))
	differ("matchPolicy", was.ExactMatch == w.ExactMatch)
	differ("namespaceSelector", equality.Semantic.DeepEqual(was.NamespaceSelector, w.NamespaceSelector))
	differ("objectSelector", equality.Semantic.DeepEqual(was.ObjectSelector, w.ObjectSelector))
	differ("matchConditions", slices.Equal(was.Conditions, w.Conditions))
	differ("sideEffects", was.HasSideEffects == w.HasSideEffects)
	differ("caBundle", slices.EqualFunc(was.CABundle, w.CABundle, func(a, b evidence.Certificate) bool { return a.SHA256 == b.SHA256 }))
	if len(others) > 0 {
		found = append(found, "differs in "+strings.Join(others, ", "))
	}
	return found
}

func backend(w evidence.Webhook) string {
	if w.Service == nil {
		return w.Host + w.Path
	}
	return fmt.Sprintf("%s/%s:%d%s", w.Service.Namespace, w.Service.Name, w.Service.Port, w.Path)
}

// blamedWebhook is the configured webhook that a finding names, or nil.
func (s side) blamedWebhook(f diagnose.Finding) *diagnose.WebhookStatus {
	for i, w := range s.report.Webhooks {
		// A mutation that breaks the object is a finding of the schema stage.
		if w.Name == f.Culprit && (w.Stage == f.Stage || f.Stage == stage.Schema && w.Stage == stage.Mutating) {
			return &s.report.Webhooks[i]
		}
	}
	return nil
}

// lacksWebhook reports whether the other run knows that the webhook which f blames does not exist.
func lacksWebhook(f diagnose.Finding, finder, other side) bool {
	w := finder.blamedWebhook(f)
	if w == nil || other.blamedWebhook(f) != nil {
		return false
	}
	return w.Stage == stage.Mutating && other.listed(evidence.Mutating) || w.Stage == stage.Validating && other.listed(evidence.Validating)
}
