package top

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/clientload"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func targetOf(labels evidence.Labels) Target {
	resource, group, _ := strings.Cut(labels.Resource, ".")
	verb := clientload.Verb(labels.Operation)
	return Target{Verb: verb, Group: group, Resource: resource, Subresource: labels.Name}
}

// staysOpen requests last as long as their client likes, so their duration is no work.
func (t Target) staysOpen() bool {
	streams := []string{"log", "exec", "attach", "portforward", "proxy"}
	return t.Verb == "watch" || t.Verb == "connect" || slices.Contains(streams, t.Subresource)
}

// perSecond divides each apiserver's counts by its own interval, so that they can be added up.
func perSecond(intervals []evidence.Interval) (rates series.Set) {
	for _, interval := range intervals {
		for _, s := range interval.Series {
			if seconds := interval.Elapsed.Seconds(); seconds > 0 {
				rates = append(rates, evidence.Series{Labels: s.Labels, Value: s.Value / seconds, Sum: s.Sum / seconds})
			}
		}
	}
	return rates
}

// resources puts the verb and resource that take the most time first.
func resources(intervals []evidence.Interval) []Resource {
	rates, span := perSecond(intervals), longest(intervals).Seconds()
	rows, byResource := map[Target]Resource{}, map[string]series.Set{}
	for _, s := range rates {
		target := targetOf(s.Labels)
		byResource[target.Resource] = append(byResource[target.Resource], s)
		if s.Family == evidence.WatchEvents {
			target.Verb = "watch"
		}
		row := rows[target]
		switch s.Family {
		case evidence.Served:
			row.RequestsPerSecond += s.Value
			if !target.staysOpen() {
				row.Seconds += s.Sum * span
			}
		case evidence.Unsuccessful:
			row.ErrorsPerSecond += s.Value
		case evidence.ResponseBytes:
			if !target.staysOpen() {
				row.BytesPerSecond += s.Sum
			}
		case evidence.WatchEvents:
			row.EventsPerSecond += s.Value
		default:
			continue
		}
		row.Target = target
		rows[target] = row
	}
	ranked := []Resource{}
	for _, row := range rows {
		if row.Verb == "list" {
			row.addListWork(clientload.ListWorkOf(byResource[row.Resource], clientload.Resource(evidence.Access(row.Target))), span)
		}
		ranked = append(ranked, row.rounded())
	}
	slices.SortFunc(ranked, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(b.Seconds, a.Seconds), cmp.Compare(b.EventsPerSecond, a.EventsPerSecond), cmp.Compare(a.String(), b.String()))
	})
	return ranked
}

func (r *Resource) addListWork(rates clientload.ListWork, span float64) {
	r.ObjectsReadPerSecond, r.FromEtcd = rates.Fetched, rates.ReachesEtcd()
	r.ReadPerReturned = rates.Fetched * span / max(rates.Returned*span, 1)
}

func (r Resource) rounded() Resource {
	// A request that flow control turns away is never timed.
	r.RequestsPerSecond = max(r.RequestsPerSecond, r.ErrorsPerSecond)
	for _, figure := range []*float64{
		&r.RequestsPerSecond, &r.ErrorsPerSecond, &r.Seconds, &r.BytesPerSecond,
		&r.ObjectsReadPerSecond, &r.ReadPerReturned, &r.EventsPerSecond,
	} {
		*figure = round(*figure)
	}
	return r
}

// deprecated puts first the APIs whose removal is planned, the soonest at the top.
func deprecated(load *evidence.Load) []Deprecated {
	distinct := map[evidence.Labels]bool{}
	for _, s := range load.Deprecated {
		distinct[s.Labels] = true
	}
	apis := []Deprecated{}
	for labels := range maps.Keys(distinct) {
		t := targetOf(labels)
		var callers []string
		for _, a := range load.Activities {
			if a.Version == labels.Operation && clientload.Resource(a.Access) == labels.Resource && a.Access.Subresource == t.Subresource {
				callers = append(callers, a.User)
			}
		}
		apis = append(apis, Deprecated{t.Group, labels.Operation, t.Resource, t.Subresource, labels.Outcome, text.Distinct(callers)})
	}
	const afterEveryRelease = "9"
	slices.SortFunc(apis, func(a, b Deprecated) int {
		soonerFirst := cmp.Compare(cmp.Or(a.RemovedRelease, afterEveryRelease), cmp.Or(b.RemovedRelease, afterEveryRelease))
		return cmp.Or(soonerFirst, cmp.Compare(a.String(), b.String()))
	})
	return apis
}

// String is as in "batch/v1beta1 cronjobs".
func (d Deprecated) String() string {
	return strings.Trim(d.Group+"/"+d.Version+" "+d.Resource+"/"+d.Subresource, "/")
}
