package fight

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// CheckID is that of a fight over an object that the user named.
const CheckID = "field-fight"

// Two values of this length fit in a sentence.
const valueLength = 60

// Writer words a manager, which may be empty.
func Writer(manager string) string { return cmp.Or(manager, "a writer that left no name") }

// Value words a field's value.
func Value(v evidence.FieldValue) string { return text.Shorten(cmp.Or(v.Text, "unset"), valueLength) }

// Values words two values of one field. Long ones are shown from just before where they differ.
func Values(a, b evidence.FieldValue) (string, string) {
	const lead = 15
	runesA, runesB, same := []rune(a.Text), []rune(b.Text), 0
	for same < min(len(runesA), len(runesB)) && runesA[same] == runesB[same] {
		same++
	}
	if same > valueLength-lead && max(len(runesA), len(runesB)) > valueLength && a.Text != b.Text {
		a.Text, b.Text = "..."+string(runesA[same-lead:]), "..."+string(runesB[same-lead:])
	}
	return Value(a), Value(b)
}

// String is a sentence such as "spec.replicas was set to 5 by kubectl-edit, and back to 1 by argocd 2s later, 3 times".
func (r Revert) String() string {
	setValue, restoredValue := Values(r.Set, r.Restored)
	set, restored := "set to "+setValue, "back to "+restoredValue
	switch {
	case r.Set.ID == 0 && r.Restored.Text == redact.Mark:
		set, restored = "removed", "put back"
	case r.Set.ID == 0:
		set, restored = "removed", "set "+restored
	case r.Restored.ID == 0:
		restored = "removed again"
	case setValue == restoredValue:
		// They are hidden, or differ only beyond what is shown.
		set, restored = "changed", "changed back"
	}
	sentence := fmt.Sprintf("%s was %s by %s, and %s by %s", r.Path, set, Writer(r.Setter), restored, Writer(r.Reverter))
	if delay := r.usualDelay(); delay != nil && *delay <= time.Second {
		sentence += " at once"
	} else if delay != nil {
		sentence += " " + delay.String() + " later"
	}
	if len(r.Rounds) > 1 {
		sentence += fmt.Sprintf(", %d times", len(r.Rounds))
	}
	return sentence
}

// Title is an object as kubectl takes it.
func Title(h evidence.ObjectHistory) string { return strings.ToLower(h.Kind) + "/" + h.Name }

// ShowTimeline is the command that lists an object's writes.
func ShowTimeline(resource, namespace, name string) command.Command {
	show := command.New("kubectl reqpath timeline %s/%s", resource, name)
	if namespace == "" {
		return show
	}
	return show.Then("-n %s", namespace)
}

// Finding reports the fights over one object, the first of them in full.
func Finding(h evidence.ObjectHistory, fights []Revert) finding.Finding {
	first := fights[0]
	f := finding.Finding{
		ID: CheckID, Stage: stage.Concurrency, Status: finding.Warn, Basis: finding.FromProbe, Impact: finding.Degrades,
		Culprit: cmp.Or(first.Reverter, Title(h)), Summary: Title(h) + ": " + first.String(),
		Next: []command.Command{ShowTimeline(h.Resource, h.Namespace, h.Name)},
	}
	if last := first.Last(); last.TimeBound == "" && h.ReadAt.Sub(last.Time) >= shortestPause {
		f.Evidence = append(f.Evidence, "it was last put back "+text.Span(h.ReadAt.Sub(last.Time))+" ago")
	}
	var others []string
	for _, other := range fights[1:] {
		if !strings.Contains(other.Path, "last-applied-configuration") {
			others = append(others, other.Path)
		}
	}
	if len(others) > 0 {
		const named = 3
		f.Evidence = append(f.Evidence, "also affected: "+text.List(others, named))
	}
	advice := "leave the field to one of them: change it where " + first.Reverter + " gets its value, or have that manager ignore it"
	switch {
	case first.Reverter != "" && first.Reverter == first.Setter:
		advice = "two copies of " + first.Reverter + " may be running, or it undoes its own writes"
	case first.Reverter == "":
		advice = "a removal records no manager, nor does all scaling: only the audit log can name that writer"
	}
	f.Evidence = append(f.Evidence, advice)
	return f
}
