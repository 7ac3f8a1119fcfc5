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
		"a  b ":                "kubectl -n shop describe pod 'a  b ' '--field-selector=name=a  b '",
		"a\tb":                 "",
		"a\xff":                "",
		"[redacted]":           "",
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
	for _, value := range []string{"plain", "$(echo no)", "`echo no`", "it's", "a;b|c&", "*", "~", `\"`, "#x", "=sh", " Ana  Lee ", "a\u00a0b"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", New("printf %s %s", "%s", value).String()).Output()
		if err != nil || string(out) != value {
			t.Errorf("the shell read %q, want %q: %v", out, value, err)
		}
	}
}

func TestEveryStepOfASequenceReachesTheExaminedCluster(t *testing.T) {
	both := Sequence(New("kubectl get %s", "a kubectl"), New("kubectl delete %s", "b"))
	got := both.For([]string{"--context=prod"})
	if strings.Count(got, "--context=prod") != 2 || !strings.HasSuffix(got, "' && kubectl --context=prod delete b") {
		t.Error(got)
	}
	if got := Sequence(New("kubectl get %s", "-a"), New("kubectl delete b")).String(); got != "" {
		t.Errorf("a step runs without the one before it: %s", got)
	}
}

func TestInputSurvivesARealShell(t *testing.T) {
	const input = "name: it's $(here) `x` \\u003c %d !!\n  EOF\nlast: \\\n"
	if got, err := exec.Command("sh", "-c", New("cat").Reading(input).String()).Output(); err != nil || string(got) != input {
		t.Errorf("%v: %s", err, got)
	}
	if got, err := exec.Command("sh", "-c", New("printf %s", "%s\\n").ThenText("''", input).String()).Output(); err != nil || string(got) != "\n"+input {
		t.Errorf("%v: %s", err, got)
	}
	if got := New("kubectl apply -f -").Reading("x").For([]string{"--context=prod"}); got != "kubectl --context=prod apply -f - <<'EOF'\nx\nEOF" {
		t.Error(got)
	}
	for _, unsafe := range []string{"a\nEOF\nb", "a\rb", "a\tb", "\x1b[2J"} {
		if got := New("cat").Reading(unsafe).String(); got != "" {
			t.Errorf("%q gives %s", unsafe, got)
		}
	}
}

func TestFlagsForSharing(t *testing.T) {
	flags := ForSharing([]string{"--kubeconfig=/home/ana/config"}, "prod")
	if got := New("kubectl get ns").For(flags); got != "kubectl --context=prod get ns" {
		t.Error(got)
	}
	if got := New("kubectl reqpath diagnose --context=OTHER").For(flags); got != "kubectl reqpath diagnose --context=OTHER" {
		t.Error(got)
	}
}

func TestOnlyClusterFlagsAreAdded(t *testing.T) {
	for _, flag := range []string{"delete", "--as=root", "--context", "--context=a\nb", "-nshop"} {
		if got := New("kubectl get ns").For([]string{flag}); got != "" {
			t.Errorf("%q gives %s", flag, got)
		}
	}
	grant := Kubectl("shop", "create rolebinding a --role=a --user=%s", "ci")
	if got := grant.For(WithContext([]string{"--user=admin"}, "prod")); got != "kubectl --context=prod -n shop create rolebinding a --role=a --user=ci" {
		t.Error(got)
	}
}

func TestNeeds(t *testing.T) {
	for c, want := range map[Command]Needs{
		Kubectl("a b", "describe %s %s", "deployments.apps", "web"):    {Read: "deployments"},
		New("kubectl get --raw '/readyz?verbose'").Then("| grep etcd"): {Read: "/readyz"},
		New("kubectl reqpath diagnose --window=30s"):                   {Read: "/metrics"},
		Kubectl("kube-system", "logs -l component=etcd"):               {ControlPlane: true, ClusterAccess: true},
		New("kubectl get nodes"):                                       {Read: "nodes", ClusterAccess: true},
		New("etcdctl alarm list"):                                      {ControlPlane: true, ClusterAccess: true},
		Kubectl("shop", "delete pod %s", "web -l component=etcd"):      {},
	} {
		if c.Needs != want {
			t.Errorf("%s needs %+v, want %+v", c, c.Needs, want)
		}
	}
}
