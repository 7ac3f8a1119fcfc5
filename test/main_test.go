// Package test drives the built plugin against real control planes.
// The name of a test that needs none begins with TestOffline, so that "make test" runs it.
package test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/test/lab"
)

// plugin is the path of the built kubectl-reqpath.
var plugin string

// planes are shared by the tests that need no flags of their own.
var planes lab.Pool

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	// REQPATH_PLUGIN names a build to use instead, which spares a link for each run of the tests.
	if plugin = os.Getenv("REQPATH_PLUGIN"); plugin == "" {
		dir, err := os.MkdirTemp("", "reqpath-plugin-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		plugin = filepath.Join(dir, "kubectl-reqpath")
		if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", plugin, "../cmd/kubectl-reqpath").CombinedOutput(); err != nil {
			return fmt.Errorf("building the plugin: %w\n%s", err, out)
		}
	}
	defer planes.Close()
	m.Run()
	return nil
}

// result is what a program printed, and its exit code.
type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.code, r.stdout, r.stderr)
}

// command prepares a program that sees only the given kubeconfig, and none if that is empty.
func command(t testing.TB, kubeconfig, program string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = []string{
		"KUBECONFIG=" + kubeconfig, "HOME=" + t.TempDir(),
		// A build with the race detector would wait a second before it exits.
		"GORACE=atexit_sleep_ms=0",
		"PATH=" + filepath.Dir(plugin) + string(os.PathListSeparator) + os.Getenv("PATH"),
	}
	return cmd
}

func finish(t testing.TB, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	if strings.Contains(stderr.String(), "WARNING: DATA RACE") {
		t.Errorf("%s:\n%s", cmd, &stderr)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// reqpath runs the plugin.
func reqpath(t testing.TB, kubeconfig string, args ...string) result {
	t.Helper()
	return finish(t, command(t, kubeconfig, plugin, args...))
}

// reqpathReading runs the plugin with stdin.
func reqpathReading(t testing.TB, kubeconfig, stdin string, args ...string) result {
	t.Helper()
	cmd := command(t, kubeconfig, plugin, args...)
	cmd.Stdin = strings.NewReader(stdin)
	return finish(t, cmd)
}

// kubectl runs the real kubectl of the lab's release.
func kubectl(t testing.TB, l *lab.Lab, kubeconfig string, args ...string) result {
	t.Helper()
	return finish(t, command(t, kubeconfig, l.Binary("kubectl"), args...))
}

// A reopened run names its context in each command, which may then need a line break.
var sharingEdits = regexp.MustCompile(` --context=[\w-]+|(&&|\\u0026)(\\n|\s)+`)

// sameReport reports whether --from printed what the live run did.
func sameReport(live, reopened result) bool {
	plain := func(r result) string { return sharingEdits.ReplaceAllString(r.stdout, "$1") }
	return plain(live) == plain(reopened) && live.code == reopened.code
}

func decode[T any](t testing.TB, r result) T {
	t.Helper()
	var document T
	if err := json.Unmarshal([]byte(r.stdout), &document); err != nil {
		t.Fatalf("%v\n%s", err, r)
	}
	return document
}
