package redact

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const (
	credentialWord = `(?i:pass(?:word|wd|phrase)s?|pwd|secret|token|credentials?|authorization|dsn|connection[_.-]?string|` +
		`(?:api|access|account|secret|private|license|signing|encryption|master)[_.-]?key)`
	// A key that ends in such a word, or a name that is written like an environment variable's.
	credentialKey = `(?:[\w.-]*` + credentialWord + `|\b(?i:\w+[_.-]pass))`
	envName       = `\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+`
	inSentence    = `(?:` + envName + `|(?i:password))["']?`
	// Messages quote JSON within quotes, so a quote may have backslashes before it. A message may end within a value.
	quote       = `\\*"`
	quotedValue = `"(?:[^"\\]|\\.)*(?:"|$)|\\"(?:[^"\\]|\\\\\\.|\\[^"])*(?:\\"|$)|\\{3}".*?\\{3}"|'[^']*'`
	anyValue    = quotedValue + `|[^\s"',;&)\]}=][^\s"',;&)\]}]*`
)

// credentialCues are parts of credentialWord, in lower case.
var credentialCues = []string{"pass", "pwd", "secret", "token", "credential", "authorization", "dsn", "connection", "key"}

var (
	credentialName = text.Lazy(credentialWord + `|(?i:(?:^|[_.-])pass$)`)
	referenceName  = text.Lazy(`(?i)(?:names?|namespace|refs?|path|file|dir|seconds|ttl|policy|type|kind|mode|version|audience|enabled)$`)
)

// namesCredential reports whether a field or variable of this name is likely to hold a credential.
func namesCredential(name string) bool {
	return text.ContainsAny(strings.ToLower(name), credentialCues...) && credentialName().MatchString(name) && !namesReference(name)
}

// namesReference reports whether a field of this name only points at something, as secretName does.
func namesReference(name string) bool { return referenceName().MatchString(name) }

// A shape is a pattern whose one group is the value to hide. Text without any of its cues is spared the pattern.
type shape struct {
	cues    []string
	pattern func() *regexp.Regexp
}

func newShape(pattern string, cues ...string) shape { return shape{cues, text.Lazy(pattern)} }

// Tokens and keys that their issuers mark, and the credentials of a URL. These are never part of a name.
var tokens = []shape{
	newShape(`(-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]*-----|$)|LS0tLS1CRUdJTi[\w+/=]+)`, "-----BEGIN", "LS0tLS1C"),
	newShape(`(\beyJ[\w-]{6,}(?:\.[\w-]+)*|eyJ[\w-]{6,}\.[\w-]{6,}\.[\w-]*)`, "eyJ"),
	newShape(`((?:k8s-aws-v1\.|sha256~|\bya29\.|\bhv[sb]\.|\bglpat-|\bxox[a-z]-)[\w.~+/-]{10,}=*)`,
		"k8s-aws-v1.", "sha256~", "ya29.", "hvs.", "hvb.", "glpat-", "xox"),
	newShape(`((?:gh[pousr]|github_pat|dckr_pat|glsa|dop_v1|[sr]k_live)_\w{10,}|\b(?:npm|hf)_[[:alnum:]]{30,})`, "_"),
	newShape(`((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|AGE-SECRET-KEY-\w+)`, "AKIA", "ASIA", "AIza", "AGE-"),
	newShape(`\b(sk-[\w-]*[[:alnum:]]{20}[\w-]*)`, "sk-"),
	// A bootstrap token. The digit tells it from a DNS name.
	newShape(`(?:^|[\s"'=(])([a-z0-9]{6}\.(?:`+withDigit(16)+`))(?:$|["',)\s])`, "."),
	newShape(`://(?:[^\s/:@]*:)([^\s/]+)@`, "@"),
	newShape(`://([^\s/:@]{16,})@`, "@"),
	newShape(`[?&](?:`+credentialKey+`|(?i:key|auth|sig|[\w-]*signature))=([^\s"'&]+)`, "?"),
}

// withDigit matches exactly length letters and digits, of which one at least is a digit.
func withDigit(length int) string {
	forms := make([]string, length)
	for letters := range forms {
		forms[letters] = strings.Repeat(`[a-z]`, letters) + `\d` + strings.Repeat(`[a-z\d]`, length-letters-1)
	}
	return strings.Join(forms, "|")
}

