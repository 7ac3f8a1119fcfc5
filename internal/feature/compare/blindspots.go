package compare

import (
	"slices"
	"sync"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// StoppedBefore reports whether a run was stopped before a stage, so that it cannot clear it.
// It needs only the report, for monitor, which keeps no earlier run to judge again.
func StoppedBefore(report *diagnose.Report, id stage.ID) bool {
	cause := report.Cause
	stopped := cause != nil && cause.Status == diagnose.Fail && cause.Stage != stage.Aggregation && cause.Basis != diagnose.FromConfig
	unseen := slices.ContainsFunc(report.Rows(), func(row diagnose.Row) bool { return row.ID == id && row.Unseen() })
	return report.Incomplete || (stopped || report.Status == diagnose.Unknown) && unseen
}

// blindSpots tells whether the other run could have made a finding of the finder's.
// Apart from a few plain cases, it takes from the finder's evidence what the
// other run lacks, judges the rest, and looks whether the finding is still
// there. So it needs no list of what each check reads.
type blindSpots struct {
	finder, other  side
	withoutMetrics func() side
	// byProbes narrows the run without its metrics, and byMetrics the whole run.
	byProbes, byMetrics func() []narrowed
}

func newBlindSpots(finder, other side) blindSpots {
	b := blindSpots{finder: finder, other: other}
	b.withoutMetrics = sync.OnceValue(func() side {
		run := *finder.run
		run.Metrics = nil
		return judged(run)
	})
	b.byProbes = sync.OnceValue(func() []narrowed { return narrow(*b.withoutMetrics().run, other, probeCuts) })
	b.byMetrics = sync.OnceValue(func() []narrowed { return narrow(*finder.run, other, slices.Concat(metricCuts, probeCuts)) })
	return b
}

var (
	personalStages  = []stage.ID{stage.Client, stage.Authn, stage.FlowControl, stage.Authz}
	admissionStages = []stage.ID{stage.Mutating, stage.Validating}
)

// why completes "the other run ...", and is empty if that run would have found f.
func (b blindSpots) why(f diagnose.Finding) string {
	row, webhook := b.other.row(f.Stage), b.other.blamedWebhook(f)
	switch {
	case webhook != nil && !webhook.Exercised && f.Basis != diagnose.FromConfig:
		return "did not reach the webhook (" + webhook.Summary + ")"
	case row.Unseen() && !configWarning(f):
		return "did not see the stage (" + row.Summary + ")"
	case b.other.run.Cut != "":
		return "ended early"
	case slices.Contains(personalStages, f.Stage) && !sameUser(b.finder, b.other):
		return "was made as another user"
	case slices.Contains(admissionStages, f.Stage) && webhook == nil && b.finder.run.Target.Namespace != b.other.run.Target.Namespace:
		return "examined another namespace"
	}
	if object := b.untriedObject(f); object != "" {
		return "did not take " + object + " that far"
	}
	steps := b.byMetrics
	if shows(b.withoutMetrics().report, f) {
		steps = b.byProbes
	}
	for _, step := range steps() {
		if !shows(step.report, f) {
			return step.lack
		}
	}
	return ""
}

// shows also accepts a fault of the stage whose culprit could only be guessed, as happens without metrics.
func shows(report *diagnose.Report, f diagnose.Finding) bool {
	return slices.ContainsFunc(report.Findings, func(found diagnose.Finding) bool {
		return sameFault(found, f) || found.Stage == f.Stage && found.Basis == diagnose.Inferred && !configWarning(f)
	})
}

// untriedObject names an object of the finder's manifest that met f, and that the other run did not take to f's stage.
func (b blindSpots) untriedObject(f diagnose.Finding) string {
	type key struct{ kind, namespace, name string }
	tried := map[key]bool{}
	for _, o := range b.other.report.Objects {
		stopped := o.Status == diagnose.Unknown || o.Status == diagnose.Fail && o.Stage.Position() <= f.Stage.Position()
		tried[key{o.Kind, o.Namespace, o.Name}] = !stopped
	}
	for _, o := range b.finder.report.Objects {
		if o.Stage == f.Stage && o.Culprit == f.Culprit && !tried[key{o.Kind, o.Namespace, o.Name}] {
			return o.Title()
		}
	}
	return ""
}
