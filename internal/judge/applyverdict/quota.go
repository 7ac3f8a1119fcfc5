package applyverdict

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// addUpQuotas charges what the input creates, in order, since a dry run checks one object and one Pod at a time.
func (j judge) addUpQuotas(all Objects) {
	for _, quota := range j.Manifest.Quotas {
		if own := j.find("ResourceQuota", quota.Namespace, quota.Name); own != nil && own.Alters {
			continue
		}
		l := ledger{Quota: quota, spent: corev1.ResourceList{}}
		objects := facts.Where(all, func(o *Object) bool {
			// A hook's Pods end, and a pruned revision makes room for the new one.
			passing := o.Part == evidence.PartHook || o.Part == evidence.PartStorage && j.prunes()
			return o.Namespace == quota.Namespace && o.Trouble == nil && !passing && j.find(o.Kind, o.Namespace, o.Name) == o
		})
		// Controllers retry, so room that any workload gives up serves all the others.
		for _, o := range objects {
			if o.Pods != nil && o.Pods.Added < 0 {
				l.charge(o.Pods.Usage, o.Pods.Added)
			}
		}
		for _, o := range objects {
			o.Trouble = l.admit(o)
		}
	}
}

// ledger is a quota, and what the input has taken of it so far.
type ledger struct {
	evidence.Quota
	spent corev1.ResourceList
}

func (l ledger) admit(o *Object) *Trouble {
	if o.Write != nil {
		if t := l.charge(o.Write.Usage, 1); t != nil {
			t.Summary = "ResourceQuota " + l.Name + " has no room for it after the objects before it"
			return t
		}
	}
	if o.Pods == nil || o.Pods.Added <= 0 {
		return nil
	}
	t := l.charge(o.Pods.Usage, o.Pods.Added)
	if t != nil {
		t.ID = PodsRefused
		t.Summary = fmt.Sprintf("accepted, but ResourceQuota %s has no room for the %s that it adds", l.Name, text.Count(o.Pods.Added, "Pod"))
	}
	return t
}

// charge takes usage count times, or nothing if some of it does not fit.
func (l ledger) charge(usage corev1.ResourceList, count int) *Trouble {
	after := corev1.ResourceList{}
	for _, name := range slices.Sorted(maps.Keys(l.Hard)) {
		need, hard := usage[name].DeepCopy(), l.Hard[name]
		need.Mul(int64(count))
		after[name] = sum(l.spent[name], need)
		if total := sum(l.Used[name], after[name]); need.Sign() > 0 && total.Cmp(hard) > 0 {
			t := refusal(stage.Validating, l.Name, "", command.Kubectl(l.Namespace, "describe resourcequota %s", l.Name))
			t.Basis, t.Evidence = finding.Inferred, []string{fmt.Sprintf("%s: %s needed, %s in use, %s taken by earlier objects, limit %s",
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

// needsQuota reports whether a quota's refusal would hold the workload up.
// Room may come free by a CronJob's turn, or as old Pods go; a missing request or limit does not go away.
func needsQuota(pods *evidence.Pods, forRoom bool) bool {
	if forRoom {
		return pods.Added > 0 || pods.Rollout == evidence.CreateFirst && pods.Added == 0
	}
	return pods.Added > 0 || pods.Rollout != "" || pods.Scheduled && pods.Wanted > 0
}
