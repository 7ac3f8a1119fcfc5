package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/reqpath/kubectl-reqpath/internal/kube/manifest"
	"github.com/reqpath/kubectl-reqpath/pkg/probe"
)

// applyFlags are the flags that diagnose shares with kubectl apply.
type applyFlags struct {
	files    resource.FilenameOptions
	apply    probe.Apply
	validate *choice
}

var fieldValidations = map[string]string{
	"strict": metav1.FieldValidationStrict, "true": metav1.FieldValidationStrict, "warn": metav1.FieldValidationWarn,
	"ignore": metav1.FieldValidationIgnore, "false": metav1.FieldValidationIgnore,
}

func (f *applyFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.files.Filenames, "filename", "f", nil, "Manifests to try: files, folders, or - for stdin")
	flags.BoolVarP(&f.files.Recursive, "recursive", "R", false, "Also read the subfolders of -f")
	flags.StringVarP(&f.files.Kustomize, "kustomize", "k", "", "Kustomization folder to try")
	flags.BoolVar(&f.apply.ServerSide, "server-side", false, "Try a server-side apply")
	flags.BoolVar(&f.apply.ForceConflicts, "force-conflicts", false, "With --server-side, take over fields that others manage")
	flags.StringVar(&f.apply.FieldManager, "field-manager", "", "Field manager of the apply (default: kubectl's own)")
	f.validate = addChoice(cmd, "validate", "", "How the apply treats unknown fields", "strict", "strict", "warn", "ignore", "true", "false")
	flags.Lookup("validate").NoOptDefVal = "strict"
	_ = cmd.MarkFlagFilename("filename", "yaml", "yml", "json")
	_ = cmd.MarkFlagDirname("kustomize")
}

// load reads the manifests, and returns nil if there are none.
func (f *applyFlags) load(ctx context.Context, given func(flag string) bool, stdin io.Reader) (*probe.Apply, error) {
	if !given("filename") && !given("kustomize") {
		if flag := firstGiven(given, "recursive", "server-side", "force-conflicts", "field-manager", "validate"); flag != "" {
			return nil, fmt.Errorf("--%s needs -f or -k", flag)
		}
		return nil, nil
	}
	switch {
	case len(f.files.Filenames) == 0 && f.files.Kustomize == "":
		return nil, errors.New("-f or -k was given an empty name")
	case f.apply.ForceConflicts && !f.apply.ServerSide:
		return nil, errors.New("--force-conflicts only works with --server-side")
	}
	apply, loaded := f.apply, make(chan error, 1)
	apply.FieldValidation = fieldValidations[f.validate.value]
	// In the background, so that Ctrl-C ends a wait for stdin.
	go func() {
		var err error
		apply.Objects, err = manifest.Load(f.files, stdin)
		loaded <- err
	}()
	select {
	case err := <-loaded:
		return &apply, err
	case <-ctx.Done():
		return nil, exitInterrupted
	}
}
