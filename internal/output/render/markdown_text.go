package render

import (
	"regexp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

var (
	backticks = regexp.MustCompile("`+")
	// A word holds nothing that could end a code span or a table cell.
	markdownWord = regexp.MustCompile("[^ `|<>\\\\\"'(){},;*]+")
	// Addresses, @mentions, #references and :emoji: are found after escapes are undone. Only code is spared.
	linkable = regexp.MustCompile(`@|#\w|(?i:gh-\d|www\.)|://|\.\pL\pL|:[\w+-]*[a-z+-][\w+-]*:|:(100|1234):`)
	// "<" before a digit starts no tag, and "<0.1ms" should stay readable unrendered.
	markdownEscaper = strings.NewReplacer(
		"<0", "<0", "<", "&lt;", ">", "&gt;", "&", "&amp;", "`", "&#96;",
		`\`, `\\`, "|", `\|`, "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`, "#", `\#`,
	)
	blockStart = regexp.MustCompile(`^[-+=]|^\d+[.)]( |$)`)
)

// markdownInline makes s text that is only displayed, in a table cell or within a line.
func markdownInline(s string) string {
	s = text.Inert(s)
	var out strings.Builder
	done := 0
	for _, at := range markdownWord.FindAllStringIndex(s, -1) {
		word := s[at[0]:at[1]]
		if !linkable.MatchString(word) {
			continue
		}
		// A sentence's punctuation reads better outside, unless it closes an :emoji:.
		if bare := strings.TrimRight(word, ".:"); linkable.MatchString(bare) {
			word = bare
		}
		out.WriteString(markdownEscaper.Replace(s[done:at[0]]) + "`" + word + "`")
		done = at[0] + len(word)
	}
	return out.String() + markdownEscaper.Replace(s[done:])
}

// markdownText is markdownInline for the start of a line, where s must not open a list or draw a rule.
func markdownText(s string) string {
	return blockStart.ReplaceAllStringFunc(markdownInline(s), func(start string) string {
		mark := strings.IndexAny(start, "-+=.)")
		return start[:mark] + `\` + start[mark:]
	})
}
