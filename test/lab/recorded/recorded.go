// Package recorded holds runs that were saved against the lab, for tests that need real evidence and no cluster.
package recorded

import (
	"bytes"
	"compress/gzip"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
)

//go:embed runs format1 engines series histories
var files embed.FS

const suffix = ".json.gz"

// Recording is one saved run.
type Recording struct {
	// Name is that of its scenario. Those of diagnose -f begin with "f-".
	Name string
	path string
}

// Scenarios returns the latest run of each scenario, which "make record" replaces.
func Scenarios() []Recording { return list("runs/*") }

// Format1 returns the runs that the first release saved. They are never replaced.
func Format1() []Recording { return list("format1/*") }

// Engines returns the runs against real policy engines, which "make test-engines RECORD=1" replaces.
func Engines() []Recording { return list("engines/*") }

// History returns what history --save wrote in a format version, from 2 on. It is never replaced.
func History(version int) Recording {
	name := fmt.Sprintf("v%d", version)
	return Recording{Name: name, path: "histories/" + name + suffix}
}

// All returns every kind of run. A name may come twice.
func All() []Recording { return slices.Concat(Engines(), Format1(), Scenarios()) }

func list(pattern string) (recordings []Recording) {
	// Glob fails only on a malformed pattern.
	paths, _ := fs.Glob(files, pattern+suffix)
	for _, p := range paths {
		recordings = append(recordings, Recording{Name: strings.TrimSuffix(path.Base(p), suffix), path: p})
	}
	return recordings
}

// File unpacks the run into a temporary file, as --from takes it.
func (r Recording) File(t testing.TB) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), r.Name+".json")
	if err := os.WriteFile(file, r.unpack(t), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func (r Recording) unpack(t testing.TB) []byte {
	t.Helper()
	packed, err := files.ReadFile(r.path)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatalf("%s: %v", r.path, err)
	}
	content, err := io.ReadAll(reader)
	if err != nil {
		t.Fatalf("%s: %v", r.path, err)
	}
	return content
}

// Run returns a new copy of the evidence.
func (r Recording) Run(t testing.TB) *evidence.Run {
	t.Helper()
	run, err := saved.Read(bytes.NewReader(r.unpack(t)))
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// Store makes savedRun, a file, the recording of a scenario. Root is the top of the source tree.
func Store(root, scenario, savedRun string) error { return store(root, "runs", scenario, savedRun) }

// StoreOfEngines is Store for an incident with real policy engines.
func StoreOfEngines(root, incident, savedRun string) error {
	return store(root, "engines", incident, savedRun)
}

func store(root, folder, scenario, savedRun string) error {
	content, err := os.ReadFile(savedRun)
	if err != nil {
		return err
	}
	return pack(filepath.Join(root, "test/lab/recorded", folder, scenario+suffix), content)
}

func pack(file string, content []byte) error {
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(content)
	if err = errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return os.WriteFile(file, packed.Bytes(), 0o644)
}
