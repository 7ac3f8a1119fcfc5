package classify

import (
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const (
	longestName   = 253
	longestDetail = 240
	redacted      = "[redacted]"
)

var (
	// Credentials by shape: JWTs, bootstrap and cloud tokens, keys, URL passwords and long opaque runs.
	credential = text.Lazy(`eyJ[\w-]{6,}(?:\.[\w-]*){0,2}|\b[a-z0-9]{6}\.[a-z0-9]{16}(?:$|["',) ])|(?i:\b(?:bearer|basic) +[\w.~+/=-]{8,})|` +
		`(?:k8s-aws-v1\.|sha256~|ya29\.|gh[pousr]_|glpat-|xox[a-z]-)[\w.~+/=-]+|AKIA\w{16}|-----BEGIN.*|//[^\s/:@]+:[^\s/@]+@`)
	opaque = text.Lazy(`[A-Za-z0-9+/]{6,}==?(?:\s|$|")|[A-Za-z0-9+_]{24,}`)
	// Free text near any of these words may quote the value itself.
	sensitive = text.Lazy(`(?i)secret|token|passw|credential|api.?key|private.?key|"(?:string)?data"|data:map\[`)
	// A wrapper's closing quote, and the fields that it logs after the message.
	wrapperTail = text.Lazy(`"(?:\s*[,}]*\s*$|\s*,\s*"\w+"\s*:|\s+[\w.]+=)`)
)

// Redact returns a name, such as a user's or a client's, inert and without anything shaped like a credential.
func Redact(name string) string {
	if isPlainName(name) {
		return strings.Clone(name)
	}
	name = text.Inert(text.Shorten(name, searchRadius))
	return strings.Clone(text.Shorten(credential().ReplaceAllLiteralString(name, redacted), longestName))
}

// isPlainName spares most names the regexp: a real credential has a capital, a sign or a run of 16.
func isPlainName(name string) bool {
	const shortestSecret = 16
	run := 0
	for _, b := range []byte(name) {
		switch {
		case b == '-' || b == '.' || b == ':' || b == '/':
			run = 0
		case b >= 'a' && b <= 'z' || b >= '0' && b <= '9':
			run++
		default:
			return false
		}
		if run == shortestSecret {
			return false
		}
	}
	return len(name) <= longestName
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
		return Redact(value)
	}
	if sensitive().MatchString(message) {
		return ""
	}
	value = credential().ReplaceAllLiteralString(text.Inert(withoutWrapperTail(value)), redacted)
	value = opaque().ReplaceAllStringFunc(value, func(run string) string {
		// Long field names, such as allowPrivilegeEscalation, hold letters only.
		if !strings.ContainsAny(run, "0123456789=") {
			return run
		}
		return redacted
	})
	return text.Shorten(value, longestDetail)
}
