package apply

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reqpath/kubectl-reqpath/internal/kube/apiclient"
	"github.com/reqpath/kubectl-reqpath/internal/kube/helm"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// planHelm has Helm render the chart, and takes the objects and options from that.
func (a *applier) planHelm(ctx context.Context) {
	a.Progress("running Helm's dry run")
	a.plan = a.Helm.Plan(ctx, helm.Cluster{Served: a.served, Version: a.Seen().Version, Namespace: a.Namespace})
	a.Client().Redactor().Learn(a.plan.Values)

	input := *a.Input
	// A chart may name any namespace. Helm's client-side writes leave unknown fields to the server's default.
	input.NamespaceChosen = false
	input.Options = Options{
		Helm: a.Helm, ServerSide: a.plan.ServerSide, ForceConflicts: a.Helm.Has("force-conflicts"),
		FieldManager: helm.FieldManager, FieldValidation: metav1.FieldValidationWarn,
	}
	if input.ServerSide {
		input.FieldValidation = metav1.FieldValidationStrict
	}
	for _, step := range a.plan.Steps {
		input.Objects = append(input.Objects, step.Object)
	}
	a.Input = &input
}

// describeRelease lists the command itself as the one object, while there are no others.
func (a *applier) describeRelease(result *evidence.Manifest) {
	result.Release = new(a.Helm.Release(a.Namespace))
	if a.plan != nil {
		result.Release = &a.plan.Release
		for i, step := range a.plan.Steps {
			result.Objects[i].Part = step.Part
		}
	}
	if len(result.Objects) == 0 {
		result.Objects = []evidence.Object{{
			Part: evidence.PartCommand, Source: "helm " + a.Helm.Verb, Kind: "Release", Namespace: a.Namespace, Name: result.Release.Name,
		}}
	}
}

func (a *applier) followStep(ctx context.Context, t *dryRun, record *evidence.Object) {
	step := a.plan.Steps[t.index]
	switch {
	case step.Part == evidence.PartResource:
		a.followResource(ctx, t, record)
	case step.Part == evidence.PartHook:
		a.followHook(ctx, t, record)
	case step.Part == evidence.PartRemoval:
		a.followRemoval(ctx, t, record)
	case step.Part == evidence.PartStorage:
		a.create(ctx, t, record)
	case a.ServerSide:
		a.readLive(ctx, t, record)
		a.apply(ctx, t, record)
	default:
		// Helm takes a CRD or a namespace that exists as it is.
		if a.create(ctx, t, record) == classify.AlreadyExists {
			record.Action, record.Write = evidence.ActionNone, nil
		}
	}
	// No dry run shows the verbs that come after the create.
	if later := a.laterVerbs(step); record.Lacks == nil && later != nil {
		record.Lacks = a.lacks(ctx, t, later)
	}
}

// create returns the kind of its refusal, if any.
func (a *applier) create(ctx context.Context, t *dryRun, record *evidence.Object) classify.Kind {
	t.live, record.Action = nil, evidence.ActionCreate
	a.try(ctx, t, record, a.options(apiclient.Post(t.path(""), t.sent.Object)))
	return faultIn(record.Write.Exchange).Kind
}

func (a *applier) followResource(ctx context.Context, t *dryRun, record *evidence.Object) {
	if !a.readLive(ctx, t, record) {
		return
	}
	if t.live != nil && a.plan.Steps[t.index].Previous == nil && !a.Helm.Has("take-ownership") {
		if record.OwnedBy = helm.OtherOwner(t.live, a.plan.Release); record.OwnedBy != "" {
			return
		}
	}
	a.apply(ctx, t, record)
	if len(record.Conflicts) == 0 {
		return
	}
	// Helm 4 first takes over the fields that it once wrote client-side, which no dry run can do.
	record.Conflicts = slices.DeleteFunc(record.Conflicts, func(c evidence.Conflict) bool { return c.Manager == helm.FieldManager })
	if len(record.Conflicts) == 0 {
		request, _ := a.request(t, record)
		a.try(ctx, t, record, request.With("force", "true"))
	}
}

func (a *applier) followHook(ctx context.Context, t *dryRun, record *evidence.Object) {
	a.readLive(ctx, t, record)
	switch replaced := t.live != nil && a.plan.Steps[t.index].DeletedBefore; {
	case replaced && !a.delete(ctx, t, record):
	case replaced:
		if a.create(ctx, t, record) == classify.AlreadyExists {
			t.assumeStored()
		}
		record.Action = evidence.ActionUpdate
	case a.ServerSide:
		a.apply(ctx, t, record)
	default:
		a.create(ctx, t, record)
	}
}

func (a *applier) followRemoval(ctx context.Context, t *dryRun, record *evidence.Object) {
	switch a.readLive(ctx, t, record); {
	case t.live == nil:
		record.Action, record.Remark = evidence.ActionNone, "the chart drops it, and it is gone or cannot be read"
	case helm.Keeps(t.live):
		record.Action, record.Remark = evidence.ActionNone, "the chart drops it, and its resource policy keeps it"
	default:
		a.delete(ctx, t, record)
	}
}

// delete reports whether the dry run passed. The user named the object by naming its release.
func (a *applier) delete(ctx context.Context, t *dryRun, record *evidence.Object) bool {
	removal := *t
	removal.deletes = true
	a.Client().AllowDelete(t.path(record.Name))
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	record.Action, record.Write = evidence.ActionDelete, new(a.write(ctx, &removal, apiclient.DryRunDelete(t.path(record.Name), options)))
	if faultIn(record.Write.Exchange).Kind == classify.Forbidden {
		record.Lacks = a.lacks(ctx, t, a.verbs(t))
	}
	return record.Write.OK()
}

// patch is the client-side update of a live object.
func (a *applier) patch(t *dryRun) (types.PatchType, []byte, error) {
	if a.plan == nil {
		return manifest.Patch(t.sent, t.live)
	}
	// Helm merges an object that it adopts from the new version itself.
	previous, current := cmp.Or(a.plan.Steps[t.index].Previous, t.sent), t.live
	if manifest.IsCustom(t.resource.Group) && (!a.plan.Release.Install || !a.Helm.Has("take-ownership")) {
		// A custom resource gets only what changed in the chart, whatever has become of the live one.
		current = previous
	}
	return manifest.PatchFrom(previous, t.sent, current)
}

func replacement(t *dryRun) apiclient.Request {
	whole := t.sent.DeepCopy()
	whole.SetResourceVersion(t.live.GetResourceVersion())
	return apiclient.Request{Method: http.MethodPut, Path: t.path(whole.GetName()), Body: apiclient.Encode(whole.Object)}
}

func (a *applier) helmVerbs(step helm.Step) []string {
	switch {
	case step.Part == evidence.PartRemoval:
		return []string{"delete"}
	case step.Part == evidence.PartResource && a.Helm.Has("force", "force-replace"):
		return []string{"get", "create", "update"}
	case step.Part == evidence.PartResource:
		return []string{"get", "create", "patch"}
	case a.ServerSide && step.Part != evidence.PartStorage:
		return append([]string{"create", "patch"}, a.laterVerbs(step)...)
	default:
		return append([]string{"create"}, a.laterVerbs(step)...)
	}
}

func (a *applier) laterVerbs(step helm.Step) []string {
	switch {
	case step.Part == evidence.PartStorage && a.plan.Release.Prunes:
		return []string{"update", "delete"}
	case step.Part == evidence.PartStorage:
		return []string{"update"}
	case step.DeletedBefore || step.DeletedAfter:
		return []string{"delete"}
	default:
		return nil
	}
}
