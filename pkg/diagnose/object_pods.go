package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/internal/classify"
	"github.com/reqpath/kubectl-reqpath/internal/stage"
	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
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
		return untold(stage.Authz, "accepted, but its Pod cannot be judged: that needs create pods, which the controller has", w.fault.Next...)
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

// addUpQuotas charges what the input creates, in order, since a dry run checks one object and one Pod at a time.
func (v *view) addUpQuotas(in input) {
	for _, quota := range v.Manifest.Quotas {
		if own := in.find("ResourceQuota", quota.Namespace, quota.Name); own != nil && own.Alters {
			continue
		}
		l := ledger{Quota: quota, spent: corev1.ResourceList{}}
		objects := slices.DeleteFunc(slices.Clone(v.objects), func(o *object) bool {
			return o.Namespace != quota.Namespace || o.trouble != nil || in.find(o.Kind, o.Namespace, o.Name) != o
		})
		// Controllers retry, so room that any workload gives up serves all the others.
		for _, o := range objects {
			if o.Pods != nil && o.Pods.Added < 0 {
				l.charge(o.Pods.Usage, o.Pods.Added)
			}
		}
		for _, o := range objects {
			o.trouble = l.admit(o)
		}
	}
}

// ledger is a quota, and what the input has taken of it so far.
type ledger struct {
	evidence.Quota
	spent corev1.ResourceList
}

func (l ledger) admit(o *object) *trouble {
	if o.Write != nil {
		if t := l.charge(o.Write.Usage, 1); t != nil {
			t.Summary, t.Next = "ResourceQuota "+l.Name+" has no room for it after the objects before it", []string{o.kubectl("describe", "resourcequota", l.Name)}
			return t
		}
	}
	if o.Pods == nil || o.Pods.Added <= 0 {
		return nil
	}
	t := l.charge(o.Pods.Usage, o.Pods.Added)
	if t != nil {
		t.ID, t.Next = podsRefused, []string{o.kubectl("describe", "resourcequota", l.Name)}
		t.Summary = fmt.Sprintf("accepted, but ResourceQuota %s has no room for the %s that it adds", l.Name, text.Count(o.Pods.Added, "Pod"))
	}
	return t
}

// charge takes usage count times, or nothing if some of it does not fit.
func (l ledger) charge(usage corev1.ResourceList, count int) *trouble {
	after := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(l.Hard)) {
		need, hard := usage[name].DeepCopy(), l.Hard[name]
		need.Mul(int64(count))
		after[name] = sum(l.spent[name], need)
		if total := sum(l.Used[name], after[name]); need.Sign() > 0 && total.Cmp(hard) > 0 {
			t := refusal(stage.Validating, l.Name, "")
			t.Basis, t.Evidence = Inferred, []string{fmt.Sprintf("%s: %s needed, %s in use, %s taken by earlier objects, limit %s",
				name, &need, new(l.Used[name]), new(l.spent[name]), &hard)}
			return t
		}
	}
	maps.Copy(l.spent, after)
	return nil
}

func sum(a, b resource.Quantity) resource.Quantity {
	total := a.DeepCopy()
	total.Add(b)
	return total
}
