package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

func (v *view) facts() RunFacts {
	facts := RunFacts{
		Context: v.Target.Context, Server: v.Target.Server, Version: v.Version, Namespace: v.Target.Namespace,
		Started: v.Started, Seconds: *seconds(v.Elapsed), Requests: v.Requests, APIServers: v.apiServers(), Limits: v.limits(),
	}
	for _, p := range v.Probes {
		if (p.Kind == evidence.ProbeWrite || p.Kind == evidence.ProbeCleanup) && p.OK() {
			facts.Writes++
		}
	}
	who := cmp.Or(facts.Context, v.server().Host)
	if facts.APIServers > 1 {
		who += fmt.Sprintf(" (%s, %d apiservers seen)", v.Version, facts.APIServers)
	} else if v.Version != "" {
		who += " (" + v.Version + ")"
	}
	if v.User != nil {
		facts.User, facts.Groups = v.User.Name, v.User.Groups
		who += " as " + facts.User
	}
	written := "nothing written"
	if facts.Writes > 0 {
		written = text.Count(facts.Writes, "canary write")
	}
	facts.Summary = fmt.Sprintf("%s in %s, %s in %s, %s", who, facts.Namespace, text.Count(v.Requests, "request"), text.Duration(v.Elapsed), written)
	return facts
}

// apiServers counts processes by their start times, or else by their certificates, which they may share.
func (v *view) apiServers() int {
	var certificates []string
	for _, dial := range v.dials() {
		if len(dial.Chain) > 0 {
			certificates = append(certificates, dial.Chain[0].SHA256)
		}
	}
	if n := len(distinct(certificates)); n > max(len(v.Processes), 1) {
		return n
	}
	return len(v.Processes)
}

func (v *view) limits() []string {
	var limits []string
	switch v.Cut {
	case evidence.CutByDeadline:
		limits = append(limits, "the run was cut short by --timeout="+v.Settings.Timeout.String())
	case evidence.CutByInterrupt:
		limits = append(limits, "the run was interrupted")
	}
	if !v.reached {
		return distinct(limits)
	}
	if scrape := v.lookup("/metrics"); v.Metrics == nil && scrape != nil {
		why := obstacle(scrape)
		if why == notReached {
			why = text.Shorten(outcome(*scrape), 120)
		}
		limits = append(limits, "no metrics ("+why+"): times are differences between probes, and other clients' traffic is unseen")
	} else if v.Metrics != nil && v.Metrics.Gap != "" {
		limits = append(limits, "metrics could not be subtracted: "+v.Metrics.Gap)
	}
	if v.Settings.Window > 0 && v.traffic() == nil {
		limits = append(limits, "--window saw nothing, for want of metrics")
	}
	if n := v.apiServers(); n > 1 && v.measured {
		limits = append(limits, fmt.Sprintf("the metrics are those of one of the %d apiservers", n))
	}
	if needed := v.neededPermissions(); len(needed) > 0 && len(anonymous(v)) == 0 {
		limits = append(limits, "a fuller view needs: "+strings.Join(needed, ", "))
	}
	limits = append(limits, v.objectLimits())
	limits = append(limits, v.refusedByPolicy())
	for _, canary := range v.Canaries {
		if canary.Skipped != "" {
			limits = append(limits, "no canary in "+canary.Resource+": "+text.Shorten(canary.Skipped, 200))
		}
	}
	for _, h := range v.Handlers {
		if h.Problem != "" && h.Source != "" {
			limits = append(limits, fmt.Sprintf("the metrics of webhook %s at %s were not read: %s", h.Webhook, h.Source, text.Shorten(h.Problem, 200)))
		}
	}
	return distinct(limits)
}

// refusedByPolicy tells why samples stopped early, which is no fault. It is empty if none did.
func (v *view) refusedByPolicy() string {
	for _, a := range v.all(evidence.ProbeCreate) {
		if v.Manifest == nil && a.fault.Refusal && !a.claimed && a.fault.Stage != stage.Authz {
			return fmt.Sprintf("a rule refuses our sample %s, which is no fault (%s); -f tries your own objects",
				strings.TrimSuffix(a.Subject, " create"), text.Shorten(a.Message, 160))
		}
	}
	return ""
}

func (v *view) denied(needs string) bool {
	return slices.ContainsFunc(v.Permissions, func(p evidence.Permission) bool { return p.Needs == needs && !p.Allowed && p.Error == "" })
}

func (v *view) neededPermissions() []string {
	var needed []string
	for _, p := range v.Permissions {
		if !p.Allowed && p.Error == "" && !p.Optional {
			needed = append(needed, p.Needs)
		}
	}
	for _, p := range v.Probes {
		if p.Needs != "" && p.Kind != evidence.ProbeCoverage && obstacle(&p) == "needs "+p.Needs {
			needed = append(needed, p.Needs)
		}
	}
	for i, permission := range needed {
		// The group adds length and no clarity.
		if !strings.Contains(permission, "/") {
			needed[i], _, _ = strings.Cut(permission, ".")
		}
	}
	slices.Sort(needed)
	return distinct(needed)
}
