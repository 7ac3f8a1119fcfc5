package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// TestOfflineKrewManifest covers the platforms that .ci/release-check does not build.
func TestOfflineKrewManifest(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(file string, into any) {
		content, err := os.ReadFile(file)
		must(err)
		must(yaml.Unmarshal(content, into))
	}
	var config struct{ Builds []struct{ Targets []string } }
	read("../.goreleaser.yaml", &config)
	targets := config.Builds[0].Targets

	dist := t.TempDir()
	archiveOf := func(target string) string {
		return "kubectl-reqpath_" + target + map[bool]string{true: ".zip", false: ".tar.gz"}[strings.HasPrefix(target, "windows")]
	}
	fill := func(targets []string) result {
		var checksums string
		for _, target := range targets {
			checksums += fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(target)), archiveOf(target))
		}
		must(os.WriteFile(filepath.Join(dist, "checksums.txt"), []byte(checksums), 0o600))
		must(os.WriteFile(filepath.Join(dist, "metadata.json"), []byte(`{"tag":"v1.2.3","version":"1.2.3"}`), 0o600))
		return finish(t, command(t, "", "../.ci/fill-krew-manifest", dist))
	}
	if r := fill(targets[1:]); r.code == 0 || !strings.Contains(r.stderr, archiveOf(targets[0])) {
		t.Errorf("a missing archive is not refused:\n%s", r)
	}
	if r := fill(targets); r.code != 0 {
		t.Fatal(r)
	}

	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				URI, SHA256, Bin string
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
			}
		}
	}
	read(filepath.Join(dist, "reqpath.yaml"), &manifest)
	if manifest.Spec.Version != "v1.2.3" || len(manifest.Spec.Platforms) != len(targets) {
		t.Fatalf("%+v", manifest)
	}
	for i, p := range manifest.Spec.Platforms {
		labels := p.Selector.MatchLabels
		if labels.OS+"_"+labels.Arch != targets[i] || !strings.HasSuffix(p.URI, "/v1.2.3/"+archiveOf(targets[i])) ||
			p.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(targets[i]))) || (path.Ext(p.Bin) == ".exe") != (labels.OS == "windows") {
			t.Errorf("%s: %+v", targets[i], p)
		}
	}
}

// No test can build the image, so this holds the files to one another.
func TestOfflineTheManifestsNameThePublishedImage(t *testing.T) {
	const image = "ghcr.io/reqpath/kubectl-reqpath"
	for file, wanted := range map[string][]string{
		".github/workflows/publish.yaml": {image + ":latest", "file: deploy/Dockerfile", "sbom: true", "krew_template_file: reqpath.yaml"},
		".github/workflows/release.yaml": {"download-syft", "dist/reqpath.yaml"},
		".goreleaser.yaml":               {"sboms:", "/internal/cli.stampedVersion="},
		"deploy/Dockerfile":              {"ca-certificates.crt", "/internal/cli.stampedVersion="},
		"deploy/kustomization.yaml":      {"name: " + image + "\n"},
		"deploy/monitor.yaml":            {"image: " + image + ":latest"},
		"deploy/cronjob.yaml":            {"image: " + image + ":latest"},
	} {
		content, err := os.ReadFile("../" + file)
		for _, phrase := range wanted {
			if !strings.Contains(string(content), phrase) {
				t.Errorf("%s lacks %q (%v)", file, phrase, err)
			}
		}
	}
}
