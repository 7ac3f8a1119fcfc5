package render

import (
	"archive/zip"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/reqpath/kubectl-reqpath/internal/judge/facts"
	"github.com/reqpath/kubectl-reqpath/internal/output/jargon"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
	"github.com/reqpath/kubectl-reqpath/pkg/saved"
	"github.com/reqpath/kubectl-reqpath/pkg/stage"
	"github.com/reqpath/kubectl-reqpath/test/lab/recorded"
)

// incident is a real run, its report, and that report in each format.
type incident struct {
	run *evidence.Run
	*diagnose.Report
	out map[string]string
}

// everyRun is the recorded scenarios and the random incidents of the accuracy tests, by name.
func everyRun(t *testing.T) map[string]*evidence.Run {
	runs := map[string]*evidence.Run{}
	for i, recording := range recorded.All() {
		runs[fmt.Sprint(recording.Name, "#", i)] = recording.Run(t)
	}
	archive, err := zip.OpenReader("../../../test/lab/accuracy/testdata/kept.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for _, file := range archive.File {
		if strings.HasSuffix(file.Name, ".truth.json") {
			continue
		}
		content, err := file.Open()
		if err != nil {
			t.Fatal(err)
		}
		if runs[file.Name], err = saved.Read(content); err != nil {
			t.Fatal(err)
		}
	}
	return runs
}

// Each rule returns what breaks it.
var reportRules = map[string]func(incident) []string{
	"a healthy first line fits 80 columns":     healthyLineFits,
	"the first line leads with what is wrong":  leadsWithTheFault,
	"the first line counts further faults":     countsFurtherFaults,
	"the status is never milder than a row's":  neverMilderThanARow,
	"ok is only for what was seen":             okOnlyIfSeen,
	"bars are to a fixed scale":                barsToScale,
	"nothing is printed twice":                 nothingTwice,
	"a suggested run asks the same question":   rerunsKeepTheQuestion,
	"a confined user gets what they can use":   confinedUserIsServed,
	"the past takes one line":                  historyInOneLine,
	"a mitigation can be reviewed":             mitigationsAreReadable,
	"a brief has at most ten lines":            briefIsBrief,
	"markdown folds its list of requests":      requestsAreFolded,
	"no word of our own appears in any output": noJargon,
}

func TestEveryReportKeepsTheRules(t *testing.T) {
	styles := map[string]Style{"brief": {Width: 80, Brief: true, Terminal: true}}
	for format, style := range everyStyle {
		styles[format] = style
	}
	for name, run := range everyRun(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := incident{run, diagnose.Judge(run), map[string]string{}}
			for format, style := range styles {
				in.out[format] = drawn(t, in.Report, style)
			}
			for rule, check := range reportRules {
				for _, breach := range check(in) {
					t.Errorf("%s: %s", rule, breach)
				}
			}
		})
	}
}

func breachIf(broken bool, text string) []string {
	if broken {
		return []string{text}
	}
	return nil
}

func (in incident) plain() bool { return in.run.Request == nil && in.run.Manifest == nil }

func (in incident) firstLine() string {
	line, _, _ := strings.Cut(in.out["table"], "\n")
	return line
}

func healthyLineFits(in incident) []string {
	return breachIf(in.Status == diagnose.OK && utf8.RuneCountInString(in.firstLine()) > 80, in.firstLine())
}

func leadsWithTheFault(in incident) []string {
	if len(in.Findings) == 0 || in.Findings[0].Ignored || in.Cause == nil && !in.plain() {
		return nil
	}
	first := in.Findings[0]
	rest, leads := strings.CutPrefix(in.Summary, first.Summary+" [")
	where, _, _ := strings.Cut(rest, "]")
	return breachIf(!leads || !strings.Contains(where, first.Stage.Name()), in.Summary)
}

func countsFurtherFaults(in incident) []string {
	origins := facts.Where(in.Findings, func(f diagnose.Finding) bool { return f.Status != diagnose.Warn && !f.Ignored && f.SymptomOf == "" })
	counted := strings.Contains(in.Summary, fmt.Sprintf("; %d more fault", len(origins)-1))
	return breachIf(len(origins) > 1 && !counted && !strings.Contains(in.Summary, "; also failing: "), in.Summary)
}

func neverMilderThanARow(in incident) (breaches []string) {
	for _, row := range in.Rows() {
		if row.Status != diagnose.Unknown && row.Status.Urgency() > in.Status.Urgency() {
			breaches = append(breaches, fmt.Sprintf("%s is %s under %s", row.ID, row.Status, in.firstLine()))
		}
	}
	return breaches
}

func okOnlyIfSeen(in incident) (breaches []string) {
	admitsAGap := regexp.MustCompile(`--write|not tested|needs |not reached`)
	for _, row := range in.Rows() {
		unwritten := row.ID == stage.Etcd && in.Run.Writes == 0 && in.run.Metrics == nil
		if row.Status == diagnose.OK && (unwritten || admitsAGap.MatchString(row.Summary)) {
			breaches = append(breaches, fmt.Sprintf("%s is ok: %s", row.ID, row.Summary))
		}
	}
	passed := slices.ContainsFunc(in.Probes, func(p diagnose.ProbeResult) bool { return strings.Contains(p.Path, "dryRun") && p.Code/100 == 2 })
	return append(breaches, breachIf(in.plain() && in.Status == diagnose.OK && !passed, "OK with no write: "+in.Summary)...)
}

func barsToScale(in incident) (breaches []string) {
	for _, row := range in.Rows() {
		line := regexp.MustCompile(`(?m)^\d* +` + row.ID.Name() + `  .*`).FindString(in.out["table"])
		if row.Seconds == nil {
			continue
		}
		if drawn, want := float64(strings.Count(line, "█")), min(*row.Seconds, 1)*shortestBar; drawn < want-0.5 || drawn > want+0.5 {
			breaches = append(breaches, line)
		}
	}
	return breaches
}

