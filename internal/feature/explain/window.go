package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// window keeps what lies between --since and --until, and counts the rest.
type window struct {
	since, until, now time.Time

	outside, untimed int
	covered          period
	assumedZone      bool
}

func (w *window) isSet() bool { return !w.since.IsZero() || !w.until.IsZero() }

// withYear gives a time from klog or syslog the year that puts it nearest to the window, or else last before now.
func (w *window) withYear(when timestamp) timestamp {
	if when.written == "" || when.at.Year() != 0 {
		return when
	}
	// A clock in a zone ahead of ours reads up to a day later.
	latest := w.now.AddDate(0, 0, 1)
	if w.isSet() {
		const halfAYear = 6
		latest = cmp.Or(w.since, w.until).AddDate(0, halfAYear, 0)
	}
	when.at = when.at.AddDate(latest.Year(), 0, 0)
	if when.local {
		_, offset := when.at.In(w.now.Location()).Zone()
		when.at = when.at.Add(-time.Duration(offset) * time.Second)
	}
	if when.at.After(latest) {
		when.at = when.at.AddDate(-1, 0, 0)
	}
	return when
}

// holds reports whether an entry counts. One without a time does, since it cannot be ruled out.
func (w *window) holds(when timestamp) bool {
	if !w.isSet() {
		return true
	}
	if when.written == "" {
		w.untimed++
		return true
	}
	w.covered.include(when)
	w.assumedZone = w.assumedZone || when.noZone
	if when.at.Before(w.since) || !w.until.IsZero() && when.at.After(w.until) {
		w.outside++
		return false
	}
	return true
}

func (w *window) notes() []string {
	var notes []string
	if w.outside > 0 {
		notes = append(notes, fmt.Sprintf("left out %d of the entries, which came %s; the input's run from %s to %s",
			w.outside, w.bounds(), w.covered.first.written, w.covered.last.written))
	}
	if w.untimed > 0 {
		notes = append(notes, "kept "+text.Count(w.untimed, "error")+" without a time, which --since and --until cannot place")
	}
	if w.assumedZone {
		notes = append(notes, "the log's times have no zone: they were read as UTC, and syslog's as this machine's time")
	}
	return notes
}

func (w *window) bounds() string {
	before, after := "before "+w.since.UTC().Format(time.RFC3339), "after "+w.until.UTC().Format(time.RFC3339)
	switch {
	case w.until.IsZero():
		return before
	case w.since.IsZero():
		return after
	}
	return before + " or " + after
}
