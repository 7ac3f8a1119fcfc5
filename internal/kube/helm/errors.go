package helm

import (
	"cmp"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Helm's errors quote templates, values and rendered YAML. Only the parts that these patterns match are ever repeated.
var (
	inChart = text.Lazy(`(?:execution error at \(|parse error at \(|template: |YAML parse error on |^(?:\w+ FAILED: )?)` +
		`([\w.-]+/(?:charts/[\w.-]+/)*templates/[\w./-]+(?::\d+)?)`)
	inValues  = text.Lazy(`values don't meet the specifications of the schema|failed parsing --set[\w-]*|failed to parse [^\s:]+`)
	notLoaded = text.Lazy(`path "[^"]*" not found|repo \S+ not found|open [^\s:]+: no such file or directory|unknown flag: --[\w-]+|` +
		`missing in charts/ directory: [\w, .-]+|Chart\.yaml file is missing|chart "[^"]*" (?:\S+ \S+ )?not found in|` +
		`non-absolute URLs should be in form of repo_name/path_to_chart|must either provide a name or specify --generate-name|` +
		`invalid release name|release name is invalid|failed to (?:download|fetch)`)
	otherOwner   = text.Lazy(`(\w+) "([^"]*)" in namespace "[^"]*" exists and cannot be imported into the current release`)
	ownerName    = text.Lazy(`release-name" must equal "[^"]*": current value is "([^"]*)"`)
	ownerPlace   = text.Lazy(`release-namespace" must equal "[^"]*": current value is "([^"]*)"`)
	unservedKind = text.Lazy(`no matches for kind "([^"]*)" in version "([^"]*)"`)
	plainRefusal = text.Lazy(`\S+(?: "[^"]*")? is forbidden: User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"` +
		`(?: in the namespace "[^"]*"| at the cluster scope)|chart requires kubeVersion: .* which is incompatible with Kubernetes \S+`)
)

const noRelease = "no release"

// refusalIn is nil if the error is not about the cluster or the stored release.
func refusalIn(message string) *evidence.HelmRefusal {
	if plain := plainRefusal().FindString(message); plain != "" {
		return &evidence.HelmRefusal{Reason: evidence.HelmOther, Message: plain}
	}
	if inChart().MatchString(message) || inValues().MatchString(message) || notLoaded().MatchString(message) {
		return nil
	}
	if found := otherOwner().FindStringSubmatch(message); found != nil {
		return &evidence.HelmRefusal{Reason: evidence.HelmNotOwner, Object: found[1] + "/" + found[2], OwnedBy: ownerIn(message)}
	}
	if found := unservedKind().FindStringSubmatch(message); found != nil {
		refusal := &evidence.HelmRefusal{Reason: evidence.HelmUnserved, Object: found[2] + " " + found[1]}
		if strings.Contains(message, "current release manifest") {
			refusal.Reason = evidence.HelmRemovedAPI
		}
		return refusal
	}
	switch fault, known := classify.Line(message); {
	case strings.Contains(message, "another operation (install/upgrade/rollback) is in progress"):
		return &evidence.HelmRefusal{Reason: evidence.HelmPending}
	case strings.Contains(message, "has no deployed releases"):
		return &evidence.HelmRefusal{Reason: evidence.HelmNoRelease}
	case known:
		// A summary holds no values.
		refusal := &evidence.HelmRefusal{Reason: evidence.HelmOther, Message: fault.Summary}
		for _, id := range fault.Stages() {
			refusal.Stages = append(refusal.Stages, string(id))
		}
		return refusal
	default:
		return nil
	}
}

func ownerIn(message string) string {
	name, place := ownerName().FindStringSubmatch(message), ownerPlace().FindStringSubmatch(message)
	switch {
	case name != nil:
		return "release " + name[1]
	case place != nil:
		return "a release of this name in namespace " + place[1]
	default:
		return noRelease
	}
}

// mistakeIn words an error in the chart, the values or the command line.
func mistakeIn(message string) string {
	const seeHelm = "; its message may quote values, so run the command with --dry-run=server to read it"
	if found := inChart().FindStringSubmatch(message); found != nil {
		return "helm cannot render " + found[1] + seeHelm
	}
	if found := notLoaded().FindString(message); found != "" {
		return "helm: " + found
	}
	return "helm: " + cmp.Or(inValues().FindString(message), "the dry run failed") + seeHelm
}
