package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
)

func readRun(path string) (*evidence.Run, error) { return readSaved(path, saved.Read) }

func writeRun(path string, run *evidence.Run) error { return writeSaved(path, run, saved.Write) }

func readSaved[T any](path string, read func(io.Reader) (*T, error)) (*T, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return content, nil
}

// checkWritable finds a mistyped path before the run, and not after it.
func checkWritable(path string) error {
	file, err := tempFileFor(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// tempFileFor makes a file of mode 0600 that can be renamed to path.
func tempFileFor(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot save to %s: it is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".reqpath-*")
	if err != nil {
		return nil, fmt.Errorf("cannot save to %s: %w", path, errors.Unwrap(err))
	}
	return file, nil
}

// writeSaved replaces path in one step, so that a reader sees the old file or the whole new one.
func writeSaved[T any](path string, content *T, write func(io.Writer, *T) error) error {
	file, err := tempFileFor(path)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = errors.Join(write(file, content), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("cannot save to %s: %w", path, err)
	}
	return nil
}
