package manual

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reqpath/kubectl-reqpath/internal/judge/checks"
)

var (
	markdownLink    = regexp.MustCompile(`\]\(([^):]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor     = regexp.MustCompile(`[^\w -]`)
	// A check's section is its id and a paragraph of two sentences or more.
	checkSection = regexp.MustCompile(`(?m)^### (\S+)\n.+\. .+\.$`)
)

func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob("docs/*.md")
	if err != nil || len(found) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	return append(found, "README.md", "CHANGELOG.md")
}

// anchorsOf makes an anchor of each heading, as GitHub does.
func anchorsOf(page []byte) (anchors []string) {
	for _, heading := range markdownHeading.FindAllSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(string(heading[1])), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func exists(file, anchor string) bool {
	content, err := os.ReadFile(file)
	return err == nil && (anchor == "" || slices.Contains(anchorsOf(content), anchor))
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range markdownLink.FindAllStringSubmatch(read(t, page), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			if !exists(filepath.Join(filepath.Dir(page), cmp.Or(file, filepath.Base(page))), anchor) {
				t.Errorf("%s: the link to %s leads nowhere", page, link[1])
			}
		}
	}
}

func TestAlertsLinkToTheManual(t *testing.T) {
	links := regexp.MustCompile(`(docs/\w+\.md)#([\w-]*)`).FindAllStringSubmatch(read(t, "deploy/prometheus/alerts.yaml"), -1)
	if len(links) == 0 {
		t.Error("no alert has a link")
	}
	for _, link := range links {
		if !exists(link[1], link[2]) {
			t.Errorf("the link to %s leads nowhere", link[0])
		}
	}
}

func TestEveryCheckHasItsSection(t *testing.T) {
	var documented []string
	for _, section := range checkSection.FindAllStringSubmatch(read(t, "docs/checks.md"), -1) {
		documented = append(documented, section[1])
	}
	ids := slices.Sorted(slices.Values(checks.IDs()))
	slices.Sort(documented)
	if !slices.Equal(ids, documented) || len(slices.Compact(slices.Clone(ids))) != len(ids) {
		t.Errorf("each check needs one id, and one section that says what it means and what to do:\nchecks:   %v\nsections: %v", ids, documented)
	}
}
