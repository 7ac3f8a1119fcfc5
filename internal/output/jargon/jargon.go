// Package jargon lets tests find words that a Kubernetes engineer would not use, and that no output may have.
package jargon

import (
	"strings"
	"unicode"
)

// banned leaves numbers out, as Find does.
var banned = []string{
	"twin", "twins", "occasion", "occasions", "convict", "convicts", "convicted", "stray", "strays", "a lead", "the lead", "the leads",
	"light run", "light runs", "its pod passes", "one of stages", "caller caught", "sample caught", "samples caught", "ms budget",
	"latency budget", "likewise", "unwell", "bear that out", "next to nothing", "nothing accounts for", "no cause", "say yes",
	"our sample", "meet it", "meets it", "exercised",
}

// Find takes text with any line breaks.
func Find(text string) (found []string) {
	flat := " " + strings.Join(strings.FieldsFunc(strings.ToLower(text), isSeparator), " ") + " "
	for _, phrase := range banned {
		if strings.Contains(flat, " "+phrase+" ") {
			found = append(found, phrase)
		}
	}
	return found
}

// A hyphen separates nothing, since it joins the parts of a name.
func isSeparator(r rune) bool { return !unicode.IsLetter(r) && r != '-' }
