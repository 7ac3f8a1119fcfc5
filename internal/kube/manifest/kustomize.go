package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// kustomize quotes a generator's literals, which may be a Secret's.
var generatorLiterals = regexp.MustCompile(`(?s)literal sources \[.*`)

// kustomize builds a folder with the options that kubectl uses.
func kustomize(folder string) ([]byte, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	files := &limitedFiles{FileSystem: filesys.MakeFsOnDisk()}
	built, err := krusty.MakeKustomizer(options).Run(files, folder)
	if err := cmp.Or(files.refusal, err); err != nil {
		return nil, errors.New(generatorLiterals.ReplaceAllString(err.Error(), "literal sources are not valid"))
	}
	return built.AsYaml()
}

// limitedFiles holds kustomize, which has no limits of its own, to ours.
type limitedFiles struct {
	filesys.FileSystem
	read bulk
	// refusal is kept, since kustomize takes a file that it cannot read for one that is not there.
	refusal error
}

func (f *limitedFiles) ReadFile(path string) ([]byte, error) {
	if f.refusal != nil {
		return nil, f.refusal
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	size, err := measure(content, true)
	f.read.add(size)
	if err := cmp.Or(err, f.read.fitsAtOnce()); err != nil {
		f.refusal = fmt.Errorf("%s: %w", path, err)
		return nil, f.refusal
	}
	return content, nil
}
