package text

import (
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Inert("a\x1b[31m\r\n\tb\u202e\x9b"), `a\x1b[31m b\u202e` + "\ufffd"},
		{Inert("café 日本"), "café 日本"},
		{Shorten("ééééééé", 6), "ééé..."},
		{Shorten("éééééé", 6), "éééééé"},
		{Duration(400 * time.Microsecond), "0.4ms"},
		{Duration(999900 * time.Microsecond), "1.00s"},
		{Duration(10 * time.Second), "10s"},
		{Span(-49 * time.Hour), "2 days"},
		{Bytes(3 << 19), "1.5 MiB"},
		{List([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
