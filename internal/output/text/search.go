package text

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// ContainsAny reports whether s holds one of parts.
func ContainsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// Lazy compiles a regexp on first use, so that commands which do not need it start no slower.
func Lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
