package classify

import (
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// Policy is one violation in a policy engine's denial: a Gatekeeper constraint, or a Kyverno policy and rule.
type Policy struct {
	Name string
	// Rule is empty for Gatekeeper, and for Kyverno's CEL policies.
	Rule string
	// Message is empty when it may quote a secret.
	Message string
	// Next shows the policy.
	Next command.Command
}

const (
	// MostPolicies and longestDenial bound the work on one message.
	MostPolicies  = 200
	longestDenial = 128 << 10
	// mostPoliciesNamed keeps a summary to about a line.
	mostPoliciesNamed = 3

	// The messages give no kind, so these find a policy by its name among all kinds.
	showConstraint command.Template = "kubectl get constraints --field-selector metadata.name=%s -o yaml"
	showPolicy     command.Template = "kubectl get %s -A --field-selector metadata.name=%s -o yaml"
)

// celPolicyKinds are the resources of Kyverno's CEL policies, by the first label of the webhook's name.
var celPolicyKinds = map[string]string{
	"vpol":  "validatingpolicies.policies.kyverno.io",
	"nvpol": "namespacedvalidatingpolicies.policies.kyverno.io",
	"ivpol": "imagevalidatingpolicies.policies.kyverno.io",
}

// A denial of this length holds about a hundred violations.
const longestListKept = 24 << 10

// LengthWorthKeeping is the usual limit of a stored message, unless an engine lists its policies there.
func LengthWorthKeeping(message string, usual int) int {
	if len(message) > usual && strings.Contains(message, " denied the request:") {
		if fault, _ := Message(message); len(fault.Policies) > 0 {
			return max(longestListKept, usual)
		}
	}
	return usual
}

// ShowKyvernoPolicy finds a policy by its name. One without rules is a ValidatingPolicy.
func ShowKyvernoPolicy(name, rule string) command.Command {
	if rule == "" {
		return command.New(showPolicy, celPolicyKinds["vpol"], name)
	}
	return command.New(showPolicy, "clusterpolicies.kyverno.io,policies.kyverno.io", name)
}

// validatingEngines begin the names of webhooks that their engines register in the validating phase only.
var validatingEngines = text.Lazy(`^(?:validation\.gatekeeper\.sh|(?:n?vpol\.|ivpol\.)?validate\.kyverno\.svc)`)

// withPolicies adds what an engine's denial lists. The lead precedes the denial in the message.
func (f Fault) withPolicies(lead, denial string) Fault {
	denial = withoutWrapperTail(denial[:min(len(denial), longestDenial)])
	var policies []Policy
	switch header := kyvernoHeader().FindStringIndex(denial); {
	case header != nil:
		lead += denial[:header[1]]
		policies = kyvernoRules(denial[header[1]:])
	case strings.Contains(f.Culprit, "kyverno"):
		policies = kyvernoCELPolicies(f.Culprit, denial)
	case strings.Contains(f.Culprit, "gatekeeper"):
		policies = gatekeeperConstraints(denial)
	}
	if len(policies) == 0 {
		return f
	}
	var names []string
	f.Next = nil
	for _, policy := range policies {
		policy.Name, policy.Rule = PrintableName(policy.Name), PrintableName(policy.Rule)
		policy.Message = printable("detail", policy.Message, lead+policy.Message)
		if slices.Contains(f.Policies, policy) {
			continue
		}
		f.Policies = append(f.Policies, policy)
		if !slices.Contains(names, policy.Name) {
			names = append(names, policy.Name)
			f.Next = append(f.Next, policy.Next)
		}
	}
	f.Summary += " by " + text.List(names, mostPoliciesNamed)
	f.Pattern = f.Summary
	f.Meaning = "The engine is up, and these policies said no: change the object, or ask their owner for an exception."
	if validatingEngines().MatchString(f.Culprit) {
		f.Stage, f.Candidates = stage.Validating, nil
	}
	return f
}

// splitAt cuts a denial into violations. Each mark holds the bounds of a violation's opening, then those of its name.
func splitAt(denial string, marks [][]int, show func(name string) command.Command) []Policy {
	policies := make([]Policy, len(marks))
	for i, mark := range marks {
		end := len(denial)
		if i+1 < len(marks) {
			end = marks[i+1][0]
		}
		name := denial[mark[2]:mark[3]]
		policies[i] = Policy{Name: name, Message: strings.TrimSpace(denial[mark[1]:end]), Next: show(name)}
	}
	return policies
}

var (
	// Old releases write "[denied by name]".
	constraintMark = text.Lazy(`(?:^| )\[(?:denied by )?((?:[0-9][0-9.-]*)?[a-z][a-z0-9.-]*)\] `)
	// Logs and Events join the lines, after which only the word before tells "container [web] has" from a constraint.
	introducesValue = text.Lazy(`(?i)(?:\b(?:container|image|pod|namespace|named?|label|key|tag|volume|user|of|in|for|is|are|the)|[:=,])$`)
	celPolicyMark   = text.Lazy(`(?:^|; )Policy ([a-z0-9][a-z0-9.-]*) (?:failed|error): `)
)

func gatekeeperConstraints(denial string) []Policy {
	marks := constraintMark().FindAllStringSubmatchIndex(denial, MostPolicies)
	if len(marks) == 0 || marks[0][0] > 0 {
		return nil
	}
	const longestWord = len(" namespace")
	marks = slices.DeleteFunc(marks, func(mark []int) bool {
		return introducesValue().MatchString(denial[max(mark[0]-longestWord, 0):mark[0]])
	})
	return splitAt(denial, marks, func(name string) command.Command { return command.New(showConstraint, name) })
}

func kyvernoCELPolicies(webhook, denial string) []Policy {
	label, _, _ := strings.Cut(webhook, ".")
	kind, known := celPolicyKinds[label]
	if !known {
		kind = celPolicyKinds["vpol"]
	}
	marks := celPolicyMark().FindAllStringSubmatchIndex(denial, MostPolicies)
	return splitAt(denial, marks, func(name string) command.Command { return command.New(showPolicy, kind, name) })
}

const policyKey = `([a-z0-9][a-z0-9.-]*): `

var (
	kyvernoHeader = text.Lazy(`^(?:resource|policy) \S+ (?:was blocked due to the following policies|for resource (?:violations?|errors?):) *`)
	// A rule's name may hold spaces. One that does can be told from a message only where a message cannot stand.
	firstRule = text.Lazy(`^` + policyKey + `([^:'"]{1,80}): `)
	nextRule  = text.Lazy(`^(?:` + policyKey + `([^\s:'"]+)|([^:'"]{1,80})): `)
	// Each of these ends a message, and captures the key that follows.
	singleQuoteEnd = text.Lazy(`(?:[^']|'')'(?: ([^:'"]{1,80}: )|\s*$)`)
	doubleQuoteEnd = text.Lazy(`"(?: ([^\s:'"]+: )|\s*$)`)
	blockEnd       = text.Lazy(` ((?:[a-z0-9.-]+: )?[^\s:'"]+: (?:'|\|-? ))`)
	plainEnd       = text.Lazy(` ([^\s:'"]+: )`)
)

// kyvernoRules reads Kyverno's YAML map of policies to rules to messages. No YAML parser can:
// logs, Events and GitOps tools have joined its lines. But YAML quotes each message that holds ": ".
func kyvernoRules(rest string) []Policy {
	rest = strings.Join(strings.Fields(rest), " ")
	var policies []Policy
	var name string
	for key := firstRule().FindStringSubmatch(rest); key != nil && len(policies) < MostPolicies; key = nextRule().FindStringSubmatch(rest) {
		rule := key[len(key)-1]
		if key[1] != "" {
			name, rule = key[1], key[2]
		}
		policy := Policy{Name: name, Rule: rule, Next: ShowKyvernoPolicy(name, rule)}
		policy.Message, rest = cutScalar(rest[len(key[0]):])
		policies = append(policies, policy)
	}
	return policies
}

// cutScalar splits the YAML value at the start from the keys that follow it.
func cutScalar(joined string) (value, rest string) {
	end, opening, closing := plainEnd, "", ""
	switch {
	case strings.HasPrefix(joined, "'"):
		end, opening, closing = singleQuoteEnd, "'", "'"
	case strings.HasPrefix(joined, `"`):
		end, opening, closing = doubleQuoteEnd, `"`, `"`
	case strings.HasPrefix(joined, "|"):
		end = blockEnd
		opening, _, _ = strings.Cut(joined, " ")
	}
	value = joined[len(opening):]
	if found := end().FindStringSubmatchIndex(value); found != nil && found[2] >= 0 {
		value, rest = value[:found[2]], value[found[2]:]
	}
	value = strings.TrimSuffix(strings.TrimSpace(value), closing)
	return strings.ReplaceAll(value, "''", "'"), rest
}
