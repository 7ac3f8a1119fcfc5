package text

import (
	"regexp"
	"strings"
)

// Redacted stands where a value was hidden.
const Redacted = "[redacted]"

const (
	credentialWord = `(?i:pass(?:word|wd|phrase)s?|pwd|secret|token|credentials?|authorization|dsn|connection[_.-]?string|` +
		`(?:api|access|secret|private|license|signing|encryption|master)[_.-]?key)`
	// A key that ends in such a word, or a name that is written like an environment variable's.
	credentialKey = `[\w.-]*` + credentialWord
	envName       = `\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+`
	inSentence    = `(?:` + envName + `|(?i:password))["']?`
	// Messages quote JSON within quotes, so a quote may have backslashes before it.
	quote       = `\\*"`
	quotedValue = `"(?:[^"\\]|\\.)*"|\\"(?:[^"\\]|\\\\\\.|\\[^"])*\\"|'[^']*'`
	anyValue    = quotedValue + `|[^\s"',;&)\]}]+`
)

var (
	namesCredential = Lazy(credentialWord + `|(?i:(?:^|[_.-])pass$)`)
	// Such a field says where a credential is or how it is treated, and does not hold it.
	namesReference = Lazy(`(?i)(?:names?|namespace|refs?|path|file|dir|seconds|ttl|policy|type|kind|mode|version|audience|enabled)$`)

	// Each pattern has two groups: what names the value, and the value.
	namedValues = []func() *regexp.Regexp{
		Lazy(`((?:` + credentialKey + `|` + envName + `)=)(` + anyValue + `)`),
		Lazy(`(` + quote + `(?:value|` + credentialKey + `|` + envName + `)` + quote + `: ?)(` + quotedValue + `)`),
		// An env entry, as Go prints a map or a struct, and in YAML.
		Lazy(`((?:[\s{,]Value: *|\b[Nn]ame: ?\S+\s+value: ?))(` + anyValue + `)`),
		Lazy(`([\s\[]` + credentialKey + `:)(` + anyValue + `)`),
		// A sentence about a variable.
		Lazy(`(` + inSentence + `(?:: | = | (?:(?:has|with) (?:the )?value|(?:is )?set to|value):? ))(` + anyValue + `)`),
		Lazy(`(` + inSentence + ` (?:is )?)(` + quotedValue + `)`),
		Lazy(`(://[^\s/:@]*:)([^\s/@]+)@`),
		Lazy(`(\bBearer )([\w.~+/=-]{16,})`),
	}
	openingQuote = Lazy(`^\\*["']`)
	// These follow a field's name in the server's own errors, and say nothing of its value.
	harmless = Lazy(`^(?:true|false|Required|Invalid|Forbidden|Unsupported|Duplicate|Too|Not)$|^\W*\[redacted`)
)

// CredentialName reports whether a field or variable of this name is likely to hold a credential.
func CredentialName(name string) bool {
	return namesCredential().MatchString(name) && !ReferenceName(name)
}

// ReferenceName reports whether a field of this name only points at something, as secretName does.
func ReferenceName(name string) bool { return namesReference().MatchString(name) }

// WithoutCredentials hides the values that a message gives for environment variables and credentials, and keeps their names.
// It goes by the shape of the text, so it also covers a value that we never saw, such as one that a mutator injected.
func WithoutCredentials(message string) string {
	if !strings.ContainsAny(message, `=: `) {
		return message
	}
	for _, pattern := range namedValues {
		var out strings.Builder
		done := 0
		for _, at := range pattern().FindAllStringSubmatchIndex(message, -1) {
			if start, end := at[4], at[5]; !harmless().MatchString(message[start:end]) {
				quotes := openingQuote().FindString(message[start:end])
				out.WriteString(message[done:start] + quotes + Redacted + quotes)
				done = end
			}
		}
		message = out.String() + message[done:]
	}
	return message
}
