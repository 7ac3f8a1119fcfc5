package fight

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var epoch = time.Date(2031, 1, 31, 3, 0, 0, 0, time.UTC)

// history begins with a field of value 1, and has a write for each "manager=value", a pause apart. The value 0 is unset.
func history(path, writes string, pause, since time.Duration) evidence.ObjectHistory {
	value := func(n int) evidence.FieldValue {
		if n == 0 {
			return evidence.FieldValue{}
		}
		return evidence.FieldValue{Text: strconv.Itoa(n), ID: n}
	}
	h, now, last := evidence.ObjectHistory{Revisions: []evidence.Revision{{Event: evidence.Created, Time: epoch}}}, epoch, 1
	for write := range strings.FieldsSeq(writes) {
		manager, written, _ := strings.Cut(write, "=")
		next, _ := strconv.Atoi(written)
		now = now.Add(pause)
		h.Revisions = append(h.Revisions, evidence.Revision{
			Event: evidence.Modified, Time: now.Truncate(time.Second), Manager: manager,
			Changes: []evidence.FieldChange{{Path: path, From: value(last), To: value(next)}},
		})
		last = next
	}
	h.ReadAt = now.Add(since).Truncate(time.Second)
	return h
}

func TestWhatIsAFight(t *testing.T) {
	const field, soon = "spec.replicas", 2 * time.Second
	times := func(n int, writes string) string { return strings.Repeat(writes+" ", n) }
	for name, c := range map[string]struct {
		evidence.ObjectHistory
		want string
	}{
		"a person and a controller": {
			history(field, times(3, "kubectl-edit=5 argo=1"), soon, 0), "spec.replicas was set to 5 by kubectl-edit, and back to 1 by argo 2s later, 3 times",
		},
		"the person wrote last":       {history(field, times(2, "kubectl-edit=5 argo=1")+"kubectl-edit=5", soon, 0), "back to 1 by argo"},
		"another value each time":     {history(field, "kubectl-edit=5 argo=1 kubectl-edit=6 kubectl-edit=7 argo=1", soon, 0), "set to 7 by kubectl-edit, and back to 1 by argo"},
		"a deploy against a scaler":   {history(field, "hpa=2 hpa=3 flux=1 hpa=4 flux=1", time.Minute, 0), "back to 1 by flux"},
		"three in a ring":             {history(field, times(3, "a=2 b=3 c=1"), soon, 0), "back to 1 by c"},
		"a removal that is put back":  {history(field, times(3, "=0 argo=1"), soon, 0), "removed by a writer that left no name, and set back to 1 by argo"},
		"a fast one that goes on":     {history(field, times(50, "a=2 b=1"), 50*time.Millisecond, 0), "at once, 50 times"},
		"a fast one that has ended":   {history(field, times(50, "a=2 b=1"), 50*time.Millisecond, time.Minute), ""},
		"two of one name":             {history(field, times(20, "a=2 a=1"), 50*time.Millisecond, 0), "set to 2 by a, and back to 1 by a at once, 20 times"},
		"two with no name":            {history(field, times(20, "=2 =1"), 50*time.Millisecond, 0), "20 times"},
		"an autoscaler":               {history(field, times(9, "hpa=3 hpa=1"), soon, 0), ""},
		"a person who edits twice":    {history(field, "kubectl-edit=5 kubectl-patch=1", soon, 0), ""},
		"a person with two commands":  {history(field, times(2, "kubectl-edit=5 kubectl=1"), soon, 0), ""},
		"a rollback":                  {history(field, "kubectl-set=2 helm=1", soon, 0), ""},
		"two who both count up":       {history(field, "a=2 b=3 a=4 b=5 a=6 b=7", soon, 0), ""},
		"yesterday's":                 {history(field, times(3, "kubectl-edit=5 argo=1"), soon, 24*time.Hour), ""},
		"scaled down for every night": {history(field, times(3, "night=2 morning=1"), 12*time.Hour, 0), ""},
		"a Node that lost contact":    {history("status.conditions[type=Ready].status", times(2, "controller=2 kubelet=1"), time.Minute, 0), ""},
		"a list of active Jobs":       {history("status.active", times(9, "=0 controller=1"), time.Minute, 0), ""},
	} {
		var got string
		if fights := Ongoing(c.Revisions, c.ReadAt); len(fights) > 0 {
			got = fights[0].String()
		}
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRate(t *testing.T) {
	loop := strings.Repeat("a=2 a=3 ", 100)
	for name, c := range map[string]struct {
		evidence.ObjectHistory
		least, most float64
	}{
		"twenty a second":    {history("x", loop, 50*time.Millisecond, 0), 16, 24},
		"one that has ended": {history("x", loop, 50*time.Millisecond, 4*time.Second), 0, 0},
		"a leader's Lease":   {history("x", loop, 2*time.Second, 0), 0, 0},
		"a short burst":      {history("x", "a=2 a=3 a=4 a=5", time.Millisecond, 0), 0, 0},
	} {
		if rate := Rate(c.ObjectHistory, 100); rate < c.least || rate > c.most {
			t.Errorf("%s: %.1f a second", name, rate)
		}
	}
}
