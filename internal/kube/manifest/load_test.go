package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/resource"
)

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func configMapJSON(name string) string {
	return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
}

func loadText(content string) ([]Object, error) {
	return Load(resource.FilenameOptions{Filenames: []string{"-"}}, strings.NewReader(content))
}

func places(objects []Object) (found []string) {
	for _, object := range objects {
		found = append(found, object.GetName()+"@"+object.Source)
	}
	return found
}

func TestLoadReadsFilesAsPeopleSaveThem(t *testing.T) {
	two := configMap("a") + "---\n" + configMap("b")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(two)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ content, want string }{
		"documents":   {two, "a@stdin:1 b@stdin:6"},
		"CRLF":        {strings.ReplaceAll(two, "\n", "\r\n"), "a@stdin:1 b@stdin:6"},
		"CR":          {strings.ReplaceAll(two, "\n", "\r"), "a@stdin:1 b@stdin:6"},
		"BOM":         {"\ufeff" + two, "a@stdin:1 b@stdin:6"},
		"UTF-16":      {utf16, "a@stdin:1 b@stdin:6"},
		"helm":        {"---\n# Source: empty.yaml\n---\n---\n# Source: a.yaml\n" + configMap("a") + "--- # end\n", "a@stdin:6"},
		"JSON stream": {configMapJSON("a") + "\n\n" + configMapJSON("b"), "a@stdin:1 b@stdin:3"},
		"flow YAML":   {"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "a@stdin:1"},
		"List":        {`{"apiVersion": "v1", "kind": "List", "items": [` + configMapJSON("a") + "," + configMapJSON("b") + "]}", "a@stdin:1 b@stdin:1"},
		"aliases":     {configMap("&n a") + "data: {same: *n}\n", "a@stdin:1"},
		"a mistyped label is the object's own fault": {configMap("a") + "  labels: {v: 1}\n---\n" + configMap("b"), "a@stdin:1 b@stdin:7"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := loadText(c.content)
			if got := strings.Join(places(objects), " "); err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestLoadNamesThePlaceAndQuotesNothing(t *testing.T) {
	const secret = "hunter2hunter2"
	first := configMap("a") + "---\n"
	bomb := configMap("a") + "data:\n  a: &a " + strings.Repeat("x", 1<<20) + "\n  b: [" + strings.Repeat("*a, ", 100) + "]\n"
	for name, c := range map[string]struct{ content, want string }{
		"indentation":    {first + "kind: Secret\nstringData:\n  a: " + secret + "\n    b: c\n", "stdin:9: mapping values are not allowed"},
		"tab":            {first + "kind: Secret\nstringData:\n\ta: b\n", "stdin:8: found character"},
		"no kind":        {first + "apiVersion: v1\nstringData: {a: " + secret + "}\n", "stdin:6: kind is not set"},
		"no apiVersion":  {first + "kind: Secret\n", "stdin:6: apiVersion is not set"},
		"bad apiVersion": {first + "kind: Secret\napiVersion: a/b/c\n", "stdin:6: apiVersion must be"},
		"not an object":  {first + secret + "\n", "stdin:6: expected a Kubernetes object"},
		"unknown anchor": {first + "a: *" + secret + "\n", "stdin:6: unknown anchor"},
		"wrong tag":      {first + "a: !!int " + secret + "\n", "stdin:6: cannot decode"},
		"template":       {first + "a: {{ " + secret + " }}\n", "render it first"},
		"separator":      {first + "a: b\n--- " + secret + "\n", "stdin:7: only a comment"},
		"JSON":           {"{\n\"a\": \"" + secret + "\"\n\"b\": 1}", "stdin:3: invalid character"},
		"cut JSON":       {"{\n\"a\": \"" + secret + "\",\n", "stdin:2: the JSON ends too early"},
		"nothing":        {"# comment\n---\n", "no objects in stdin"},
		"large":          {strings.Repeat("#", maxBytes+1), "limit of 32.0 MiB"},
		"aliased large":  {bomb, "with its aliases expanded"},
		"many":           {strings.Repeat(first, maxObjects+1), "limit of 5000 objects"},
		"many in a List": {`{"apiVersion": "v1", "kind": "List", "items": [` + strings.Repeat(configMapJSON("a")+",", maxObjects) + configMapJSON("a") + "]}", "limit of 5000 objects"},
		"a flat list":    {configMap("a") + "data:\n" + strings.Repeat("- a\n", 7_500_000), "limit of 1000000 values in one document"},
		"nested aliases": {configMap("a") + nestedAliases, "with its aliases expanded"},
		"deep":           {configMap("a") + "data: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "limit of 200 levels"},
		"very deep":      {configMap("a") + "data: " + strings.Repeat("[", 1<<19), "limit of 200 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := loadText(c.content)
			if message := fmt.Sprint(err); !strings.Contains(message, c.want) || strings.Contains(message, secret) {
				t.Errorf("got %.300q, want %q", message, c.want)
			}
		})
	}
}

func TestLoadChoosesFilesAsKubectlDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, content := range map[string]string{
		"app/a.yaml": configMap("a"), "app/b.json": configMapJSON("b"), "app/notes.txt": "not YAML: [", "app/sub/c.yml": configMap("c"),
		"overlay/kustomization.yaml": "namePrefix: prod-\nresources: [d.yaml]\n", "overlay/d.yaml": configMap("d"),
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		options resource.FilenameOptions
		want    []string
	}{
		{resource.FilenameOptions{Filenames: []string{"app"}}, []string{"a@app/a.yaml:1", "b@app/b.json:1"}},
		{resource.FilenameOptions{Filenames: []string{"app"}, Recursive: true}, []string{"a@app/a.yaml:1", "b@app/b.json:1", "c@app/sub/c.yml:1"}},
		{resource.FilenameOptions{Filenames: []string{"app/sub/c.yml", "app/*.yaml"}}, []string{"c@app/sub/c.yml:1", "a@app/a.yaml:1"}},
		{resource.FilenameOptions{Kustomize: "overlay"}, []string{"prod-d@overlay"}},
	} {
		if objects, err := Load(c.options, nil); err != nil || !slices.Equal(places(objects), c.want) {
			t.Errorf("%+v: got %v, %v; want %v", c.options, places(objects), err, c.want)
		}
	}
	for name, want := range map[string]string{"absent.yaml": "does not exist", "https://127.0.0.1/app.yaml": "curl", ".": "-R adds subfolders"} {
		if _, err := Load(resource.FilenameOptions{Filenames: []string{name}}, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

// nestedAliases is under 600 bytes, and stands for a billion values.
var nestedAliases = func() string {
	content := "data:\n  a0: &a0 [x]\n"
	for i := 1; i < 10; i++ {
		content += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return content
}()

func TestKustomizeIsHeldToTheLimits(t *testing.T) {
	const plain = "resources: [a.yaml]\n"
	patch := "patches:\n- patch: |\n    " + strings.ReplaceAll(configMap("a")+nestedAliases, "\n", "\n    ")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(configMap("a") + nestedAliases)
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ kustomization, resource, want string }{
		"a few aliases":        {plain, configMap("&n a") + "data: {same: *n}\n", "<nil>"},
		"nested aliases":       {plain, configMap("a") + nestedAliases, "a.yaml: with its aliases expanded"},
		"in a later document":  {plain, configMap("b") + "---\n" + configMap("a") + nestedAliases, "a.yaml: with its aliases expanded"},
		"in UTF-16":            {plain, utf16, "a.yaml: with its aliases expanded"},
		"in the kustomization": {plain + nestedAliases, configMap("a"), "kustomization.yaml: with its aliases expanded"},
		"in an inline patch":   {plain + patch, configMap("a"), "kustomization.yaml: with its aliases expanded"},
		"an anchor in itself":  {plain, configMap("a") + "data: &d {a: *d}\n", "a.yaml: with its aliases expanded"},
		"a flat list":          {plain, configMap("a") + "data:\n" + strings.Repeat("- a\n", maxValuesAtOnce), "limit of 1000000 values"},
	} {
		folder := t.TempDir()
		for file, content := range map[string]string{"kustomization.yaml": c.kustomization, "a.yaml": c.resource} {
			if err := os.WriteFile(filepath.Join(folder, file), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Load(resource.FilenameOptions{Kustomize: folder}, nil); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
