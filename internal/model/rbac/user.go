package rbac

import (
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
)

// User is somebody as the server sees them. Username is empty if the server would not say.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra,omitempty"`
}

// Identity is the user whom the verdicts are about, and the credential that was presented.
type Identity struct {
	User
	Method string `json:"method"`
	// Plugin is the credential plugin that supplied the credential.
	Plugin           string    `json:"plugin,omitempty"`
	Expires          time.Time `json:"expires,omitzero"`
	ExpiresInSeconds int64     `json:"expiresInSeconds,omitempty"`
	// ImpersonatedBy is the owner of the credential, under --as.
	ImpersonatedBy *User `json:"impersonatedBy,omitempty"`
}

// IsMaster reports whether the user skips authorization.
func (u User) IsMaster() bool { return slices.Contains(u.Groups, Masters) }

// Subject is how a binding would name this user.
func (u User) Subject() Ref {
	parts := strings.Split(u.Username, ":")
	if len(parts) == 4 && parts[0] == "system" && parts[1] == "serviceaccount" && parts[2] != "" && parts[3] != "" {
		return Ref{Kind: rbacv1.ServiceAccountKind, Namespace: parts[2], Name: parts[3]}
	}
	return Ref{Kind: rbacv1.UserKind, Name: u.Username}
}

// among finds the first of a binding's subjects that stands for the user.
func (u User) among(subjects []Ref) (Ref, bool) {
	self := u.Subject()
	for _, subject := range subjects {
		if subject == self ||
			subject.Kind == rbacv1.UserKind && subject.Name == u.Username ||
			subject.Kind == rbacv1.GroupKind && slices.Contains(u.Groups, subject.Name) {
			return subject, true
		}
	}
	return Ref{}, false
}