func nothingTwice(in incident) (breaches []string) {
	// A short text may also be a part of a longer one.
	const sentence = 40
	for _, format := range []string{"table", "wide", "brief"} {
		flat := strings.Join(strings.Fields(in.out[format]), " ")
		for _, f := range in.Findings {
			for _, said := range slices.Concat([]string{f.Summary}, f.Evidence, f.Next) {
				said = strings.Join(strings.Fields(said), " ")
				longer := func(other string) bool { return other != said && strings.Contains(other, said) }
				partOfAnother := slices.ContainsFunc(in.Findings, func(g diagnose.Finding) bool {
					return slices.ContainsFunc(slices.Concat([]string{g.Summary}, g.Evidence, g.Next), longer)
				})
				if len(said) >= sentence && !partOfAnother && strings.Count(flat, said) > 1 {
					breaches = append(breaches, format+": "+said)
				}
			}
		}
	}
	return breaches
}

func (in incident) suggested() (lines []string) {
	for _, f := range in.Findings {
		lines = append(lines, f.Next...)
	}
	for _, o := range in.Objects {
		lines = append(lines, o.Next...)
	}
	for _, past := range in.History {
		lines = append(lines, past.Next...)
	}
	return lines
}

func rerunsKeepTheQuestion(in incident) (breaches []string) {
	for _, line := range in.suggested() {
		if !strings.HasPrefix(line, "kubectl reqpath diagnose") {
			continue
		}
		var wanted []string
		if in.run.Manifest == nil {
			wanted = append(wanted, " -n ")
		}
		if in.run.Target.As != "" {
			wanted = append(wanted, " --as="+in.run.Target.As)
		}
		if strings.Contains(line, "--save=") && in.run.Settings.Write {
			wanted = append(wanted, " --write")
		}
		switch namesAnother := strings.Contains(line, " delete ") || strings.Contains(line, " evict "); {
		case namesAnother:
		case in.run.Request != nil:
			wanted = append(wanted, in.run.Request.Name, in.run.Request.Resource)
		case in.run.Manifest != nil:
			wanted = append(wanted, " -f ")
		}
		breaches = append(breaches, breachIf(slices.ContainsFunc(wanted, func(word string) bool { return !strings.Contains(line, word) }), line)...)
	}
	return breaches
}

func confinedUserIsServed(in incident) (breaches []string) {
	if !facts.New(in.run).Confined() {
		return breachIf(in.Owner != "", in.Owner)
	}
	outOfReach := regexp.MustCompile(`etcdctl|-n kube-system|webhookconfiguration|--window|reqpath top| nodes?\b`)
	for _, line := range in.suggested() {
		breaches = append(breaches, breachIf(outOfReach.MatchString(line), line)...)
	}
	for _, limit := range in.Run.Limits {
		breaches = append(breaches, breachIf(regexp.MustCompile(`/metrics|webhookconfigurations`).MatchString(limit), limit)...)
	}
	if in.Cause != nil {
		sends := strings.Contains(in.Owner, "reqpath-run.json")
		saves := strings.Contains(in.out["table"], "--save=reqpath-run.json") && strings.Contains(in.out["brief"], "--save=reqpath-run.json")
		breaches = append(breaches, breachIf(sends != saves || !sends && !strings.HasPrefix(in.Owner, "yours"), "owner: "+in.Owner)...)
		breaches = append(breaches, breachIf(len("owner: "+in.Owner) > 80, in.Owner)...)
	}
	return breaches
}

func historyInOneLine(in incident) []string {
	_, rest, found := strings.Cut(in.out["table"], "\nhistory: ")
	paragraph, _, _ := strings.Cut(strings.TrimSpace(rest), "\n\n")
	inWide := strings.Count(in.out["wide"], "\nhistory: ")
	return breachIf(found != (len(in.History) > 0) || strings.Contains(paragraph, "\n") || inWide != len(in.History), paragraph)
}

func mitigationsAreReadable(in incident) (breaches []string) {
	const longestJSON = 120
	for _, f := range in.Findings {
		for i, m := range f.Mitigations {
			for _, inline := range regexp.MustCompile(`'[{[].*'`).FindAllString(m.Command, -1) {
				breaches = append(breaches, breachIf(len(inline) > longestJSON, inline)...)
			}
			breaches = append(breaches, breachIf(i > 0 && strings.Contains(m.Command, " scale "), "not first: "+m.Command)...)
			breaches = append(breaches, breachIf(!strings.Contains(in.out["wide"], m.Command+"\n"), "not printed as it is: "+m.Command)...)
		}
	}
	return breaches
}

func briefIsBrief(in incident) []string {
	brief := in.out["brief"]
	begins := strings.HasPrefix(brief, upperCase(in.Status)+"  "+strings.Fields(in.Summary)[0])
	return breachIf(!begins || strings.Count(brief, "\n") > 10, brief)
}

func requestsAreFolded(in incident) []string {
	_, folded, _ := strings.Cut(in.out["markdown"], "<details><summary>Requests</summary>\n\n")
	folded, _, closed := strings.Cut(folded, "\n\n</details>")
	return breachIf(len(in.Probes) > 0 && (!closed || !strings.Contains(folded, "Audit-ID")), "the requests are not folded")
}

func noJargon(in incident) (breaches []string) {
	for format, out := range in.out {
		for _, word := range jargon.Find(out) {
			breaches = append(breaches, format+": "+word)
		}
	}
	return breaches
}
