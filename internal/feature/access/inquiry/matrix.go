package inquiry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/feature/access"
	"github.com/reqpath/kubectl-reqpath/internal/model/rbac"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

// With -A, every cell of every namespace is reviewed only if that takes no more reviews than this.
const reviewBudget = 5000

// matrixBuilder draws matrices from rules reviews where those are complete, and else from access reviews.
type matrixBuilder struct {
	*Inquirer
	api         *rbac.API
	clusterWide ruleList
	verdicts    map[rbac.Question]rbac.Verdict
	// likely and unlikely are the questions of the next round that RBAC does and does not allow.
	likely, unlikely []rbac.Question
	failure          error
}

// Matrix answers what the user may do. Rows that deny everything are kept only if wanted.
func (s *Inquirer) Matrix(ctx context.Context, emptyRows bool) access.Access {
	s.Progress("listing your rules")
	v := &matrixBuilder{Inquirer: s, verdicts: map[rbac.Question]rbac.Verdict{}}
	var (
		local      ruleList
		namespaces []string
	)
	// A rules review that fails is an incomplete one: access reviews take its place.
	inParallel(
		func() { v.api = s.discover(ctx) },
		func() { s.readRelease(ctx) },
		func() { v.clusterWide, _ = s.reviewRules(ctx, "") },
		func() {
			if s.AllNamespaces {
				namespaces = s.knownNamespaces(ctx)
			} else {
				local, _ = s.reviewRules(ctx, s.Namespace)
			}
		},
	)
	v.api.AddRelease(s.release)
	if s.AllNamespaces {
		local = v.clusterWide
	}

	rows := v.draw(ctx, []rbac.Survey{v.survey(s.scope(), local)}, assumeNothing)[0]
	if answered, _ := v.count(); answered == 0 && v.failure != nil {
		return s.noVerdict(v.failure)
	}
	differences, compared := v.compare(ctx, namespaces, rows)
	v.noteLimits(local)

	answer := access.NewAccess(s.header())
	answer.Powers, answer.Differences, answer.NamespacesCompared = rbac.Powers(rows, s.release), differences, compared
	answer.Unrestricted = v.clusterWide.complete && v.clusterWide.rules.Unrestricted()
	if !emptyRows {
		rows = slices.DeleteFunc(rows, rbac.Row.Empty)
	}
	answer.Matrix = rows
	return answer
}

// survey leaves Decide nil where the rules cannot be trusted to decide.
func (v *matrixBuilder) survey(namespace string, local ruleList) rbac.Survey {
	survey := rbac.Survey{API: v.api, Namespace: namespace, Rules: local.rules}
	if local.complete && v.clusterWide.complete {
		survey.Decide = rbac.DecideByRules(v.clusterWide.rules, namespace, local.rules)
	}
	return survey
}

// assumption gives a verdict that need not be asked for, or else rbac.Unanswered.
type assumption func(rbac.Survey, rbac.Question) rbac.Verdict

func assumeNothing(rbac.Survey, rbac.Question) rbac.Verdict { return rbac.Unanswered }

// draw fills the matrices. Each round of reviews leads to further questions: whether
// a yes holds cluster-wide, and whether a no hides a yes by name.
func (v *matrixBuilder) draw(ctx context.Context, surveys []rbac.Survey, assume assumption) [][]rbac.Row {
	matrices := make([][]rbac.Row, len(surveys))
	for {
		for i, survey := range surveys {
			if survey.Decide == nil {
				survey.Decide = func(q rbac.Question) rbac.Verdict { return v.verdictOrQueue(survey, q, assume) }
			}
			matrices[i] = survey.Rows()
		}
		// What RBAC allows goes first, so that it is known even if time runs out.
		questions := slices.Concat(v.likely, v.unlikely)
		if len(questions) == 0 {
			return matrices
		}
		v.likely, v.unlikely = nil, nil
		v.askAll(ctx, questions)
	}
}

// verdictOrQueue returns what is known of a question, and queues a new one for the next round.
func (v *matrixBuilder) verdictOrQueue(survey rbac.Survey, q rbac.Question, assume assumption) rbac.Verdict {
	if known, queued := v.verdicts[q]; queued {
		return known
	}
	if assumed := assume(survey, q); assumed != rbac.Unanswered {
		return assumed
	}
	v.verdicts[q] = rbac.Unanswered
	if survey.Rules.Allow(q) {
		v.likely = append(v.likely, q)
	} else {
		v.unlikely = append(v.unlikely, q)
	}
	return rbac.Unanswered
}

