package cli

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestWriteRunReplacesAFileAndLeavesNothingElse(t *testing.T) {
	run, dir := &evidence.Run{Started: time.Now()}, t.TempDir()
	path := filepath.Join(dir, "run.json")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := writeRun(path, run); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	info, _ := os.Stat(path)
	if _, err := readRun(path); err != nil || len(entries) != 1 || info.Mode().Perm() != 0o600 {
		t.Errorf("%v; %d files; mode %v", err, len(entries), info.Mode())
	}
	if err := writeRun(dir, run); err == nil {
		t.Error("a folder was replaced")
	}
}

func TestAFlagReplacesOnlyItsOwnSavedSetting(t *testing.T) {
	const ms = time.Millisecond
	from, to := filepath.Join(t.TempDir(), "from.json"), filepath.Join(t.TempDir(), "to.json")
	kept := []string{"webhook-slow"}
	settings := evidence.Settings{WarnAfter: 700 * ms, SlowAfter: 5000 * ms, Ignore: kept}
	if err := writeRun(from, &evidence.Run{Started: time.Now(), Settings: settings}); err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]evidence.Settings{
		"--fail-on=fail":           settings,
		"--warn-after=300ms":       {WarnAfter: 300 * ms, SlowAfter: 5000 * ms, Ignore: kept},
		"--warn-after=2s":          {WarnAfter: 2000 * ms, SlowAfter: 5000 * ms, Ignore: kept},
		"--slow-after=3s":          {WarnAfter: 700 * ms, SlowAfter: 3000 * ms, Ignore: kept},
		"--slow-after=500ms":       {WarnAfter: 500 * ms, SlowAfter: 500 * ms, Ignore: kept},
		"--ignore=webhook-lockout": {WarnAfter: 700 * ms, SlowAfter: 5000 * ms, Ignore: []string{"webhook-lockout"}},
	} {
		var stderr strings.Builder
		Run(t.Context(), []string{"diagnose", "--from", from, "--save", to, flag}, genericiooptions.IOStreams{Out: io.Discard, ErrOut: &stderr})
		run, err := readRun(to)
		if err != nil || stderr.Len() > 0 {
			t.Fatal(flag, err, stderr.String())
		}
		if got := run.Settings; got.WarnAfter != want.WarnAfter || got.SlowAfter != want.SlowAfter || !slices.Equal(got.Ignore, want.Ignore) {
			t.Errorf("%s: got %+v, want %+v", flag, got, want)
		}
	}
}
