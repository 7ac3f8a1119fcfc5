package attribution

import (
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/probeset"
	"github.com/reqpath/kubectl-reqpath/internal/model/series"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// unbounded is longer than any run, and small enough to be added up.
const unbounded = 1000 * time.Hour

// observation is what the tries at one probe say about the sum of the components on its path.
type observation struct {
	*facts.Attempts
	path probeset.Path
	// took is the time to share out, and atLeast is as much of it as faults must account for.
	took, atLeast time.Duration
	// steady bounds the faults that hit every request, and intermittent each one that hits only some.
	steady, intermittent time.Duration
	// spread is by how much the tries differ, if that is more than noise. No intermittent fault is longer than some spread on its path.
	spread time.Duration
	// unrepeatable marks a request whose delay a cache hides afterwards.
	unrepeatable bool
	// auxiliary observations take part in the search, and get no shares of their own.
	auxiliary bool
}

// observeTimes turns a run into observations of time.
func observeTimes(f *facts.Facts) (all []*observation) {
	for _, a := range f.Probed {
		if isTimed(f, a) {
			all = append(all, observeTime(f, a))
		}
	}
	return slices.Concat(all, firstRequest(f), firstReadiness(f), endsOfAnswers(f))
}

// isTimed picks the probes whose time says something about their path.
func isTimed(f *facts.Facts, a *facts.Attempts) bool {
	switch {
	case a.Kind == evidence.ProbeList || a.Fault.Kind == classify.ServiceAccountMissing:
		// A list may wait for the watch cache, and the ServiceAccount plugin searches before it refuses.
		return false
	case a.Kind == evidence.ProbeAuthorizers:
		// RBAC may answer one review before a webhook is asked, so only the slowest is sure to have asked them all.
		slower := func(other *facts.Attempts) bool { return other.OK() && other.Took > a.Took+f.WarnAfter }
		return (a.OK() || a.Pending) && !slices.ContainsFunc(f.All(a.Kind), slower)
	case a.Failed():
		return a.Fault.Webhook || a.Code == http.StatusGatewayTimeout
	default:
		return a.Has(probeset.TestsPath|probeset.Repeated|probeset.Baseline|probeset.Stores|probeset.DryRun) && (a.Answered() || a.Pending)
	}
}

func observeTime(f *facts.Facts, a *facts.Attempts) *observation {
	o := &observation{Attempts: a, path: pathTaken(f, a), took: a.Took, steady: a.Took, intermittent: unbounded}
	if a.Pending {
		o.steady = unbounded
	}
	o.boundBy(triesOf(f, a), tolerance(f, a.Took))
	if sample := sampleOf(f, a); sample != nil && a.Took-sample.Took >= tolerance(f, a.Took) {
		// A twin passes nothing that its sample does not, so what delayed it comes and goes.
		o.spread = max(o.spread, a.Took-sample.Took)
	}
	if a.Failed() {
		o.steady, o.intermittent = unbounded, unbounded
	}
	if isWarm(f, a) {
		o.path = withWarmCaches(o.path)
	}
	if isConfirmed(f, a) && !slowByNature(f, a) {
		o.atLeast = max(a.Took-tolerance(f, a.Took), 0)
	}
	return o
}

// sampleOf is the accepted dry run whose twin a is, or nil.
func sampleOf(f *facts.Facts, a *facts.Attempts) *facts.Attempts {
	for _, sample := range f.Probed {
		if a.Has(probeset.EndsAfterMutation) && sample.Subject == a.Subject && sample.Has(probeset.DryRun) && sample.OK() {
			return sample
		}
	}
	return nil
}

// triesOf lists the times of the tries that went the same way, or got no answer. A first try may have filled caches, and is left out where there are many.
func triesOf(f *facts.Facts, a *facts.Attempts) (took []time.Duration) {
	for i, p := range a.Tries {
		coldStart := i == 0 && len(a.Tries) > probeset.ManyOccasions
		switch {
		case p.Pending && (a.Pending || f.Net(p) > a.Took+f.SlowAfter):
			took = append(took, unbounded)
		case !p.Pending && !coldStart && (p.Code == a.Code || a.Pending && !probeset.Failed(p)):
			took = append(took, f.Net(p))
		}
	}
	return took
}

// boundBy sets the upper bounds from the tries. A few quick ones may have missed an intermittent fault by luck.
func (o *observation) boundBy(took []time.Duration, tolerance time.Duration) {
	if len(took) == 0 {
		return
	}
	quickest, slowest := slices.Min(took), slices.Max(took)
	if slowest-quickest >= max(tolerance, series.Slack(slowest)) {
		o.steady, o.spread = quickest, slowest-quickest
	}
	if len(took) >= probeset.ManyOccasions {
		o.intermittent = slowest
	}
}

// tolerance is as much of a delay as noise may account for. It is the only place where noise enters the model.
func tolerance(f *facts.Facts, took time.Duration) time.Duration {
	// Two measurements of one delay differ by up to a quarter, and of a long one by less.
	measuring := min(series.Slack(took), f.SlowAfter/2+took/16)
	// A request and its answer may each meet a stall. Over a long link, requests also queue behind each other.
	path := 2 * f.Controls.Noise
	if f.RoundTrip >= facts.Noticeable {
		path = max(path, 3*f.RoundTrip)
	}
	return max(f.WarnAfter, measuring, min(path, f.SlowAfter-series.Slack(f.SlowAfter)))
}

// pathTaken shortens the path of a request that was refused on the way, or passed on to another server.
func pathTaken(f *facts.Facts, a *facts.Attempts) probeset.Path {
	path := probeset.PathOf(a.Kind)
	if f.IsAggregated(a) {
		return probeset.Filters.With(probeset.Path{probeset.Backend: {Min: 1, Max: 1}})
	}
	expected := a.Code == http.StatusConflict || a.Code == http.StatusNotFound && !isWrite(a) ||
		a.Code == http.StatusUnprocessableEntity && a.Has(probeset.EndsAfterMutation)
	if a.OK() || a.Pending || expected || probeset.RefusedAsMeant(a.Probe) {
		return path
	}
	stopped := f.StoppedAt(a)
	if stopped == stage.Authz {
		return probeset.Filters
	}
	for part, passes := range path {
		if !part.IsFilter() {
			passes.Min = 0
			path[part] = passes
		}
	}
	if stopped == stage.Mutating || stopped == stage.Schema {
		delete(path, probeset.Validation)
	}
	if stopped == stage.Validating && path[probeset.Mutation].Max > 0 {
		path[probeset.Mutation] = probeset.Passes{Min: 1, Max: 1}
	}
	return path
}

// isWarm reports a probe that was as slow again after its caches were filled. Behind a gateway each apiserver has caches of its own.
func isWarm(f *facts.Facts, a *facts.Attempts) bool {
	asSlow := facts.Where(a.Tries, func(p evidence.Probe) bool { return f.Net(p) >= a.Took-series.Slack(a.Took) })
	if f.Controls.Gateway {
		return len(asSlow) > probeset.ManyOccasions
	}
	// A canary's write follows its own dry run.
	return a.Kind == evidence.ProbeWrite || probeset.Occasions(asSlow) > 1 && (a.Affected == 0 || a.Affected > 2)
}

func withWarmCaches(path probeset.Path) probeset.Path {
	warm := probeset.Path{}
	for part, passes := range path {
		warm[part] = probeset.Passes{Min: passes.Min, Max: passes.Max}
	}
	return warm
}

// isConfirmed reports a delay that no stall explains. A canary's writes are not repeated, so they must confirm each other.
func isConfirmed(f *facts.Facts, a *facts.Attempts) bool {
	switch {
	case a.Kind == evidence.ProbeControl:
		// Controls are sent when something else is slow, so only many of them are a fair sample.
		return a.Confirmed && !a.Pending && probeset.Occasions(a.Tries) >= probeset.ManyOccasions
	case a.Pending && f.Controls.HungBeside(a.Probe) && !a.Has(probeset.FiltersOnly) && f.Find(evidence.ProbeReady).ReadEtcd():
		// It may never have passed the filters. /readyz, which waits in no queue, did reach etcd.
		return false
	case a.Pending || len(a.Tries) > 1 || a.Has(probeset.Repeated|probeset.OfManifest):
		return a.Confirmed
	}
	var asSlow []evidence.Probe
	for _, other := range f.Probed {
		if !other.Has(probeset.Repeated) && isObjectWrite(other) && other.Resource() == a.Resource() && Mostly(other.Took, a.Took) {
			asSlow = append(asSlow, other.Tries...)
		}
	}
	return len(asSlow) > 1 && f.RepresentedBy(a.Probe, asSlow).Confirmed
}

// The apiserver holds back creates for this long while their CRD is a few seconds old.
const newCRDPause = 2 * time.Second

// slowByNature reports a write that no fault need explain. The twin of a large object is large too, though its answer is short.
func slowByNature(f *facts.Facts, a *facts.Attempts) bool {
	large := func(other *facts.Attempts) bool { return other.Subject == a.Subject && other.Bytes >= largeObject }
	ofNewCRD := a.Kind == evidence.ProbeCoverage && !a.KnownValid && a.Method == http.MethodPost && near(a.Took, newCRDPause)
	return ofNewCRD || a.Took >= f.WarnAfter && isWrite(a) && slices.ContainsFunc(f.Probed, large)
}

// near reports a wait within a tenth of a known one.
func near(took, known time.Duration) bool { return (took - known).Abs() < known/10 }

func times(d time.Duration, n float64) time.Duration {
	return time.Duration(math.Min(float64(d)*n, float64(unbounded)))
}
