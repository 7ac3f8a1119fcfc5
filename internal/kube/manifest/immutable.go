package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

var (
	// The reason ends the message, after a value that may say anything.
	refusesChange = text.Lazy(`(?:is immutable(?: (?:when|after) .{1,200})?|may not change once set|cannot change roleRef)$|` +
		`^Forbidden: (?:spec is immutable|updates to \w+ spec for fields other than|pod updates may not change fields)`)
	// The server names only "spec" for a StatefulSet, a claim or a Pod, although these parts of it may change.
	mutableInSpec = text.Lazy(`^spec\.(?:replicas|ordinals|template|updateStrategy|revisionHistoryLimit|minReadySeconds|` +
		`persistentVolumeClaimRetentionPolicy|resources|volumeAttributesClassName|tolerations|\w*[cC]ontainers\[.*\]\.image)\b`)
)

// Immutable finds the field, among the causes of a refused update, that cannot change, and its two values.
func Immutable(causes []evidence.Cause, sent, live *unstructured.Unstructured, secrets *redact.Redactor) *evidence.Immutable {
	at := slices.IndexFunc(causes, func(c evidence.Cause) bool { return refusesChange().MatchString(c.Message) })
	if at < 0 || live == nil {
		return nil
	}
	found := &evidence.Immutable{Field: causes[at].Field}
	for _, c := range Diff(sent, nil, live, secrets) {
		related := strings.HasPrefix(c.Path, found.Field) || strings.HasPrefix(found.Field, c.Path)
		if !related || found.Field == "spec" && mutableInSpec().MatchString(c.Path) {
			continue
		}
		// What only the live object has may be the server's own addition, so a value that was sent is preferred.
		if found.Path == "" || found.Sent == "" && c.Sent != "" {
			found.Path, found.Live, found.Sent = c.Path, c.Stored, c.Sent
		}
	}
	return found
}
