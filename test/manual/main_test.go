package manual

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/reqpath/kubectl-reqpath/internal/cli"
)

var (
	update = flag.Bool("update", false, "rewrite the generated parts of the docs")
	live   = flag.Bool("live", false, "with -update, also rewrite the outputs that come from the lab")
)

const (
	terminalColumns = 80
	exitBadInput    = 2
)

func TestMain(m *testing.M) {
	// The docs must not depend on where they were made.
	time.Local = time.UTC
	if err := os.Chdir("../.."); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	content, err := os.ReadFile(file)
	must(t, err)
	return string(content)
}

// keepCurrent fails unless the file has this content. With -update it writes it.
func keepCurrent(t *testing.T, file, content string) {
	t.Helper()
	if *update {
		must(t, os.WriteFile(file, []byte(content), 0o644))
	} else if difference := cmp.Diff(read(t, file), content); difference != "" {
		t.Errorf("%s is out of date: run make docs\n%s", file, difference)
	}
}

// runPlugin fails the test if the plugin refuses its input.
func runPlugin(t *testing.T, stdout io.Writer, args []string) {
	t.Helper()
	var stderr bytes.Buffer
	streams := genericiooptions.IOStreams{In: strings.NewReader(""), Out: stdout, ErrOut: &stderr}
	if cli.Run(t.Context(), args, streams) == exitBadInput {
		t.Fatalf("%q: %s", args, &stderr)
	}
}

func inPipe(t *testing.T, args ...string) string {
	t.Helper()
	var stdout strings.Builder
	runPlugin(t, &stdout, args)
	return stdout.String()
}

// onTerminal returns what the plugin prints on a terminal, colour codes included.
func onTerminal(t *testing.T, args ...string) string {
	t.Helper()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	screen, terminal, err := pty.Open()
	must(t, err)
	defer screen.Close()
	defer terminal.Close()
	must(t, pty.Setsize(terminal, &pty.Winsize{Cols: terminalColumns, Rows: 50}))
	printed := make(chan []byte, 1)
	go func() {
		// On Linux, the end of a terminal's output is an error.
		content, _ := io.ReadAll(screen)
		printed <- content
	}()
	runPlugin(t, terminal, args)
	must(t, terminal.Close())
	return strings.ReplaceAll(string(<-printed), "\r\n", "\n")
}
