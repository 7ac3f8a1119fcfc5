package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// parsePeriod reads --since and --until. An empty one gives the zero time.
func parsePeriod(sinceFlag, untilFlag string, now time.Time) (since, until time.Time, err error) {
	if since, err = parseInstant(sinceFlag, now, now); err != nil {
		return since, until, fmt.Errorf("--since: %w", err)
	}
	// A time of day is the first one after --since, which may be yet to come.
	latest := now
	if !since.IsZero() {
		latest = since.AddDate(0, 0, 1)
	}
	if until, err = parseInstant(untilFlag, now, latest); err != nil {
		return since, until, fmt.Errorf("--until: %w", err)
	}
	if !until.IsZero() && !until.After(since) {
		err = errors.New("--until must come after --since")
	}
	return since, until, err
}

// parseInstant reads an age, a date and time, or a time of day, which is the last one up to latest. Without a zone, a time is in now's.
func parseInstant(typed string, now, latest time.Time) (time.Time, error) {
	if typed == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(typed); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(typed, "d"), 10, 16); err == nil && strings.HasSuffix(typed, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	if day, err := time.ParseInLocation(time.DateOnly, typed, now.Location()); err == nil {
		return day, nil
	}
	for _, clock := range []string{"15:04", "15:04:05", "15:04Z07:00", "15:04:05Z07:00"} {
		if at, err := time.ParseInLocation("2006-01-02T"+clock, strings.Replace(typed, " ", "T", 1), now.Location()); err == nil {
			return at, nil
		}
		// The day after is tried first, since the typed zone may be ahead.
		if at, err := time.ParseInLocation(time.DateOnly+clock, latest.AddDate(0, 0, 1).Format(time.DateOnly)+typed, now.Location()); err == nil {
			for at.After(latest) {
				at = at.AddDate(0, 0, -1)
			}
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is no age or time: write 90m, 2d, 03:00, 2031-01-31 03:00 or 2031-01-31T03:00:00Z", typed)
}