func (v *matrixBuilder) askAll(ctx context.Context, questions []rbac.Question) {
	v.Progress("asking the authorizer " + text.Count(len(questions), "question"))
	verdicts, err := v.reviewAll(ctx, questions)
	v.failure = cmp.Or(v.failure, err)
	for i, got := range verdicts {
		if got != nil && got.Allowed {
			v.verdicts[questions[i]] = rbac.Allowed
		} else if got != nil {
			v.verdicts[questions[i]] = rbac.Denied
		}
	}
}

func (v *matrixBuilder) count() (answered, unanswered int) {
	for _, verdict := range v.verdicts {
		if verdict == rbac.Unanswered {
			unanswered++
		}
	}
	return len(v.verdicts) - unanswered, unanswered
}

// compare finds where access differs from the cluster-wide rows, and counts the namespaces that it saw.
func (v *matrixBuilder) compare(ctx context.Context, namespaces []string, clusterWide []rbac.Row) ([]access.Difference, int) {
	if len(namespaces) == 0 {
		return []access.Difference{}, 0
	}
	lists := v.rulesOfEach(ctx, namespaces)
	// Namespaces with the same complete rules have the same matrix, which is drawn once.
	var surveys []rbac.Survey
	surveyOf, drawn := map[string]int{}, map[string]int{}
	for i, list := range lists {
		if list == nil {
			continue
		}
		survey, key := v.survey(namespaces[i], *list), namespaces[i]
		if survey.Decide != nil {
			key = fmt.Sprintf("%q", list.rules)
		}
		if _, known := drawn[key]; !known {
			drawn[key] = len(surveys)
			surveys = append(surveys, survey)
		}
		surveyOf[namespaces[i]] = drawn[key]
	}

	shortcut := v.shortcut(len(surveys), clusterWide)
	matrices := make([][]rbac.Row, len(surveys))
	// A few at a time, since only the rows that differ are kept.
	for start := 0; start < len(surveys); start += reviewsAtOnce {
		for i, rows := range v.draw(ctx, surveys[start:min(start+reviewsAtOnce, len(surveys))], shortcut) {
			matrices[start+i] = slices.Clone(access.Differing(rows, clusterWide))
		}
	}
	differing := make(map[string][]rbac.Row, len(surveyOf))
	for namespace, at := range surveyOf {
		differing[namespace] = matrices[at]
	}
	return access.GroupDifferences(differing, v.release), len(differing)
}

// rulesOfEach reviews the rules of each namespace; one that failed is nil.
func (v *matrixBuilder) rulesOfEach(ctx context.Context, namespaces []string) []*ruleList {
	v.Progress("listing your rules in " + text.Count(len(namespaces), "namespace"))
	lists := make([]*ruleList, len(namespaces))
	err := inBatch(ctx, len(namespaces), func(i int) error {
		list, err := v.reviewRules(ctx, namespaces[i])
		if err == nil {
			lists[i] = &list
		}
		return err
	})
	if err != nil {
		v.noteUnread("your rules in some namespaces", err)
	}
	return lists
}

// shortcut keeps -A within the budget: a namespace is then taken to be as the cluster wherever RBAC adds nothing.
func (v *matrixBuilder) shortcut(namespaces int, clusterWide []rbac.Row) assumption {
	cells := 0
	for _, row := range clusterWide {
		if row.Namespaced {
			cells += len(row.Verbs)
		}
	}
	if v.clusterWide.complete || cells*namespaces <= reviewBudget {
		return assumeNothing
	}
	v.note("across so many namespaces, only what RBAC adds in each was reviewed: " +
		"use -n to see all that the other authorizer decides in one")
	return func(survey rbac.Survey, q rbac.Question) rbac.Verdict {
		if q.Namespace == "" || survey.Rules.Allow(q) && !v.clusterWide.rules.Allow(q) {
			return rbac.Unanswered
		}
		everywhere, asked := v.verdicts[q.In("")]
		if !asked {
			q.Name = ""
			everywhere = v.verdicts[q.In("")]
		}
		return everywhere
	}
}

func (v *matrixBuilder) noteLimits(local ruleList) {
	answered, unanswered := v.count()
	switch problem := cmp.Or(local.problem, v.clusterWide.problem); {
	case answered > 0:
		v.note("the rules review is incomplete (%s), so this comes from %s; "+
			"names and URLs that only another authorizer allows may be missing",
			cmp.Or(problem, "no reason given"), text.Count(answered, "access review"))
	case problem != "":
		v.note("some of your bindings grant nothing: %s", problem)
	}
	if unanswered > 0 {
		v.noteUnread(text.Count(unanswered, "verdict"), v.failure)
	}
	if stale := v.api.StaleGroups(); len(stale) > 0 {
		v.note("discovery is failing for %s, whose rows may be missing", strings.Join(stale, ", "))
	}
}
