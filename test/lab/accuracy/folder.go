package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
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

func (f folder) draws() ([]draw, error) {
	paths, err := filepath.Glob(filepath.Join(string(f), "*.truth.json"))
	if err != nil || len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no draws", f)
	}
	draws := make([]draw, len(paths))
	for i, path := range paths {
		truth, err := os.ReadFile(path)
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
func (f folder) score(d draw) (score, error) {
	content, err := os.ReadFile(f.runFile(d))
	if err != nil {
		return score{}, err
	}
	run, err := saved.Read(bytes.NewReader(content))
	if err != nil {
		return score{}, fmt.Errorf("%s: %w", f.runFile(d), err)
	}
	text, err := json.Marshal(diagnose.Judge(run))
	if err != nil {
		return score{}, err
	}
	report, err := scenario.ParseReport(string(text))
	return scoreOf(d, report), err
}
