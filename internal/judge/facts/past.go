package facts

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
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
		SinceStart: counted.Where(func(s evidence.Series) bool { return families.IsGauge(s.Family) }),
		Window:     []evidence.Interval{{Series: counted}},
	}
	f := New(&evidence.Run{Settings: settings, Metrics: metrics})
	f.Past, f.Outage = true, outage
	return f
}
