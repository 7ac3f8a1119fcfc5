package saved

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// validate refuses what no release can have written. Anything may be missing from a run, since it can end at any point.
func validate(run *evidence.Run) error {
	ofNamedRequest := []evidence.ProbeKind{evidence.ProbeNamedWrite, evidence.ProbeNamedRead, evidence.ProbeKubelet}
	if run.Request == nil && slices.ContainsFunc(run.Probes, func(p evidence.Probe) bool { return slices.Contains(ofNamedRequest, p.Kind) }) {
		return errors.New("it has the probes of a named request, but no request")
	}
	for _, flag := range run.Target.Flags {
		// The report names the server, and its commands must not take the reader's credentials to another.
		if server, isServer := strings.CutPrefix(flag, "--server="); isServer && hostOf(server) != hostOf(run.Target.Server) {
			return fmt.Errorf("its flag %q is not for the server that was examined", flag)
		}
	}
	return validateOptions(run.Settings, run.Target.Flags)
}

// hostOf takes an address with or without a scheme.
func hostOf(server string) string {
	if _, rest, hasScheme := strings.Cut(server, "://"); hasScheme {
		server = rest
	}
	host, _, _ := strings.Cut(server, "/")
	return host
}

func validateOptions(settings evidence.Settings, flags []string) error {
	if settings.WarnAfter < 0 || settings.SlowAfter < 0 {
		return errors.New("a threshold in its settings is negative")
	}
	for _, flag := range flags {
		if !command.IsClusterFlag(flag) {
			return fmt.Errorf("its flags hold %q, which does not choose a cluster", flag)
		}
	}
	return nil
}
