package evidence

import (
	"net/http"
	"time"
)

// Exchange is one HTTP request and what came back.
type Exchange struct {
	Method  string    `json:"method"`
	Path    string    `json:"path"`
	AuditID string    `json:"auditID"`
	Start   time.Time `json:"start"`

	// Elapsed runs from having a connection to the end of the answer, so it
	// leaves out the credential plugin and connection set-up.
	Elapsed   time.Duration `json:"elapsedNs"`
	FirstByte time.Duration `json:"firstByteNs,omitempty"`
	Bytes     int64         `json:"bytes,omitempty"`
	// Dial is set when this request had to open a connection.
	Dial *Dial `json:"dial,omitempty"`

	// Code is 0 when no HTTP answer came.
	Code int `json:"code,omitempty"`
	// FromAPIServer is true when the answer bears an apiserver's marks; otherwise something else wrote it.
	FromAPIServer bool      `json:"fromAPIServer,omitempty"`
	ServerHeader  string    `json:"serverHeader,omitempty"`
	Location      string    `json:"location,omitempty"`
	Date          time.Time `json:"date,omitzero"`
	FlowSchemaUID string    `json:"flowSchemaUID,omitempty"`
	Warnings      []string  `json:"warnings,omitempty"`
	// Message is the server's refusal, or the transport's error.
	Message string  `json:"message,omitempty"`
	Causes  []Cause `json:"causes,omitempty"`

	// Broken is true when the transport failed, before or in the middle of the answer.
	Broken bool `json:"broken,omitempty"`
	// Pending is true when we stopped waiting; Elapsed is then a lower bound.
	Pending bool `json:"pending,omitempty"`
	// Withheld is true when we refused to send the request or to read all of its answer; Message says why.
	Withheld bool `json:"withheld,omitempty"`
}

// Answered reports whether the apiserver gave a whole answer, good or bad.
func (e Exchange) Answered() bool {
	return e.FromAPIServer && !e.Broken && !e.Pending && !e.Withheld
}

// OK reports whether the apiserver gave a whole, successful answer.
func (e Exchange) OK() bool {
	return e.Answered() && e.Code >= http.StatusOK && e.Code < http.StatusMultipleChoices
}

// Cause is one entry of a Status's details, such as an invalid or contested field.
type Cause struct {
	Type    string `json:"type,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message,omitempty"`
}

// Dial is the opening of one connection. A phase that did not happen has no duration.
type Dial struct {
	DNS   time.Duration `json:"dnsNs,omitempty"`
	TCP   time.Duration `json:"tcpNs,omitempty"`
	Proxy time.Duration `json:"proxyNs,omitempty"`
	TLS   time.Duration `json:"tlsNs,omitempty"`
	// StoppedAt is the phase that failed or was still running; empty once connected.
	StoppedAt DialPhase `json:"stoppedAt,omitempty"`

	Address    string     `json:"address,omitempty"`
	TLSVersion string     `json:"tlsVersion,omitempty"`
	TLSProblem TLSProblem `json:"tlsProblem,omitempty"`
	// Chain is what the server presented, leaf first, even when it did not verify.
	Chain []Certificate `json:"chain,omitempty"`
	// ClientCAs are the issuers from which the server asked for a client certificate.
	ClientCAs []string `json:"clientCAs,omitempty"`
}

// DialPhase is a step in opening a connection.
type DialPhase string

// The steps, in order.
const (
	DialDNS   DialPhase = "dns"
	DialTCP   DialPhase = "tcp"
	DialProxy DialPhase = "proxy"
	DialTLS   DialPhase = "tls"
)

// TLSProblem is why one side rejected a handshake. A peer that went silent or hung up is none of these.
type TLSProblem string

// The ways in which a handshake is rejected.
const (
	TLSUnknownAuthority TLSProblem = "unknown-authority"
	TLSWrongName        TLSProblem = "wrong-name"
	TLSOutOfDate        TLSProblem = "out-of-date"
	TLSNotSpoken        TLSProblem = "not-tls"
	TLSRejected         TLSProblem = "rejected"
)

// Certificate is the public facts of an X.509 certificate.
type Certificate struct {
	Subject   string    `json:"subject"`
	Issuer    string    `json:"issuer"`
	Names     []string  `json:"names,omitempty"`
	NotBefore time.Time `json:"notBefore"`
	NotAfter  time.Time `json:"notAfter"`
	SHA256    string    `json:"sha256"`
}
