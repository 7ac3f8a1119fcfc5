package diagnose

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// podTrouble judges the Pod of a workload that was accepted.
func (v *view) podTrouble(o *object, in input) *trouble {
	w := o.pod
	// The name is found taken only after admission has passed.
	if w.OK() || w.fault.Kind == classify.AlreadyExists {
		return nil
	}
	t := v.stopped(o, w, in)
	switch {
	case t.Status == Unknown:
		t.Summary = "accepted, but its Pod cannot be judged: " + t.Summary
	case w.fault.Kind == classify.Forbidden:
		return untold(stage.Authz, "accepted, but its Pod cannot be judged: that needs create pods, which the controller has", command.Lines(nil, w.fault.Next...)...)
	case slices.ContainsFunc(w.Chain, func(l evidence.Link) bool { return l.DependsOnUser && l.Name == w.fault.Culprit }):
		t.ID, t.Status, t.Summary = "", Unknown, "accepted, but its Pod cannot be judged: "+t.Culprit+" refuses it from you, and may take it from the controller"
	case w.fault.Kind == classify.QuotaExceeded && !needsQuota(o.Pods, strings.Contains(w.Message, "exceeded quota")):
		o.notes = append(o.notes, "quota "+t.Culprit+" would refuse one more Pod, but this apply needs none now")
		return nil
	case o.Pods.Wanted == 0:
		t.ID, t.Status, t.Summary = podsRefused, Warn, "accepted, and runs no Pods now; later ones would be refused: "+t.Summary
	default:
		t.ID, t.Summary = podsRefused, "accepted, but its Pods would not be: "+t.Summary
	}
	return t
}

// needsQuota reports whether a quota's refusal would hold the workload up.
// Room may come free by a CronJob's turn, or as old Pods go; a missing request or limit does not go away.
func needsQuota(pods *evidence.Pods, forRoom bool) bool {
	if forRoom {
		return pods.Added > 0 || pods.Rollout == evidence.CreateFirst && pods.Added == 0
	}
	return pods.Added > 0 || pods.Rollout != "" || pods.Scheduled && pods.Wanted > 0
}
