package classify

import (
	"regexp"
	"strings"
	"sync"
)

const (
	// searchRadius is how far around a cue a rule looks, which bounds the cost of one match.
	searchRadius = 2048
	// maxSearches bounds how often one message is searched around a cue, which is the costly part.
	maxSearches = 32
	// cueKeyLength is how many of a cue's first bytes index it; no cue is shorter.
	cueKeyLength = 3
	cueBuckets   = 1 << 12
)

type cue struct {
	literal string
	rule    *rule
	order   int
}

// cueIndex lets one pass over a message try every rule.
var cueIndex = sync.OnceValue(func() *[cueBuckets][]cue {
	var index [cueBuckets][]cue
	rules := table()
	for order := range rules {
		for _, literal := range rules[order].cues {
			index[bucket(literal)] = append(index[bucket(literal)], cue{literal, &rules[order], order})
		}
	}
	return &index
})

func bucket(s string) uint32 {
	const golden = 2654435761
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16) * golden >> 20
}

// A match is a rule found in a message.
type match struct {
	rule    *rule
	order   int
	message string
	start   int
	// rest is all that follows the cue, however far.
	rest     string
	captures values
}

// find returns the leftmost specific wording, or else the first vague one in the table's order.
func find(message string, fromAPI bool) (match, bool) {
	index := cueIndex()
	var best match
	searches, topic := 0, topic{line: message}
	for at := 0; at+cueKeyLength <= len(message); at++ {
		for _, c := range index[bucket(message[at:])] {
			if !wholeWordsAt(message, at, c.literal) || best.rule != nil && c.rule.is(vague) && c.order >= best.order {
				continue
			}
			if c.rule.near != "" || c.rule.is(common) {
				searches++
				if searches > maxSearches {
					continue
				}
			}
			if !fromAPI && c.rule.is(common) && !topic.isKubernetes(at) {
				continue
			}
			found, ok := c.try(message, at)
			if !ok {
				continue
			}
			if !c.rule.is(vague) {
				return found, true
			}
			best = found
		}
	}
	return best, best.rule != nil
}

// wholeWordsAt reports whether literal is at that place as whole words.
func wholeWordsAt(message string, at int, literal string) bool {
	if !strings.HasPrefix(message[at:], literal) {
		return false
	}
	end := at + len(literal)
	joinedBefore := at > 0 && isWordByte(literal[0]) && isWordByte(message[at-1])
	joinedAfter := end < len(message) && isWordByte(message[end-1]) && isWordByte(message[end])
	return !joinedBefore && !joinedAfter
}

func isWordByte(b byte) bool {
	return b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9' || b == '-' || b == '_'
}

func (c cue) try(message string, at int) (match, bool) {
	around := message[max(at-searchRadius, 0):min(at+searchRadius, len(message))]
	found := match{rule: c.rule, order: c.order, message: around, rest: message[at+len(c.literal):], captures: values{}}
	at = min(at, searchRadius)
	found.start = at
	rest, ok := found.apply(c.rule, around[at+len(c.literal):])
	if !ok || insideName(around, at) {
		return match{}, false
	}
	for i := range c.rule.variants {
		if _, ok := found.apply(&c.rule.variants[i], rest); ok {
			found.rule = c.rule.narrowedBy(&c.rule.variants[i])
			break
		}
	}
	return found, true
}

// apply tests a rule's patterns, keeps their captures, and returns what follows the match.
func (m match) apply(r *rule, rest string) (string, bool) {
	var then, near []string
	if r.then != "" {
		if then = compile(r.then, true).FindStringSubmatch(rest); then == nil {
			return "", false
		}
	}
	if r.near != "" {
		if near = compile(r.near, false).FindStringSubmatch(m.message); near == nil {
			return "", false
		}
		m.captures.keep(compile(r.near, false), near)
	}
	if then != nil {
		m.captures.keep(compile(r.then, true), then)
		rest = rest[len(then[0]):]
	}
	return rest, true
}

func (v values) keep(re *regexp.Regexp, groups []string) {
	for i, group := range groups {
		if name := re.SubexpNames()[i]; name != "" && group != "" {
			v[name] = group
		}
	}
}
