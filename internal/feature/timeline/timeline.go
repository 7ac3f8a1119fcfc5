// Package timeline says who changed an object, and what followed.
package timeline

import (
	"encoding/json"
	"time"

	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Timeline is the document of the timeline command. With --follow, each later one has only what is new.
type Timeline struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Summary    string `json:"summary"`

	Context   string `json:"context,omitempty"`
	Server    string `json:"server"`
	Namespace string `json:"namespace,omitempty"`
	Object    string `json:"object"`
	// ReadAt is by the server's clock.
	ReadAt time.Time `json:"readAt,omitzero"`
	// Since is the earliest time that the entries can speak for. It is absent if nothing could be read.
	Since time.Time `json:"since,omitzero"`

	Findings []diagnose.Finding `json:"findings"`
	// Entries come oldest first.
	Entries []Entry `json:"entries"`
	// Limits say what could not be seen, and Next what to run then.
	Limits []string `json:"limits"`
	Next   []string `json:"next"`

	// fought has the paths of the fights that go on.
	fought []string
	// ownedSince is the time of the first write of an owned object that was replayed, or of the reading if there is none.
	ownedSince time.Time
}

// KubernetesEvent is the Event of an Entry that is no write.
const KubernetesEvent evidence.RevisionEvent = "event"

// Entry is one write of the object or of one that it owns, or a Kubernetes Event about them.
type Entry struct {
	// Time is to the second. For a write that recorded none it is a neighbour's, and TimeBound says which.
	Time            time.Time          `json:"time"`
	TimeBound       evidence.TimeBound `json:"timeBound,omitempty"`
	Object          string             `json:"object"`
	ResourceVersion string             `json:"resourceVersion"`
	// Event is created, modified or deleted, or event for a Kubernetes Event.
	Event evidence.RevisionEvent `json:"event"`
	// Manager is empty where it cannot be told. That of a Kubernetes Event is its source.
	Manager     string   `json:"manager"`
	Subresource string   `json:"subresource,omitempty"`
	Changes     []Change `json:"changes"`
	// AfterSeconds is the time since the write of the object's spec that came before it.
	AfterSeconds *float64 `json:"afterSeconds,omitempty"`
	// Partial marks what is known only from the object's metadata. Its Changes are the fields that Manager owns, with no From.
	Partial bool `json:"partial,omitempty"`
	// AfterGap marks a version whose predecessor was not seen.
	AfterGap bool `json:"afterGap,omitempty"`

	// These are of a Kubernetes Event.
	Warning bool   `json:"warning,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	Count   int    `json:"count,omitempty"`
}

// Change is one field. A value is null where the field is not set, and a string where it is hidden or shortened.
type Change struct {
	Path string          `json:"path"`
	From json.RawMessage `json:"from"`
	To   json.RawMessage `json:"to"`

	from, to evidence.FieldValue
}

func newEntry(object string, r *evidence.Revision) Entry {
	e := Entry{
		Time: r.Time, TimeBound: r.TimeBound, Object: object, ResourceVersion: r.ResourceVersion, Event: r.Event,
		Manager: r.Manager, Subresource: r.Subresource, Changes: make([]Change, len(r.Changes)), Partial: r.Partial, AfterGap: r.AfterGap,
	}
	for i, c := range r.Changes {
		e.Changes[i] = Change{Path: c.Path, From: asJSON(c.From), To: asJSON(c.To), from: c.From, to: c.To}
	}
	return e
}

func asJSON(v evidence.FieldValue) json.RawMessage {
	switch {
	case v.Text == "":
		return nil
	case json.Valid([]byte(v.Text)):
		return json.RawMessage(v.Text)
	}
	// A string always encodes.
	quoted, _ := json.Marshal(v.Text)
	return quoted
}
