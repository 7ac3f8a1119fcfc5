package helm

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// Plan is what the real command would do. It has no steps if Helm would stop first, or if time ran out.
type Plan struct {
	Release    evidence.Release
	ServerSide bool
	// Steps are in Helm's order.
	Steps []Step
	// Values are the user's, for the redactor to learn.
	Values redact.Object
}

// Cluster is what planning needs to know of it.
type Cluster struct {
	Served             *catalog.Catalog
	Version, Namespace string
}

// Release describes the command before anything has run.
func (c *Command) Release(namespace string) evidence.Release {
	return evidence.Release{Major: c.major, Name: c.Name, Namespace: namespace, Install: c.Verb == "install"}
}

// Plan runs Helm's dry run, and reads what that leaves out: the stored release, or the chart's crds/.
func (c *Command) Plan(ctx context.Context, cluster Cluster) *Plan {
	p := &planner{Command: c, Cluster: cluster, plan: &Plan{Release: c.Release(cluster.Namespace)}}
	if err := p.fill(ctx); err != nil && ctx.Err() == nil {
		if p.plan.Release.Refusal = refusalIn(err.Error()); p.plan.Release.Refusal == nil {
			p.plan.Release.Mistake = mistakeIn(err.Error())
		}
	}
	return p.plan
}

type planner struct {
	*Command
	Cluster
	plan *Plan
}

// fill returns only Helm's own errors.
func (p *planner) fill(ctx context.Context) error {
	dryRun := sync.OnceValues(func() (*release, error) { return p.dryRun(ctx) })
	go func() { _, _ = dryRun() }()

	stored, summary := p.history(ctx), &p.plan.Release
	summary.Install = summary.Install || p.Has("install") && (len(stored) == 0 || stored.last().Status == "uninstalled")
	summary.Deployed, summary.Prunes = stored.deployed(), !summary.Install && p.prunes(stored)
	var previous, template string
	var otherErr error
	if summary.Install {
		template, otherErr = p.template(ctx, p.Served, p.Version)
	} else {
		previous, otherErr = p.storedManifest(ctx, stored)
	}

	r, err := dryRun()
	// A dry run does not install crds/, so it fails on their kinds where the real command would not.
	mayLackCRDs := err != nil && summary.Install && otherErr == nil && unservedKind().MatchString(err.Error()) && !p.Has("skip-crds")
	switch {
	case mayLackCRDs:
		r = p.fromTemplate(template, stored)
	case err != nil:
		return err
	case otherErr != nil && (!summary.Install || ctx.Err() != nil):
		return otherErr
	case otherErr != nil:
		template = ""
		summary.Limits = append(summary.Limits, "helm template failed, so the chart's crds/ were not tried")
	}
	summary.Name, p.plan.ServerSide, p.plan.Values = r.Name, r.ApplyMethod == "ssa", r.Config
	if summary.Refusal = p.lateRefusal(stored); summary.Refusal != nil {
		return nil
	}
	summary.Size, summary.Largest = r.oversize()
	if err := p.addSteps(r, template, previous); err != nil {
		p.plan.Steps, summary.Mistake = nil, "the rendered chart: "+err.Error()
	}
	return nil
}

// fromTemplate stands in for the release that the dry run did not print.
func (p *planner) fromTemplate(template string, stored history) *release {
	limit := "Helm's dry run stops at kinds that are not installed yet, so helm template rendered the chart: the release's size is not known"
	r := &release{Name: cmp.Or(p.Name, "release-name"), Version: stored.last().Revision + 1, Manifest: template}
	if p.major >= 4 {
		limit += ", and lookup finds nothing"
		if p.value("server-side") != "false" {
			r.ApplyMethod = "ssa"
		}
	}
	p.plan.Release.Limits = append(p.plan.Release.Limits, limit)
	return r
}

// lateRefusal covers the checks that Helm makes only when it is no dry run.
func (p *planner) lateRefusal(stored history) *evidence.HelmRefusal {
	replaces := p.Has("replace") && slices.Contains([]string{"uninstalled", "failed"}, stored.last().Status)
	switch upgrades := !p.plan.Release.Install; {
	case p.Verb == "install" && len(stored) > 0 && !replaces:
		return &evidence.HelmRefusal{Reason: evidence.HelmNameInUse}
	case upgrades && p.plan.ServerSide && p.Has("force", "force-replace"):
		return &evidence.HelmRefusal{Reason: evidence.HelmOther, Message: "--force-replace needs --server-side=false for this release"}
	case upgrades && !p.plan.ServerSide && p.Has("force-conflicts"):
		return &evidence.HelmRefusal{Reason: evidence.HelmOther, Message: "--force-conflicts needs --server-side=true for this release"}
	default:
		return nil
	}
}

func (p *planner) addSteps(r *release, template, previous string) error {
	// Parsing takes as long as Helm's own run, so the three texts are read side by side.
	var crds, stored []manifest.Object
	var crdErr, storedErr error
	var parsing sync.WaitGroup
	parsing.Go(func() { stored, storedErr = manifest.Rendered(previous, isTemplate) })
	if !p.Has("skip-crds") {
		parsing.Go(func() { crds, crdErr = manifest.Rendered(template, inCRDFolder().MatchString) })
	}
	rendered, err := manifest.Rendered(r.rendered(), isTemplate)
	parsing.Wait()

	for _, crd := range crds {
		p.add(Step{Object: crd, Part: evidence.PartCRD})
	}
	if p.plan.Release.Install && p.Has("create-namespace") {
		p.add(namespaceStep(p.Namespace))
	}
	p.add(storageStep(r, p.Namespace))
	p.addHooks(rendered, "pre-")
	removals := p.addResources(rendered, stored)
	for _, object := range removals {
		p.add(Step{Object: object, Part: evidence.PartRemoval})
	}
	p.addHooks(rendered, "post-")
	return cmp.Or(err, crdErr, storedErr)
}

func (p *planner) add(step Step) { p.plan.Steps = append(p.plan.Steps, step) }
