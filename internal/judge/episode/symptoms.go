package episode

import (
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// foldSymptoms puts each episode that another explains under that one. They come, and stay, worst first.
func (f finder) foldSymptoms(episodes []Episode) (origins []Episode) {
	parents := map[int]int{}
	root := func(i int) int {
		for parent, has := parents[i]; has; parent, has = parents[i] {
			i = parent
		}
		return i
	}
	// From the mildest, so that of two that explain each other the worse one remains.
	for i, e := range slices.Backward(episodes) {
		var candidates []int
		for j, origin := range episodes {
			if root(j) != i && f.accompanies(e, origin) && f.explains(origin, e) {
				candidates = append(candidates, j)
			}
		}
		if len(candidates) > 0 {
			// A fault that was there at the time comes before a worse one that had just ended.
			there := slices.IndexFunc(candidates, func(j int) bool { return episodes[j].Overlap(e.Span) > e.Length()/2 })
			parents[i] = candidates[max(there, 0)]
		}
	}
	for i, e := range episodes {
		if origin := root(i); origin != i {
			episodes[origin].Symptoms = append(append(episodes[origin].Symptoms, e), e.Symptoms...)
		}
	}
	for i, e := range episodes {
		if root(i) == i {
			origins = append(origins, e)
		}
	}
	return origins
}

// accompanies reports whether most of an episode lies within another.
func (f finder) accompanies(e, origin Episode) bool {
	shared := origin.Widened(f.slack(e, origin)).Overlap(e.Span)
	// A long step may hold a short symptom anywhere.
	return shared > 0 && shared >= (e.Length()-e.Within)/2
}

// slack is how far the edges of two episodes may differ though they are one incident's.
func (f finder) slack(a, b Episode) time.Duration {
	return max(slackScrapes*f.ScrapeInterval, a.Within, b.Within)
}

// A scrape passes these stages like any request, and /metrics then asks etcd for its size.
var scrapePath = []stage.ID{stage.Authn, stage.FlowControl, stage.Authz, stage.Etcd}

// explains reports whether e is a symptom of origin, given that they overlap.
func (f finder) explains(origin, e Episode) bool {
	cause, effect := origin.Finding, e.Finding
	milder := finding.Worse(effect.Status, cause.Status)
	switch {
	case cause.Subject() == effect.Subject():
		return !milder && !e.OfOutage
	case !f.beganFirst(origin, e) || !passesThrough(origin, e):
		return false
	case cause.Unplaced() && (milder || !effect.Unplaced() && effect.IsFault()):
		return false
	case e.OfOutage:
		return effect.Unplaced() && cause.IsFault() && !cause.Unplaced() && slices.Contains(scrapePath, cause.Stage)
	case effect.Unplaced() && !origin.OfOutage:
		// Any fault can make whole requests fail or be slow. But one that may have been there for weeks explains them only if both began together.
		standing := cause.SparesMostRequests() || origin.BeganEarlier && origin.Lasts && milder
		return cause.Status != finding.Warn && (!standing || e.Start.Sub(origin.Start).Abs() <= f.slack(e, origin))
	default:
		return cause.CanCause(effect, e.follows)
	}
}

// originOf is the place of the first fault with a path to one step's finding, or -1. One that ended a scrape earlier comes second.
func (f finder) originOf(h hit, origins []Episode) int {
	step := Episode{Span: SpanOf(h.Interval), Finding: h.found, Within: h.Elapsed, Instances: []string{h.Instance}, Counted: h.Series}
	for _, margin := range []time.Duration{0, f.ScrapeInterval} {
		at := slices.IndexFunc(origins, func(origin Episode) bool {
			meets := origin.Widened(margin).Overlap(step.Span) > step.Length()/2
			return meets && origin.Finding.IsFault() && !origin.Finding.SparesMostRequests() && f.beganFirst(origin, step) && passesThrough(origin, step)
		})
		if at >= 0 {
			return at
		}
	}
	return -1
}

// beganFirst also wants origin to be there still. It allows for the length of a step, within which the order is not known.
func (f finder) beganFirst(origin, e Episode) bool {
	step := max(f.ScrapeInterval, origin.Within, e.Within)
	return origin.Start.Before(e.End) && origin.Start.Sub(e.Start) <= step && e.Start.Sub(origin.End) <= step
}
