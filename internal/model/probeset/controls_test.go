package probeset

import (
	"net/http"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestOverloaded(t *testing.T) {
	try := func(kind evidence.ProbeKind, took time.Duration) evidence.Probe {
		return evidence.Probe{Kind: kind, Exchange: evidence.Exchange{Code: http.StatusOK, Elapsed: took, FromAPIServer: true}}
	}
	slowRead, quickRead := try(evidence.ProbeCachedRead, 2*time.Second), try(evidence.ProbeCachedRead, time.Millisecond)
	slowReview, quickReview := try(evidence.ProbeAuthorizers, 2*time.Second), try(evidence.ProbePermission, time.Millisecond)
	throttled := quickRead
	throttled.Code = http.StatusTooManyRequests
	for name, c := range map[string]struct {
		probes []evidence.Probe
		want   bool
	}{
		"nothing sent":                   {nil, false},
		"every cached read is slow":      {[]evidence.Probe{slowRead, slowRead, quickReview}, true},
		"cached reads get 429":           {[]evidence.Probe{throttled, slowRead}, true},
		"a later cached read is quick":   {[]evidence.Probe{slowRead, quickRead}, false},
		"an earlier one was quick":       {[]evidence.Probe{quickRead, slowRead}, false},
		"every review is slow":           {[]evidence.Probe{quickRead, slowReview}, true},
		"RBAC answers one review itself": {[]evidence.Probe{quickRead, slowReview, quickReview}, false},
		"only dry runs are slow":         {[]evidence.Probe{quickRead, try(evidence.ProbeCreate, time.Minute)}, false},
	} {
		if got := Overloaded(c.probes, time.Second); got != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
