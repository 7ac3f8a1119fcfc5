package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

const (
	defaultRelease = "1.34.3"
	setupEnvtest   = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"
)

func release() string { return cmp.Or(os.Getenv("K8S"), defaultRelease) }

// Binaries returns the folder with kube-apiserver, etcd and kubectl of the
// release that K8S names, and fetches them on first use.
var Binaries = sync.OnceValues(func() (string, error) { return binariesOf(release()) })

// UseRelease runs another release than the one that K8S names. Call it before Start.
func (l *Lab) UseRelease(version string) {
	l.pool = nil
	var err error
	l.binaries, err = binariesOf(version)
	l.Must(err)
}

func binariesOf(version string) (string, error) {
	dir, err := locateBinaries(version)
	for _, name := range []string{"kube-apiserver", "etcd", "kubectl"} {
		if err == nil {
			_, err = os.Stat(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return "", fmt.Errorf("no Kubernetes %s for the lab (set KUBEBUILDER_ASSETS to a folder with kube-apiserver, etcd and kubectl): %w",
			version, err)
	}
	return dir, nil
}

func cacheDir(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "reqpath")
	return filepath.Join(cache, name), os.MkdirAll(cache, 0o755)
}

func locateBinaries(version string) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		return dir, nil
	}
	prefix, err := condaPrefix("k8s-"+version, "kubernetes-server="+version, "kubernetes-client="+version, "etcd=3.4.16")
	if !errors.Is(err, errNoConda) {
		return filepath.Join(prefix, "bin"), err
	}
	// envtest does not publish every patch release.
	minor := version[:max(strings.LastIndex(version, "."), 0)]
	cmd := exec.Command("go", "run", setupEnvtest, "use", minor+".x", "--bin-dir", prefix+"-envtest", "-p", "path")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

var errNoConda = errors.New("neither micromamba nor conda is on PATH")

// condaPrefix returns a folder of the cache that holds packages from conda-forge, and fetches them on first use.
func condaPrefix(name string, packages ...string) (string, error) {
	prefix, err := cacheDir(name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(prefix); err == nil {
		return prefix, nil
	}
	for _, conda := range []string{"micromamba", "conda"} {
		if _, err := exec.LookPath(conda); err == nil {
			return prefix, installWithConda(conda, prefix, packages)
		}
	}
	return prefix, errNoConda
}

// findProgram takes a release of a program from conda-forge, where it lies in folder, or else what is on PATH.
func findProgram(name, release, folder, oldest string) (string, error) {
	prefix, err := condaPrefix(name+"-"+release, name+"="+release)
	if !errors.Is(err, errNoConda) {
		return filepath.Join(prefix, folder, name), err
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return "", fmt.Errorf("the lab needs %s %s or later on PATH, or micromamba or conda to fetch it", name, oldest)
}

// installing keeps the labs of one process out of each other's staging folder.
var installing sync.Mutex

// installWithConda installs beside prefix and renames, since test packages start at the same time.
func installWithConda(conda, prefix string, packages []string) error {
	installing.Lock()
	defer installing.Unlock()
	fmt.Fprintf(os.Stderr, "lab: fetching %s from conda-forge\n", strings.Join(packages, ", "))
	staging := fmt.Sprintf("%s.%d", prefix, os.Getpid())
	defer os.RemoveAll(staging)
	args := append([]string{"create", "-q", "-y", "-p", staging, "--override-channels", "-c", "conda-forge"}, packages...)
	out, err := exec.Command(conda, args...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", conda, err, out)
	}
	if err := os.Rename(staging, prefix); err != nil && !os.IsExist(err) {
		return err
	}
	return nil
}

// componentBinary finds kube-controller-manager or kube-scheduler, which envtest's download lacks, or fetches the official build.
func componentBinary(binaries, name string) (string, error) {
	cached, err := cacheDir(name + "-" + release())
	if err != nil {
		return "", err
	}
	for _, path := range []string{filepath.Join(binaries, name), cached} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("%s is published for Linux only: build it into %s", name, binaries)
	}
	return cached, download(fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", release(), runtime.GOARCH, name), cached)
}

func download(url, path string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	program, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o755)
}

// HelmReleases are those that the tests compare with.
var HelmReleases = []string{"3.19.0", "4.2.0"}

// Helm returns the program of one release. Without conda it must be on PATH, as helm-3.19.0 for example.
func (l *Lab) Helm(release string) string {
	l.T.Helper()
	prefix, err := condaPrefix("helm-"+release, "kubernetes-helm="+release)
	program := filepath.Join(prefix, "bin", "helm")
	if errors.Is(err, errNoConda) {
		program, err = exec.LookPath("helm-" + release)
	}
	l.Must(err)
	return program
}
