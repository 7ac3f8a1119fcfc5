// Package stage names the eleven stages and four gates of the request path.
package stage

import (
	"fmt"
	"slices"
)

// ID is the stable name of a stage or gate.
type ID string

// The stages and gates, in the order that reports draw them.
const (
	Client      ID = "client"
	Network     ID = "network"
	TLS         ID = "tls"
	Authn       ID = "authn"
	FlowControl ID = "flow-control"
	Authz       ID = "authz"
	Aggregation ID = "aggregation"
	Mutating    ID = "mutating-admission"
	Schema      ID = "schema"
	Concurrency ID = "concurrency"
	Validating  ID = "validating-admission"
	Encryption  ID = "encryption"
	Etcd        ID = "etcd"
	Audit       ID = "audit"
	Watch       ID = "watch"
)

var (
	drawn = []ID{
		Client, Network, TLS, Authn, FlowControl, Authz, Aggregation,
		Mutating, Schema, Concurrency, Validating, Encryption, Etcd, Audit, Watch,
	}
	numbered = []ID{TLS, Authn, Authz, Mutating, Schema, Concurrency, Validating, Encryption, Etcd, Audit, Watch}
	// The server starts auditing right after authentication, and compares
	// resourceVersions before it validates.
	executed = []ID{
		Client, Network, TLS, Authn, Audit, FlowControl, Authz, Aggregation,
		Mutating, Concurrency, Schema, Validating, Encryption, Etcd, Watch,
	}
)

// All returns the stages and gates in the order that reports draw them.
func All() []ID { return slices.Clone(drawn) }

// Number is 1 to 11 for a stage and 0 for a gate.
func (id ID) Number() int { return slices.Index(numbered, id) + 1 }

// Position is the place in the server's true order, which decides what a request reached.
func (id ID) Position() int { return slices.Index(executed, id) }

// Name is the id as a table prints it.
func (id ID) Name() string {
	switch id {
	case FlowControl:
		return "flow control"
	case Mutating:
		return "mutating admission"
	case Validating:
		return "validating admission"
	case Watch:
		return "watch and controllers"
	default:
		return string(id)
	}
}

// Title is the id as a sentence names it: "stage 9, etcd", or "network" for a gate.
func (id ID) Title() string {
	if id.Number() == 0 {
		return id.Name()
	}
	return fmt.Sprintf("stage %d, %s", id.Number(), id.Name())
}
