package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
	"github.com/reqpath/kubectl-reqpath/test/lab/scenario"
)

// folder holds two files for each draw: the saved run, and the truth.
type folder string

func (f folder) runFile(d draw) string {
	return filepath.Join(string(f), fmt.Sprintf("%d.json", d.Seed))
}

func (f folder) writeTruth(d draw) error {
	truth, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(string(f), fmt.Sprintf("%d.truth.json", d.Seed)), truth, 0o644)
}

// kept is such a folder, or the archive of one.
type kept struct{ fs.FS }

func (k kept) draws() ([]draw, error) {
	paths, err := fs.Glob(k, "*.truth.json")
	if err != nil || len(paths) == 0 {
		return nil, errors.New("no draws are kept there")
	}
	draws := make([]draw, len(paths))
	for i, path := range paths {
		truth, err := fs.ReadFile(k, path)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(truth, &draws[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	slices.SortFunc(draws, func(a, b draw) int { return cmp.Compare(a.Seed, b.Seed) })
	return draws, nil
}

// score judges a draw's saved run with the judge of this source tree.
func (k kept) score(d draw) (score, error) {
	name := folder("").runFile(d)
	content, err := fs.ReadFile(k, name)
	if err != nil {
		return score{}, err
	}
	run, err := saved.Read(bytes.NewReader(content))
	if err != nil {
		return score{}, fmt.Errorf("%s: %w", name, err)
	}
	text, err := json.Marshal(diagnose.Judge(run))
	if err != nil {
		return score{}, err
	}
	report, err := scenario.ParseReport(string(text))
	s := scoreOf(d, report)
	s.inTime = run.Elapsed <= d.timeBound()
	return s, err
}

// These are the runs that "make test" scores, and how each must do at least.
const keptArchive, keptOutcomes = "testdata/kept.zip", "testdata/kept.txt"

// verdict is a draw's line in keptOutcomes.
func (s score) verdict() string {
	return fmt.Sprintf("%d\t%t\t%s\n", s.Seed, len(s.notFound) == 0, s.outcome)
}

// pack makes the runs the ones that "make test" scores. dir is the folder of this package.
func (k kept) pack(dir string, scores []score) error {
	var archive, outcomes bytes.Buffer
	writer := zip.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(k), writer.Close()); err != nil {
		return err
	}
	for _, s := range scores {
		outcomes.WriteString(s.verdict())
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, keptArchive), archive.Bytes(), 0o644),
		os.WriteFile(filepath.Join(dir, keptOutcomes), outcomes.Bytes(), 0o644))
}
