// Package repeat holds what gathering and judging must agree on about repeated probes.
package repeat

import (
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Resampled are the kinds that get many tries once one has gone wrong. Samples come first, since their webhooks are on the usual path.
var Resampled = []evidence.ProbeKind{
	evidence.ProbeCreate, evidence.ProbeInvalid, evidence.ProbeUpdate, evidence.ProbeStale, evidence.ProbeCoverage, evidence.ProbeUncachedRead,
}

// LongWait reports a wait too long to sit through again. It convicts once an error or another probe confirms it.
func LongWait(took, slowAfter time.Duration) bool { return took >= 5*slowAfter }
