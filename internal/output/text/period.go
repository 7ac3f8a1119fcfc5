package text

import "time"

// Moment words a time in its own zone: "Jan 31 03:00:12 UTC".
func Moment(t time.Time) string { return t.Format(DayAndTime) + " " + Zone(t) }

// DayAndTime is the layout of a time whose zone is said elsewhere.
const DayAndTime = "Jan 2 15:04:05"

// Zone is an offset, since a zone's name does not survive a saved file.
func Zone(t time.Time) string {
	if _, offset := t.Zone(); offset == 0 {
		return "UTC"
	}
	return t.Format("-07:00")
}

// Period words a stretch of time, with the day once if it is one. Without an end it still lasts.
func Period(start, end time.Time) string {
	if end.IsZero() {
		return "since " + Moment(start)
	}
	end, layout := end.In(start.Location()), DayAndTime
	if end.Format(time.DateOnly) == start.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return start.Format(DayAndTime) + " to " + end.Format(layout) + " " + Zone(end)
}
