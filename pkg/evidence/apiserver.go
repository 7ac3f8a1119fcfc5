package evidence

// APIServer is what one connection learnt of the apiserver that it reached. Connections that learnt the same have one entry.
type APIServer struct {
	// Version includes the release that it emulates, if that is an older one.
	Version string `json:"version,omitempty"`
	// Flags are a chosen few from /flagz, where that is served and may be read. None of them can hold a secret.
	Flags map[string]string `json:"flags,omitempty"`
}
