// Command accuracy stages seeded incidents in the lab, runs the plugin against each, and scores what it says.
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first draw; each further draw takes the next number")
	drawCount = flag.Uint64("draws", 200, "how many incidents to draw")
	clusters  = flag.Int("clusters", 6, "how many control planes stage draws at once")
	plugin    = flag.String("plugin", "bin/kubectl-reqpath", "the build that gathers the evidence")
	keep      = flag.String("keep", "", "a folder to keep each draw's run and truth in")
	from      = flag.String("from", "", "score a kept folder, or a zip archive of one, again with no cluster")
	pack      = flag.Bool("pack", false, "make these runs the ones that the tests score")
	withFault = flag.String("fault", "", "skip the seeds that draw no fault whose name contains this")
	listAll   = flag.Bool("all", false, "list the draws that were right too")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() error {
	if *from != "" {
		return scoreAgain(*from)
	}
	if *drawCount == 0 || *clusters < 1 {
		return errors.New("-draws and -clusters must be at least 1")
	}
	dir := *keep
	if dir == "" {
		var err error
		if dir, err = os.MkdirTemp("", "reqpath-accuracy-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if !slices.ContainsFunc(faultKinds, func(kind faultKind) bool { return strings.Contains(kind.name, *withFault) }) {
		return fmt.Errorf("no fault has %q in its name", *withFault)
	}
	var draws []draw
	for seed := *firstSeed; uint64(len(draws)) < *drawCount; seed++ {
		wanted := func(f fault) bool { return strings.Contains(f.Name, *withFault) }
		if d := newDraw(seed); *withFault == "" || slices.ContainsFunc(d.Faults, wanted) {
			draws = append(draws, d)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	staging := live{plugin: *plugin, into: folder(dir), clusters: *clusters}.run(ctx, draws)
	return errors.Join(staging, report(kept{os.DirFS(dir)}, draws))
}

func scoreAgain(path string) error {
	runs := kept{os.DirFS(path)}
	if filepath.Ext(path) == ".zip" {
		// Read whole, since -pack may replace it.
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if runs.FS, err = zip.NewReader(bytes.NewReader(content), int64(len(content))); err != nil {
			return err
		}
	}
	draws, err := runs.draws()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return report(runs, draws)
}

// report prints the scores, and fails if a draw has no run, was sure and wrong, or raised a false alarm.
func report(runs kept, draws []draw) error {
	var scores []score
	var unscored []error
	for _, d := range draws {
		if s, err := runs.score(d); err != nil {
			unscored = append(unscored, err)
		} else {
			scores = append(scores, s)
		}
	}
	if err := printScores(os.Stdout, scores, *listAll || len(draws) == 1); err != nil {
		return err
	}
	if len(unscored) > 0 {
		return fmt.Errorf("the table lacks %d of %d draws: %w", len(unscored), len(draws), unscored[0])
	}
	if *pack {
		return runs.pack("test/lab/accuracy", scores)
	}
	if slices.ContainsFunc(scores, func(s score) bool { return s.outcome >= sureAndWrong }) {
		return errors.New("a report blamed something that was not broken")
	}
	return nil
}
