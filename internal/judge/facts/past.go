package facts

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Outage is breaks in the scrapes that overlap.
type Outage struct {
	Breaks     []evidence.Break
	Start, End time.Time
	// Failed and Hung are the most that one apiserver had.
	Failed, Hung     int
	Lasts, Restarted bool
	// Total is true when no other apiserver answered meanwhile.
	Total bool
}

// Instances are the apiservers that it touched.
func (o Outage) Instances() (instances []string) {
	for _, b := range o.Breaks {
		instances = append(instances, b.Instance)
	}
	return instances
}

// OfPast derives the facts of a step of a history, as of a run that only watched.
func OfPast(settings evidence.Settings, counted series.Set, outage *Outage) *Facts {
	metrics := &evidence.Metrics{
		History: counted.Where(func(s evidence.Series) bool { return families.IsGauge(s.Family) }),
		Window:  &evidence.Interval{Series: counted},
	}
	f := New(&evidence.Run{Settings: settings, Metrics: metrics})
	f.Past, f.Outage = true, outage
	return f
}

// StageSeries selects the timer of a whole stage, and the counters of its errors.
func StageSeries(in series.Set, id stage.ID) (timed, errors series.Set) {
	switch id {
	case stage.Authn:
		return Filter(in, id), in.Of(evidence.AuthnAttempts).NotEnding("success")
	case stage.FlowControl:
		return Filter(in, id), in.Of(evidence.Throttled)
	case stage.Authz:
		return Filter(in, id), in.Of(evidence.AuthzAttempts).Ending("error")
	case stage.Mutating:
		return in.Of(evidence.AdmissionTime).In(evidence.Mutating), WebhookErrors(in).In(evidence.Mutating)
	case stage.Schema:
		return in.Of(evidence.ConversionTime), in.Of(evidence.ConversionTime).Ending("false")
	case stage.Validating:
		return in.Of(evidence.AdmissionTime).In(evidence.Validating), WebhookErrors(in).In(evidence.Validating)
	case stage.Encryption:
		return in.Of(evidence.TransformTime), in.Of(evidence.Transforms).NotEnding("OK")
	case stage.Etcd:
		return in.Of(evidence.EtcdTime).Doing("get", "create", "update", "delete"), in.Of(evidence.EtcdErrors)
	case stage.Audit:
		// Requests pass the audit filter even when auditing is off.
		if in.Of(evidence.AuditEvents).Count() > 0 {
			return Filter(in, id), in.Of(evidence.AuditErrors)
		}
	case stage.Watch:
		return in.Of(evidence.WatchDispatchTime), in.Of(evidence.WatchersDropped)
	}
	return nil, nil
}
