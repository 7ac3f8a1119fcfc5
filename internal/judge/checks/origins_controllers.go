package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/applyverdict"
	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/model/workload"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

const (
	finalizerStuckID, requestRefusedID, permissionMissingID = "finalizer-stuck", "request-refused", "permission-missing"

	// A finding drops these words once its controller is known.
	mayYetEnd         = "; after only "
	unknownController = "the controller that owns it is down, was uninstalled, or fails to clean up: read its log"
)

// tellsOfWait reports the finding about an object that waits for a finalizer, or else for its controller or its Pod.
func tellsOfWait(f Finding, title, finalizer string) bool {
	if finalizer != "" {
		return f.ID == finalizerStuckID && f.Culprit == finalizer
	}
	walked := []string{controllers.Idle, controllers.Behind, controllers.NotWorking, controllers.PodFailing, controllers.ChildMissing}
	return slices.Contains(walked, f.ID) && slices.Contains(strings.FieldsFunc(f.Summary, endsTitle), title)
}

func endsTitle(r rune) bool { return r == ' ' || r == ',' || r == ':' }

// withOperator adds the state of the workload that an object waits for.
func withOperator(in Input, f Finding) Finding {
	at := slices.IndexFunc(in.Origins.Operators, func(o evidence.Operator) bool { return tellsOfWait(f, o.For, o.Finalizer) })
	if at < 0 {
		return f
	}
	o := in.Origins.Operators[at]
	title := workload.Title(o.Workload)
	who := title + " in " + o.Namespace
	state := fmt.Sprintf("it has %d of %s ready", o.Ready, text.Count(o.Wanted, "Pod"))
	look, trouble := command.Kubectl(o.Namespace, "logs %s --tail=100", title), ""
	switch {
	case o.Wanted == 0:
		trouble, state, look = "is scaled to zero", "", command.Kubectl(o.Namespace, "describe %s", title)
		f.Mitigations = slices.Insert(slices.Clip(f.Mitigations), 0, finding.Mitigation{
			Command: command.Kubectl(o.Namespace, "scale %s --current-replicas=0 --replicas=1", title),
			Undo:    command.Kubectl(o.Namespace, "scale %s --replicas=0", title),
			Risk:    "it may have been stopped on purpose, and acts on all its objects once it runs",
		})
	case o.Ready == 0:
		trouble, look = "has no ready Pod", command.Kubectl(o.Namespace, "describe %s", title)
		if o.Down != nil {
			state, look = advice.WhyNoPodIsReady(*o.Down), advice.ShowPods(o.Namespace, evidence.Backend{Down: o.Down})
		}
	case o.Lease != nil && workload.Lapsed(*o.Lease):
		trouble = "has not renewed its Lease " + o.Lease.Name + " for " + text.Span(o.Lease.ReadAt.Sub(o.Lease.Renewed))
	case o.Lease != nil:
		state += ", and its Lease is fresh"
	}
	if o.Permitted && trouble == "" {
		state += "; it may read and write the object, so its log must say why it does not"
	}
	f.Summary = strings.TrimSuffix(f.Summary, controllers.MayHaveNone)
	if trouble != "" {
		f.Summary, _, _ = strings.Cut(f.Summary, mayYetEnd)
		f.Summary += "; its controller, " + who + ", " + trouble
		if f.ID == controllers.Idle && in.Request != nil {
			f.Status, f.Impact = finding.Fail, finding.Blocks
		}
	}
	f.Evidence = slices.DeleteFunc(f.Evidence, func(line string) bool { return line == unknownController })
	f.Evidence = append(f.Evidence, "its controller seems to be "+who+": "+o.Clue, state)
	f.Next = slices.Concat(next(look), slices.DeleteFunc(slices.Clone(f.Next), func(c command.Command) bool { return c == controllers.ListOperators }))
	return f
}

