package cli

import (
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

func TestOnsetIsNotThatOfAnEarlierIncident(t *testing.T) {
	now, cause := time.Unix(1e9, 0), diagnose.Finding{Stage: "etcd", Culprit: "etcd"}
	ago := func(minutes time.Duration) time.Time { return now.Add(-minutes * time.Minute) }
	for name, c := range map[string]struct {
		end, lastCall time.Time
		matches       bool
	}{
		"it lasts":              {time.Time{}, now, true},
		"no call since":         {ago(3), ago(3), true},
		"calls went well since": {ago(3), ago(1), false},
		"it ended long ago":     {ago(20), ago(20), false},
	} {
		episode := diagnose.Episode{Start: ago(30), End: c.end, Finding: cause, Latency: []diagnose.LatencyPoint{{Time: c.lastCall}}}
		began, _ := onsetOf(cause, &diagnose.History{Range: diagnose.RangeFacts{Until: now}, Episodes: []diagnose.Episode{episode}})
		if began.Equal(episode.Start) != c.matches {
			t.Errorf("%s: it began at %s", name, began)
		}
	}
}
