package revision

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

const (
	longestValue = 500
	// A Log that is followed for days forgets the values that it has seen when they are this many.
	mostValueIDs = 50_000
)

// describe words changes, with private values hidden.
func (l *Log) describe(changes []change, before, after *snapshot) (described []evidence.FieldChange) {
	redactor := redact.New().For(before.object, after.object)
	for _, c := range changes {
		path := pathText(c.path)
		described = append(described, evidence.FieldChange{
			Path:  text.Shorten(redact.Name(path), longestValue),
			From:  l.values.describe(redactor, path, c.from),
			To:    l.values.describe(redactor, path, c.to),
			Owner: before.managers.owning(c.path).onlyName(),
		})
	}
	return described
}

// pathText writes a path as the changes of -f are written: spec.containers[name=web].image, metadata.labels["a/b"].
func pathText(path fieldpath.Path) string {
	var out strings.Builder
	for _, step := range path {
		switch {
		case step.FieldName != nil && strings.ContainsAny(*step.FieldName, "./"):
			fmt.Fprintf(&out, "[%q]", *step.FieldName)
		case step.Key != nil:
			var parts []string
			for _, part := range *step.Key {
				parts = append(parts, fmt.Sprintf("%s=%v", part.Name, part.Value.Unstructured()))
			}
			out.WriteString("[" + strings.Join(parts, ",") + "]")
		default:
			out.WriteString(step.String())
		}
	}
	return strings.TrimPrefix(out.String(), ".")
}

// valueIDs numbers the values of each field. Unlike a hash, a number gives nothing of a hidden value away.
type valueIDs struct {
	known map[[sha256.Size]byte]int
	last  int
}

func (ids *valueIDs) of(path string, v value) int {
	if ids.known == nil || len(ids.known) >= mostValueIDs {
		ids.known = map[[sha256.Size]byte]int{}
	}
	// It was decoded from JSON.
	encoded, _ := json.Marshal(v)
	key := sha256.Sum256(append(encoded, path...))
	if ids.known[key] == 0 {
		ids.last++
		ids.known[key] = ids.last
	}
	return ids.known[key]
}

func (ids *valueIDs) describe(redactor *redact.Redactor, path string, v value) evidence.FieldValue {
	if v == nil {
		return evidence.FieldValue{}
	}
	shown := redactor.Field(path, v)
	if copiesObject(path, v) || shown == strconv.Quote(redact.Mark) {
		shown = redact.Mark
	}
	return evidence.FieldValue{Text: text.Shorten(shown, longestValue), ID: ids.of(path, v)}
}

// copiesObject is true of an annotation in which kubectl or another tool keeps what it applied, private values and all.
func copiesObject(path string, v value) bool {
	written, _ := v.(string)
	return strings.Contains(path, "metadata.annotations") && text.ContainsAny(written, `"apiVersion":`, `"spec":`, `"data":`)
}

// takenOver lists the fields that went from one manager to another, which only a change of their values brings about.
// It is for an object of which just the metadata was read, so each manager is taken to have one value.
func (l *Log) takenOver(before, after *snapshot) (changes []evidence.FieldChange) {
	for path := range after.managers.fields().Leaves().All() {
		loser, winner := before.managers.owning(path).onlyName(), after.managers.owning(path).onlyName()
		if loser == "" || winner == "" || loser == winner || path[0].Equals(metadata) {
			continue
		}
		written := pathText(path)
		changes = append(changes, evidence.FieldChange{
			Path: text.Shorten(redact.Name(written), longestValue), Owner: loser,
			From: evidence.FieldValue{Text: redact.Mark, ID: l.values.of(written, loser)},
			To:   evidence.FieldValue{Text: redact.Mark, ID: l.values.of(written, winner)},
		})
	}
	return changes
}
