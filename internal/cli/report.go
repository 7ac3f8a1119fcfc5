package cli

import (
	"errors"
	"fmt"

	"github.com/reqpath/kubectl-reqpath/internal/compare"
	"github.com/reqpath/kubectl-reqpath/internal/render"
	"github.com/reqpath/kubectl-reqpath/internal/saved"
	"github.com/reqpath/kubectl-reqpath/pkg/evidence"
)

// baseline reads the run that --compare names, and returns nil without that flag.
func (f *diagnoseFlags) baseline() (*evidence.Run, error) {
	if !f.changed("compare") {
		return nil, nil
	}
	if f.compare == "" {
		return nil, errors.New("--compare was given an empty name")
	}
	run, err := saved.Read(f.compare)
	if err != nil {
		return nil, fmt.Errorf("--compare: %w", err)
	}
	return run, nil
}

func (a *app) printReport(output *choice, report compare.Report) error {
	switch output.value {
	case "markdown":
		return render.Markdown(a.Out, report)
	case "html":
		return render.HTML(a.Out, report)
	default:
		return printDocument(a, output, report, render.Compared)
	}
}
