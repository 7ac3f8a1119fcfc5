package text

import "strings"

// Closest returns the index of the word that typed is most likely a misspelling of, or -1.
func Closest(typed string, words []string) int {
	// More edits than these make another word, not a typo.
	const lettersPerEdit, mostEdits = 3, 3
	best, least := -1, min(max(len(typed)/lettersPerEdit, 1), mostEdits)+1
	typed = strings.ToLower(typed)
	for i, word := range words {
		if gap := len(word) - len(typed); word == "" || max(gap, -gap) >= least {
			continue
		}
		if edits := editDistance(typed, strings.ToLower(word)); edits < least {
			best, least = i, edits
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-2][j-2], rows[i-1][j], rows[i][j-1])
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
