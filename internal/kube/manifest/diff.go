package manifest

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const mostChanges, longestValue = 200, 1000

// Diff lists what the server changed between sent and stored, without the API's
// defaults. What live, which may be nil, already holds is not a change.
func Diff(sent, live, stored *unstructured.Unstructured, secrets *redact.Redactor) []evidence.Change {
	d := differ{secrets: secrets}
	d.compare(place{shape: stored.GetKind() + ":", object: stored.Object}, asStored(sent), contentOf(live), stored.Object)
	return d.changes[:min(len(d.changes), mostChanges)]
}

// asStored moves a Secret's stringData into data, as the server does.
func asStored(object *unstructured.Unstructured) fields {
	plain, _ := object.Object["stringData"].(fields)
	if object.GetKind() != "Secret" || plain == nil {
		return object.Object
	}
	secret, data := maps.Clone(object.Object), fields{}
	given, _ := secret["data"].(fields)
	maps.Copy(data, given)
	for key, v := range plain {
		data[key] = base64.StdEncoding.EncodeToString([]byte(stringAt(v)))
	}
	delete(secret, "stringData")
	secret["data"] = data
	return secret
}

// place is a position in an object. Its shape starts with the kind, and leaves out which item of a list.
type place struct {
	path, shape string
	// The stored objects around this value.
	parent, grandparent, object value
}

func (p place) field(name string, parent value) place {
	step := "." + name
	if strings.ContainsAny(name, "./") {
		step = fmt.Sprintf("[%q]", name)
	}
	return place{strings.TrimPrefix(p.path+step, "."), p.shape + "." + name, parent, p.parent, p.object}
}

func (p place) item(which string) place {
	return place{p.path + "[" + which + "]", p.shape + "[]", p.parent, p.grandparent, p.object}
}

type differ struct {
	secrets *redact.Redactor
	changes []evidence.Change
}

func (d *differ) compare(p place, sent, live, stored value) {
	if len(d.changes) > mostChanges || serverOwned(p) || (sent == nil && reflect.DeepEqual(live, stored)) {
		return
	}
	if isZero(sent) && (isZero(stored) || p.isDefault(stored)) {
		return
	}
	sentFields, sentIsMap := sent.(fields)
	storedFields, storedIsMap := stored.(fields)
	_, sentIsList := sent.([]value)
	storedList, storedIsList := stored.([]value)
	switch {
	case (storedIsMap || stored == nil) && (sentIsMap || sent == nil):
		names := slices.AppendSeq(slices.Collect(maps.Keys(sentFields)), maps.Keys(storedFields))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			d.compare(p.field(name, stored), sentFields[name], at(live, name), storedFields[name])
		}
	case storedIsList && (sentIsList || sent == nil):
		d.compareLists(p, listAt(sent), listAt(live), storedList)
	case !sameScalar(sent, stored):
		d.note(p, sent, stored)
	}
}

func (d *differ) compareLists(p place, sent, live, stored []value) {
	key := listKey(sent, stored)
	if key == "" && len(sent) == len(stored) && (len(live) != len(stored) || !scalars(stored)) {
		for i := range stored {
			var before value
			if i < len(live) {
				before = live[i]
			}
			d.compare(p.item(fmt.Sprint(i)), sent[i], before, stored[i])
		}
		return
	}
	sentItems, liveItems, storedItems := index(sent, key), index(live, key), index(stored, key)
	for _, item := range stored {
		id := identify(item, key)
		if own, ok := sentItems[id]; ok {
			d.compare(p.item(label(item, key)), own, liveItems[id], item)
		} else if _, ok := liveItems[id]; !ok && !p.item("").isDefault(item) {
			d.note(p.item(label(item, key)), nil, withoutDefaults(p.item(""), item))
		}
	}
	for _, item := range sent {
		if _, ok := storedItems[identify(item, key)]; !ok {
			d.note(p.item(label(item, key)), item, nil)
		}
	}
}

func scalars(list []value) bool {
	return !slices.ContainsFunc(list, func(item value) bool { _, isMap := item.(fields); return isMap })
}

// listKey is the field that tells the items of both lists apart, or empty.
func listKey(lists ...[]value) string {
	for _, key := range []string{"mountPath", "name", "containerPort", "port"} {
		lacksKey := func(item value) bool { return at(item, key) == nil }
		ambiguous := func(list []value) bool {
			return slices.ContainsFunc(list, lacksKey) || len(index(list, key)) < len(list)
		}
		if !slices.ContainsFunc(lists, ambiguous) {
			return key
		}
	}
	return ""
}

// identify knows an item by its key, or else by all that it says.
func identify(item value, key string) string {
	if key != "" {
		return string(encode(at(item, key)))
	}
	if all, ok := item.(fields); ok {
		said := maps.Clone(all)
		maps.DeleteFunc(said, func(_ string, v value) bool { return isZero(v) })
		item = said
	}
	return string(encode(item))
}

func index(list []value, key string) map[string]value {
	items := make(map[string]value, len(list))
	for _, item := range list {
		items[identify(item, key)] = item
	}
	return items
}

func label(item value, key string) string {
	if key == "" {
		return ""
	}
	return fmt.Sprintf("%s=%v", key, at(item, key))
}

// withoutDefaults trims an added item to what its author wrote.
func withoutDefaults(p place, v value) value {
	switch v := v.(type) {
	case fields:
		kept := fields{}
		for name, child := range v {
			in := p.field(name, v)
			trimmed := withoutDefaults(in, child)
			// An empty value may mean something, as emptyDir does, unless we or the encoder made it so.
			emptied := isZero(trimmed) && (!isZero(child) || name == "resources")
			if !emptied && !in.isDefault(child) {
				kept[name] = trimmed
			}
		}
		return kept
	case []value:
		kept := []value{}
		for _, item := range v {
			if !p.item("").isDefault(item) {
				kept = append(kept, withoutDefaults(p.item(""), item))
			}
		}
		return kept
	default:
		return v
	}
}

func (d *differ) note(p place, sent, stored value) {
	change := evidence.Change{Path: p.path, Sent: show(d.secrets, p.path, sent), Stored: show(d.secrets, p.path, stored)}
	if strings.Contains(p.path, "=") {
		// The key of a list's item is one of its values.
		change.Path = d.secrets.Text(p.path)
	}
	change.Path = text.Shorten(change.Path, longestValue)
	if sent == nil {
		change.Plugin, change.Signed = p.plugin()
	}
	d.changes = append(d.changes, change)
}

func show(secrets *redact.Redactor, path string, v value) string {
	return text.Shorten(secrets.Field(path, v), longestValue)
}

// isZero is true of what the server's encoder leaves out.
func isZero(v value) bool {
	switch v.(type) {
	case nil:
		return true
	case fields, []value:
		return reflect.ValueOf(v).Len() == 0
	default:
		return reflect.ValueOf(v).IsZero()
	}
}

// sameScalar allows for the server's spelling of a quantity: 0.5 is stored as "500m".
func sameScalar(sent, stored value) bool {
	if string(encode(sent)) == string(encode(stored)) {
		return true
	}
	written := fmt.Sprint(sent)
	// Parsing takes time in proportion to the digits and the exponent.
	const longestQuantity = 24
	if len(written) > longestQuantity || hugeExponent.MatchString(written) {
		return false
	}
	quantity, err := resource.ParseQuantity(written)
	return err == nil && quantity.String() == stored
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)
