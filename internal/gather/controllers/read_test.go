package controllers

import (
	"strings"
	"testing"
)

func TestDecodeList(t *testing.T) {
	items := func(n int) string {
		return `"items":[` + strings.TrimSuffix(strings.Repeat(`{"metadata":{}},`, n), ",") + "]"
	}
	for _, c := range []struct {
		name, body   string
		objects      int
		whole, fails bool
	}{
		{name: "empty", body: `{"kind":"PodList","items":null}`, whole: true},
		{name: "as many as are read", body: "{" + items(mostListed) + "}", objects: mostListed, whole: true},
		{name: "more, of which the rest is not read", body: "{" + strings.TrimSuffix(items(mostListed+1), "]") + ",garbage", objects: mostListed},
		{name: "a page, with its metadata last", body: "{" + items(2) + `,"metadata":{"continue":"more"}}`, objects: 2},
		{name: "cut short", body: "{" + items(2), fails: true},
	} {
		objects, whole, err := decodeList(strings.NewReader(c.body))
		if (err != nil) != c.fails || err == nil && (len(objects) != c.objects || whole != c.whole) {
			t.Errorf("%s: %d objects, whole %t, error %v", c.name, len(objects), whole, err)
		}
	}
}
