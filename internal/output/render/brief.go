package render

import (
	"io"
	"slices"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

// A brief has at most briefLines, also once a chat has wrapped them at briefWidth. No one text may take more than briefText of it.
const briefLines, briefWidth, briefText = 10, 80, 3 * briefWidth

// writeBrief prints the headline, and of the other blocks, most important first, each that still fits.
func (d document) writeBrief(w io.Writer, style Style) error {
	style.Width = briefWidth
	d.Headline, d.Subtitle = text.Shorten(text.Inert(d.Headline), briefText+briefWidth), text.Shorten(text.Inert(d.Subtitle), briefText/2)
	wanted := nonEmpty(d.Blocks)
	d.Blocks = nil
	for _, b := range wanted {
		longer := d
		longer.Blocks = append(slices.Clip(d.Blocks), b)
		if longer.height() <= briefLines {
			d = longer
		}
	}
	return d.writeText(w, style)
}

// height counts a long command as the lines that it would wrap to.
func (d document) height() (lines int) {
	var out strings.Builder
	// Nothing here can fail: the text goes to memory.
	_ = d.writeText(&out, Style{Width: briefWidth, Terminal: true})
	for line := range strings.Lines(out.String()) {
		lines += len(fold(strings.TrimSuffix(line, "\n"), briefWidth))
	}
	return lines
}

func (d diagnosis) briefBlocks() []block {
	blocks := []block{note{Label: "owner", Text: d.Owner}}
	var others []block
	for _, f := range d.Findings {
		switch {
		case d.inHeadline(f):
			blocks = append(blocks, briefDetails(f, d.Owner != "")...)
		case !f.Ignored && f.SymptomOf == "":
			others = append(others, note{statusWord(f.Status), text.Shorten(f.Summary, briefText/2), f.Status})
		}
	}
	var unseen []string
	for _, row := range d.Rows() {
		if row.Status == diagnose.Unknown {
			unseen = append(unseen, row.ID.Name())
		}
	}
	const stagesNamed = 4
	return slices.Concat(blocks, others, []block{note{Label: "not tested in full", Text: text.List(unseen, stagesNamed)}})
}

// briefDetails are a finding's first command and first piece of evidence. One that is handed on ends with the command for that.
func briefDetails(f diagnose.Finding, mayBeHandedOn bool) (blocks []block) {
	if len(f.Next) > 0 {
		next := f.Next[0]
		if last := f.Next[len(f.Next)-1]; mayBeHandedOn && strings.Contains(last, "--save=") {
			next = last
		}
		blocks = append(blocks, commands{"next", []string{next}})
	}
	if len(f.Evidence) > 0 {
		blocks = append(blocks, note{Label: "seen", Text: text.Shorten(f.Evidence[0], briefText-briefWidth/2)})
	}
	return blocks
}

func (f fleetView) briefBlocks() (blocks []block) {
	for _, cluster := range f.Clusters {
		if status := cluster.Status(); status != diagnose.OK {
			blocks = append(blocks, note{statusWord(status), text.Shorten(cluster.Context+": "+f.cause(cluster), briefWidth-len("unknown: ")), status})
		}
	}
	return blocks
}
