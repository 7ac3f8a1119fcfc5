package manual

import (
	"encoding/xml"
	"fmt"
	"html"
	"strings"
	"testing"
	"unicode/utf8"
)

// These are in pixels. A monospace character is 0.6 of its font's size wide.
const fontSize, columnWidth, lineHeight, padding = 13, 7.8, 17, 14

// svgStyles has an entry for each colour code that a report uses.
var svgStyles = map[string]string{
	"0":    "",
	"1":    ` font-weight="bold" fill="#fff"`,
	"2":    ` fill="#9198a1"`,
	"1;31": ` font-weight="bold" fill="#ff7b72"`,
	"32":   ` fill="#56d364"`,
	"33":   ` fill="#e3b341"`,
}

func TestGeneratedPicture(t *testing.T) {
	run := output{source: "recorded", scenario: "slow-webhook", command: "diagnose"}
	keepCurrent(t, "docs/diagnose.svg", drawTerminal(t, run.run(t)))
}

func TestTextInThePictureStaysText(t *testing.T) {
	const hostile = `</text><script>&"`
	var picture struct {
		Spans []string `xml:"g>text>tspan"`
	}
	must(t, xml.Unmarshal([]byte(drawTerminal(t, "\x1b[32m"+hostile+"\x1b[0m\n")), &picture))
	if len(picture.Spans) != 1 || picture.Spans[0] != hostile {
		t.Errorf("%q", picture.Spans)
	}
}

func drawTerminal(t *testing.T, screen string) string {
	var lines strings.Builder
	rows, columns := 0, terminalColumns
	for line := range strings.Lines(screen) {
		rows++
		spans, width := drawLine(t, strings.TrimSuffix(line, "\n"))
		columns = max(columns, width)
		if spans != "" {
			fmt.Fprintf(&lines, "<text y=\"%d\" xml:space=\"preserve\">%s</text>\n", padding+fontSize+(rows-1)*lineHeight, spans)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0[1]f" height="%[2]d" viewBox="0 0 %.0[1]f %[2]d">
<rect width="100%%" height="100%%" rx="8" fill="#151b23"/>
<g font-family="Menlo,'DejaVu Sans Mono','Liberation Mono','Courier New',monospace" font-size="%[3]d" fill="#d1d7e0">
%[4]s</g>
</svg>
`, 2*padding+float64(columns)*columnWidth, 2*padding+rows*lineHeight, fontSize, &lines)
}

// drawLine places each stretch of one colour at its column, so that the table lines up in any font.
func drawLine(t *testing.T, line string) (spans string, columns int) {
	codes := colourCode.FindAllStringSubmatch("\x1b[0m"+line, -1)
	for i, stretch := range colourCode.Split(line, -1) {
		style, known := svgStyles[codes[i][1]]
		if !known {
			t.Fatalf("no style for the colour code %q", codes[i][1])
		}
		if strings.TrimSpace(stretch) != "" {
			spans += fmt.Sprintf(`<tspan x="%.1f"%s>%s</tspan>`, padding+float64(columns)*columnWidth, style, html.EscapeString(stretch))
		}
		columns += utf8.RuneCountInString(stretch)
	}
	return spans, columns
}
