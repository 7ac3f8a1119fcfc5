package controllers

import (
	"testing"
	"time"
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
