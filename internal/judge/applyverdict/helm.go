package applyverdict

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/judge/wording"
	"github.com/reqpath/kubectl-reqpath/internal/model/classify"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// underHelm is an object's trouble where Helm sends it. It starts from the one that kubectl would have.
func (j judge) underHelm(o *Object) *Trouble {
	release, t := j.Manifest.Release, o.Trouble
	var fault classify.Kind
	if o.Own != nil {
		fault = o.Own.Fault.Kind
	}
	switch {
	case o.Part == evidence.PartCommand && release.Refusal != nil:
		return j.helmRefuses(*release.Refusal)
	case o.OwnedBy != "":
		return notOwned("it", o.OwnedBy)
	case o.Part == evidence.PartStorage && release.Size > 0:
		return releaseTooLarge(release)
	case o.Part == evidence.PartStorage && release.Prunes && o.Own != nil && o.Own.Fault.NoRoom:
		o.Notes = append(o.Notes, "the quota is full, but Helm deletes an old revision first")
		return j.lacksLaterVerbs(o)
	case t == nil:
		return cmp.Or(j.lacksLaterVerbs(o), j.createdTwice(o))
	case t.ID == Order:
		return j.tooLateForHelm(o)
	case j.HelmSkips(o.Object) && t.Status == finding.Fail:
		t.Status, t.Summary = finding.Warn, "the chart drops it, but Helm 3 would leave it behind without a word: "+t.Summary
	case o.Action == evidence.ActionDelete && t.Status == finding.Fail:
		t.Summary = "Helm must delete it, but " + t.Summary
	case o.Part == evidence.PartHook && t.ID == PodsRefused:
		t.Evidence = append(t.Evidence, "Helm would wait for this hook until its --timeout")
	case o.Part == evidence.PartHook && fault == classify.AlreadyExists:
		t.Evidence = append(t.Evidence, "an earlier run left it: delete it, or add before-hook-creation to its helm.sh/hook-delete-policy")
	case o.Part == evidence.PartStorage && fault == classify.NamespaceMissing:
		t.Evidence = append(t.Evidence, needsNamespace)
	case o.Part == evidence.PartStorage && fault == classify.QuotaExceeded:
		t.Evidence = append(t.Evidence, "Helm keeps one for each revision: raise the quota, or lower --history-max")
	}
	return t
}

const needsNamespace = "Helm stores the release before it creates any object: create the namespace first, or add --create-namespace"

func (j judge) prunes() bool { return j.Manifest.Release != nil && j.Manifest.Release.Prunes }

// tooLateForHelm is for an object that needs another of the chart. Unlike kubectl, Helm gets no further on a second run.
func (j judge) tooLateForHelm(o *Object) *Trouble {
	t := o.Trouble
	if o.Unserved != nil && j.defining(o).Part == evidence.PartCRD {
		return unknown(stage.Schema, "its kind comes from the chart's crds/, which a dry run does not install")
	}
	t.ID, t.Status, t.Summary = Refused, finding.Fail, "it needs "+t.Culprit+", which Helm has not created by then"
	switch {
	case o.Unserved != nil:
		t.Evidence = []string{"Helm looks up every kind before it creates a template's object: move the CRD to crds/, or to a chart of its own"}
	case o.Part == evidence.PartStorage:
		t.Evidence = []string{needsNamespace}
	case o.Part == evidence.PartHook:
		t.Evidence = []string{"make that a hook of the same event, with a lower helm.sh/hook-weight"}
	}
	return t
}

// createdTwice is set for a new object that a later one repeats. A second create fails, where a second apply would not.
func (j judge) createdTwice(o *Object) *Trouble {
	last := j.find(o.Kind, o.Namespace, o.Name)
	if j.Manifest.ServerSide || o.Action != evidence.ActionCreate || o.Part == evidence.PartHook ||
		last == nil || last == o || last.Part != evidence.PartResource || last.Resource != o.Resource {
		return nil
	}
	t := refusal(stage.Concurrency, o.Title(), "Helm would create it again from "+last.Source+", and find that it exists")
	t.Basis = finding.FromConfig
	return t
}

// lacksLaterVerbs is for an object that can be created, and that Helm goes on to update or delete.
func (j judge) lacksLaterVerbs(o *Object) *Trouble {
	if len(o.Lacks) == 0 {
		return nil
	}
	user := cmp.Or(j.Target.As, ptr.Deref(j.User, evidence.User{}).Name)
	t := refusal(stage.Authz, user, "Helm must also "+strings.Join(o.Lacks, " and ")+" "+o.Resource+", which "+cmp.Or(user, "you")+" may not")
	if o.Part == evidence.PartStorage && j.Manifest.Release.Install {
		t.Status = finding.Warn
		t.Evidence = []string{"the install would succeed but stay pending, which blocks every upgrade"}
	}
	return t
}

