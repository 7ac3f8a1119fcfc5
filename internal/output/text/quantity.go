package text

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Duration words a latency: "0.4ms", "12ms", "1.40s", "30s".
func Duration(d time.Duration) string {
	switch {
	case d < 50*time.Microsecond:
		return "<0.1ms"
	case d < 950*time.Microsecond:
		return fmt.Sprintf("%.1fms", d.Seconds()*1000)
	case d < 999500*time.Microsecond:
		return fmt.Sprintf("%.0fms", d.Seconds()*1000)
	case d%time.Second == 0:
		return fmt.Sprintf("%.0fs", d.Seconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.2fs", d.Seconds())
	default:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
}

// Span words an age or a lifetime in its largest sensible unit: "45 seconds", "212 days".
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	d = d.Abs()
	switch {
	case d < 2*time.Minute:
		return Count(int(d/time.Second), "second")
	case d < 2*time.Hour:
		return Count(int(d/time.Minute), "minute")
	case d < 2*day:
		return Count(int(d/time.Hour), "hour")
	default:
		return Count(int(d/day), "day")
	}
}

// Bytes words a size in binary units.
func Bytes(n int64) string {
	switch {
	case n < 1<<10:
		return fmt.Sprintf("%d B", n)
	case n < 1<<20:
		return fmt.Sprintf("%.0f KiB", float64(n)/(1<<10))
	case n < 1<<30:
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	default:
		return fmt.Sprintf("%.1f GiB", float64(n)/(1<<30))
	}
}

// Count words n of a noun whose plural ends in "s": "1 webhook", "3 webhooks".
func Count[N int | float64](n N, noun string) string {
	whole := int(math.Round(float64(n)))
	if whole == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", whole, noun)
}

// List joins at most limit items with commas, and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
}

// Article puts "a" or "an" before a noun.
func Article(noun string) string {
	if strings.IndexAny(noun, "aeiou") == 0 {
		return "an " + noun
	}
	return "a " + noun
}

// Distinct drops empty and repeated lines, and never returns nil.
func Distinct[S ~string](lines []S) []S {
	kept := []S{}
	seen := map[S]bool{"": true}
	for _, line := range lines {
		if !seen[line] {
			seen[line] = true
			kept = append(kept, line)
		}
	}
	return kept
}

// Either joins alternatives: "a", "a or b", "a, b or c".
func Either(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " or " + items[last]
	}
	return strings.Join(items, "")
}

// Written says what runs wrote: their canaries, and any dry runs that took effect.
func Written(canaries, dryRuns int) string {
	switch {
	case dryRuns > 0:
		return Count(dryRuns, "dry run") + " TOOK EFFECT"
	case canaries > 0:
		return Count(canaries, "canary write")
	default:
		return "nothing written"
	}
}
