package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// printScores lists each draw that was not right or left a fault out, and then the table. All lists the right ones too.
func printScores(w io.Writer, scores []score, all bool) error {
	for _, s := range scores {
		if s.outcome == right && len(s.notFound) == 0 && !all {
			continue
		}
		fmt.Fprintf(w, "seed %d: %s\n  %s\n  %s\n", s.Seed, s.outcome, s.draw, s.firstLine)
		for _, broken := range s.notFound {
			fmt.Fprintf(w, "  not found: %s\n", broken.Name)
		}
		if s.outcome >= sureAndWrong {
			fmt.Fprintf(w, "  mistake: %s\n", s.mistake)
		}
		for _, warning := range s.strayWarnings {
			fmt.Fprintf(w, "  stray: %s\n", warning)
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nuser\tdraws")
	for o := range outcomes {
		fmt.Fprintf(table, "\t%s", o)
	}
	fmt.Fprintln(table, "\tboth of two faults\tin time\twith stray warnings")
	for _, u := range []user{admin, developer, anyone} {
		printRow(table, u, scores)
	}
	return table.Flush()
}

const anyone user = "all"

func printRow(table io.Writer, u user, scores []score) {
	var counts [outcomes]int
	var draws, pairs, bothFound, inTime, stray int
	for _, s := range scores {
		if s.User != u && u != anyone {
			continue
		}
		draws++
		counts[s.outcome]++
		if len(s.Faults) == 2 {
			pairs++
		}
		if len(s.Faults) == 2 && len(s.notFound) == 0 {
			bothFound++
		}
		if s.inTime {
			inTime++
		}
		if len(s.strayWarnings) > 0 {
			stray++
		}
	}
	fmt.Fprintf(table, "%s\t%d", u, draws)
	for _, count := range counts {
		fmt.Fprintf(table, "\t%d (%.0f%%)", count, 100*float64(count)/float64(max(draws, 1)))
	}
	fmt.Fprintf(table, "\t%d of %d\t%d (%.0f%%)\t%d\n", bothFound, pairs, inTime, 100*float64(inTime)/float64(max(draws, 1)), stray)
}
