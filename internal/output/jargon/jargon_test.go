package jargon

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestFindSeesThroughLineBreaks(t *testing.T) {
	if got := Find("p99 is over the 200ms\n   budget; PodDisruptionBudget web has a leader"); !slices.Equal(got, []string{"ms budget"}) {
		t.Errorf("found %q", got)
	}
}

// Every sentence of every command is made of these strings, also those that no recording prints.
func TestNoStringInTheProductHasJargon(t *testing.T) {
	for _, root := range []string{"../..", "../../../pkg"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || filepath.Base(path) == "jargon.go" {
				return err
			}
			source, err := os.ReadFile(path)
			for _, phrase := range phrasesIn(source) {
				if found := Find(phrase); found != nil {
					t.Errorf("%s: %q in %s", path, found, phrase)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// phrasesIn are the strings of Go source that have a space, and so are no id or field name.
func phrasesIn(source []byte) (phrases []string) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for {
		_, kind, literal := s.Scan()
		if kind == token.EOF {
			return phrases
		}
		if kind == token.STRING && strings.Contains(literal, " ") {
			phrases = append(phrases, literal)
		}
	}
}
