// Package helm runs the user's own Helm as a dry run, and works out what the real command would send.
//
// Helm's requests do not pass our guard. Its dry run only reads, so it is safe as long as it is one: the command line is
// parsed against a list of known flags, and written anew so that no word can undo --dry-run=server or take it for a value.
package helm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// Command is a helm install or helm upgrade.
type Command struct {
	program string
	major   int
	// Verb is "install" or "upgrade". Name is the release's, and is empty if Helm is to make one up.
	Verb, Name string
	positional []string
	flags      []flag
	// piped is the values file that can be read only once. Each run gets it as stdin.
	piped []byte
}

type flag struct{ name, value string }

// scope says which of Helm's commands are given a flag.
type scope int

const (
	// Flags that only shape Helm's output are dropped.
	toNone scope = iota
	toDryRun
	// These also go to helm template.
	toRendering
	// These also go to the commands that read the stored release.
	toAll
)

// The flags of Helm 3.19 and 4.2. A switch takes no separate word as its value.
var (
	switches = map[scope]string{
		toNone: "debug dry-run hide-notes hide-secret",
		toDryRun: "atomic cleanup-on-fail create-namespace disable-openapi-validation force force-conflicts force-replace install replace " +
			"reset-then-reuse-values reset-values reuse-values rollback-on-failure skip-crds take-ownership wait wait-for-jobs",
		toRendering: "devel enable-dns generate-name insecure-skip-tls-verify no-hooks pass-credentials plain-http render-subchart-notes " +
			"skip-schema-validation verify",
		toAll: "kube-insecure-skip-tls-verify",
	}
	valueFlags = map[scope]string{
		toNone:   "color colour kube-token output",
		toDryRun: "description history-max labels server-side timeout",
		toRendering: "ca-file cert-file content-cache key-file keyring name-template password registry-config repo repository-cache " +
			"repository-config set set-file set-json set-literal set-string username values version",
		toAll: "burst-limit kube-apiserver kube-as-group kube-as-user kube-ca-file kube-context kube-tls-server-name kubeconfig namespace qps",
	}
	shorthands = map[string]string{"generate-name": "g", "install": "i", "labels": "l", "namespace": "n", "output": "o", "values": "f"}

	refusedFlags = map[string]string{
		"--post-renderer":      "it runs a program that a dry run cannot hold back; give its output to diagnose -f",
		"--post-renderer-args": "it runs a program that a dry run cannot hold back; give its output to diagnose -f",
		"--dependency-update":  "it writes to the chart; run helm dependency build first",
	}
)

func scopeOf(name string) scope {
	for _, s := range []scope{toDryRun, toRendering, toAll} {
		if slices.Contains(strings.Fields(switches[s]+" "+valueFlags[s]), name) {
			return s
		}
	}
	return toNone
}

var (
	helmProgram = text.Lazy(`^helm[-_]?v?[\d.]*(?:\.exe)?$`)
	errNotHelm  = errors.New("only helm install or helm upgrade can follow --")
)

// Parse reads a whole command line, from the program on. It runs nothing.
func Parse(args []string) (*Command, error) {
	if len(args) == 0 || !helmProgram().MatchString(filepath.Base(args[0])) {
		return nil, errNotHelm
	}
	c, known := &Command{program: args[0]}, knownFlags(slices.Contains(args, "upgrade"))
	err := known.ParseAll(args[1:], func(f *pflag.Flag, value string) error {
		c.flags = append(c.flags, flag{f.Name, value})
		return nil
	})
	words := known.Args()
	var unknown *pflag.NotExistError
	switch {
	case len(words) > 0 && words[0] != "install" && words[0] != "upgrade", errors.Is(err, pflag.ErrHelp):
		return nil, errNotHelm
	case errors.As(err, &unknown):
		return nil, refuseFlag(unknown)
	case err != nil:
		return nil, fmt.Errorf("helm: %w", err)
	case len(words) == 0:
		return nil, errNotHelm
	}
	c.Verb, c.positional = words[0], words[1:]
	if len(c.positional) == 2 {
		c.Name = c.positional[0]
	} else if len(c.positional) != 1 || c.Verb == "upgrade" {
		return nil, fmt.Errorf("helm %s takes a release's name and a chart", c.Verb)
	}
	for _, value := range c.values("dry-run") {
		if !slices.Contains([]string{"true", "client", "server"}, value) {
			return nil, fmt.Errorf("helm --dry-run=%s would undo the dry run: leave it out", value)
		}
	}
	return c, nil
}

func knownFlags(upgrade bool) *pflag.FlagSet {
	known := pflag.NewFlagSet("helm", pflag.ContinueOnError)
	known.SetOutput(io.Discard)
	for s := toNone; s <= toAll; s++ {
		for name := range strings.FieldsSeq(switches[s]) {
			known.BoolP(name, shorthands[name], false, "")
		}
		for name := range strings.FieldsSeq(valueFlags[s]) {
			known.StringP(name, shorthands[name], "", "")
		}
	}
	if !upgrade {
		known.Lookup("server-side").NoOptDefVal = "true"
	}
	return known
}

func refuseFlag(unknown *pflag.NotExistError) error {
	name := "--" + unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		name = name[1:]
	}
	return fmt.Errorf("helm %s is not run: %s", name, cmp.Or(refusedFlags[name], "that flag is not known to be safe in a dry run"))
}

func (c *Command) values(name string) (values []string) {
	for _, f := range c.flags {
		if f.name == name {
			values = append(values, f.value)
		}
	}
	return values
}

// value is the last one given, which is the one that counts.
func (c *Command) value(name string) string {
	values := append([]string{""}, c.values(name)...)
	return values[len(values)-1]
}

// Has reports whether any of some switches is on.
func (c *Command) Has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		on, _ := strconv.ParseBool(c.value(name))
		return on
	})
}

// args gives each flag as one word, and the positional words after "--".
func (c *Command) args(least scope, verb string, own []string, positional ...string) []string {
	args := strings.Fields(verb)
	for _, f := range c.flags {
		if scopeOf(f.name) >= least {
			args = append(args, "--"+f.name+"="+f.value)
		}
	}
	return slices.Concat(args, own, []string{"--"}, positional)
}

func (c *Command) dryRunArgs() []string {
	return c.args(toDryRun, c.Verb, []string{"--dry-run=server", "--output=json"}, c.positional...)
}
