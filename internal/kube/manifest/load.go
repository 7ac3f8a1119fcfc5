// Package manifest reads the user's objects, and works out what kubectl and
// the controllers would send for them, and how the server's answer differs.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
)

// Object is one of the user's objects, and where it was written.
type Object struct {
	*unstructured.Unstructured
	// Source is a place such as "app.yaml:12".
	Source string
	// Remark, if any, is repeated beside the object's verdict.
	Remark string
}

// Load reads what -f, -R and -k name, in the order in which kubectl applies it.
func Load(options resource.FilenameOptions, stdin io.Reader) ([]Object, error) {
	if options.Kustomize != "" && (len(options.Filenames) > 0 || options.Recursive) {
		return nil, errors.New("-k cannot be combined with -f or -R")
	}
	l := &loader{room: maxBytes}
	if options.Kustomize != "" {
		if err := l.readKustomization(options.Kustomize); err != nil {
			return nil, fmt.Errorf("-k %s: %w", options.Kustomize, err)
		}
	}
	// Everything is read before anything is parsed, so that too much is refused at once.
	for _, name := range options.Filenames {
		if err := l.open(name, options.Recursive, stdin); err != nil {
			return nil, err
		}
	}
	for _, d := range l.documents {
		if err := l.parse(d); err != nil {
			return nil, err
		}
	}
	if len(l.objects) == 0 {
		return nil, fmt.Errorf("no objects in %s%s", strings.Join(l.emptyNames(options), ", "), options.Kustomize)
	}
	return l.objects, nil
}

type loader struct {
	room      int
	values    int
	documents []document
	objects   []Object
}

const stdinName = "stdin"

func (l *loader) emptyNames(options resource.FilenameOptions) (names []string) {
	for _, name := range options.Filenames {
		if info, err := os.Stat(name); name == "-" {
			name = stdinName
		} else if err == nil && info.IsDir() && !options.Recursive {
			name += " (its .yaml, .yml and .json files were read; -R adds subfolders)"
		}
		names = append(names, name)
	}
	return names
}

func (l *loader) open(name string, recursive bool, stdin io.Reader) error {
	if name == "-" {
		return l.read(stdinName, stdin)
	}
	if strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") {
		return errors.New("-f does not fetch URLs: curl -fsSL URL | kubectl reqpath diagnose -f -")
	}
	paths := []string{name}
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
		if paths, _ = filepath.Glob(name); len(paths) == 0 {
			return fmt.Errorf("the path %q does not exist", name)
		}
	}
	for _, path := range paths {
		// The builder's own visitors would read without a limit, so only their choice of files is used.
		files, err := resource.ExpandPathsToFileVisitors(nil, path, recursive, resource.FileExtensions, nil)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := l.readFile(file.(*resource.FileVisitor).Path); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) readKustomization(folder string) error {
	content, err := kustomize(folder)
	if err != nil {
		return err
	}
	err = l.read(folder, bytes.NewReader(content))
	for i := range l.documents {
		l.documents[i].built = true
	}
	return err
}

func (l *loader) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return l.read(path, file)
}

func (l *loader) read(name string, r io.Reader) error {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(unicode.UTF8.NewDecoder())), int64(l.room)+1))
	if err != nil {
		return err
	}
	l.room -= len(content)
	if l.room < 0 {
		return fmt.Errorf("%s: %w", name, errTooLarge)
	}
	for d, err := range documents(name, content) {
		if err != nil {
			return err
		}
		l.documents = append(l.documents, d)
		if len(l.documents) > maxObjects {
			return fmt.Errorf("%s: %w", name, errTooMany)
		}
	}
	return nil
}

func (l *loader) parse(d document) error {
	size, err := measure(d.content, false)
	if err != nil {
		return fmt.Errorf("%s: %w", d.place(), err)
	}
	l.room -= size.bytes - len(d.content)
	if l.room < 0 {
		return fmt.Errorf("%s: with its aliases expanded, %w", d.place(), errTooLarge)
	}
	builder := resource.NewLocalBuilder().Unstructured().Flatten().Stream(d.reader(), "input")
	err = builder.Do().Visit(func(info *resource.Info, err error) error {
		if err != nil {
			return err
		}
		return l.add(Object{info.Object.(*unstructured.Unstructured), d.place(), d.remark})
	})
	if err == nil {
		return nil
	}
	// kubectl refuses an object with mistyped metadata and goes on to the next; so does the dry run.
	if object, ok := d.lenient(); ok && Inspect(object) != nil {
		err = l.add(Object{object, d.place(), d.remark})
	}
	return d.explain(err)
}

func (l *loader) add(object Object) error {
	values, tooDeep := countValues(object.Object, maxDepth)
	l.values += values
	switch {
	case l.values > maxValues:
		return errTooManyValues
	case len(l.objects) == maxObjects:
		return errTooMany
	case object.GetAPIVersion() == "":
		return errors.New("apiVersion is not set")
	case tooDeep:
		return errTooDeep
	}
	l.objects = append(l.objects, object)
	return nil
}
