// Package saved stores a run's evidence in a file, and reads every format version back.
package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	apiVersion = "reqpath/v1"
	kind       = "SavedRun"
	// formatVersion rises when an older reader would misjudge a file. Each version keeps a fixture in testdata.
	formatVersion = 1
	maxSize       = 128 << 20
)

type header struct {
	APIVersion    string `json:"apiVersion"`
	Kind          string `json:"kind"`
	FormatVersion int    `json:"formatVersion"`
}

type document struct {
	header
	Run *evidence.Run `json:"run"`
}

// Writable fails if Write could not create path, so that a typo is found before the run and not after it.
func Writable(path string) error {
	file, err := draft(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// draft makes a file of mode 0600 that can be renamed to path.
func draft(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot save to %s: it is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".reqpath-*")
	if err != nil {
		return nil, fmt.Errorf("cannot save to %s: %w", path, errors.Unwrap(err))
	}
	return file, nil
}

// Write replaces path in one step, so that a reader sees the old file or the whole new one.
func Write(path string, run *evidence.Run) error {
	file, err := draft(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = json.NewEncoder(file).Encode(document{header{apiVersion, kind, formatVersion}, run})
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("cannot save to %s: %w", path, err)
	}
	return nil
}

// Read loads a saved run.
func Read(path string) (*evidence.Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return nil, err
	}
	run, err := decode(content)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return run, nil
}

func decode(content []byte) (*evidence.Run, error) {
	if len(content) > maxSize {
		return nil, fmt.Errorf("is larger than the limit of %s", text.Bytes(maxSize))
	}
	// The header is read alone first, since a newer run may not fit our types.
	var head header
	var syntax *json.SyntaxError
	switch err := json.Unmarshal(content, &head); {
	case errors.As(err, &syntax) && syntax.Offset >= int64(len(content)):
		return nil, errors.New("is empty or cut off")
	case syntax != nil:
		return nil, fmt.Errorf("is not a saved run: its JSON breaks at byte %d", syntax.Offset)
	case head.APIVersion == apiVersion && head.Kind == "Report":
		return nil, errors.New("is a report, not a saved run: write one with --save")
	case err != nil || head.Kind != kind || head.FormatVersion < 1:
		return nil, errors.New("is not a run saved by kubectl reqpath diagnose --save")
	case head.FormatVersion > formatVersion:
		return nil, fmt.Errorf("has format version %d, and this release reads up to %d: upgrade the plugin", head.FormatVersion, formatVersion)
	}
	var whole document
	if err := json.Unmarshal(content, &whole); err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	if whole.Run == nil || whole.Run.Started.IsZero() {
		return nil, errors.New("is damaged: it holds no run")
	}
	return whole.Run, nil
}
