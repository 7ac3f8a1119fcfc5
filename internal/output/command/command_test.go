package command

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestForeignTextIsOnlyEverAValue(t *testing.T) {
	for value, want := range map[string]string{
		"web":                  "kubectl -n shop describe pod web --field-selector=name=web",
		"a b":                  "kubectl -n shop describe pod 'a b' '--field-selector=name=a b'",
		"$(id)'":               `kubectl -n shop describe pod '$(id)'\''' '--field-selector=name=$(id)'\'''`,
		"%s":                   "kubectl -n shop describe pod %s --field-selector=name=%s",
		"--server=https://x":   "",
		"\n --server=https://": "",
		"":                     "",
	} {
		if got := Kubectl("shop", "describe pod %s --field-selector=name=%s", value, value).String(); got != want {
			t.Errorf("%q gives %s, want %s", value, got, want)
		}
	}
}

func TestLinesLeadToTheExaminedCluster(t *testing.T) {
	got := Lines([]string{"--context=a b"}, New("kubectl get ns"), New("kubectl get ns"), Command{}, New("kubectl reqpath diagnose"), New("date -u"))
	want := []string{"kubectl '--context=a b' get ns", "kubectl reqpath diagnose '--context=a b'", "date -u"}
	if !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

func TestAValueSurvivesARealShell(t *testing.T) {
	for _, value := range []string{"plain", "$(echo no)", "`echo no`", "it's", "a;b|c&", "*", "~", `\"`, "#x", "=sh"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", New("printf %s %s", "%s", value).String()).Output()
		if err != nil || string(out) != value {
			t.Errorf("the shell read %q, want %q: %v", out, value, err)
		}
	}
}

func TestEveryStepOfASequenceReachesTheExaminedCluster(t *testing.T) {
	both := Sequence(New("kubectl get %s", "a\nkubectl"), New("kubectl delete %s", "b"))
	got := both.For([]string{"--context=prod"})
	if strings.Count(got, "--context=prod") != 2 || !strings.HasSuffix(got, "' && kubectl --context=prod delete b") {
		t.Error(got)
	}
	if got := Sequence(New("kubectl get %s", "-a"), New("kubectl delete b")).String(); got != "" {
		t.Errorf("a step runs without the one before it: %s", got)
	}
}

func TestInputSurvivesARealShell(t *testing.T) {
	const input = `{"name":"it's $(here) \u003c %d"}`
	if got, err := exec.Command("sh", "-c", New("cat").Reading(input).String()).Output(); err != nil || string(got) != input {
		t.Errorf("%v: %s", err, got)
	}
	if got := New("kubectl apply -f -").Reading("x").For([]string{"--context=prod"}); got != "printf %s x | kubectl --context=prod apply -f -" {
		t.Error(got)
	}
}
