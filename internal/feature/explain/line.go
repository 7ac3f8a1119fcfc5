package explain

import (
	"html"
	"strings"
	"unicode/utf8"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// A line is one line of text without its colours, escapes and frame.
type line struct {
	text   string
	number int
	indent int
	// width is its length as printed, which shows where a terminal broke it.
	width int
	// boxed lines stand in Terraform's frame.
	boxed bool
	// loggedAt is the container runtime's time for it, which has a year and a zone.
	loggedAt string
}

var (
	// Colours as sent, as JSON and shells spell them, and as a CI page shows them.
	colour      = text.Lazy(`(?:\x1b|\\+u001[bB]|\\+x1[bB]|\\+033|\\+e|\^\[|␛)\[[0-9;?]*[A-Za-z]`)
	colourHints = []string{"\x1b", "1b[", "1B[", "033[", `\e[`, "^[[", "␛"}

	// Any number of backslashes has become one by the time that these apply.
	unescaper = strings.NewReplacer(`\n`, " ", `\r`, " ", `\t`, " ", `\"`, `"`, `\'`, "'", `\/`, "/",
		`\u0022`, `"`, `\u0026`, "&", `\u0027`, "'", `\u003c`, "<", `\u003e`, ">", `\u003C`, "<", `\u003E`, ">")
	// What chat, mail and YAML do to quotes and spaces.
	plainPunctuation = strings.NewReplacer("“", `"`, "”", `"`, "‘", "'", "’", "'", "\u00a0", " ", "\ufeff", "")
)

func readLine(raw string, number int) line {
	if text.ContainsAny(raw, colourHints...) {
		raw = colour().ReplaceAllLiteralString(raw, "")
	}
	l := line{number: number, width: utf8.RuneCountInString(raw)}
	ascii := l.width == len(raw)
	if before, after, found := strings.Cut(raw, "│"); found && (strings.TrimSpace(before) == "" || startsWithTime(before)) {
		raw, l.boxed = after, true
	}
	if !ascii {
		raw = plainPunctuation.Replace(raw)
	}
	if text.ContainsAny(raw, "&quot;", "&#34;") {
		raw = html.UnescapeString(raw)
	}
	if strings.Contains(raw, `\`) {
		raw = unescape(raw)
	}
	if text.ContainsAny(raw, ` ""`, " ''") {
		raw = doubledQuotes().ReplaceAllString(raw, " ${1}${2}${3}${4}${5}${6}")
	}
	l.text = strings.TrimLeft(raw, " \t")
	l.indent = len(raw) - len(l.text)
	return l
}

// doubledQuotes matches a name in the quotes that CSV and single-quoted YAML write twice.
var doubledQuotes = text.Lazy(` "(")([^" ,]+)(")"| '(')([^' ,]+)(')'`)

// unescape undoes any number of layers of quoting at once.
func unescape(s string) string {
	var single strings.Builder
	single.Grow(len(s))
	for i := range len(s) {
		if i == 0 || s[i] != '\\' || s[i-1] != '\\' {
			single.WriteByte(s[i])
		}
	}
	return unescaper.Replace(single.String())
}

var (
	logHeader = text.Lazy(`^(?:\[[^\]]{1,200}\] |\S{1,100} +\| )?\[?` +
		`(?:\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:|\d\d:\d\d:\d\d|[IWEF]\d{4} \d\d:|[A-Z][a-z]{2} [ \d]\d \d\d:)`)
	errorLead = text.Lazy(`^(?:Error\b|error:|ERROR\b|Unable to connect|fatal:|[EF]\d{4} |[\w.]+(?:Error|Exception): )`)
	otherLead = text.Lazy(`^(?:\{ ?"|\[?(?:INFO|WARN|WARNING|DEBUG|FATA|FATAL|ERRO|ERROR)\b|Warning[: ]|Normal |(?:level|time|ts)=|\$ |` +
		`The (?:\w+ "[^"]*" is invalid|connection to the server|request is invalid)|(?:- )?"?[Mm]essage"?: |Traceback |` +
		`(?:\S+ +)?(?:\d+[smhd])+ +(?:\(x\d+ over \w+\) +)?(?:Warning|Normal) )`)
	// What clients print on lines of their own within one error.
	continuation = text.Lazy(`^(?:Reason: |HTTP response |to:$|Resource: |Name: |(?:from server )?for: |` +
		`Caused by: |Violations details|Requested by user|[}\]])`)
)

// lead is as much of a line as it takes to tell how it starts.
func (l line) lead() string {
	const longest = 240
	return l.text[:min(len(l.text), longest)]
}

func (l line) timestamp() timestamp {
	if l.loggedAt != "" {
		return parseTimestamp(l.loggedAt)
	}
	return timestampOf(l.text)
}

func startsWithTime(s string) bool { return hasKlogHeader(s) || logHeader().MatchString(s) }

// hasKlogHeader spares the commonest lines the regexp.
func hasKlogHeader(s string) bool {
	const header = len("I0101 10:")
	return len(s) >= header && strings.IndexByte("IWEF", s[0]) >= 0 && strings.Trim(s[1:header], "0123456789 ") == ":" && s[header-1] == ':'
}

// startsEntry reports whether a line plainly begins a new log entry or error.
func (l line) startsEntry() bool {
	return startsWithTime(l.lead()) || l.startsError() || otherLead().MatchString(l.lead())
}

func (l line) startsError() bool { return errorLead().MatchString(l.lead()) }

func (l line) isBullet() bool { return strings.HasPrefix(l.text, "* ") }

// continues reports whether a line plainly goes on from the one before.
func (l line) continues(previous line) bool {
	return l.boxed && previous.boxed || strings.HasSuffix(strings.TrimSpace(previous.text), ":") || continuation().MatchString(l.lead())
}

// mayWrap reports whether a line may have been broken for want of room for the next one's first word.
func (l line) mayWrap(next line) bool {
	const narrowest, widest = 50, 200
	word, _, _ := strings.Cut(next.text, " ")
	return l.width+len(word) >= narrowest && l.width <= widest
}

// join makes one message of lines that were broken between words.
func join(lines []line) string {
	words := make([]string, len(lines))
	for i, l := range lines {
		words[i] = strings.TrimRight(l.text, " \t")
	}
	return strings.Join(words, " ")
}

// wrapWidth is the width at which a terminal seems to have broken the lines, even within words, or 0.
func wrapWidth(lines []line) int {
	const usual, usualWide, narrowest = 80, 120, 40
	for i, l := range lines[:len(lines)-1] {
		if l.width == usual || l.width == usualWide || i > 0 && l.width >= narrowest && l.width == lines[i-1].width {
			return l.width
		}
	}
	return 0
}

// joinWrapped is join for lines that were broken at a terminal's edge.
func joinWrapped(lines []line, width int) string {
	var joined strings.Builder
	for i, l := range lines {
		if i > 0 && (lines[i-1].width != width || l.indent > 0) {
			joined.WriteByte(' ')
		}
		joined.WriteString(l.text)
	}
	return joined.String()
}
