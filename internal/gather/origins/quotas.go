package origins

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/reqpath/kubectl-reqpath/internal/gather/sender"
	"github.com/reqpath/kubectl-reqpath/internal/gather/session"
	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var quotas = corev1.SchemeGroupVersion.WithResource("resourcequotas")

// Quotas notes those of the namespace that have no room, with only the resources that are used up.
func Quotas(ctx context.Context, s *session.Session) {
	p := sender.Lookup(apiclient.List(quotas, s.Namespace).Cached())
	p.Patience = s.Patience(session.AnswerWait)
	found, _ := apiclient.Decode[corev1.ResourceQuotaList](s.Send(ctx, p))
	for _, q := range found.Items {
		full := evidence.Quota{Namespace: q.Namespace, Name: q.Name, Hard: corev1.ResourceList{}, Used: corev1.ResourceList{}}
		for name, hard := range q.Status.Hard {
			// A limit of 0 forbids something on purpose, as does a limit on quotas themselves.
			if used := q.Status.Used[name]; !used.IsZero() && used.Cmp(hard) >= 0 && !strings.HasSuffix(string(name), quotas.Resource) {
				full.Hard[name], full.Used[name] = hard, used
			}
		}
		if len(full.Hard) > 0 {
			s.Note(func(run *evidence.Run) { run.FullQuotas = append(run.FullQuotas, full) })
		}
	}
}

// shortage is a quota that lacks room in some resources, and the Pod that it refused, if any.
type shortage struct {
	namespace, quota string
	hard             corev1.ResourceList
	refused          *corev1.Pod
}

func shortages(s *session.Session) (found []shortage) {
	add := func(next shortage) {
		same := func(other shortage) bool { return other.namespace == next.namespace && other.quota == next.quota }
		if at := slices.IndexFunc(found, same); at >= 0 {
			maps.Copy(found[at].hard, next.hard)
		} else {
			found = append(found, next)
		}
	}
	// The user's own Pods say more than our sample does.
	for _, ofSample := range []bool{false, true} {
		for _, p := range s.Sent() {
			fault := probeset.FaultOf(p.Probe)
			if fault.Kind != classify.QuotaExceeded || p.Access.Resource != "pods" || (p.Kind == evidence.ProbeCreate) != ofSample {
				continue
			}
			var pod corev1.Pod
			if json.Unmarshal(p.Request.Body, &pod) == nil {
				add(shortage{p.Request.Attributes().Namespace, fault.Culprit, limitsIn(p.Message), &pod})
			}
		}
	}
	for _, stop := range overdueStops(s.Seen()) {
		if fault, _ := classify.Message(stop.Says); fault.Kind == classify.QuotaExceeded {
			add(shortage{namespace: stop.At().Namespace, quota: fault.Culprit, hard: limitsIn(stop.Says)})
		}
	}
	for _, q := range s.Seen().FullQuotas {
		add(shortage{namespace: q.Namespace, quota: q.Name, hard: q.Hard.DeepCopy()})
	}
	return found
}

// limitsIn reads the end of a quota's refusal: "limited: limits.cpu=2,limits.memory=4Gi".
func limitsIn(message string) corev1.ResourceList {
	hard := corev1.ResourceList{}
	_, limits, _ := strings.Cut(message, "limited: ")
	for pair := range strings.SplitSeq(limits, ",") {
		name, amount, _ := strings.Cut(pair, "=")
		if quantity, err := resource.ParseQuantity(amount); err == nil {
			hard[corev1.ResourceName(name)] = quantity
		}
	}
	return hard
}

func traceQuotas(ctx context.Context, s *session.Session) {
	session.Each(first(shortages(s), mostTraced), func(short shortage) {
		var pods []corev1.Pod
		podsRead := false
		for _, limitRange := range list[corev1.LimitRange](ctx, s, corev1.SchemeGroupVersion.WithResource("limitranges"), short.namespace) {
			for _, name := range slices.Sorted(maps.Keys(short.hard)) {
				d := defaultOf(limitRange, name)
				if d.amount.IsZero() {
					continue
				}
				if !podsRead {
					request := apiclient.List(session.Pods, short.namespace).With("limit", podsCounted)
					pods, podsRead = session.Lookup[corev1.PodList](ctx, s, request).Items, true
				}
				if found, matters := d.share(short, name, pods); matters {
					found.LimitRange = limitRange.Name
					s.Note(func(run *evidence.Run) { run.Origins.Defaults = append(run.Origins.Defaults, found) })
				}
			}
		}
	})
}

const podsCounted = "500"

// containerDefault is what a LimitRange gives a container that sets no limit, or no request, for a resource.
type containerDefault struct {
	resource corev1.ResourceName
	isLimit  bool
	amount   resource.Quantity
}

// defaultOf takes a resource as a quota names it: "limits.cpu", "requests.cpu" or "cpu".
func defaultOf(limitRange corev1.LimitRange, name corev1.ResourceName) containerDefault {
	bare, isLimit := strings.CutPrefix(string(name), "limits.")
	d := containerDefault{resource: corev1.ResourceName(strings.TrimPrefix(bare, "requests.")), isLimit: isLimit}
	for _, item := range limitRange.Spec.Limits {
		if item.Type != corev1.LimitTypeContainer {
			continue
		}
		if d.amount = item.DefaultRequest[d.resource]; isLimit {
			d.amount = item.Default[d.resource]
		}
	}
	return d
}

// share matters if the default is what a refused Pod asks for, or takes half of the quota.
func (d containerDefault) share(short shortage, name corev1.ResourceName, pods []corev1.Pod) (found evidence.QuotaDefault, matters bool) {
	hard := short.hard[name]
	found = evidence.QuotaDefault{Namespace: short.namespace, Quota: short.quota, Resource: string(name), Default: d.amount.String(), Hard: hard.String()}
	var taken resource.Quantity
	for _, pod := range pods {
		for _, c := range pod.Spec.Containers {
			ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
			if !ended && d.wasGivenTo(pod, c) {
				taken.Add(d.amountIn(c))
				found.Containers++
			}
		}
	}
	found.Taken = taken.String()
	found.OfRefusedPod = short.refused != nil && slices.ContainsFunc(short.refused.Spec.Containers, d.wouldGoTo)
	half := hard.AsApproximateFloat64() / 2
	large := found.OfRefusedPod && d.amount.AsApproximateFloat64() >= half
	return found, large || found.Containers > 0 && taken.AsApproximateFloat64() >= half
}

func (d containerDefault) amountIn(c corev1.Container) resource.Quantity {
	if d.isLimit {
		return c.Resources.Limits[d.resource]
	}
	return c.Resources.Requests[d.resource]
}

// wouldGoTo allows for a request being copied from the container's own limit, before admission.
func (d containerDefault) wouldGoTo(c corev1.Container) bool {
	_, hasLimit := c.Resources.Limits[d.resource]
	_, hasRequest := c.Resources.Requests[d.resource]
	return !hasLimit && (d.isLimit || !hasRequest)
}

// wasGivenTo reads the plugin's own note: "LimitRanger plugin set: cpu, memory request for container web; cpu limit for container web".
func (d containerDefault) wasGivenTo(pod corev1.Pod, c corev1.Container) bool {
	ending := " request for container " + c.Name
	if d.isLimit {
		ending = " limit for container " + c.Name
	}
	for part := range strings.SplitSeq(pod.Annotations["kubernetes.io/limit-ranger"], ";") {
		if resources, found := strings.CutSuffix(part, ending); found && strings.Contains(resources, string(d.resource)) {
			return true
		}
	}
	return false
}
