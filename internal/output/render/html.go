package render

import (
	_ "embed" // the page's template and style
	"fmt"
	"html/template"
	"io"
	"reflect"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/output/text"
)

var (
	//go:embed html.tmpl
	htmlTemplate string
	//go:embed html.css
	htmlStyle string
)

// writeHTML prints one page, which runs no script and fetches nothing.
func (d document) writeHTML(w io.Writer) error {
	page := template.New("page")
	level := 1
	// draw runs the template that is named after a block's type, which escapes all that it prints.
	draw := func(b block) (template.HTML, error) {
		var out strings.Builder
		level++
		err := page.ExecuteTemplate(&out, reflect.TypeOf(b).Name(), b)
		level--
		return template.HTML(out.String()), err
	}
	_, err := page.Funcs(template.FuncMap{
		"draw": draw, "inert": text.Inert, "verbatim": pasteable, "word": statusWord, "upper": upperCase,
		"level":   func() int { return level },
		"style":   func() template.CSS { return template.CSS(htmlStyle) },
		"percent": func(fraction float64) string { return fmt.Sprintf("%.2f", 100*fraction) },
	}).Parse(htmlTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, d)
}
