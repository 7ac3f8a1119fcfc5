package explain

import (
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// A trace is the block of lines that the apiserver logs for a request of over half a second.
type trace struct {
	id    string
	first line
	total time.Duration
	spans []span
}

// A span is the trace itself, a trace nested in it, or a step of either.
type span struct {
	name string
	// fields are "key:value" pairs joined by commas, unquoted.
	fields string
	took   time.Duration
	// at is the time of day at which a nested trace began.
	at time.Time
	// parent is the index of the trace that holds it, or noParent.
	parent int
	// open is set for a trace until its closing bracket.
	open, step bool
}

const (
	noParent = -1
	// mostSpans bounds a trace whose end is missing. A real one has a few dozen at most.
	mostSpans = 200
	duration  = `(\d[\dhm.]*[mµn]?s)`
)

var (
	traceMark   = text.Lazy(`Trace\[(\d+)\]: +`)
	traceHeader = text.Lazy(`^"([^"]+)" ?(.*) \(total time: ` + duration + `\)`)
	traceItem   = text.Lazy(`^(\[|---)"([^"]+)" ?(.*?) ?(\d+ms) \((\d\d:\d\d:\d\d(?:\.\d+)?)\)(\]*)`)
	// Releases before 1.19 write each step as "[so far] [step] name". All end a trace in that form.
	oldTraceItem = text.Lazy(`^\[` + duration + `\] \[` + duration + `\] (.*)`)
)

// addTrace takes in the parts of a trace on a line, of which a JSON log has all. It reports whether nothing else is left to read.
func (t *textLog) addTrace(l line) bool {
	if !strings.Contains(l.text, "Trace[") {
		return false
	}
	marks := traceMark().FindAllStringSubmatchIndex(l.text, mostSpans)
	for i, mark := range marks {
		end := len(l.text)
		if i+1 < len(marks) {
			end = marks[i+1][0]
		}
		if id := l.text[mark[2]:mark[3]]; id != t.trace.id {
			t.flushTrace()
			t.trace = trace{id: id, first: l}
		}
		if ended := t.trace.add(l.text[mark[1]:min(end, mark[1]+maxEntryBytes)]); ended {
			t.flushTrace()
		}
	}
	// A step that failed has its error in a field.
	return marks != nil && !text.ContainsAny(l.text, "err:", "error:")
}

func (t *textLog) flushTrace() {
	for _, wait := range t.trace.waits() {
		t.note(wait.fault, t.trace.first.timestamp(), t.trace.first.number, wait.took)
	}
	t.trace = trace{}
}

func (t *trace) add(part string) (ended bool) {
	if len(t.spans) == mostSpans {
		return true
	}
	if item := traceItem().FindStringSubmatch(part); item != nil {
		added := span{name: item[2], fields: item[3], took: durationOf(item[4]), parent: t.innermost(), step: item[1] == "---"}
		added.at, _ = time.Parse(time.TimeOnly, item[5])
		added.open = !added.step
		t.spans = append(t.spans, added)
		for range len(item[6]) {
			if inner := t.innermost(); inner != noParent {
				t.spans[inner].open = false
			}
		}
	} else if header := traceHeader().FindStringSubmatch(part); header != nil {
		t.total = durationOf(header[3])
		t.spans = append(t.spans, span{name: header[1], fields: header[2], took: t.total, parent: noParent, open: true})
	} else if old := oldTraceItem().FindStringSubmatch(part); old != nil {
		if strings.HasPrefix(old[3], "END") {
			t.total = durationOf(old[1])
			return true
		}
		t.spans = append(t.spans, span{name: old[3], took: durationOf(old[2]), parent: t.innermost(), step: true})
	}
	return false
}

func (t *trace) innermost() int {
	for i := len(t.spans) - 1; i >= 0; i-- {
		if t.spans[i].open {
			return i
		}
	}
	return noParent
}

func durationOf(written string) time.Duration {
	d, _ := time.ParseDuration(written)
	return plausible(d)
}

// field is the value of a key that holds no comma.
func (s span) field(key string) string {
	_, value, _ := strings.Cut(","+s.fields, ","+key+":")
	end := strings.IndexAny(value+",", ", ")
	return value[:end]
}
