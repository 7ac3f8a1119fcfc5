package diagnose

import (
	"cmp"
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const replicasField = "spec.replicas"

// byAutoscaler knows the HorizontalPodAutoscaler even where it may not be read: nothing else in the controller manager scales.
func byAutoscaler(c evidence.Conflict) bool {
	return c.Field == replicasField && c.Manager == "kube-controller-manager"
}

func fieldConflicts(o *object) []FieldConflict {
	conflicts := []FieldConflict{}
	for _, c := range o.Conflicts {
		conflict := FieldConflict{Field: c.Field, Manager: c.Manager, LastWrite: c.LastWrite, Live: c.Live, Sent: c.Sent}
		if byAutoscaler(c) && o.Scaler != nil {
			// The server records no time for a write to the scale subresource.
			conflict.Autoscaler, conflict.LastWrite = o.Scaler.Name, cmp.Or(c.LastWrite, o.Scaler.LastScale)
		}
		conflicts = append(conflicts, conflict)
	}
	return conflicts
}

func (v *view) contested(o *object) *trouble {
	first := o.Conflicts[0]
	owner := "field manager " + first.Manager
	if byAutoscaler(first) {
		owner = "the autoscaler (" + first.Manager + ")"
	}
	t := refusal(stage.Concurrency, first.Manager, owner+" owns "+first.Field, o.kubectl("get", o.Resource, o.Name, "--show-managed-fields", "-o", "yaml"))
	if t.ID = objectConflict; len(o.Conflicts) > 1 {
		t.Summary += fmt.Sprintf(" (and %d more)", len(o.Conflicts)-1)
	}
	for i, c := range fieldConflicts(o) {
		t.Evidence = append(t.Evidence, v.describeConflict(c))
		const advice = " sets the replicas: leave them out, since it would undo a forced value"
		if c.Field == replicasField && o.Scaler != nil {
			t.Evidence = append(t.Evidence, "HorizontalPodAutoscaler "+o.Scaler.Name+advice)
		} else if byAutoscaler(o.Conflicts[i]) {
			t.Evidence = append(t.Evidence, "a HorizontalPodAutoscaler"+advice)
		}
	}
	t.Evidence = append(t.Evidence, "either drop the field from the manifest, and its manager keeps it; or take it over with --force-conflicts")
	return t
}

func (v *view) describeConflict(c FieldConflict) string {
	const longestValue = 80
	line := c.Field + " belongs to " + c.Manager
	if !c.LastWrite.IsZero() {
		line += ", which last wrote " + text.Span(v.now.Sub(c.LastWrite)) + " ago"
	}
	if c.Live+c.Sent != "" {
		line += fmt.Sprintf(": live %s, yours %s", text.Shorten(cmp.Or(c.Live, "unset"), longestValue), text.Shorten(cmp.Or(c.Sent, "unset"), longestValue))
	}
	return line
}

func fightsAutoscaler(o *object) *trouble {
	scaler := o.Scaler
	t := refusal(stage.Concurrency, scaler.Name, fmt.Sprintf("it would set replicas from %d to %d, against HorizontalPodAutoscaler %s", scaler.Live, scaler.Sent, scaler.Name),
		o.kubectl("get", "horizontalpodautoscaler", scaler.Name))
	t.ID, t.Status = replicasContest, Warn
	t.Evidence = []string{"leave spec.replicas to the autoscaler; to stop a client-side apply from resetting it, remove it with kubectl apply edit-last-applied too"}
	return t
}
