package evidence

import "time"

// Credential describes what the client presents, and never holds the secret itself.
type Credential struct {
	// Certificates is the client certificate's chain, leaf first.
	Certificates []Certificate `json:"certificates,omitempty"`
	Token        *Token        `json:"token,omitempty"`
	BasicAuth    bool          `json:"basicAuth,omitempty"`
	Plugin       *Plugin       `json:"plugin,omitempty"`
}

// Token describes a bearer token. The claims are unverified, and empty unless it is a JWT.
type Token struct {
	JWT       bool      `json:"jwt,omitempty"`
	Issuer    string    `json:"issuer,omitempty"`
	Subject   string    `json:"subject,omitempty"`
	Audience  []string  `json:"audience,omitempty"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	Expires   time.Time `json:"expires,omitzero"`
}

// Plugin is the run of a credential plugin. Its arguments may be secret and are left out.
type Plugin struct {
	Command string        `json:"command"`
	Elapsed time.Duration `json:"elapsedNs"`
	// Repeat times a second run, made only after a slow first one, which may have been a login.
	Repeat  time.Duration `json:"repeatNs,omitempty"`
	Error   string        `json:"error,omitempty"`
	Pending bool          `json:"pending,omitempty"`
}

// Problem says why the plugin gave no credential. It is empty if it gave one, or if there is no plugin.
func (p *Plugin) Problem() string {
	switch {
	case p == nil || !p.Pending && p.Error == "":
		return ""
	case p.Pending:
		return "credential plugin " + p.Command + " gave no credential in " + p.Elapsed.Round(100*time.Millisecond).String()
	default:
		return "credential plugin " + p.Command + ": " + p.Error
	}
}

// User is an identity as the server sees it.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups,omitempty"`
}
