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
	fmt.Fprint(table, "\ndraws\tcount")
	for o := range outcomes {
		fmt.Fprintf(table, "\t%s", o)
	}
	fmt.Fprintln(table, "\tboth of two faults\tin time\twith stray warnings")
	for _, g := range groups {
		printRow(table, g, scores)
	}
	return table.Flush()
}

// group is the draws of one row.
type group struct {
	name string
	has  func(draw) bool
}

var groups = []group{
	{string(admin), isAdmin},
	{string(developer), func(d draw) bool { return d.User == developer }},
	{"on a steady path", func(d draw) bool { return !d.Path.isNoisy() }},
	{"where requests get in", func(d draw) bool { return !d.isBlocked() }},
	{"all", func(draw) bool { return true }},
}

func printRow(table io.Writer, g group, scores []score) {
	var counts [outcomes]int
	var draws, pairs, bothFound, inTime, stray int
	for _, s := range scores {
		if !g.has(s.draw) {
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
	fmt.Fprintf(table, "%s\t%d", g.name, draws)
	for _, count := range counts {
		fmt.Fprintf(table, "\t%d (%.0f%%)", count, 100*float64(count)/float64(max(draws, 1)))
	}
	fmt.Fprintf(table, "\t%d of %d\t%d (%.0f%%)\t%d\n", bothFound, pairs, inTime, 100*float64(inTime)/float64(max(draws, 1)), stray)
}
