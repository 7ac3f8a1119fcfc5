package checks

import (
	"fmt"
	"time"

	"github.com/reqpath/kubectl-reqpath/internal/judge/controllers"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
)

// walked is a check that reports one part of the walk's verdict.
func walked(id, brief string) Check {
	return check(id, brief, func(in Input) []Finding { return in.Controllers.Findings(id) })
}

// emptying reports a Terminating namespace that held fewer objects at the second read.
func emptying(d evidence.Deletion) bool {
	return d.Emptying != nil && d.Emptying.After < d.Emptying.Before
}

func controllerBehind(in Input) []Finding {
	findings := in.Controllers.Findings(controllers.Behind)
	for _, d := range in.Deletions {
		if !emptying(d) {
			continue
		}
		counts := d.Emptying
		left := time.Duration(float64(counts.Interval) * float64(counts.After) / float64(counts.Before-counts.After))
		findings = append(findings, Finding{
			Stage: stage.Watch, Status: finding.Slow, Culprit: "namespace-controller", Basis: finding.FromConfig,
			Summary: fmt.Sprintf("%s is still emptying after %s: its objects went from %d to %d in %s",
				d.Title, text.Span(waited(in, d)), counts.Before, counts.After, text.Duration(counts.Interval)),
			Evidence: []string{"at that rate those take " + text.Span(left) + " more; ask again if it stays longer"},
			Next:     next(command.New("kubectl describe namespace %s", d.Name)),
			Causes:   func(other Finding) bool { return other.ID == namespaceUnusableID },
		})
	}
	return findings
}
