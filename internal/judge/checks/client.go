package checks

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/model/identity"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

var showPlugin = command.New("kubectl config view --minify -o jsonpath='{.users[0].user.exec}'")

// Cloud CLIs need about a second, so a plugin gets twice the thresholds.
const pluginAllowance = 2

func clientRow(in Input) Row {
	row := works(identity.Method(in.Credential))
	if left := identity.Expiry(in.Credential).Sub(in.Now); left > 0 {
		row.Summary = strings.TrimPrefix(row.Summary, "client ") + ", " + text.Span(left) + " left"
	}
	plugin := in.Credential.Plugin
	if plugin == nil {
		return row
	}
	if plugin.Pending {
		row = unseen("the plugin had not finished")
	}
	return row.timed(plugin.Elapsed, finding.FromProbe)
}

func credentialPluginFailed(in Input) []Finding {
	plugin := cmp.Or(in.Credential.Plugin, &evidence.Plugin{})
	hangs := plugin.Pending && (plugin.Elapsed >= pluginAllowance*in.SlowAfter || in.Cut == evidence.CutByDeadline)
	if plugin.Error == "" && !hangs {
		return nil
	}
	name := path.Base(plugin.Command)
	message, _, _ := strings.Cut(plugin.Error, "\n")
	f := Finding{Stage: stage.Client, Status: finding.Fail, Culprit: name, Evidence: []string{wording.Quote(message)}, Next: next(showPlugin)}
	switch fault, _ := classify.Message(plugin.Error); {
	case plugin.Pending:
		f.Summary = fmt.Sprintf("credential plugin %s gave no credential in %s", name, text.Duration(plugin.Elapsed))
		f.Evidence = []string{"it may be waiting for a login, or for its identity provider"}
	case fault.Kind == classify.CredentialPlugin && fault.Refusal:
		f.Summary = "your kuberc does not allow credential plugin " + name + ", so nothing was sent to the cluster"
		f.Evidence = append(f.Evidence, "add it to credentialPluginAllowlist in ~/.kube/kuberc, or change credentialPluginPolicy there")
	case text.ContainsAny(plugin.Error, "not found", "no such file"):
		f.Summary = "credential plugin " + name + " is not installed, or not on PATH"
		f.Next = append(f.Next, command.New("command -v %s", plugin.Command))
	default:
		f.Summary = "credential plugin " + name + " fails, so nothing was sent to the cluster"
		f.Evidence = append(f.Evidence, "its own messages went to stderr; an expired login is the usual reason")
	}
	return one(f)
}

func credentialPluginSlow(in Input) []Finding {
	plugin := in.Credential.Plugin
	if plugin == nil || plugin.Repeat == 0 {
		return nil
	}
	s := measured(in, min(plugin.Elapsed, plugin.Repeat))
	s.status = in.Grade(s.took / pluginAllowance)
	name, first, second := path.Base(plugin.Command), text.Duration(plugin.Elapsed), text.Duration(plugin.Repeat)
	return s.report(Finding{
		Stage: stage.Client, Culprit: name, Next: next(showPlugin),
		Summary:  "credential plugin " + name + " takes " + first + " before every kubectl command",
		Evidence: []string{"it took " + first + ", and " + second + " or more when run again; the cluster has no part in this"},
	})
}
