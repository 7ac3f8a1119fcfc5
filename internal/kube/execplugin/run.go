package execplugin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/pkg/apis/clientauthentication"
	"k8s.io/client-go/pkg/apis/clientauthentication/install"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// A token or a certificate chain takes a few kilobytes.
	longestOutput = 1 << 20
	// After SIGTERM, a plugin has this long to drop its locks and restore the terminal.
	exitGrace = 200 * time.Millisecond
)

// Interactive reports whether the plugin is given the terminal, so that a person may be logging in.
func (p *Plugin) Interactive() bool { return p.mayPrompt() && isTerminal(os.Stdin) }

func (p *Plugin) mayPrompt() bool {
	return p.config.InteractiveMode != clientcmdapi.NeverExecInteractiveMode && !p.config.StdinUnavailable
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// run speaks the ExecCredential protocol. Its errors keep the phrases by which kubectl's are classified.
func (p *Plugin) run(ctx context.Context) (*credential, error) {
	if p.config.InteractiveMode == clientcmdapi.AlwaysExecInteractiveMode && !p.Interactive() {
		return nil, errors.New("exec plugin cannot support interactive mode: " + cmp.Or(p.config.StdinUnavailableMessage, "there is no terminal"))
	}
	cmd := exec.Command(filepath.Clean(p.config.Command), p.config.Args...)
	if err := p.checkPolicy(cmd); err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	install.Install(scheme)
	// For has checked the version.
	version, _ := schema.ParseGroupVersion(p.config.APIVersion)
	codec := serializer.NewCodecFactory(scheme).LegacyCodec(version)
	spec := clientauthentication.ExecCredentialSpec{Interactive: p.Interactive(), Cluster: p.cluster}
	info, err := runtime.Encode(codec, &clientauthentication.ExecCredential{Spec: spec})
	if err != nil {
		return nil, err
	}

	cmd.Env = os.Environ()
	for _, variable := range p.config.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	cmd.Env = append(cmd.Env, "KUBERNETES_EXEC_INFO="+string(info))
	cmd.Stderr = os.Stderr
	if spec.Interactive {
		cmd.Stdin = os.Stdin
	}
	// Only the terminal's own process group may read /dev/tty, where a plugin prompts when stdin is a pipe.
	if !spec.Interactive && (!p.mayPrompt() || !isTerminal(os.Stderr)) {
		setOwnGroup(cmd)
	}
	answer, err := output(ctx, cmd)
	if err != nil {
		return nil, p.describe(err)
	}
	return decode(codec, version, answer)
}

// checkPolicy applies the user's kuberc. An entry of its allowlist matches if it leads to the same file by PATH.
func (p *Plugin) checkPolicy(cmd *exec.Cmd) error {
	name, policy := cmd.Args[0], p.config.PluginPolicy
	resolved, _ := exec.LookPath(name)
	matches := func(entry clientcmdapi.AllowlistEntry) bool {
		allowed, err := exec.LookPath(entry.Command)
		return entry.Command == name || err == nil && allowed == resolved
	}
	switch {
	case policy.PolicyType == clientcmdapi.PluginPolicyDenyAll:
		return fmt.Errorf("plugin %q not allowed: policy set to %q", name, policy.PolicyType)
	case policy.PolicyType == clientcmdapi.PluginPolicyAllowlist && !slices.ContainsFunc(policy.Allowlist, matches):
		return fmt.Errorf("plugin path %q is not permitted by the credential plugin allowlist", cmd.Path)
	default:
		return nil
	}
}

// output waits, as kubectl does, until the plugin has exited and nothing holds its stdout. When ctx ends, so does the plugin.
func output(ctx context.Context, cmd *exec.Cmd) ([]byte, error) {
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	defer stdout.Close()
	var answer []byte
	exited := make(chan error, 1)
	go func() {
		answer, _ = io.ReadAll(io.LimitReader(stdout, longestOutput))
		stdout.Close()
		exited <- cmd.Wait()
	}()
	select {
	case err := <-exited:
		return answer, err
	case <-ctx.Done():
	}
	signal(cmd, syscall.SIGTERM)
	select {
	case <-exited:
	case <-time.After(exitGrace):
	}
	signal(cmd, syscall.SIGKILL)
	return nil, ctx.Err()
}

func (p *Plugin) describe(err error) error {
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return fmt.Errorf("exec: executable %s failed with exit code %d", p.config.Command, exit.ExitCode())
	}
	if errors.Is(err, exec.ErrNotFound) {
		return errors.New(strings.TrimSpace("exec: executable " + p.config.Command + " not found\n" + p.config.InstallHint))
	}
	return fmt.Errorf("exec: %w", err)
}

func decode(codec runtime.Decoder, version schema.GroupVersion, output []byte) (*credential, error) {
	var answer clientauthentication.ExecCredential
	_, kind, err := codec.Decode(output, nil, &answer)
	if err != nil {
		// The decoder's complaint can quote the output, token and all.
		return nil, errors.New("exec: its output is not an ExecCredential")
	}
	if kind.GroupVersion() != version {
		return nil, fmt.Errorf("exec plugin is configured to use API version %s, but answered with %s", version, kind.GroupVersion())
	}
	status := cmp.Or(answer.Status, &clientauthentication.ExecCredentialStatus{})
	fresh := &credential{token: status.Token}
	if status.ExpirationTimestamp != nil {
		fresh.expires = status.ExpirationTimestamp.Time
	}
	if status.Token == "" || status.ClientCertificateData != "" || status.ClientKeyData != "" {
		if fresh.certificate, err = tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData)); err != nil {
			return nil, errors.New("exec: its answer needs a token, or a valid certificate and key")
		}
	}
	return fresh, nil
}

// EndWithChildren has a command from exec.CommandContext killed with all that it started, when its context ends.
func EndWithChildren(cmd *exec.Cmd) {
	setOwnGroup(cmd)
	cmd.Cancel = func() error {
		signal(cmd, syscall.SIGKILL)
		return nil
	}
	// A child that has left the group may hold the output open.
	cmd.WaitDelay = time.Second
}
