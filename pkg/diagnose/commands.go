package diagnose

import (
	"github.com/reqpath/kubectl-reqpath/internal/judge/advice"
	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/judge/finding"
	"github.com/reqpath/kubectl-reqpath/internal/output/command"
)

var saveRun = command.New("kubectl reqpath diagnose --save=reqpath-run.json")

// lines keeps the suggested commands that this user can run here, and points them at what was examined.
func (r reporter) lines(commands ...command.Command) []string {
	runnable := facts.Where(commands, func(c command.Command) bool { return advice.Runnable(r.Facts, c) })
	for i, c := range runnable {
		runnable[i] = advice.ForSameQuestion(r.Facts, c)
	}
	return command.Lines(r.Target.Flags, runnable...)
}

// nextSteps saves the run where the user can look no further, so that it can go to somebody who can.
func (r reporter) nextSteps(f finding.Finding) []string {
	lines := r.lines(f.Next...)
	if len(f.Next) > 0 && len(lines) == 0 && !r.Confined() {
		return r.lines(saveRun)
	}
	return lines
}

// addOwner tells a confined user who can mend the cause. If that is someone else, its last step saves the run for them.
func (r reporter) addOwner(report *Report) {
	if !r.Confined() {
		return
	}
	report.Owner = advice.Owner(r.found[0])
	if cause := &report.Findings[0]; !advice.OwnFault(r.found[0]) {
		cause.Next = append(cause.Next, r.lines(saveRun)...)
	}
}

func (r reporter) mitigations(f finding.Finding) []Mitigation {
	mitigations, flags := []Mitigation{}, command.WithContext(r.Target.Flags, r.Target.Context)
	for _, m := range f.Mitigations {
		if line := m.Command.For(flags); line != "" && advice.WithinReach(r.Facts, m.Command) {
			mitigations = append(mitigations, Mitigation{Command: line, Risk: m.Risk, Undo: m.Undo.For(flags)})
		}
	}
	return mitigations
}
