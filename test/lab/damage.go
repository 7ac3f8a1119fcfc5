package lab

import "net/http"

// Damaging is the lab's client behind a proxy that changes each request.
func (l *Lab) Damaging(damage func(*http.Request)) Client {
	behind := l.With(l.T)
	behind.Gateway(l.Client, func(_ http.ResponseWriter, r *http.Request) bool {
		damage(r)
		return false
	})
	return behind.Client
}

// DropQuery and DropBody are what a badly configured proxy does.
func DropQuery(r *http.Request) { r.URL.RawQuery = "" }
func DropBody(r *http.Request)  { r.Body, r.ContentLength = http.NoBody, 0 }
