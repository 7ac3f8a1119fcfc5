package applyverdict

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// lacking is what the user may not do in one namespace, or at cluster scope.
type lacking struct {
	verbsByResource map[string][]string
	verbs           sets.Set[string]
}

// addUpPermissions tells each object that RBAC refuses of all that the input lacks, so that one change is enough.
func (j judge) addUpPermissions(objects Objects) {
	refused := facts.Where(objects, func(o *Object) bool {
		return len(o.Lacks) > 0 && o.Trouble != nil && o.Trouble.ID == Refused && o.Trouble.Stage == stage.Authz
	})
	if len(refused) == 0 {
		return
	}
	scopes := map[string]lacking{}
	for _, o := range refused {
		if _, known := scopes[o.Namespace]; !known {
			scopes[o.Namespace] = lacking{map[string][]string{}, sets.New[string]()}
		}
		known := scopes[o.Namespace].verbsByResource
		known[o.Resource] = text.Distinct(slices.Concat(known[o.Resource], o.Lacks))
		scopes[o.Namespace].verbs.Insert(o.Lacks...)
	}
	// A refusal escapes the name, so it is the last resort.
	user := cmp.Or(j.Target.As, ptr.Deref(j.User, evidence.User{}).Name, refused[0].Trouble.Culprit)
	var lines []string
	var grants, undos []command.Command
	for _, namespace := range slices.Sorted(maps.Keys(scopes)) {
		lines = append(lines, scopes[namespace].describe(namespace)...)
		grant, undo := scopes[namespace].grant(namespace, user)
		grants, undos = append(grants, grant), append(undos, undo)
	}
	risk := user + " can then read and change every object of these kinds there"
	if slices.ContainsFunc(refused, func(o *Object) bool { return strings.HasSuffix(o.Resource, ".rbac.authorization.k8s.io") }) {
		lines = append(lines, "to create a role or binding, "+user+" must also hold what it grants, or the verb escalate or bind")
	}
	mitigation := finding.Mitigation{Command: command.Sequence(grants...), Undo: command.Sequence(undos...), Risk: risk}
	for _, o := range refused {
		o.Trouble.Evidence = append(o.Trouble.Evidence, lines...)
		o.Trouble.Mitigations = []finding.Mitigation{mitigation}
	}
}

// describe has a line for each set of verbs.
func (l lacking) describe(namespace string) (lines []string) {
	place := "at cluster scope"
	if namespace != "" {
		place = "in namespace " + namespace
	}
	byVerbs := map[string][]string{}
	for _, resource := range slices.Sorted(maps.Keys(l.verbsByResource)) {
		verbs := strings.Join(l.verbsByResource[resource], ", ")
		byVerbs[verbs] = append(byVerbs[verbs], resource)
	}
	for _, verbs := range slices.Sorted(maps.Keys(byVerbs)) {
		lines = append(lines, "missing "+place+": "+verbs+" on "+strings.Join(byVerbs[verbs], ", "))
	}
	return lines
}

// grant gives every lacking verb on every resource. That is no more than is needed, since the user holds the other pairs already.
func (l lacking) grant(namespace, user string) (grant, undo command.Command) {
	verbs := strings.Join(sets.List(l.verbs), ",")
	resources := strings.Join(slices.Sorted(maps.Keys(l.verbsByResource)), ",")
	return advice.Grant("apply", namespace, user, verbs, resources)
}
