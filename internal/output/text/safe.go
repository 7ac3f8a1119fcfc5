// Package text words quantities for people and keeps foreign text inert.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Inert returns s as one line that a terminal can only display: white space
// is folded, and control and invisible formatting characters are spelled out.
func Inert(s string) string { return Verbatim(strings.Join(strings.Fields(s), " ")) }

var lineBreak = Lazy(`\s*[\t\n\r]\s*`)

// Verbatim is Inert for a command or a name, in which each space counts.
func Verbatim(s string) string {
	if strings.ContainsAny(s, "\t\n\r") {
		s = strings.TrimSpace(lineBreak().ReplaceAllString(s, " "))
	}
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// Shorten cuts s to at most limit characters, and marks the cut.
func Shorten(s string, limit int) string {
	const mark = "..."
	if len(s) <= limit {
		return s
	}
	runes := []rune(s)
	if len(runes) <= limit {
		return s
	}
	return string(runes[:max(limit-len(mark), 0)]) + mark
}
