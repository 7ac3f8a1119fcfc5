package evidence

import "time"

// ObjectHistory is the last writes of one object, as the apiserver's watch cache replayed them.
type ObjectHistory struct {
	// Resource has its group, as in "deployments.apps".
	Resource  string `json:"resource"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Named is true for an object of the user's, and false for one that was found because it is written so often.
	Named bool `json:"named,omitempty"`
	// ReadAt is by the server's clock, to the second.
	ReadAt time.Time `json:"readAt"`
	// Revisions come oldest first. They keep only the fields that changed more than once.
	Revisions []Revision `json:"revisions"`
}

// Revision is one write of an object.
type Revision struct {
	ResourceVersion string        `json:"resourceVersion,omitempty"`
	Event           RevisionEvent `json:"event"`
	// Time is to the second. For a write that recorded none it is a neighbour's, and TimeBound says which.
	Time      time.Time `json:"time,omitzero"`
	TimeBound TimeBound `json:"timeBound,omitempty"`
	// Manager is the field manager that made the write. It is empty where that cannot be told.
	Manager     string        `json:"manager,omitempty"`
	Subresource string        `json:"subresource,omitempty"`
	Changes     []FieldChange `json:"changes,omitempty"`
	// Partial marks what is known only from an object's metadata. Its Changes are the fields that Manager owns, with no From.
	Partial bool `json:"partial,omitempty"`
	// AfterGap marks a version whose predecessor was not seen. Any Changes are the sum of several writes.
	AfterGap bool `json:"afterGap,omitempty"`
}

// RevisionEvent is what a write did to its object.
type RevisionEvent string

// The things that a write can do.
const (
	Created  RevisionEvent = "created"
	Modified RevisionEvent = "modified"
	Deleted  RevisionEvent = "deleted"
)

// TimeBound is empty for a time that is the write's own.
type TimeBound string

// The write came at the latest, or at the earliest, at its Time.
const (
	Latest   TimeBound = "latest"
	Earliest TimeBound = "earliest"
)

// FieldChange is one field that a write set or removed.
type FieldChange struct {
	Path string     `json:"path"`
	From FieldValue `json:"from,omitzero"`
	To   FieldValue `json:"to,omitzero"`
	// Owner is the one manager that owned the field before, if there was just one.
	Owner string `json:"owner,omitempty"`
}

// FieldValue is the zero value for a field that is not set.
type FieldValue struct {
	// Text is JSON, unless it was redacted or shortened.
	Text string `json:"text"`
	// ID is the same for equal values of one field, so that hidden ones can be compared too.
	ID int `json:"id"`
}
