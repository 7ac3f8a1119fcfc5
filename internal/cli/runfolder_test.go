package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestEachContextGetsASafeFileOfItsOwn(t *testing.T) {
	taken := map[string]string{}
	long := strings.Repeat("x", 300)
	for _, context := range []string{"prod", "Prod", "a/b", "a_b", "a:b", "..", "../up", `..\up`, "-rf", "nul", "", "é\n", long, long + "y"} {
		name := fileNameFor(context)
		if other, clash := taken[strings.ToLower(name)]; clash || !filepath.IsLocal(name) || strings.ContainsAny(name, `/\:`) || len(name) > 200 {
			t.Errorf("%q gets %q (beside %q)", context, name, other)
		}
		taken[strings.ToLower(name)] = context
	}
	if taken["prod"] != "prod" {
		t.Errorf("a plain name was changed: %v", taken)
	}
}
