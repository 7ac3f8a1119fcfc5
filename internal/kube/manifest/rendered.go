package manifest

import (
	"strings"
)

// Rendered reads what Helm has rendered, where a comment before each object names its file. It skips the files that are not wanted.
func Rendered(text string, wanted func(source string) bool) ([]Object, error) {
	l := &loader{room: maxBytes}
	for _, piece := range strings.Split("\n"+text, "\n# Source: ")[1:] {
		if source, content, _ := strings.Cut(piece, "\n"); wanted(source) {
			if err := l.read(source, strings.NewReader(content)); err != nil {
				return nil, err
			}
		}
	}
	for _, d := range l.documents {
		d.built = true
		if err := l.parse(d); err != nil {
			return nil, err
		}
	}
	return l.objects, nil
}