func notOwned(object, owner string) *Trouble {
	t := refusal(stage.Concurrency, owner, object+" exists already, and belongs to "+owner)
	t.Evidence = []string{"rename it in the chart, delete the live one, or adopt it with --take-ownership (Helm 3.17 and later)"}
	return t
}

func releaseTooLarge(release *evidence.Release) *Trouble {
	summary := fmt.Sprintf("the release would be stored as %.2f MiB, over the limit of 1 MiB", float64(release.Size)/(1<<20))
	t := refusal(stage.Schema, "release size", summary)
	t.ID, t.Basis = TooLarge, finding.FromConfig
	var parts []string
	for _, part := range release.Largest {
		parts = append(parts, part.Name+" ("+text.Bytes(part.Bytes)+")")
	}
	if len(parts) > 0 {
		t.Evidence = []string{"it is filled by " + wording.Few(parts)}
	}
	t.Evidence = append(t.Evidence, "it holds every file of the chart: list those that no template needs in .helmignore")
	return t
}

func (j judge) helmRefuses(r evidence.HelmRefusal) *Trouble {
	release := j.Manifest.Release
	t := refusal(stage.Client, release.Name, r.Message, j.helm("history %s", release.Name))
	apiVersion, kind, _ := strings.Cut(r.Object, " ")
	switch r.Reason {
	case evidence.HelmPending:
		t.Summary = "its last revision is still pending, so Helm refuses to start"
		t.Evidence = []string{"another run is under way, or one was killed"}
		t.Mitigations = []finding.Mitigation{j.wayOutOfPending()}
	case evidence.HelmNameInUse:
		t.Summary, t.Evidence = "a release of this name exists already", []string{"use helm upgrade --install"}
	case evidence.HelmNoRelease:
		t.Summary = "there is no deployed revision to upgrade in namespace " + release.Namespace
		t.Evidence = []string{"check -n, or add --install"}
	case evidence.HelmNotOwner:
		return notOwned(r.Object, r.OwnedBy)
	case evidence.HelmRemovedAPI:
		t.Stage, t.Culprit = stage.Schema, apiVersion
		t.Summary = "the stored release has a " + kind + " in " + apiVersion + ", which the cluster no longer serves"
		t.Evidence = []string{"a new chart does not help: rewrite the stored release with the mapkubeapis plugin, or bring back the CRD if it had one"}
	case evidence.HelmUnserved:
		t = refusal(stage.Schema, apiVersion, "the cluster does not serve "+kind+" in "+apiVersion, command.New(command.ListAPIResources))
		t.Evidence = []string{"that version was removed, or its CRD is missing: an upgrade never installs crds/"}
	default:
		var stages []stage.ID
		for _, id := range r.Stages {
			stages = append(stages, stage.ID(id))
		}
		if stages != nil {
			t.Finding, t.broken = t.Among(stages), true
			t.Summary, t.Next = "Helm's dry run stopped: "+r.Message, []command.Command{command.New(command.Diagnose)}
		} else if fault, known := classify.Message(r.Message); known && len(fault.Stages()) > 0 {
			t = refusal(fault.Stages()[0], cmp.Or(fault.Culprit, release.Name), fault.Summary, fault.Next...)
			t.Evidence = []string{"Helm's dry run stopped here: " + r.Message}
		}
	}
	return t
}

func (j judge) wayOutOfPending() finding.Mitigation {
	release := j.Manifest.Release
	if release.Deployed == 0 {
		return finding.Mitigation{
			Command: j.helm("uninstall %s", release.Name), Risk: "it deletes all that the first install created; be sure that no run is under way",
		}
	}
	return finding.Mitigation{
		Command: j.helm("rollback %s %s", release.Name, strconv.Itoa(release.Deployed)),
		Risk:    "it undoes what the pending run changed; be sure that no run is under way",
	}
}

// helm is a command for the release's namespace in the examined cluster.
func (j judge) helm(template command.Template, values ...string) command.Command {
	c := command.New("helm "+template, values...).Then("-n %s", j.Manifest.Release.Namespace)
	for _, flag := range command.WithContext(j.Target.Flags, j.Target.Context) {
		switch name, value, _ := strings.Cut(flag, "="); name {
		case "--kubeconfig":
			c = c.Then("--kubeconfig=%s", value)
		case "--context":
			c = c.Then("--kube-context=%s", value)
		case "--server":
			c = c.Then("--kube-apiserver=%s", value)
		}
	}
	return c
}
