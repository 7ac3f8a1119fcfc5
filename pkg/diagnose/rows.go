package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// sighting is what was seen of a stage apart from findings: proof that it works, or why there is none.
type sighting struct {
	works   bool
	summary string
}

func works(format string, args ...any) sighting { return sighting{true, fmt.Sprintf(format, args...)} }
func unseen(why string) sighting                { return sighting{false, why} }

const notReached = "not reached"

func (v *view) row(id stage.ID, findings []Finding) Row {
	row := Row{Number: id.Number(), ID: id, Status: Unknown}
	seen := v.sight(id)
	if row.Summary = seen.summary; seen.works {
		row.Status = OK
	}
	took, basis := v.stageTime(id)
	here := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Stage != id })
	for _, f := range here {
		if f.Basis == FromMetrics && f.took > took && v.grade(took) != v.grade(f.took) {
			took, basis = f.took, f.Basis
		}
	}
	if basis != "" && (seen.works || len(here) > 0) {
		row.Seconds, row.Basis = seconds(took), basis
	}
	if len(here) == 0 {
		return row
	}
	row.Status, row.Summary = Warn, here[0].brief
	for _, f := range here {
		if !f.Ignored && f.Status.severity() > row.Status.severity() {
			row.Status, row.Summary = f.Status, f.brief
		}
	}
	if origin := here[0].SymptomOf; origin != "" {
		row.Summary = "a symptom of " + origin
	} else if here[0].Ignored {
		row.Summary = "ignored: " + row.Summary
	} else if len(here) > 1 {
		row.Summary += fmt.Sprintf(" (+%d)", len(here)-1)
	}
	return row
}

// stageTime has no basis when nothing measured the stage.
func (v *view) stageTime(id stage.ID) (time.Duration, Basis) {
	s := v.longest(id)
	switch id {
	case stage.Client:
		if plugin := v.Credential.Plugin; plugin != nil {
			return plugin.Elapsed, FromProbe
		}
	case stage.Network:
		if took, _ := v.networkTime(); took > s.took {
			return took, FromProbe
		}
	case stage.TLS:
		if dials := v.dials(); len(dials) > 0 && dials[0].TLSVersion != "" {
			return v.handshakeTime(), FromProbe
		}
	case stage.Watch:
		if delay, resource := v.watchDelay(); resource != "" {
			return delay.Delay, FromProbe
		}
	}
	if s.probe != nil {
		return s.took, s.basis
	}
	timed := series{}
	if id == stage.Encryption {
		timed = v.during.of(evidence.TransformTime).doing("to_storage")
	}
	for _, filter := range filters {
		if filter.stage == id {
			timed = v.during.of(evidence.FilterTime).named(filter.name)
		}
	}
	if timed.count() == 0 {
		return 0, ""
	}
	return timed.histogram().mean(), FromMetrics
}

func (v *view) sight(id stage.ID) sighting {
	switch {
	case id == stage.Client:
		return v.sightClient()
	case id == stage.Network:
		return v.sightNetwork()
	case id == stage.TLS:
		return v.sightTLS()
	case !v.reached:
		return unseen(notReached)
	case v.Manifest != nil && slices.Contains(objectStages, id):
		return v.sightObjects(id)
	}
	return map[stage.ID]func() sighting{
		stage.Authn: v.sightAuthn, stage.FlowControl: v.sightFlowControl, stage.Authz: v.sightAuthz, stage.Aggregation: v.sightAggregation,
		stage.Mutating:   func() sighting { return v.sightAdmission(evidence.Mutating) },
		stage.Validating: func() sighting { return v.sightAdmission(evidence.Validating) },
		stage.Schema:     v.sightSchema, stage.Concurrency: v.sightConcurrency, stage.Encryption: v.sightEncryption,
		stage.Etcd: v.sightEtcd, stage.Audit: v.sightAudit, stage.Watch: v.sightWatch,
	}[id]()
}
