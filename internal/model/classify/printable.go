package classify

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const (
	longestName   = 253
	longestDetail = 240
)

// A wrapper's closing quote, and the fields that it logs after the message.
var wrapperTail = text.Lazy(`"(?:\s*[,}]*\s*$|\s*,\s*"\w+"\s*:|\s+[\w.]+=)`)

// PrintableName is a name out of a message, such as a user's or a client's, redacted, inert and of a bounded length.
func PrintableName(name string) string {
	name = redact.Text(text.Verbatim(text.Shorten(name, searchRadius)))
	return strings.Clone(text.Shorten(name, longestName))
}

func withoutWrapperTail(value string) string {
	for _, tail := range wrapperTail().FindAllStringIndex(value, -1) {
		if strings.Count(value[:tail[0]], `"`)%2 == 0 {
			return value[:tail[0]]
		}
	}
	return value
}

// printable makes a capture safe to print. Captures named detail are free text; all others are names.
func printable(key, value, message string) string {
	if key != "detail" {
		return PrintableName(value)
	}
	return text.Shorten(redact.Excerpt(text.Inert(withoutWrapperTail(value)), message), longestDetail)
}
