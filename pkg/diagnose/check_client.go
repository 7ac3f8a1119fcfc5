package diagnose

import (
	"fmt"
	"path"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const showPlugin = "kubectl config view --minify -o jsonpath='{.users[0].user.exec}'"

func credentialPluginFailed(v *view) []Finding {
	plugin := v.Credential.Plugin
	if plugin == nil || plugin.Error == "" && (!plugin.Pending || plugin.Elapsed < 2*v.slowAfter && v.Cut != evidence.CutByDeadline) {
		return nil
	}
	name := path.Base(plugin.Command)
	f := Finding{
		Stage: stage.Client, Status: Fail, Culprit: name, Basis: FromProbe, impact: blocks,
		Summary:  "credential plugin " + name + " fails, so nothing was sent to the cluster",
		Evidence: []string{text.Shorten(strings.SplitN(plugin.Error, "\n", 2)[0], 400), "its own messages went to stderr; an expired login is the usual reason"},
		Next:     []string{showPlugin},
	}
	switch {
	case plugin.Pending:
		f.Summary = fmt.Sprintf("credential plugin %s gave no credential in %s", name, text.Duration(plugin.Elapsed))
		f.Evidence = []string{"it may be waiting for a login, or for its identity provider"}
	case strings.Contains(plugin.Error, "not found") || strings.Contains(plugin.Error, "no such file"):
		f.Summary = "credential plugin " + name + " is not installed, or not on PATH"
		f.Evidence, f.Next = f.Evidence[:1], append(f.Next, text.Command("command", "-v", plugin.Command))
	}
	return one(f)
}

func credentialPluginSlow(v *view) []Finding {
	plugin := v.Credential.Plugin
	if plugin == nil || plugin.Repeat == 0 {
		return nil
	}
	// Cloud CLIs need about a second, so the thresholds are doubled.
	took, name := min(plugin.Elapsed, plugin.Repeat), path.Base(plugin.Command)
	return slowness{status: v.grade(took / 2), took: took, basis: FromProbe, impact: slows}.finding(Finding{
		Stage: stage.Client, Culprit: name,
		Summary: fmt.Sprintf("credential plugin %s takes %s before every kubectl command", name, text.Duration(plugin.Elapsed)),
		Evidence: []string{fmt.Sprintf("it took %s, and %s or more when run again; the cluster has no part in this",
			text.Duration(plugin.Elapsed), text.Duration(plugin.Repeat))},
		Next: []string{showPlugin},
	})
}
