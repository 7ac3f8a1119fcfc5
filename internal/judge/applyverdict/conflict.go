package applyverdict

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/fight"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const replicasField = "spec.replicas"

// byAutoscaler knows the HorizontalPodAutoscaler even where it may not be read: nothing else in the controller manager scales.
func byAutoscaler(c evidence.Conflict) bool {
	return c.Field == replicasField && c.Manager == "kube-controller-manager"
}

// Owner names the autoscaler behind a conflict, if one is, and says when the field was last written.
func (o *Object) Owner(c evidence.Conflict) (autoscaler string, lastWrite time.Time) {
	if byAutoscaler(c) && o.Scaler != nil {
		// The server records no time for a write to the scale subresource.
		return o.Scaler.Name, cmp.Or(c.LastWrite, o.Scaler.LastScale)
	}
	return "", c.LastWrite
}

// Two values of this length fit on a line.
const valueLength = 80

func (j judge) contested(o *Object) *Trouble {
	first := o.Conflicts[0]
	owner := "field manager " + first.Manager
	if byAutoscaler(first) {
		owner = "the autoscaler (" + first.Manager + ")"
	}
	show := command.Kubectl(o.Namespace, "get %s %s --show-managed-fields -o yaml", o.Resource, o.Name)
	t := refusal(stage.Concurrency, first.Manager, owner+" owns "+first.Field, show)
	t.ID = Conflict
	if len(o.Conflicts) > 1 {
		t.Summary += fmt.Sprintf(" (and %d more)", len(o.Conflicts)-1)
	}
	var forceable []string
	for _, c := range o.Conflicts {
		line := c.Field + " belongs to " + c.Manager
		if _, lastWrite := o.Owner(c); !lastWrite.IsZero() {
			line += ", which last wrote " + text.Span(j.Now.Sub(lastWrite)) + " ago"
		}
		if c.Live+c.Sent != "" {
			line += ": live " + text.Shorten(cmp.Or(c.Live, "unset"), valueLength) + ", yours " + text.Shorten(cmp.Or(c.Sent, "unset"), valueLength)
		}
		futile := j.whyNotForce(o, c)
		t.Evidence = append(t.Evidence, text.Distinct([]string{line, futile})...)
		if futile == "" {
			forceable = append(forceable, c.Field)
		}
	}
	switch len(forceable) {
	case 0:
	case len(o.Conflicts):
		t.Evidence = append(t.Evidence, "either drop the field from the manifest, and its manager keeps it; or take it over with --force-conflicts")
	default:
		t.Evidence = append(t.Evidence, "after that, either drop "+wording.Few(forceable)+" too, or take it over with --force-conflicts")
	}
	return t
}

// whyNotForce is empty unless the field's manager is known to put its value back.
func (j judge) whyNotForce(o *Object, c evidence.Conflict) string {
	const advice = " sets the replicas: leave them out, since it would undo a forced value"
	switch {
	case c.Field == replicasField && o.Scaler != nil:
		return "HorizontalPodAutoscaler " + o.Scaler.Name + advice
	case byAutoscaler(c):
		return "a HorizontalPodAutoscaler" + advice
	}
	for _, h := range j.Histories {
		if h.Resource != o.Resource || h.Namespace != o.Namespace || h.Name != o.Name {
			continue
		}
		if revert, found := fight.RevertBy(c.Manager, h.Revisions); found {
			return c.Manager + " would put its value back, so drop the field, or change it where that manager gets it: " + revert.String()
		}
	}
	return ""
}

func fightsAutoscaler(o *Object) *Trouble {
	scaler := o.Scaler
	summary := fmt.Sprintf("it would set replicas from %d to %d, against HorizontalPodAutoscaler %s", scaler.Live, scaler.Sent, scaler.Name)
	t := refusal(stage.Concurrency, scaler.Name, summary, command.Kubectl(o.Namespace, "get horizontalpodautoscaler %s", scaler.Name))
	t.ID, t.Status = Autoscaled, finding.Warn
	t.Evidence = []string{"leave spec.replicas to the autoscaler"}
	if o.Part == "" {
		t.Evidence[0] += "; to stop a client-side apply from resetting it, remove it with kubectl apply edit-last-applied too"
	}
	return t
}
