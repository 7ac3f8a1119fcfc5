package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/reqpath/kubectl-reqpath/internal/kube/catalog"
	"github.com/reqpath/kubectl-reqpath/internal/output/redact"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// release is what is needed of the JSON that Helm prints and stores.
type release struct {
	Name, Manifest string
	Version        int
	Info           struct{ Status string }
	Hooks          []struct{ Path, Manifest string }
	Chart          struct{ Files, Templates []file }
	Config         redact.Object
	ApplyMethod    string `json:"apply_method"`
	encoded        []byte
}

// file has its data in base64.
type file struct{ Name, Data string }

func (c *Command) dryRun(ctx context.Context) (*release, error) {
	out, err := c.run(ctx, c.dryRunArgs())
	if err != nil {
		return nil, err
	}
	// Pulling a chart may print lines of its own first.
	r := &release{encoded: out[max(bytes.Index(out, []byte(`{"name":`)), 0):]}
	if json.NewDecoder(bytes.NewReader(r.encoded)).Decode(r) != nil || r.Name == "" {
		return nil, errors.New("no release was printed")
	}
	return r, nil
}

// rendered is the manifest and the hooks, as helm template prints them.
func (r *release) rendered() string {
	all := []string{r.Manifest}
	for _, hook := range r.Hooks {
		all = append(all, "# Source: "+hook.Path+"\n"+hook.Manifest)
	}
	return strings.Join(all, "\n---\n")
}

// template renders without a cluster's say, which is the only way to see crds/, and what needs those CRDs.
func (c *Command) template(ctx context.Context, served *catalog.Catalog, kubeVersion string) (string, error) {
	own := []string{"--include-crds"}
	if kubeVersion != "" {
		own = append(own, "--kube-version="+kubeVersion)
	}
	var apis []string
	for _, resource := range served.Resources {
		apis = append(apis, resource.GroupVersion().String(), resource.GroupVersion().String()+"/"+resource.Kind)
	}
	slices.Sort(apis)
	// A single argument has a limit of its own.
	const apisPerFlag = 200
	for some := range slices.Chunk(slices.Compact(apis), apisPerFlag) {
		own = append(own, "--api-versions="+strings.Join(some, ","))
	}
	if c.major == 3 {
		// This lets lookup read the cluster. Helm 4 would then also check the kinds, and fail as its dry run did.
		own = append(own, "--dry-run=server")
	}
	out, err := c.run(ctx, c.args(toRendering, "template", own, c.positional...))
	return string(out), err
}

type revision struct {
	Revision int
	Status   string
}

// history is oldest first.
type history []revision

// history is empty if there is no such release, or it cannot be read.
func (c *Command) history(ctx context.Context) (stored history) {
	if c.Name != "" {
		out, _ := c.run(ctx, c.args(toAll, "history", []string{"--output=json"}, c.Name))
		_ = json.Unmarshal(out, &stored)
	}
	return stored
}

func (h history) last() revision {
	if len(h) == 0 {
		return revision{}
	}
	return h[len(h)-1]
}

// deployed is 0 if no revision is.
func (h history) deployed() int {
	for _, r := range slices.Backward(h) {
		if r.Status == "deployed" {
			return r.Revision
		}
	}
	return 0
}

// storedManifest is the one that an upgrade merges from.
func (c *Command) storedManifest(ctx context.Context, h history) (string, error) {
	current := cmp.Or(h.deployed(), h.last().Revision)
	out, err := c.run(ctx, c.args(toAll, "get manifest", []string{"--revision=" + strconv.Itoa(current)}, c.Name))
	return string(out), err
}

// prunes reports whether an upgrade first deletes an old revision.
func (c *Command) prunes(h history) bool {
	kept, _ := strconv.Atoi(cmp.Or(c.value("history-max"), os.Getenv("HELM_MAX_HISTORY"), "10"))
	return kept > 0 && len(h) >= max(kept, 2)
}

// storedSize is that of text as Helm stores it: compressed, and then in base64.
func storedSize(text []byte, level int) int64 {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, level)
	_, _ = packer.Write(text)
	_ = packer.Close()
	return int64(base64.StdEncoding.EncodedLen(packed.Len()))
}

// oversize is 0 for a release that fits.
func (r *release) oversize() (size int64, largest []evidence.ReleasePart) {
	// The quick level gives an upper bound. Helm uses the best one.
	for _, level := range []int{gzip.BestSpeed, gzip.BestCompression} {
		if size = storedSize(r.encoded, level); size <= evidence.MaxReleaseSize {
			return 0, nil
		}
	}
	values, _ := json.Marshal(r.Config)
	others := []file{{"the rendered templates", r.rendered()}, {"your values", string(values)}}
	for _, f := range slices.Concat(r.Chart.Files, r.Chart.Templates, others) {
		const worthNaming = evidence.MaxReleaseSize / 50
		if len(f.Data) < worthNaming {
			continue
		}
		if share := storedSize([]byte(f.Data), gzip.DefaultCompression); share >= worthNaming {
			largest = append(largest, evidence.ReleasePart{Name: f.Name, Bytes: share})
		}
	}
	slices.SortStableFunc(largest, func(a, b evidence.ReleasePart) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return size, largest
}
