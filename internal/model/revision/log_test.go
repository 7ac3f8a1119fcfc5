package revision

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var epoch = time.Date(2031, 1, 31, 3, 0, 0, 0, time.UTC)

// entry is an update at a second after the epoch, or a scale for a negative one. It owns the given part of spec.
func entry(manager string, second int, spec string) metav1.ManagedFieldsEntry {
	e := metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{` + spec + `}}`),
	}
	if second >= 0 {
		e.Time = &metav1.Time{Time: epoch.Add(time.Duration(second) * time.Second)}
	} else {
		e.Subresource = scale
	}
	return e
}

func version(spec string, entries ...metav1.ManagedFieldsEntry) Version {
	meta := metav1.ObjectMeta{UID: "1", CreationTimestamp: metav1.Time{Time: epoch}, ManagedFields: entries}
	return Version{Event: watch.Modified, Meta: meta, JSON: []byte(`{"spec":{` + spec + `}}`)}
}

func words(r evidence.Revision) string {
	parts := []string{"by " + r.Manager}
	for _, c := range r.Changes {
		parts = append(parts, fmt.Sprintf("%s %s>%s", c.Path, c.From.Text, c.To.Text))
	}
	return strings.Join(parts, "; ")
}

func TestAWriteIsGivenOnlyToAManagerThatMustHaveMadeIt(t *testing.T) {
	const x, y, ports = `"f:x":{}`, `"f:y":{}`, `"f:ports":{"k:{\"port\":1}":{".":{},"f:port":{},"f:to":{}},"k:{\"port\":2}":{".":{},"f:port":{}}}`
	for name, c := range map[string]struct {
		before, after Version
		want          string
	}{
		"a new time": {version(`"x":1`, entry("a", 0, x)), version(`"x":2`, entry("a", 5, x)), "by a; spec.x 1>2"},
		"the same second": {
			version(`"x":1,"y":1`, entry("a", 5, x), entry("b", 5, y)), version(`"x":2,"y":1`, entry("a", 5, x), entry("b", 5, y)), "by a; spec.x 1>2",
		},
		"a removal": {version(`"x":1,"y":1`, entry("a", 0, x+","+y)), version(`"x":1`, entry("a", 0, x)), "by ; spec.y 1>"},
		"a webhook changes another's field too": {
			version(`"x":1,"y":1`, entry("a", 0, x), entry("b", 0, y)), version(`"x":2,"y":2`, entry("a", 0, x), entry("b", 5, y)),
			"by b; spec.x 1>2; spec.y 1>2",
		},
		"a webhook changes a field during a removal": {
			version(`"x":1,"y":1`, entry("a", 5, x), entry("b", 0, y)), version(`"x":2`, entry("a", 5, x)), "by ; spec.x 1>2; spec.y 1>",
		},
		"a webhook changes the field of one who has not written since": {
			version(`"x":1,"y":1`, entry("a", 0, x), entry("b", 5, y)), version(`"x":2,"y":1`, entry("a", 0, x), entry("b", 5, y)), "by ; spec.x 1>2",
		},
		"scaling again": {
			version(`"x":1,"y":1`, entry("a", -1, x), entry("b", 5, y)), version(`"x":2,"y":1`, entry("a", -1, x), entry("b", 5, y)), "by a; spec.x 1>2",
		},
		"no managedFields": {version(`"x":1`), version(`"x":2`), "by ; spec.x 1>2"},
		"the first apply to an object that had none": {
			version(`"x":1,"y":1`), version(`"x":2,"y":1`, entry("a", 5, x), entry("before-first-apply", 5, y)), "by a; spec.x 1>2",
		},
		"an item of a keyed list": {
			version(`"ports":[{"port":1,"to":8},{"port":2}]`, entry("a", 0, ports)), version(`"ports":[{"port":2},{"port":1,"to":9}]`, entry("a", 0, ports)),
			"by a; spec.ports[port=1].to 8>9",
		},
		"a list that is only reordered": {
			version(`"ports":[{"port":1},{"port":2}]`, entry("a", 0, ports)), version(`"ports":[{"port":2},{"port":1}]`, entry("a", 0, ports)),
			`by ; spec.ports [{"port":1},{"port":2}]>[{"port":2},{"port":1}]`,
		},
		"an atomic list": {version(`"x":["p","q"]`, entry("a", 0, x)), version(`"x":["p","r"]`, entry("a", 0, x)), `by a; spec.x[1] "q">"r"`},
		"an empty map":   {version(`"x":1`, entry("a", 0, x)), version(`"x":1,"y":{}`, entry("a", 0, x+","+y)), "by a; spec.y >{}"},
	} {
		var log Log
		log.Add(c.before)
		if got := log.Add(c.after); len(got) != 1 || words(got[0]) != c.want {
			t.Errorf("%s: got %q, want %q", name, words(got[0]), c.want)
		}
	}
}

func TestHiddenValuesCanStillBeCompared(t *testing.T) {
	var log Log
	var changes []evidence.FieldChange
	for _, phrase := range []string{"b25l", "dHdv", "b25l"} {
		copied, _ := json.Marshal(`{"data":{"phrase":"` + phrase + `"}}`)
		object := fmt.Sprintf(`{"kind":"Secret","data":{"phrase":%q},"metadata":{"annotations":{"tool/original":%s}}}`, phrase, copied)
		changes = append(changes, log.Add(Version{Event: watch.Added, JSON: []byte(object)})[0].Changes...)
	}
	if printed := fmt.Sprint(changes); len(changes) != 4 || strings.Contains(printed, "b25l") || strings.Contains(printed, "dHdv") {
		t.Fatal(printed)
	}
	if set, back := changes[0], changes[2]; set.From != back.To || set.From == set.To {
		t.Errorf("%+v, and then %+v", set, back)
	}
}
