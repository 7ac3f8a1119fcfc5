package commandtest

import "testing"

type failures struct {
	testing.TB
	count int
}

func (f *failures) Errorf(string, ...any) { f.count++ }

func TestOnlyValuesTellsAValueFromAnEscape(t *testing.T) {
	for line, want := range map[string]int{
		"kubectl get pod 'a --hostile; hostile' | grep '$(hostile)'": 0,
		"kubectl get pod '--hostile=x'":                              1,
		"kubectl get pod a | grep -hostile":                          1,
		`kubectl get pod "$(hostile)"`:                               1,
		"kubectl get pod a; hostile":                                 1,
		"kubectl get pod '\x1b[2J'":                                  1,
	} {
		got := &failures{TB: t}
		if OnlyValues(got, []string{line}); got.count != want {
			t.Errorf("%q: %d failures, want %d", line, got.count, want)
		}
	}
}
