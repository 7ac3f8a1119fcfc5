package explain

import (
	"strconv"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// A timestamp keeps a time as it was written, since logs often leave out the year or the zone.
type timestamp struct {
	at      time.Time
	written string
	// A time with noZone is taken as UTC, as containers have it, unless it is local, as syslog's is.
	noZone, local bool
}

type period struct{ first, last timestamp }

func (p *period) include(m timestamp) {
	if m.written == "" {
		return
	}
	if p.first.written == "" || m.at.Before(p.first.at) {
		p.first = m
	}
	if p.last.written == "" || !m.at.Before(p.last.at) {
		p.last = m
	}
}

const dateAndTime = `\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?`

var (
	// A time further into the line is more likely part of the message, such as a certificate's expiry.
	leadingTime = text.Lazy(`^(?:.{0,60}?[\s\["=|])??(?:(` + dateAndTime + `)|` +
		`[IWEF](\d{4} \d\d:\d\d:\d\d(?:\.\d{1,9})?)|([A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d))`)
	timeField = text.Lazy(`^(?:(` + dateAndTime + `)|(\d{10})(\d{3})?(\.\d+)?\b)`)

	timeKeys    = []string{`"ts":`, `"time":`, `"timestamp":`, `"@timestamp":`, `"lastTimestamp":`, `time="`, `ts=`}
	timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "0102T15:04:05"}
)

// timestampOf finds the time at which a line was logged.
func timestampOf(line string) timestamp {
	for _, key := range timeKeys {
		if _, value, found := strings.Cut(line, key); found {
			const longestTime = 48
			if field := timeField().FindStringSubmatch(strings.TrimLeft(value[:min(len(value), longestTime)], `" `)); field != nil {
				return fieldTimestamp(field)
			}
		}
	}
	const longestLead = 100
	lead := line[:min(len(line), longestLead)]
	found := leadingTime().FindStringSubmatch(lead)
	if found == nil || strings.Contains(found[0], "current time") {
		return timestamp{}
	}
	return parseTimestamp(found[1] + found[2] + found[3])
}

func fieldTimestamp(field []string) timestamp {
	if field[1] != "" {
		return parseTimestamp(field[1])
	}
	seconds, _ := strconv.ParseInt(field[2], 10, 64)
	at := time.Unix(seconds, 0).UTC()
	return timestamp{at: at, written: at.Format(time.RFC3339)}
}

var toRFC3339 = strings.NewReplacer("/", "-", " ", "T", ",", ".")

func parseTimestamp(written string) timestamp {
	written = strings.Clone(written)
	normal := toRFC3339.Replace(written)
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, normal); err == nil {
			return timestamp{at: at, written: written, noZone: !strings.Contains(layout, "Z07")}
		}
	}
	if at, err := time.Parse(time.Stamp, written); err == nil {
		return timestamp{at: at, written: written, noZone: true, local: true}
	}
	return timestamp{}
}
