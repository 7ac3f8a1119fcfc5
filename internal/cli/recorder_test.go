package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/feature/monitor"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func TestTheRecorderKeepsItsNewestRunsAndNoMore(t *testing.T) {
	r := &recorder{folder: t.TempDir(), limit: 1000}
	foreign := filepath.Join(r.folder, "notes.json")
	if err := os.WriteFile(foreign, make([]byte, 5000), 0o600); err != nil {
		t.Fatal(err)
	}
	var change monitor.Change
	for second := range int64(20) {
		at := time.Unix(second, 0).UTC()
		change = monitor.Change{Time: at, Context: "../a/b", Finding: diagnose.Finding{ID: "etcd-slow"}, Run: &evidence.Run{Started: at}}
		if err := r.record(&change); err != nil {
			t.Fatal(err)
		}
	}
	files, _ := filepath.Glob(filepath.Join(r.folder, "reqpath-*"))
	var total int64
	for _, file := range files {
		info, _ := os.Stat(file)
		total += info.Size()
	}
	if _, err := os.Stat(foreign); err != nil || len(files) < 2 || total > r.limit || files[len(files)-1] != change.Saved {
		t.Errorf("%v; %d bytes in %q", err, total, files)
	}
	r.limit, change.Run, change.Saved = 10, &evidence.Run{}, ""
	if err := r.record(&change); err == nil || change.Saved != "" {
		t.Errorf("a run above the limit: %v, %q", err, change.Saved)
	}
}
