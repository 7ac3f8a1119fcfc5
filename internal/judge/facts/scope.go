package facts

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/platform"
	"github.com/reqpath/kubectl-reqpath/internal/model/families"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Scope is what is being judged. Facts have one scope, and a check names all those in which it runs.
type Scope uint8

// The scopes.
const (
	// ThisRun is a live run: our own probes, what we read, and the metrics if we may read them.
	ThisRun Scope = 1 << iota
	// PastStep is one or more steps of a history, which has metrics and nothing else.
	PastStep
	// PastOutage is a part of a history in which scrapes failed.
	PastOutage
	// OtherClients is the scope of a check that judges traffic by its metrics, which a run and a step both have.
	OtherClients = ThisRun | PastStep
)

// Phrases are the parts of a sentence that depend on the scope: a history has no run, and no client but the others.
type Phrases struct {
	// During follows a count, and AtStart the value of a gauge. Delay follows a time from a histogram.
	During, AtStart, Delay string
	// Clients names whoever the metrics count, and Their stands before what those send.
	Clients, Their string
}

var (
	livePhrases = Phrases{
		During: " during the run", AtStart: " when the run began", Delay: " for other clients", Clients: "other clients", Their: "other clients' ",
	}
	pastPhrases = Phrases{Delay: " or more", Clients: "clients"}
)

// Past derives the facts of the parts of one history.
type Past struct {
	*evidence.History
	platform platform.Platform
}

// NewPast finds what all parts share.
func NewPast(history *evidence.History) Past { return Past{history, platform.OfHistory(history)} }

// Facts are those of a part, from what was counted in it and its length. The fields of a live run stay empty.
func (p Past) Facts(counted series.Set, length time.Duration) *Facts {
	f := &Facts{Scope: PastStep, Say: pastPhrases, Platform: p.platform, PastLength: length}
	f.Target.Flags = p.Flags
	f.useSettings(p.Settings)
	f.useCounts(counted)
	f.Measured = true
	f.SinceStart = counted.Where(func(s evidence.Series) bool { return families.IsGauge(s.Family) })
	return f
}

// Outage is a time in which scrapes failed or an apiserver restarted. It joins the breaks that overlap.
type Outage struct {
	Breaks     []evidence.Break
	Start, End time.Time
	// Failed counts the failed scrapes of the worst apiserver, and Hung those of them that timed out.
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
