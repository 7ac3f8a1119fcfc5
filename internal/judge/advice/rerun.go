package advice

import (
	"slices"
	"strings"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// ForSameQuestion gives a suggested diagnose this run's namespace, user, and objects or request, unless it names its own.
// Other commands stay as they are.
func ForSameQuestion(f *facts.Facts, c command.Command) command.Command {
	rest, isDiagnose := strings.CutPrefix(c.String(), command.Diagnose)
	if !isDiagnose || f.Scope != facts.ThisRun {
		return c
	}
	args := strings.Fields(rest)
	if !slices.Contains(args, "-n") && namespaceApplies(f) {
		c = c.Then("-n %s", f.Target.Namespace)
	}
	c = asSameUser(f, c)
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--save=") }) {
		c = withSameSettings(f.Settings, c)
	}
	namesItsOwn := slices.ContainsFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "--") })
	switch {
	case namesItsOwn:
		return c
	case f.Request != nil:
		return withRequest(f, c)
	case f.Manifest != nil:
		return withManifest(f.Manifest, c)
	default:
		return c
	}
}

// namespaceApplies is false where the user cannot have given -n: it refuses an object of another namespace, and Helm has its own.
func namespaceApplies(f *facts.Facts) bool {
	if f.Manifest == nil || f.Request != nil {
		return f.Target.Namespace != ""
	}
	elsewhere := func(o evidence.Object) bool { return o.Namespace != "" && o.Namespace != f.Target.Namespace }
	return f.Manifest.Release == nil && !slices.ContainsFunc(f.Manifest.Objects, elsewhere)
}

// withSameSettings keeps what made this run see its fault, so that the saved one does too.
func withSameSettings(s evidence.Settings, c command.Command) command.Command {
	if s.Write {
		c = c.Then("--write")
	}
	if s.Deep {
		c = c.Then("--deep")
	}
	for _, flag := range []struct {
		format       command.Template
		value, usual time.Duration
	}{
		{"--window=%s", s.Window, 0}, {"--timeout=%s", s.Timeout, evidence.DefaultTimeout},
		{"--warn-after=%s", s.WarnAfter, evidence.DefaultWarnAfter}, {"--slow-after=%s", s.SlowAfter, evidence.DefaultSlowAfter},
	} {
		if flag.value != flag.usual && flag.value > 0 {
			c = c.Then(flag.format, flag.value.String())
		}
	}
	return c
}

func asSameUser(f *facts.Facts, c command.Command) command.Command {
	if f.Target.As == "" {
		return c
	}
	c = c.Then("--as=%s", f.Target.As)
	if f.User == nil || f.User.Name != f.Target.As {
		return c
	}
	for _, group := range f.User.Groups {
		addedByServer := group == "system:authenticated" || strings.HasPrefix(group, "system:serviceaccounts")
		if !addedByServer {
			c = c.Then("--as-group=%s", group)
		}
	}
	return c
}

func withRequest(f *facts.Facts, c command.Command) command.Command {
	request := f.Request
	if request.Verb != evidence.VerbUpdate {
		c = c.Then("%s", string(request.Verb))
	}
	switch {
	case len(request.Nodes) > 0:
		for _, node := range request.Nodes {
			c = c.Then("%s", node.Name)
		}
		return c
	case request.Verb == evidence.VerbList && request.Namespace == "":
		return c.Then("%s -A", request.Resource)
	case request.Verb == evidence.VerbList:
		return c.Then("%s", request.Resource)
	case request.Resource == "" || request.Name == "":
		return c.Then("TYPE/NAME")
	}
	c = c.Then("%s/%s", request.Resource, request.Name)
	for _, p := range f.Sent {
		if replicas, isScale := strings.CutPrefix(p.Subject, "scale of "+request.Title+" to "); isScale {
			return c.Then("--replicas=%s", replicas)
		}
	}
	return c
}

// More files than these came from a folder, whose name the run does not keep.
const mostFilesNamed = 4

func withManifest(manifest *evidence.Manifest, c command.Command) command.Command {
	if manifest.Release != nil {
		// Helm's arguments may hold secrets, so the run does not keep them.
		return c.Then("-- helm YOUR_ARGUMENTS")
	}
	if manifest.ServerSide {
		c = c.Then("--server-side")
	}
	var files []string
	for _, o := range manifest.Objects {
		end := strings.LastIndex(o.Source, ":")
		if end < 0 {
			// Only a kustomization's objects have no line.
			return c.Then("-k %s", o.Source)
		}
		files = append(files, o.Source[:end])
	}
	if files = text.Distinct(files); len(files) > mostFilesNamed {
		return c.Then("-f YOUR_FOLDER")
	}
	for _, file := range files {
		if file == "stdin" {
			c = c.Then("-f -")
		} else {
			c = c.Then("-f %s", file)
		}
	}
	return c
}
