package render

import (
	"bytes"
	"html"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
	"github.com/reqpath/kubectl-reqpath/pkg/diagnose"
)

var (
	codeSpan = regexp.MustCompile(`<code>([^<]*)</code>`)
	// What GitHub makes of text after Markdown has been parsed.
	mentionOrEmoji = regexp.MustCompile(`@\w|#\d|:smile:|:100:`)
)

// TestMarkdownKeepsText puts random markup in every kind of place, and has a real parser read it back.
func TestMarkdownKeepsText(t *testing.T) {
	pieces := strings.Split("<script>,</td>,<!--,<0,<,>,|,\\,`,```,*,**,_,~~,$,[,],(,),!,&,&amp;,#,#12,@ops,:smile:,:100:,-,---,+,=,1.,2),.,:,;,"+
		"https://example.com/a_b,www.example.com,ana@example.com,a,b, , , ,\n,\r,\t,\x1b[2J,\u202e,\",'", ",")
	parser := goldmark.New(goldmark.WithExtensions(extension.GFM))
	random := rand.New(rand.NewPCG(1, 2))
	escape := func(s string) string {
		return strings.NewReplacer("&#34;", "&quot;", "&#39;", "'").Replace(html.EscapeString(s))
	}
	for range 5000 {
		var s string
		for range 1 + random.IntN(6) {
			s += pieces[random.IntN(len(pieces))]
		}
		if text.Inert(s) == "" {
			continue
		}
		grid := table{Columns: []string{"H", "I"}}
		grid.add(s, "end")
		blocks := []block{note{Text: s}, note{Label: "l", Text: s}, bullets{s}, grid, commands{"next", []string{s}}}
		source := section{Status: diagnose.OK, Title: s, Blocks: blocks}.markdown(4)
		var out bytes.Buffer
		if err := parser.Convert([]byte(source), &out); err != nil {
			t.Fatal(err)
		}
		want := strings.ReplaceAll(`<h4>ok: %</h4><p>%</p><p><strong>l:</strong> %</p><ul><li>%</li></ul>`+
			`<table><thead><tr><th>H</th><th>I</th></tr></thead>`+
			`<tbody><tr><td>%</td><td>end</td></tr></tbody></table><p><strong>next:</strong></p><pre><code class="language-sh">%</code></pre>`,
			"%", escape(text.Inert(s)))
		// A command keeps its spaces and its lines.
		want, _, _ = strings.Cut(want, `"language-sh">`)
		want += `"language-sh">` + escape(strings.ReplaceAll(pasteable(s), "\n", "")) + "</code></pre>"
		rendered := strings.ReplaceAll(out.String(), "\n", "")
		prose, _, _ := strings.Cut(codeSpan.ReplaceAllString(rendered, " "), "<pre>")
		if codeSpan.ReplaceAllString(rendered, "$1") != want || mentionOrEmoji.MatchString(prose) {
			t.Fatalf("%q is written\n%s\nand read as\n%s", s, source, rendered)
		}
	}
}
