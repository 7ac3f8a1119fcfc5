package text

import (
	"slices"
	"strings"
)

var (
	webAddress = Lazy(`https?://[^\s"]+`)
	// Letters alone make a word, and short runs a version or a name.
	tokenLike = Lazy(`[A-Za-z0-9_]{20,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

// PathWithoutTokens hides the parts of a URL's path that look like a token, which is how some hosted webhooks know their callers.
func PathWithoutTokens(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if slices.ContainsFunc(tokenLike().FindAllString(segment, -1), func(run string) bool { return strings.ContainsAny(run, "0123456789") }) {
			segments[i] = Redacted
		}
	}
	return strings.Join(segments, "/")
}

// WithoutURLTokens is PathWithoutTokens for every URL in a message.
func WithoutURLTokens(message string) string {
	if !strings.Contains(message, "://") {
		return message
	}
	return webAddress().ReplaceAllStringFunc(message, func(address string) string {
		scheme, rest, _ := strings.Cut(address, "://")
		host, rest, hasPath := strings.Cut(rest, "/")
		if !hasPath {
			return address
		}
		path, _, _ := strings.Cut(rest, "?")
		return scheme + "://" + host + "/" + PathWithoutTokens(path) + rest[len(path):]
	})
}

var userinfo = Lazy(`^(\w+://)?[^/]*@`)

// WithoutUserinfo drops the name and password from a server's address, which need not have a scheme. The name may be a token too.
func WithoutUserinfo(address string) string { return userinfo().ReplaceAllString(address, "$1") }
