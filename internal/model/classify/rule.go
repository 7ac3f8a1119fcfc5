package classify

import (
	"cmp"
	"regexp"
	"slices"
	"sync"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// A rule is one wording. The leftmost wording in a message wins, because
// whatever follows it may be a webhook's or a user's free text.
type rule struct {
	// cues are literals, one of which starts the wording.
	cues []string
	// then is a regexp that must match right after the cue; in a variant, right after the parent's match.
	// <x> in it stands for a name in any or no quotes, captured as x.
	then string
	// near is a regexp that must match anywhere in the message.
	near string

	kind   Kind
	stages stages
	traits trait
	// culprit, summary and next are templates: {x} is a capture, and [...] is left out if one in it is empty.
	// A capture named webhook is the culprit.
	culprit string
	summary string
	meaning string
	// next is diagnose unless set.
	next []string

	// variants narrow the rule. The first that matches overrides the fields that it sets.
	variants []rule
}

type stages = []stage.ID

var (
	mutatingPhase, validatingPhase = stages{stage.Mutating}, stages{stage.Validating}
	eitherPhase, validatingFirst   = stages{stage.Mutating, stage.Validating}, stages{stage.Validating, stage.Mutating}
)

type trait uint8

const (
	refusal trait = 1 << iota
	// broken cancels, in a variant, the parent's refusal.
	broken
	// vague rules are tried only when no other matches, in the table's order.
	vague
	// common wordings are also used by programs that have nothing to do with Kubernetes.
	common
	noRoom
	immutable
)

func (r *rule) is(t trait) bool { return r.traits&t != 0 }

func (r *rule) narrowedBy(variant *rule) *rule {
	narrow := *r
	narrow.kind = cmp.Or(variant.kind, r.kind)
	narrow.culprit = cmp.Or(variant.culprit, r.culprit)
	narrow.summary = cmp.Or(variant.summary, r.summary)
	narrow.meaning = cmp.Or(variant.meaning, r.meaning)
	narrow.traits |= variant.traits
	if variant.is(broken) {
		narrow.traits &^= refusal
	}
	if variant.stages != nil {
		narrow.stages = variant.stages
	}
	if variant.next != nil {
		narrow.next = variant.next
	}
	return &narrow
}

// when reuses a rule as a variant of another.
func (r rule) when(then string) rule {
	r.then = then
	return r
}

// around reuses a rule for messages that match near.
func (r rule) around(near string) rule {
	r.near = near
	return r
}

// asCommon reuses a rule for a wording that other programs have too.
func (r rule) asCommon() rule {
	r.traits |= common
	return r
}

// always reuses a common rule for a wording that only Kubernetes has.
func (r rule) always() rule {
	r.traits &^= common
	return r
}

// on reuses a rule for other wordings.
func (r rule) on(cues ...string) rule {
	r.cues = cues
	return r
}

// table is every rule. Order matters only between rules with the same cue, and between vague ones.
func table() []rule {
	return slices.Concat(
		clientRules(), toolRules(), libraryRules(), gatewayRules(), kubeletRules(), controllerRules(), datastoreRules(),
		webhookRules(), policyRules(), pluginRules(), authnRules(), authzRules(),
		aggregationRules(), concurrencyRules(), schemaRules(), encryptionRules(), etcdRules(), auditRules(), watchRules(),
		flowControlRules(), tlsRules(), networkRules(), stagelessRules(), statusRules(),
	)
}

// Commands that many rules suggest.
const (
	diagnose       = command.Diagnose
	diagnoseWindow = command.DiagnoseWindow
	diagnoseFile   = "kubectl reqpath diagnose -f {file}"
	diagnoseWrite  = command.DiagnoseWrite
	readyz         = command.ShowReadiness
	viewConfig     = command.ShowKubeconfig
	whoami         = "kubectl reqpath whoami-can"
	failedCreates  = "kubectl get events -A --field-selector reason=FailedCreate"
	authWhoami     = "kubectl auth whoami"
	listResources  = command.ListAPIResources
	listBudgets    = "kubectl get poddisruptionbudgets -A"
	listSystemPods = "kubectl -n kube-system get pods -o wide"
	listAPIService = "kubectl get apiservices"
	showObject     = "kubectl [-n {namespace}] describe {resource} {name}"
)

var (
	measureTraffic  = []string{diagnoseWindow}
	namePlaceholder = text.Lazy(`(^|[^P])<(\w+)>`)
	compiledRules   sync.Map
)

func compile(pattern string, anchored bool) *regexp.Regexp {
	type key struct {
		pattern  string
		anchored bool
	}
	cached, _ := compiledRules.Load(key{pattern, anchored})
	if re, ok := cached.(*regexp.Regexp); ok {
		return re
	}
	const name = `${1}(?:"(?P<${2}>[^"]*)"|'(?P<${2}>[^']*)'|(?P<${2}>[^\s"']*[^\s"':,;.)]))`
	expanded := namePlaceholder().ReplaceAllString(pattern, name)
	if anchored {
		expanded = `^(?:` + expanded + `)`
	}
	re := regexp.MustCompile(expanded)
	compiledRules.Store(key{pattern, anchored}, re)
	return re
}