// permissionMissing reports what a controller or a Pod may not do, where an object waits for that.
func permissionMissing(in Input) (findings []Finding) {
	for _, d := range in.Origins.Denials {
		if d.For == "" || !waitsNow(in, d) {
			continue
		}
		subject := rbac.Named(d.User).Subject()
		f := Finding{
			Stage: stage.Authz, Status: finding.Fail, Culprit: cmp.Or(d.Role.Name, d.User), Basis: finding.FromConfig, Place: -1,
			Summary: d.For + " is held up: " + subject.String() + " may not " + deniedAction(d),
			Causes: func(other Finding) bool {
				return tellsOfWait(other, d.For, d.Finalizer) || d.Finalizer != "" && other.ID == namespaceUnusableID
			},
		}
		switch {
		case d.Finalizer != "":
			f.Summary = d.For + " stays Terminating: " + subject.String() + " may not " + deniedAction(d) + ", so it cannot remove finalizer " + d.Finalizer
		case in.Request == nil && strings.HasPrefix(d.For, "pod/"):
			// To whoever asks about the API, one Pod's own trouble is a warning.
			f.Status, f.Impact = finding.Warn, finding.Degrades
		case in.Request == nil:
			f.Impact = finding.BlocksOthers
		}
		for _, o := range in.Origins.Operators {
			if o.For == d.For && o.Finalizer == d.Finalizer && !d.Reported {
				f.Evidence = []string{"its controller seems to be " + workload.Title(o.Workload) + ", which runs as that account: " + o.Clue}
			}
		}
		f = withNearestRole(f, d)
		f.Next = append(f.Next, askAbout(d.Access, d.User, d.Namespace))
		f.Mitigations = advice.Lift(d)
		findings = append(findings, f)
	}
	return findings
}

// waitsNow is needed because the monitor's light runs keep the origins of the last full one.
func waitsNow(in Input, denial evidence.Denial) bool {
	if denial.Finalizer == "" {
		return in.Workloads != nil &&
			slices.ContainsFunc(in.Workloads.Objects, func(o evidence.LiveObject) bool { return workload.Title(o.ObjectRef) == denial.For })
	}
	return slices.ContainsFunc(allDeletions(in), func(d evidence.Deletion) bool {
		return overdue(in, d) && slices.ContainsFunc(d.Finalizers, func(f evidence.Finalizer) bool { return f.Name == denial.Finalizer })
	})
}

func deniedAction(d evidence.Denial) string {
	if d.Namespace == "" {
		return d.Access.String() + " at cluster scope"
	}
	return d.Access.String() + " in " + d.Namespace
}

// withOwnDenial adds the nearest role to the refusal of the user's own request.
func withOwnDenial(in Input, f Finding) Finding {
	at := slices.IndexFunc(in.Origins.Denials, func(d evidence.Denial) bool { return d.For == "" })
	if at < 0 || f.Stage != stage.Authz || f.ID != requestRefusedID && f.ID != applyverdict.Refused {
		return f
	}
	d := in.Origins.Denials[at]
	// For a manifest, the finding already grants all that it lacks.
	if len(f.Mitigations) == 0 {
		f.Mitigations = advice.Lift(d)
	} else if d.Miss == "" {
		return f
	}
	return withNearestRole(f, d)
}

func withNearestRole(f Finding, d evidence.Denial) Finding {
	role, binding := rbac.Ref(d.Role), rbac.Ref(d.Binding)
	switch {
	case d.Miss == "" && role.Name == "":
		return f
	case d.Miss == "":
		f.Summary += "; its " + role.String() + " has no rule for that"
	case role.Name == "":
		f.Summary += "; nearest: " + d.Miss
	default:
		f.Summary += "; nearest is " + role.String() + ": " + d.Miss
	}
	if binding.Name != "" {
		f.Evidence = append(f.Evidence, binding.String()+" binds that role")
		f.Next = slices.Concat(next(showRBAC(role), showRBAC(binding)), f.Next)
	}
	return f
}

func showRBAC(ref rbac.Ref) command.Command {
	return command.Kubectl(ref.Namespace, "describe %s %s", strings.ToLower(ref.Kind), ref.Name)
}
