// Package classify maps an API error message onto the stage that produced it.
// It is pure, and its one table serves both diagnose and explain.
package classify

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Fault is what a message says went wrong. Its text is inert, and holds no field values.
type Fault struct {
	Kind Kind
	// Stage is set only when the text settles it.
	Stage stage.ID
	// Candidates are otherwise the few stages that it may be, likeliest first.
	Candidates []stage.ID
	// Culprit is the webhook, policy, plugin, quota, field manager or user, if one is named.
	Culprit string
	// Summary is one plain sentence, with a lower-case start and no full stop.
	Summary string
	// Pattern is Summary without the object's name, so it is equal for equal faults.
	Pattern string
	// Object is the object concerned, as in `pods "web"`, if one is named.
	Object string
	// Binding is that of the CEL policy concerned.
	Binding string
	// Verb and Resource are the request that the authorizer refused.
	Verb, Resource string
	// Took is how long the slow operation took, where the message says.
	Took time.Duration
	// Field is the path of the field concerned, if one is named.
	Field string
	// Detail is what a webhook, policy or plugin said in its own words, when that is safe to repeat.
	Detail string
	// Policies are all that a Gatekeeper or Kyverno denial lists. Next then shows each.
	Policies []Policy
	// Meaning says in whole sentences what is usually behind the fault.
	Meaning string
	// Next are shell commands to paste. With Candidates, the first separates them.
	Next []command.Command
	// Webhook is set when Culprit is an admission webhook, whose phase only the configurations tell.
	Webhook bool
	// Refusal is set when a rule said no as designed, as opposed to something being broken.
	Refusal bool
	// Vague is set when only a catch-all wording matched, so any other evidence says more.
	Vague bool
	// Common is set when programs that have nothing to do with Kubernetes use the same words.
	Common bool
	// Routine is set for warnings, and for errors that healthy clients meet and get over.
	Routine bool
	// NoRoom is set when a quota is used up, and Immutable when Field may not change.
	NoRoom, Immutable bool
	// Missing is the object for whose absence the request was refused, if any.
	Missing Reference
}

// Reference names an object.
type Reference struct{ Kind, Namespace, Name string }

func (v values) missing(kind Kind) Reference {
	switch {
	case kind == NamespaceMissing:
		return Reference{"Namespace", "", v["missing"]}
	case kind == ServiceAccountMissing:
		return Reference{"ServiceAccount", v["namespace"], v["account"]}
	case v["priorityClass"] != "":
		return Reference{"PriorityClass", "", v["priorityClass"]}
	case v["runtimeClass"] != "":
		return Reference{"RuntimeClass", "", v["runtimeClass"]}
	default:
		return Reference{}
	}
}

// Stages is Stage alone, or the Candidates.
func (f Fault) Stages() []stage.ID {
	if f.Stage != "" {
		return []stage.ID{f.Stage}
	}
	return f.Candidates
}

// Message classifies text that is known to come from a call to the Kubernetes API:
// a Status message, a plain-text body, a client-side error or an event's message.
func Message(message string) (Fault, bool) { return classify(message, true) }

// Line classifies one line of unknown origin. Wordings that any program may
// use, such as "connection refused", count only where the line is about Kubernetes.
func Line(line string) (Fault, bool) { return classify(line, false) }

func classify(message string, fromAPI bool) (Fault, bool) {
	found, ok := find(flatten(message), fromAPI)
	if !ok {
		return Fault{}, false
	}
	return found.fault(), true
}

// flatten undoes the quoting that wrappers add, and joins lines.
func flatten(message string) string {
	if strings.Contains(message, `\"`) {
		pieces := strings.Split(message, `"`)
		for i := range len(pieces) - 1 {
			pieces[i] = strings.TrimRight(pieces[i], `\`)
		}
		message = strings.Join(pieces, `"`)
	}
	if strings.ContainsAny(message, "\r\n") {
		message = strings.Join(strings.Fields(message), " ")
	}
	// kubectl echoes the user's patch, whose words mean nothing.
	if before, patch, found := strings.Cut(message, "error when applying patch:"); found {
		if end := strings.LastIndex(patch, " to: Resource: "); end >= 0 {
			message = before + "error when applying patch:" + patch[end:]
		}
	}
	return message
}

func (m match) fault() Fault {
	values := m.values()
	next := m.rule.next
	if values["file"] != "" && slices.ContainsFunc(m.rule.stages, dependsOnObject) {
		next = slices.DeleteFunc(slices.Clone(next), func(template string) bool { return template == diagnose })
		next = append(next, diagnoseFile)
	}
	fault := Fault{
		Kind:    m.rule.kind,
		Culprit: cmp.Or(values["webhook"], values.phrase(m.rule.culprit)),
		Summary: values.phrase(m.rule.summary),
		Field:   values["field"],
		Binding: values["binding"],
		Detail:  values["detail"],
		Meaning: m.rule.meaning,
		Next:    values.commands(next),
		Webhook: values["webhook"] != "",
		Refusal: m.rule.is(refusal),
		Vague:   m.rule.is(vague),
		Common:  m.rule.is(common),
		Routine: slices.Contains(routine, m.rule.kind),
	}
	fault.NoRoom, fault.Immutable, fault.Missing = m.rule.is(noRoom), m.rule.is(immutable), values.missing(fault.Kind)
	if values["verb"] != "" {
		fault.Verb, fault.Resource = values["verb"], values.phrase("{target}[.{group}]")
	}
	if values["took"] != "" {
		fault.Took, _ = time.ParseDuration(values["took"])
	}
	fault.Pattern = fault.Summary
	if values["name"] != "" {
		fault.Object = values["object"]
		values["object"] = values["resource"] + ` "..."`
		fault.Pattern = values.phrase(m.rule.summary)
	}
	fault = fault.at(m.rule.stages)
	if fault.Webhook && fault.Stage == "" {
		fault.Candidates = slices.Clone(likelierPhaseFirst(fault.Candidates, fault.Culprit+" "+values["path"]))
	}
	if _, denial, found := strings.Cut(m.rest, " denied the request:"); found && fault.Kind == WebhookDenied {
		fault = fault.withPolicies(m.message[:m.start], strings.TrimSpace(denial))
	}
	return fault
}

func dependsOnObject(id stage.ID) bool {
	return id == stage.Mutating || id == stage.Schema || id == stage.Validating
}

var routine = []Kind{ClientThrottled, PolicyWarning, DeprecatedAPI, VersionExpired, WatchDropped}

func (f Fault) at(possible stages) Fault {
	if len(possible) == 1 {
		f.Stage = possible[0]
	} else {
		f.Candidates = slices.Clone(possible)
	}
	return f
}

// likelierPhaseFirst orders the phases by a webhook's name and path, which hint but never settle.
func likelierPhaseFirst(phases stages, names string) stages {
	switch {
	case strings.Contains(names, "mutat") || strings.Contains(names, "inject"):
		return eitherPhase
	case strings.Contains(names, "validat"):
		return validatingFirst
	}
	return phases
}
