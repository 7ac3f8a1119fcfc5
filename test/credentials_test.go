package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// clusterCommands are all the commands that read a kubeconfig.
var clusterCommands = [][]string{
	{"diagnose"}, {"whoami-can", "get", "pods"}, {"who-can", "get", "pods"},
	{"explain", "--live", `admission webhook "a.example.com" denied the request: no`},
}

func TestLogsAndErrorsHoldNoSecret(t *testing.T) {
	t.Parallel()
	const secret = "hunter2-hunter2"
	shared := planes.New(t).Start()
	clean := func(t *testing.T, r result, says string) {
		t.Helper()
		if output := r.stdout + r.stderr; strings.Contains(output, "hunter2") || !strings.Contains(output, says) {
			t.Errorf("want %q and no secret:\n%s", says, r)
		}
	}

	t.Run("from the server's URL or a gateway's headers", func(t *testing.T) {
		l := shared.With(t)
		l.Gateway(l.Client, func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Set-Cookie", "session="+secret)
			return false
		})
		host := strings.TrimPrefix(l.Client.Server, "https://")
		l.Client.Server = "https://" + secret + ":" + secret + "@" + host
		// Level 8 logs all that 6 and 7 do, and 9 logs curl commands instead.
		for _, level := range []string{"-v=8", "-v=10"} {
			for _, args := range clusterCommands {
				clean(t, reqpath(t, l.Kubeconfig(l.Client), append(args, level)...), "200 OK")
			}
		}
		clean(t, reqpath(t, l.Kubeconfig(l.Client), "diagnose", "-o=json", "--server=ana:"+secret+"@"+lab.ClosedPort), lab.ClosedPort)
	})

	t.Run("from a URL that does not parse", func(t *testing.T) {
		for _, address := range []string{"http://ana:" + secret + "@127.0.0.1:port", "http://ana:" + secret + "/x@" + lab.ClosedPort} {
			for _, args := range clusterCommands {
				clean(t, reqpath(t, shared.Kubeconfig(lab.Client{Server: "https://" + lab.ClosedPort, Proxy: address}), args...), "proxy-url")
				clean(t, reqpath(t, shared.Kubeconfig(lab.Client{Server: address}), args...), "server address")
			}
		}
	})

	t.Run("from a Secret that a warning echoes", func(t *testing.T) {
		l := shared.With(t)
		l.Validating(lab.Webhook{Name: "echo.example.com", Resources: []string{"secrets"}, Warn: "too short: " + secret})
		manifest := l.File("secret-*.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: "+secret+"}}")
		clean(t, reqpath(t, l.Kubeconfig(l.Client), "diagnose", "-f", manifest, "-v=8"), "too short: [redacted]")
	})
}

func TestKubercDecidesWhichCredentialPluginRuns(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ran := filepath.Join(l.Dir, "ran")
	login := l.File("login-*", "#!/bin/sh\ntouch "+ran+"\nexit 1\n")
	l.Must(os.Chmod(login, 0o700))
	kubeconfig := l.Kubeconfig(lab.Client{Server: "https://" + lab.ClosedPort, Plugin: login})
	const (
		header    = "apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: "
		allowlist = "Allowlist\ncredentialPluginAllowlist: [{command: %s}]"
	)
	try := func(policy, env string, args ...string) (r result, pluginRan bool) {
		home := t.TempDir()
		l.Must(os.Mkdir(filepath.Join(home, ".kube"), 0o700))
		l.Must(os.WriteFile(filepath.Join(home, ".kube", "kuberc"), []byte(header+policy), 0o600))
		cmd := command(t, kubeconfig, plugin, args...)
		cmd.Env = append(cmd.Env, "HOME="+home, env)
		r = finish(t, cmd)
		return r, os.Remove(ran) == nil
	}

	for _, args := range clusterCommands {
		if r, pluginRan := try("DenyAll", "KUBERC=", args...); pluginRan || !strings.Contains(r.stdout+r.stderr, "your kuberc") {
			t.Errorf("%s: the plugin ran=%v:\n%s", args[0], pluginRan, r)
		}
	}
	if r, pluginRan := try("DenyAll", "KUBERC=", "__complete", "diagnose", "-n", ""); pluginRan {
		t.Errorf("completion ran the plugin:\n%s", r)
	}
	denying := l.File("kuberc-*", header+"DenyAll")
	for _, c := range []struct {
		policy, env, flag string
		runs              bool
	}{
		{"AllowAll", "KUBERC=", "", true},
		{fmt.Sprintf(allowlist, login), "KUBERC=", "", true},
		{fmt.Sprintf(allowlist, "aws"), "KUBERC=", "", false},
		{"Allowlist", "KUBERC=", "", false},
		{"DenyAll", "KUBERC=off", "", true},
		{"DenyAll", "KUBECTL_KUBERC=false", "", true},
		{"AllowAll", "KUBERC=" + denying, "", false},
		{"AllowAll", "KUBERC=", denying, false},
		{"AllowAll", "KUBERC=", "/no/such/kuberc", false},
	} {
		if r, pluginRan := try(c.policy, c.env, "diagnose", "--kuberc="+c.flag); pluginRan != c.runs {
			t.Errorf("%+v: the plugin ran=%v:\n%s", c, pluginRan, r)
		}
	}
}
