package monitor

import (
	"math"
	"slices"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	// Sightings and evidence are kept for this many cycles: half an hour at the usual interval.
	memoryCycles = 60
	// One run proves nothing, so two must agree before a finding begins, gets worse or ends.
	agreeing = 2
	// Faults that are cycles apart are no strays once there are this many, as in one run.
	recurring = 3
	// A finding that returns this soon after its end had not really ended. Nor had one that is recurring.
	relapseCycles = 3
	// A steady finding may be missed once in this many cycles. After a relapse, it must last as long to count as steady again.
	steadyCycles = 20
	// The first few marks may have come close together by luck, so their rate is taken as if this many quiet cycles lay among them.
	assumedQuiet = 5
	// A fault that comes at times ends when luck would explain its absence only this seldom, and no sooner than leastHold.
	chanceOfLuck, leastHold = 1e-4, 8
)

// sighting is what one cycle showed of a subject.
type sighting struct {
	// finding and run are from the best look that had it.
	finding diagnose.Finding
	run     *evidence.Run
	full    bool
	// firmLooks and faultLooks count the looks that found it firm, and a fault.
	firmLooks, faultLooks int
}

// mark is what is remembered of a sighting.
type mark struct {
	age                   int
	firmLooks, faultLooks int
	// constant is true when every try met the trouble.
	constant bool
	full     bool
}

// track follows one subject over the cycles.
type track struct {
	// age counts the cycles that could have shown it.
	age   int
	marks []mark

	// announced is nil before the finding begins and after it ends.
	announced *diagnose.Finding
	since     time.Time
	// cumulative is true when only the evidence of many cycles shows the finding.
	cumulative bool
	// ends are the ages at which it ended.
	ends     []int
	relapsed bool

	// proposed is what the last cycles showed in place of announced, and proposals how many of them in a row.
	proposed  diagnose.Finding
	proposals int
	easings   int
}

func (t *track) note(s sighting) {
	t.marks = append(t.marks, mark{t.age, s.firmLooks, s.faultLooks, s.firmLooks > 0 && !s.finding.Intermittent, s.full})
}

func (t *track) growOlder() {
	t.age++
	t.ends = slices.DeleteFunc(t.ends, func(age int) bool { return age <= t.age-memoryCycles })
	t.marks = slices.DeleteFunc(t.marks, func(m mark) bool { return m.age <= t.age-memoryCycles })
}

// markAt is the zero mark for a cycle that showed nothing.
func (t *track) markAt(age int) mark {
	if at := slices.IndexFunc(t.marks, func(m mark) bool { return m.age == age }); at >= 0 {
		return t.marks[at]
	}
	return mark{}
}

func (t *track) count(wanted func(mark) bool) (n int) {
	for _, m := range t.marks {
		if wanted(m) {
			n++
		}
	}
	return n
}

// confirms reports whether this cycle's sighting, which has been noted, is one too many for a stray.
func (t *track) confirms(s sighting) bool {
	before := t.markAt(t.age - 1)
	switch {
	case s.firmLooks == 0:
		return false
	case s.finding.Hazard:
		return s.firmLooks+before.firmLooks >= agreeing
	case isFault(s.finding):
		return s.faultLooks+before.faultLooks >= agreeing || t.count(func(m mark) bool { return m.faultLooks > 0 }) >= recurring
	default:
		// A moment's load makes true warnings, so these need two cycles. Only a light run sees the traffic between cycles.
		return before.firmLooks > 0 && (s.full || s.finding.Basis == diagnose.FromMetrics)
	}
}

func (t *track) begin(f diagnose.Finding, now time.Time) {
	t.announced, t.since, t.proposals = &f, now, 0
	t.relapsed = len(t.ends)+1 >= recurring || len(t.ends) > 0 && t.age-slices.Max(t.ends) <= relapseCycles
	// One stray long before says nothing of how a constant fault behaves.
	earlier := func(m mark) bool { return m.age < t.age-1 }
	if t.markAt(t.age).constant && t.count(earlier) == 1 {
		t.marks = slices.DeleteFunc(t.marks, earlier)
	}
}

func (t *track) end() { *t = track{age: t.age, ends: append(t.ends, t.age)} }

// differs reports a sighting that the announcement does not describe. A fault that comes at times can only get worse.
func (t *track) differs(f diagnose.Finding) bool {
	other := f.ID != t.announced.ID || f.Status != t.announced.Status || f.Stage != t.announced.Stage
	return firm(f) && other && (t.steady() || worse(f.Status, t.announced.Status))
}

// changes reports whether the announcement is to give way to f. Each easing doubles the wait for the next,
// so that a delay near a threshold settles on the worse side.
func (t *track) changes(f diagnose.Finding) bool {
	if !t.differs(f) {
		t.proposals = 0
		return false
	}
	if f.ID != t.proposed.ID || f.Status != t.proposed.Status {
		t.proposals = 0
	}
	t.proposed = f
	t.proposals++
	eases, needed := !worse(f.Status, t.announced.Status), agreeing
	if eases {
		needed = min(agreeing<<t.easings, memoryCycles)
	}
	if t.proposals < needed {
		return false
	}
	if eases && needed < memoryCycles {
		t.easings++
	}
	t.announced, t.proposals = &f, 0
	return true
}

// span is the number of cycles from the first mark to the last.
func (t *track) span() int {
	if len(t.marks) == 0 {
		return 0
	}
	return t.marks[len(t.marks)-1].age - t.marks[0].age + 1
}

// quiet is the number of cycles since the last mark.
func (t *track) quiet() int {
	if len(t.marks) == 0 {
		return memoryCycles
	}
	return t.age - t.marks[len(t.marks)-1].age
}

// steady reports a finding that is there all the time, so that its absence means something at once.
func (t *track) steady() bool {
	if t.announced.Hazard {
		return true
	}
	constant := t.count(func(m mark) bool { return m.constant })
	if constant == 0 || t.relapsed && t.span() < steadyCycles {
		return false
	}
	missed := t.span() - constant
	// A fault may begin and end in the middle of a cycle, which then shows it only at times.
	for _, edge := range []mark{t.marks[0], t.marks[len(t.marks)-1]} {
		if !edge.constant {
			missed--
		}
	}
	return missed <= t.span()/steadyCycles
}

// hold is how many quiet cycles end the finding.
func (t *track) hold() int {
	if t.steady() {
		return agreeing
	}
	rate := float64(max(len(t.marks), 1)) / float64(t.span()+assumedQuiet)
	return min(max(int(math.Ceil(math.Log(chanceOfLuck)/math.Log(1-rate))), leastHold), memoryCycles)
}
