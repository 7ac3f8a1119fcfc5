package controllers

import (
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestNextRun(t *testing.T) {
	at := func(moment string) time.Time {
		parsed, _ := time.Parse("Jan 2 15:04 2006", moment+" 2026")
		return parsed
	}
	for _, c := range []struct{ name, schedule, zone, last, from, want string }{
		{"every five minutes", "*/5 * * * *", "", "Mar 2 12:05", "Mar 2 12:05", "Mar 2 12:10"},
		{"a zone of its own", "0 3 * * *", "Asia/Tokyo", "", "Mar 2 12:00", "Mar 2 18:00"},
		{"the last run shows the controller's zone", "0 3 * * *", "", "Mar 2 08:00", "Mar 2 08:00", "Mar 3 08:00"},
		{"with no run, a day must pass", "0 3 * * *", "", "", "Mar 2 02:00", "Mar 3 02:00"},
		{"a day that never comes", "0 0 30 2 *", "", "", "Mar 2 02:00", ""},
		{"no schedule", "TZ=UTC", "", "", "Mar 2 02:00", ""},
	} {
		if got := nextRun(c.schedule, c.zone, at(c.last), at(c.from)); !got.Equal(at(c.want)) {
			t.Errorf("%s: due at %s, want %q", c.name, got, c.want)
		}
	}
}

func TestLostRuns(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	daysAgo := func(n int) time.Time { return time.Date(2026, 3, 10-n, 3, 0, 0, 0, time.UTC) }
	for _, c := range []struct {
		name                                      string
		spec                                      fields
		changed, scheduled, succeeded, progressed time.Time
		want                                      evidence.HoldKind
	}{
		{"on time", fields{"startingDeadlineSeconds": int64(300)}, daysAgo(9), daysAgo(0), daysAgo(0), daysAgo(0), ""},
		{"late runs were skipped", fields{"startingDeadlineSeconds": int64(300)}, daysAgo(9), daysAgo(4), daysAgo(4), daysAgo(4), evidence.HoldDeadline},
		{"it never ran", fields{"startingDeadlineSeconds": int64(0)}, daysAgo(2), time.Time{}, time.Time{}, time.Time{}, evidence.HoldDeadline},
		{"it may still run", fields{"startingDeadlineSeconds": int64(86400)}, daysAgo(9), daysAgo(1), daysAgo(1), daysAgo(1), ""},
		{"it was resumed today", fields{"startingDeadlineSeconds": int64(300)}, now, daysAgo(4), daysAgo(4), daysAgo(4), ""},
		{"a long Job has just ended", fields{"startingDeadlineSeconds": int64(300)}, daysAgo(9), daysAgo(4), now, now, ""},
		{"each run replaces the last", fields{"concurrencyPolicy": "Replace"}, daysAgo(9), daysAgo(0), daysAgo(5), daysAgo(0), evidence.HoldReplace},
		{"one run was replaced", fields{"concurrencyPolicy": "Replace"}, daysAgo(9), daysAgo(0), daysAgo(2), daysAgo(0), ""},
	} {
		c.spec["schedule"], c.spec["timeZone"] = "0 3 * * *", "UTC"
		status := fields{"lastScheduleTime": c.scheduled.Format(time.RFC3339), "lastSuccessfulTime": c.succeeded.Format(time.RFC3339)}
		o := fields{"spec": map[string]any(c.spec), "status": map[string]any(status)}
		var got evidence.HoldKind
		for _, hold := range lostRuns(evidence.LiveObject{Changed: c.changed, Progressed: c.progressed}, o, now) {
			got += hold.Kind
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
