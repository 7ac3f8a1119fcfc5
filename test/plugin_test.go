package test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// oneShotPlugin is a credential plugin that gives each answer once. With none to give, it blocks in a child that ignores SIGTERM.
type oneShotPlugin struct {
	lab    *lab.Lab
	client lab.Client
}

func newOneShotPlugin(l *lab.Lab) oneShotPlugin {
	p := oneShotPlugin{l, l.Client}
	p.client.Pair, p.client.Plugin = lab.KeyPair{}, l.File("plugin-*", `#!/bin/sh
if [ -e "$0.answer" ]; then cat "$0.answer"; rm "$0.answer"; exit; fi
trap '' TERM
touch "$0.blocked"
sleep 120 & wait`)
	l.Must(os.Chmod(p.client.Plugin, 0o700))
	return p
}

func (p oneShotPlugin) answer(status clientauthenticationv1.ExecCredentialStatus) {
	kind := metav1.TypeMeta{APIVersion: clientauthenticationv1.SchemeGroupVersion.String(), Kind: "ExecCredential"}
	answer, err := json.Marshal(clientauthenticationv1.ExecCredential{TypeMeta: kind, Status: &status})
	p.lab.Must(err)
	p.lab.Must(os.Rename(p.lab.File("answer-*", string(answer)), p.client.Plugin+".answer"))
}

func (p oneShotPlugin) awaitBlocked() {
	p.lab.Eventually("the plugin blocks", func(context.Context) bool { return os.Remove(p.client.Plugin+".blocked") == nil })
}

// startAlone starts a command. Its wait fails unless the command and all its descendants end: they hold its stderr while they live.
func startAlone(l *lab.Lab, cmd *exec.Cmd) (wait func() result) {
	reader, writer, err := os.Pipe()
	l.Must(err)
	defer writer.Close()
	var stdout bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, writer
	l.Must(cmd.Start())
	return func() result {
		defer reader.Close()
		l.Must(reader.SetReadDeadline(time.Now().Add(time.Minute)))
		stderr, err := io.ReadAll(reader)
		if err != nil {
			l.T.Fatalf("%s, or its credential plugin, goes on: %s", cmd, stderr)
		}
		_ = cmd.Wait()
		return result{stdout.String(), string(stderr), cmd.ProcessState.ExitCode()}
	}
}

func TestACredentialPluginThatBlocks(t *testing.T) {
	t.Parallel()
	type status = clientauthenticationv1.ExecCredentialStatus
	shared := planes.New(t).Start()
	shared.Apply("apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: oncall}")
	issued, err := shared.Admin.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "oncall", &authenticationv1.TokenRequest{},
		metav1.CreateOptions{})
	shared.Must(err)
	valid := issued.Status.Token
	revoked := status{Token: "revoked"}

	const noCredential = "credential plugin \\S+ (gave no credential in|no answer after)"
	t.Run("keeps no command past its deadline", func(t *testing.T) {
		l := shared.With(t)
		var checks []func()
		for when, c := range map[string]struct {
			answer *status
			says   string
		}{
			"at first":                   {nil, noCredential},
			"after a 401":                {&revoked, "(does|did) not accept|Unauthorized|" + noCredential},
			"when its token has expired": {&status{Token: valid, ExpirationTimestamp: &metav1.Time{Time: time.Unix(1, 0)}}, noCredential},
		} {
			for line, exit := range map[string]int{
				"diagnose": 1, "diagnose --contexts=*": 1, "diagnose --prometheus=monitoring/prometheus:9090": 1, "monitor --for=1ms": 1,
				"history": 2, "whoami-can get pods": 2, "who-can get pods": 2, "explain --live": 0,
			} {
				login := newOneShotPlugin(l)
				if c.answer != nil {
					login.answer(*c.answer)
				}
				cmd := command(t, l.Kubeconfig(login.client), plugin, strings.Fields(line+" --timeout=4s")...)
				cmd.Stdin = strings.NewReader(`admission webhook "a.example.com" denied the request: no`)
				wait := startAlone(l, cmd)
				checks = append(checks, func() {
					r := wait()
					if said := strings.Join(strings.Fields(r.stdout+r.stderr), " "); r.code != exit || !regexp.MustCompile(c.says).MatchString(said) {
						t.Errorf("%s, %s: want exit %d and %q:\n%s", line, when, exit, c.says, r)
					}
				})
			}
		}
		for _, check := range checks {
			check()
		}
	})

	t.Run("after a 401, top ends", func(t *testing.T) {
		l := shared.With(t)
		login := newOneShotPlugin(l)
		login.answer(revoked)
		if r := startAlone(l, command(t, l.Kubeconfig(login.client), plugin, "top"))(); !strings.Contains(r.stdout, "does not accept") {
			t.Error(r)
		}
	})

	t.Run("SIGTERM ends the command and the plugin", func(t *testing.T) {
		l := shared.With(t)
		for _, name := range []string{"diagnose", "top", "history", "monitor"} {
			login := newOneShotPlugin(l)
			if name == "monitor" {
				login.answer(revoked)
			}
			cmd := command(t, l.Kubeconfig(login.client), plugin, name)
			wait, began := startAlone(l, cmd), time.Now()
			login.awaitBlocked()
			l.Must(cmd.Process.Signal(syscall.SIGTERM))
			if r := wait(); r.code < 0 || strings.HasPrefix(r.stdout, "OK") || time.Since(began) >= evidence.DefaultTimeout {
				t.Errorf("%s: %s", name, r)
			}
		}
	})

	t.Run("the monitor says so, and runs it again", func(t *testing.T) {
		l := shared.With(t)
		login := newOneShotPlugin(l)
		m := startMonitor(l, command(t, l.Kubeconfig(login.client), plugin, "monitor", "--interval=100ms", "--timeout=2s"))
		m.next(monitor.Began, "credential-plugin-failed")
		if _, page := m.get("/metrics"); strings.Contains(page, `status="ok"} 1`) {
			t.Errorf("a stage is ok:\n%s", page)
		}
		login.answer(status{Token: valid})
		m.next(monitor.Ended, "credential-plugin-failed")
	})

	t.Run("but one that answers with a certificate is used", func(t *testing.T) {
		l := shared.With(t)
		login, pair := newOneShotPlugin(l), l.User("ana").Pair
		login.answer(status{ClientCertificateData: string(pair.Cert), ClientKeyData: string(pair.Key)})
		reqpath(t, l.Kubeconfig(login.client), "whoami-can").says(t, 0, "ana", "from the credential plugin")
	})
}
