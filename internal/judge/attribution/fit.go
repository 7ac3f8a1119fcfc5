package attribution

import (
	"slices"
	"time"
)

// mayAdd is the most that a fault may add to a request beyond what the timers show.
func (f fault) mayAdd(o *observation) time.Duration {
	l := f.legs[o]
	if l == nil || l.timed || f.intermittent && o.spread == 0 && !f.lucky {
		return 0
	}
	return times(f.high, f.mostPasses(l)) + f.variation()
}

// variation is how much more than usual a steady fault may add to one request.
func (f fault) variation() time.Duration {
	if !f.varies || f.intermittent {
		return 0
	}
	return f.component.intermittent
}

// mostPasses leaves out those of cold caches for an intermittent fault, which would need luck twice.
// But a cache stays cold for as long as the read that would fill it hangs.
func (f fault) mostPasses(l *leg) float64 {
	if f.intermittent && !l.on.Pending {
		return l.Max
	}
	return l.most()
}

// fit narrows each fault's delay by the others', until nothing changes. It returns nil if the set fits.
// Otherwise it returns the observations of which at least one needs another fault.
func (s search) fit(set faultSet) (unexplained []*observation) {
	for range maxRounds {
		before := slices.Clone(set)
		for _, o := range s.slow {
			if set.mayAdd(o, nil).total() < s.intervals[o].atLeast {
				return append(unexplained, o)
			}
			if s.raiseLows(set, o) && !slices.Contains(unexplained, o) {
				unexplained = append(unexplained, o)
			}
		}
		if !s.lowerHighs(set) {
			return append(unexplained, s.slow[0])
		}
		if slices.EqualFunc(set, before, func(a, b fault) bool { return a.low == b.low && a.high == b.high }) {
			break
		}
	}
	return nil
}

func (set faultSet) mayAdd(o *observation, except *fault) (most sum) {
	for i := range set {
		if &set[i] != except {
			most.add(set[i].component, set[i].mayAdd(o))
		}
	}
	return most
}

// raiseLows gives each fault what the others cannot account for, and reports whether that was more than it had.
func (s search) raiseLows(set faultSet, o *observation) (raised bool) {
	atLeast := s.intervals[o].atLeast
	for i := range set {
		f := &set[i]
		others := set.mayAdd(o, f)
		if f.mayAdd(o) == 0 || others.total() >= atLeast {
			continue
		}
		if low := times(atLeast-others.besides(f.component)-f.variation(), 1/f.mostPasses(f.legs[o])); low > f.low {
			f.low, raised = low, true
		}
	}
	return raised
}

// lowerHighs leaves each fault what the steady ones leave of each request, and reports whether all still have room.
func (s search) lowerHighs(set faultSet) bool {
	for i := range set {
		f := &set[i]
		for _, l := range f.legs {
			if l.Min == 0 {
				continue
			}
			var others sum
			for j, other := range set {
				if passes := other.legs[l.on]; j != i && passes != nil && !other.intermittent {
					others.add(other.component, times(other.low, passes.Min))
				}
			}
			room := s.intervals[l.on].steady
			if f.intermittent {
				room = s.intervals[l.on].intermittent
			}
			// What its own timer shows of the request is this fault too.
			room += l.measured.least
			f.high = min(f.high, times(room-others.besides(f.component), 1/l.Min))
		}
		if f.high < f.low {
			return false
		}
	}
	return true
}
