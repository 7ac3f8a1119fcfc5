package text

var userinfo = Lazy(`^(\w+://)?[^/]*@`)

// WithoutUserinfo drops the name and password from a server's address, which need not have a scheme. The name may be a token too.
func WithoutUserinfo(address string) string { return userinfo().ReplaceAllString(address, "$1") }
