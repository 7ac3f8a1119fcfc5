package classify

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var wordings = slices.Concat(beforeTheServer, atTheDoor, inAdmission, inTheHandler, inStorage, nowhere, impostors, inTheField, inLibrariesAndLogs)

func TestWordings(t *testing.T) {
	for name, classify := range map[string]func(string) (Fault, bool){"Message": Message, "Line": Line} {
		for _, want := range wordings {
			got, _ := classify(want.text)
			stages := strings.Trim(fmt.Sprint(got.Stages()), "[]")
			if got.Kind != want.kind || stages != want.stages || got.Culprit != want.culprit || !strings.Contains(got.Summary, want.says) {
				t.Errorf("%s(%s)\n got %s [%s] %q: %s\nwant %s [%s] %q: %s", name, want.text,
					got.Kind, stages, got.Culprit, got.Summary, want.kind, want.stages, want.culprit, want.says)
			}
		}
	}
}

func TestEveryKindHasAWording(t *testing.T) {
	source, err := os.ReadFile("kind.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range regexp.MustCompile(`Kind = "(.*)"`).FindAllStringSubmatch(string(source), -1) {
		if !slices.ContainsFunc(wordings, func(w wording) bool { return w.kind == Kind(kind[1]) }) {
			t.Errorf("no test for %s", kind[1])
		}
	}
}

func TestOtherProgramsErrorsAreNotAPIErrors(t *testing.T) {
	for _, line := range otherPrograms {
		if fault, ok := Line(line); ok {
			t.Errorf("Line(%s) = %s", line, fault.Summary)
		}
	}
}

func TestMessageTrustsItsCaller(t *testing.T) {
	if fault, _ := Message("dial tcp 127.0.0.1:39211: connect: connection refused"); fault.Kind != Unreachable {
		t.Errorf("got %+v", fault)
	}
}

func TestRulesAreComplete(t *testing.T) {
	for _, parent := range table() {
		for _, literal := range parent.cues {
			if len(literal) < cueKeyLength {
				t.Errorf("cue %q is too short", literal)
			}
		}
		for _, variant := range append([]rule{parent}, parent.variants...) {
			compile(variant.then, true)
			compile(variant.near, false)
			r := parent.narrowedBy(&variant)
			if r.kind == "" || len(r.stages) == 0 || r.summary == "" || strings.HasSuffix(r.summary, ".") || !strings.HasSuffix(r.meaning, ".") {
				t.Errorf("rule %q, variant %q is incomplete", parent.cues[0], variant.then)
			}
		}
	}
}

func TestRefusalsAreToldFromBreakage(t *testing.T) {
	refusals := []Kind{WebhookDenied, Forbidden, PodSecurity, PolicyDenied, QuotaExceeded, Invalid, StaleVersion, LimitRange}
	breakage := []Kind{WebhookTimeout, WebhookBadPatch, PolicyError, AuthorizerError, Unauthorized, EtcdNoSpace, Throttled, QuotaUnavailable}
	for _, w := range wordings {
		got, _ := Message(w.text)
		if slices.Contains(refusals, w.kind) && !got.Refusal || slices.Contains(breakage, w.kind) && got.Refusal {
			t.Errorf("%s: Refusal is %v", w.text, got.Refusal)
		}
	}
}

func TestCommandsTakeNamesLiterally(t *testing.T) {
	for text, want := range map[string]string{
		`User "a; $(reboot)" cannot get resource "pods/log" in API group "" in the namespace "shop"`: `kubectl reqpath whoami-can get pods --subresource log -n shop --as 'a; $(reboot)'`,
		`ValidatingAdmissionPolicy '--server=evil' denied request: no`:                               diagnose,
	} {
		if got, _ := Message(text); got.Next[0].String() != want {
			t.Errorf("%s\n got %s\nwant %s", text, got.Next[0], want)
		}
	}
}

func TestSecretsAreNotRepeated(t *testing.T) {
	for secret, text := range map[string]string{
		"aHVudGVyMg": `Secret "db" is invalid: patch: Invalid value: "map[data:map[pw:aHVudGVyMg==]]": unrecognized type`,
		"hunter2":    `Pod "a" is invalid: spec.containers[0].env[0].value: Invalid value: "hunter2": hunter2 is too short`,
		"swordfish":  `admission webhook "hook.shop.test" denied the request: the password swordfish is too weak`,
		"eyJhbGci":   `admission webhook "hook.shop.test" denied the request: bad header eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln`,
		"opensesame": `admission webhook "hook.shop.test" denied the request: cannot reach postgres://app:opensesame@db`,
		"0123456789": `User "abcdef.0123456789abcdef" cannot get path "/"`,
		"tellnobody": `Secret in version "v1" cannot be handled as a Secret: v1.Secret.Data: illegal base64 data, found in ...|"tellnobody"|...`,
	} {
		fault, ok := Message(text)
		if printed := fmt.Sprintf("%+v", fault); !ok || strings.Contains(printed, secret) {
			t.Errorf("%s\ngave %s", text, printed)
		}
	}
}

func TestDetailEndsWithTheMessage(t *testing.T) {
	fault, _ := Line(`{"error":"admission webhook \"hook.shop.test\" denied the request: \"app\" needs allowPrivilegeEscalation=false","reconcileID":"7"}`)
	if want := `"app" needs allowPrivilegeEscalation=false`; fault.Detail != want {
		t.Errorf("got %q, want %q", fault.Detail, want)
	}
}

func TestCodeUsesHowFarTheRequestGot(t *testing.T) {
	for want, answer := range map[string]Answer{
		"[authz]":                       {Code: 403, Decision: "forbid", Authenticated: true},
		"[" + denial + "]":              {Code: 403, Decision: "allow", Authenticated: true, Write: true},
		"[authn]":                       {Code: 401},
		"[aggregation]":                 {Code: 401, Decision: "allow", Authenticated: true, Resource: "pods.metrics.k8s.io"},
		"[flow-control]":                {Code: 429, Authenticated: true},
		"[flow-control watch]":          {Code: 429, Decision: "allow", Authenticated: true},
		"[" + validating + "]":          {Code: 429, Decision: "allow", Authenticated: true, Resource: "pods/eviction"},
		"[etcd " + either + "]":         {Code: 504, Decision: "allow", Authenticated: true, Write: true},
		"[etcd encryption aggregation]": {Code: 500, Decision: "allow", Authenticated: true},
		"[schema " + denial + "]":       {Code: 422, Decision: "allow", Authenticated: true, Write: true},
	} {
		if got := fmt.Sprint(Code(answer).Stages()); got != want {
			t.Errorf("%+v: got %s, want %s", answer, got, want)
		}
	}
}

func BenchmarkMessage(b *testing.B) {
	for i := 0; b.Loop(); i++ {
		Message(wordings[i%len(wordings)].text)
	}
}
