package cli

import (
	"testing"
	"time"
)

func TestParsePeriod(t *testing.T) {
	now := time.Date(2031, 1, 31, 3, 15, 0, 0, time.FixedZone("", 3600))
	for typed, want := range map[[2]string]string{
		{"90m", ""}:                              "01-31 00:45 to 01-01 00:00",
		{"2d", "1h"}:                             "01-29 02:15 to 01-31 01:15",
		{"03:00", "03:30"}:                       "01-31 02:00 to 01-31 02:30",
		{"23:00", "1:00"}:                        "01-30 22:00 to 01-31 00:00",
		{"", "02:00Z"}:                           "01-01 00:00 to 01-31 02:00",
		{"2031-01-02 03:00", "04:00:30"}:         "01-02 02:00 to 01-02 03:00",
		{"2031-01-02", "2031-01-03T00:00:00.5Z"}: "01-01 23:00 to 01-03 00:00",
		{"1h", "2h"}:                             "", {"-1h", ""}: "", {"yesterday", ""}: "", {"", "25:00"}: "",
	} {
		since, until, err := parsePeriod(typed[0], typed[1], now)
		got := since.UTC().Format("01-02 15:04") + " to " + until.UTC().Format("01-02 15:04")
		if (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%q: got %s, %v; want %s", typed, got, err, want)
		}
	}
}
