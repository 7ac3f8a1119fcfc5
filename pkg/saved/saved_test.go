package saved

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// The fixtures were written by the release that introduced their version. They are never edited.
func TestEveryFormatVersionOpensWhole(t *testing.T) {
	causes := map[string]string{"cluster": "webhook-unreachable", "manifest": "pods-refused"}
	for version := 1; version <= formatVersion; version++ {
		for name, cause := range causes {
			content := fixture(t, fmt.Sprintf("v%d-%s.json", version, name))
			strict := json.NewDecoder(bytes.NewReader(content))
			strict.DisallowUnknownFields()
			if err := strict.Decode(&document[storedRun]{}); err != nil {
				t.Errorf("version %d, %s: a field is lost: %v", version, name, err)
			}
			run, err := Read(bytes.NewReader(content))
			if err != nil {
				t.Fatal(err)
			}
			if report := diagnose.Judge(run); report.Cause == nil || report.Cause.ID != cause {
				t.Errorf("version %d, %s: %s", version, name, report.Summary)
			}
		}
	}
}

func TestRead(t *testing.T) {
	good := string(fixture(t, "v1-manifest.json"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(good)
	if err != nil {
		t.Fatal(err)
	}
	for content, complaint := range map[string]string{
		"\ufeff" + good:    "",
		utf16:              "",
		"":                 "empty or cut off",
		good[:len(good)/2]: "empty or cut off",
		"kind: Pod":        "not a saved run",
		`{"kind":"Pod"}`:   "not a run saved by",
		`[1]`:              "not a run saved by",
		`{"apiVersion":"reqpath/v1","kind":"Report"}`:               "is a report",
		`{"kind":"SavedRun","formatVersion":99,"run":"reshaped"}`:   "upgrade the plugin",
		`{"kind":"SavedRun","formatVersion":1}`:                     "holds no run",
		`{"kind":"SavedRun","formatVersion":1,"run":{"probes":42}}`: "damaged",
	} {
		_, err := Read(strings.NewReader(content))
		if (err == nil) != (complaint == "") || err != nil && !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.40q: got %v, want %q", content, err, complaint)
		}
	}
}

func TestWhatWouldFillTheMemoryIsRefused(t *testing.T) {
	many := func(entry string, n int) string { return "[" + strings.Repeat(entry+",", n) + entry + "]" }
	for probes, complaint := range map[string]string{
		many("{}", 10_000_000):                                  "a list longer than",
		many("null", maxListLength):                             "a list longer than",
		many(`{"causes":`+many("{}", 1000)+"}", 1000):           "entries in all",
		`[{"message":"\\\"` + many("{}", maxListLength) + `"}]`: "<nil>",
	} {
		_, err := Read(strings.NewReader(`{"kind":"SavedRun","formatVersion":2,"run":{"started":"2026-01-01T00:00:00Z","probes":` + probes + "}}"))
		if !strings.Contains(fmt.Sprint(err), complaint) {
			t.Errorf("%.40s: got %v, want %q", probes, err, complaint)
		}
	}
}

func TestWhateverIsSavedOpens(t *testing.T) {
	for length, fits := range map[int]bool{maxListLength: true, maxListLength + 1: false} {
		var file bytes.Buffer
		err := Write(&file, &evidence.Run{Started: time.Now(), Processes: make([]float64, length)})
		if (err == nil) != fits || !fits && file.Len() > 0 {
			t.Fatalf("%d entries: %v, %d bytes written", length, err, file.Len())
		}
		if _, err := Read(&file); fits && err != nil {
			t.Error(err)
		}
	}
}
