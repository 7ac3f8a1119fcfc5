package classify

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	gatekeeperSays = `admission webhook "validation.gatekeeper.sh" denied the request: `
	kyvernoSays    = `admission webhook "validate.kyverno.svc-fail" denied the request: ` +
		"\n\nresource Pod/shop/cart was blocked due to the following policies \n\n"
)

func TestADenialListsEveryPolicy(t *testing.T) {
	for denial, want := range map[string][]string{
		gatekeeperSays + "[owners] you must provide labels: {\"owner\"}\n[repos] container [web-app] may use only [\"a.test\"]\n[repos] and so on": {
			`owners//you must provide labels: {"owner"}`, `repos//container [web-app] may use only ["a.test"]`, "repos//and so on",
		},
		gatekeeperSays + "[denied by owners] no owner\n[denied by limits] no limits": {"owners//no owner", "limits//no limits"},
		gatekeeperSays + "[env] the password hunter2 is weak\n[limits] no limits":    {"env//", "limits//no limits"},
		gatekeeperSays + "invalid ConstraintTemplate [a] here":                       nil,
		kyvernoSays + `disallow-latest:
  tag: 'validation error: the tag ''latest'' is not allowed. rule tag failed at path
    /spec/containers/0/image/'
  with a space: must be pinned
require-labels:
  team: needs a team
  tier: "validation failure: needs a tier"
require-probes:
  probes: |-
    first line: a
    second line
restrict-secrets:
  env: 'validation error: no'
`: {
			"disallow-latest/tag/validation error: the tag 'latest' is not allowed. rule tag failed at path /spec/containers/0/image/",
			"disallow-latest/with a space/must be pinned", "require-labels/team/needs a team", "require-labels/tier/validation failure: needs a tier",
			"require-probes/probes/first line: a second line", "restrict-secrets/env/validation error: no",
		},
		strings.Replace(kyvernoSays, "Pod/", "Secret/", 1) + "strong:\n  length: hunter2 is short\n": {"strong/length/"},
		`admission webhook "vpol.validate.kyverno.svc-fail" denied the request: Policy a failed: one; two; Policy b error: no such key`: {
			"a//one; two", "b//no such key",
		},
	} {
		logged := fmt.Sprintf(`{"error":%q,"reconcileID":"7"}`, strings.Join(strings.Fields(denial), " "))
		for _, message := range []string{denial, logged} {
			fault, _ := Message(message)
			var got []string
			for _, policy := range fault.Policies {
				got = append(got, policy.Name+"/"+policy.Rule+"/"+policy.Message)
				if !strings.Contains(policy.Next.String(), "metadata.name="+policy.Name+" ") || !slices.Contains(fault.Next, policy.Next) {
					t.Errorf("%s is shown by %s", policy.Name, policy.Next)
				}
			}
			if !slices.Equal(got, want) || want != nil && fault.Stage != stage.Validating {
				t.Errorf("%s\n got %q at %q\nwant %q", message, got, fault.Stage, want)
			}
		}
	}
}

func TestALongDenialLosesNoPolicy(t *testing.T) {
	denial := kyvernoSays
	for i := range 40 {
		denial += fmt.Sprintf("policy-%d:\n  rule: 'validation error: %s'\n", i, strings.Repeat("word ", 100))
	}
	fault, _ := Message(denial)
	if len(fault.Policies) != 40 || !strings.HasSuffix(fault.Summary, "by policy-0, policy-1, policy-2 and 37 more") {
		t.Errorf("%d policies: %s", len(fault.Policies), fault.Summary)
	}
}
