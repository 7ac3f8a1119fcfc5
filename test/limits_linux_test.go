package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOfflineFilesThatWouldFillTheMemoryAreRefused(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n"
	aliases := head + "  a0: &a0 [x]\n"
	for i := 1; i < 10; i++ {
		aliases += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	folder := t.TempDir()
	for name, content := range map[string]string{
		"kustomization.yaml": "resources: [aliases.yaml]\n", "aliases.yaml": aliases, "flat.yaml": head + strings.Repeat("- a\n", 7_500_000),
		"run.json": `{"kind":"SavedRun","formatVersion":2,"run":{"probes":[` + strings.Repeat("{},", 10_000_000) + "{}]}}",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, flags := range []string{"-k .", "-f aliases.yaml", "-f flat.yaml", "--from run.json"} {
		cmd := command(t, "", "sh", "-c", `ulimit -v 4000000 && exec "$0" diagnose `+flags, plugin)
		cmd.Dir = folder
		if r := finish(t, cmd); r.code != 2 || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, "the limit of") {
			t.Errorf("%s: %.500s", flags, r)
		}
	}
}