var (
	assignment = newShape(`\b[A-Z][A-Z0-9_]{2,}=(`+anyValue+`)`, "=")
	secretData = newShape(`(?i)data\\*"?: ?(map\[string\][^{]*\{(?:[^{}]|\{[^}]*\})*\}?|\{[^}]*\}?|map\[(?:[^\[\]]|\[[^\]]*\])*\]?)`, "ata")

	// Values that the text gives a name to.
	namedValues = []shape{
		assignment,
		newShape(credentialKey+`=(`+anyValue+`)`, "="),
		newShape(quote+`(?:[Vv]alue|`+credentialKey+`|`+envName+`)`+quote+`: *(`+quotedValue+`)`, `":`),
		newShape(`'(?:value|`+credentialKey+`|`+envName+`)': ?(`+quotedValue+`)`, `':`),
		// An env entry: as cmp.Diff prints a long value, as Go prints a struct or a map, and in YAML.
		newShape(`Value: +strings\.Join\(((?s:.*?))(?:, "(?:\\n)?"\)|$)`, "strings.Join"),
		newShape(`(?:[\s{,]Value: *|\b[Nn]ame:(?:\S+| \S+\s*\n| [A-Z][A-Z\d_]*| [^A-Z\s]\S*)\s+value: ?)(`+anyValue+`)`, "alue:"),
		newShape(`[\s\[{]`+credentialKey+`:(`+anyValue+`)`, "map[", "{"),
		// A flag and its value, in a list of arguments or on a command line.
		newShape(`"--`+credentialKey+quote+`, ?(`+quotedValue+`)`, `"--`),
		newShape(`\s--`+credentialKey+` ([[:alpha:]]*\d[^\s"',\]]*)`, " --"),
		newShape(`(?:env\[\d+\]\.value|(?i:password|token)): (?:Invalid|Unsupported) value: (`+quotedValue+`)`, " value: "),
		// A sentence about a variable.
		newShape(inSentence+`(?:: | = | (?:(?:has|with) (?:the )?value|(?:is )?set to|value):? )(`+anyValue+`)`, "_", "assword", "ASSWORD"),
		newShape(inSentence+` (?:is )?(`+quotedValue+`)`, "_", "assword", "ASSWORD"),
		newShape(credentialKey+`: ([[:alpha:]]*\d[\w+/=.-]{7,})(?:$|[\s,;"'])`, ": "),
		newShape(`\b(?i:bearer|basic) +([\w.~+/=-]{16,}|[A-Za-z]*[\d=][\w.~+/=-]{6,})`, "earer ", "asic "),
	}

	// These follow a field's name in the server's own errors, and say nothing of its value.
	harmless = text.Lazy(`^(?:true|false|Required|Invalid|Forbidden|Unsupported|Duplicate|Too|Not|\\*"\\*"?)$|^\W*\[redacted`)
	quotes   = text.Lazy(`^\\*["']`)
)

// hide keeps the quotes around a value.
func (sh shape) hide(s string) string {
	if !text.ContainsAny(s, sh.cues...) {
		return s
	}
	var found []span
	for _, at := range sh.pattern().FindAllStringSubmatchIndex(s, -1) {
		if value := s[at[2]:at[3]]; !harmless().MatchString(value) {
			opening := quotes().FindString(value)
			inner := strings.TrimSuffix(value[len(opening):], opening)
			found = append(found, span{at[2] + len(opening), at[2] + len(opening) + len(inner)})
		}
	}
	return hideSpans(s, found)
}

// Name hides what is shaped like a token, where a name was expected.
func Name(name string) string { return assignment.hide(hideTokens(name)) }

func hideTokens(s string) string {
	for _, token := range tokens {
		s = token.hide(s)
	}
	return strings.ToValidUTF8(s, "\ufffd")
}

var (
	webAddress = text.Lazy(`(https?://[^\s"/]+)(/[^\s"?#]*#?)`)
	// Letters alone make a word, and short runs a version or a name.
	tokenInPath = text.Lazy(`[A-Za-z0-9_]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// No message is kept at a greater length, and the patterns take a second for each few megabytes.
const longestText = 256 << 10

// Text hides what the shape of a message gives away: tokens, keys, and the values of variables and credential-named fields.
// So it also covers a value that we never saw, such as one that a mutator injected.
func Text(message string) string {
	message = hideTokens(text.Shorten(message, longestText))
	for _, named := range namedValues {
		message = named.hide(message)
	}
	if strings.Contains(message, "Secret") {
		message = secretData.hide(message)
	}
	if !strings.Contains(message, "://") {
		return message
	}
	return webAddress().ReplaceAllStringFunc(message, func(address string) string {
		// An OIDC user's name is its issuer's URL, a # and its subject.
		if strings.HasSuffix(address, "#") {
			return address
		}
		parts := webAddress().FindStringSubmatch(address)
		return parts[1] + Path(parts[2])
	})
}

// Path hides the parts of a URL's path that look like a token, which is how some hosted services know their callers.
func Path(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if slices.ContainsFunc(tokenInPath().FindAllString(segment, -1), hasDigit) {
			segments[i] = Mark
		}
	}
	return strings.Join(segments, "/")
}

func hasDigit(s string) bool { return strings.ContainsAny(s, "0123456789") }

var (
	mentionsCredential = text.Lazy(`(?i)secret|token|passw|credential|api.?key|private.?key|"(?:string)?data"|data:map\[`)
	opaqueRun          = text.Lazy(`[A-Za-z0-9+/]{6,}==?(?:\s|$|")|[A-Za-z0-9+_]{24,}`)
)

// Excerpt is Text for free words out of a message whose object is unknown, so that no value can be recognised.
// It also hides long opaque runs, and is empty if the message mentions a credential, since it may then quote one.
func Excerpt(excerpt, message string) string {
	if mentionsCredential().MatchString(message) {
		return ""
	}
	return opaqueRun().ReplaceAllStringFunc(Text(excerpt), func(run string) string {
		// Long field names, such as allowPrivilegeEscalation, hold letters only.
		if hasDigit(run) || strings.Contains(run, "=") {
			return Mark
		}
		return run
	})
}
