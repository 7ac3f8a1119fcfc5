package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

const (
	// A shorter value of an object is also an ordinary word, so it is hidden only in text about that object.
	distinctive = 8
	// keyLength is how many of a value's first bytes index it. Nothing shorter is a token.
	keyLength = 6
)

// index finds any of many values in one pass over a text.
type index struct {
	mu      sync.RWMutex
	added   sets.Set[spelling]
	byStart map[string][]spelling
	// names are those of the objects. A value that is part of one is on show anyway, and messages need their names.
	names     strings.Builder
	seenNames sets.Set[string]
}

type spelling struct {
	text  string
	level privacy
}

func newIndex() *index {
	return &index{added: sets.New[spelling](), byStart: map[string][]spelling{}, seenNames: sets.New[string]()}
}

func (x *index) addObject(object *contents) {
	for value, level := range object.values() {
		if len(value) >= distinctive && (level != setting || !isWord(value)) {
			x.add(value, level)
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for name := range object.names.Difference(x.seenNames) {
		x.seenNames.Insert(name)
		x.names.WriteString(name + "\n")
	}
}

func (x *index) add(value string, level privacy) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.added.Has(spelling{value, level}) {
		return
	}
	for _, written := range spellings(value) {
		if s := (spelling{written, level}); len(written) >= keyLength && !x.added.Has(s) {
			x.added.Insert(s)
			x.byStart[written[:keyLength]] = append(x.byStart[written[:keyLength]], s)
		}
	}
}

// A rule says whether a value counts where it was found.
type rule func(value spelling, standsAlone bool) bool

func inMessage(value spelling, standsAlone bool) bool { return standsAlone || value.level != setting }

func inName(value spelling, standsAlone bool) bool {
	return standsAlone && value.level != setting && !isWord(value.text)
}

// find also finds the first part of a value where the text was cut short.
func (x *index) find(s string, counts rule) (found []span) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for start := 0; start+keyLength <= len(s); start++ {
		for _, value := range x.byStart[s[start:start+keyLength]] {
			at := span{start, start + commonPrefix(s[start:], value.text)}
			whole, cut := at.end-start == len(value.text), strings.HasPrefix(s[at.end:], "...")
			if (whole || cut) && counts(value, standsAlone(s, at)) && !strings.Contains(x.names.String(), value.text) {
				found = append(found, at)
			}
		}
	}
	return found
}

func commonPrefix(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

var (
	endsInName   = text.Lazy(`[[:alnum:]][.-]?$`)
	startsInName = text.Lazy(`^[.-]?[[:alnum:]]`)
	word         = text.Lazy(`^[[:alpha:]]{1,12}$`)
)

// standsAlone reports whether a span is no part of a longer word or DNS name.
func standsAlone(s string, at span) bool {
	before := s[max(at.start-2, 0):at.start]
	return (before == `\n` || !endsInName().MatchString(before)) && !startsInName().MatchString(s[at.end:])
}

func isWord(s string) bool { return word().MatchString(s) }

// spellings are the ways in which servers and webhooks print a value: plain, encoded, as bytes, and quoted within quotes.
func spellings(value string) []string {
	encoded, _ := json.Marshal(value)
	inJSON := unquoted(string(encoded))
	all := []string{
		value, strings.TrimSpace(value), strings.Join(strings.Fields(value), " "), base64.StdEncoding.EncodeToString([]byte(value)),
		inJSON, unquoted(plainJSON(value)), escaped(value), escaped(inJSON), escaped(escaped(inJSON)),
		url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value),
	}
	// No message that is kept has room for the bytes of a longer value.
	const longestAsBytes = 4000
	if len(value) <= longestAsBytes {
		all = append(all, fmt.Sprintf("%d", []byte(value)), hex.EncodeToString([]byte(value)))
	}
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= distinctive {
			all = append(all, line)
		}
	}
	return all
}

func escaped(s string) string { return unquoted(strconv.Quote(s)) }

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }
